"""The private parts of numba and cvxpy that mcopt uses. A failure names what a release broke."""

import re
from pathlib import Path

import cvxpy as cp
import numba
import numpy as np
import pytest

import mcopt
from mcopt.compiled import compiler, lanes
from mcopt.problems.custom import internals
from mcopt.proofs import rounding

SOURCE = Path(mcopt.__file__).parent


@pytest.mark.parametrize(
    ("private", "home"),
    [
        (r"numba\.core|context\.(codegen|make_array)|_nrt", "compiled/compiler.py"),
        (
            r"\._grad\b|\._domain\b|from cvxpy\.|atoms\.(affine|elementwise)",
            "problems/custom/internals.py",
        ),
    ],
)
def test_private_names_are_confined_to_one_file(private, home):
    users = [file for file in SOURCE.rglob("*.py") if re.search(private, file.read_text("utf-8"))]
    assert users == [SOURCE / home]


def test_numba_still_takes_our_pipeline_and_reports_its_compiling():
    seen, before = [], compiler.compile_seconds()
    doubled = numba.njit(**compiler.ROW_OPTIONS, **compiler.OPTIONS)(lambda x: 2 * x)
    with compiler.on_compilation(seen.append):
        assert doubled(4) == 8
    assert "optsize" in next(iter(doubled.inspect_llvm().values())), "_ShortLoops has no effect"
    assert [event.is_start for event in seen] == [True, False], (
        "the event numba:compile has changed"
    )
    assert compiler.compile_seconds() > before, "the event numba:compiler_lock has changed"


def test_numba_still_gives_the_address_of_an_array():
    first_three = numba.njit(lambda x: lanes.total(lanes.load(x, 1, 3)))
    assert first_three(np.arange(9.0)) == 6, "array_data, declared or on_stack has changed"


def test_numba_does_not_reorder_a_proof():
    assert rounding.two_sum(1e16, 1.0) == (1e16, 1.0), "`strict` no longer turns fastmath off"
    assert rounding.two_product(1 + 2.0**-30, 1 + 2.0**-30)[1] == 2.0**-60


def test_cvxpy_still_builds_the_atoms_that_we_know():
    x = cp.Variable((2, 2))
    kinds = internals.Add, internals.Negate, internals.Sum, internals.Divide, internals.MatMul
    for kind, atom in zip(kinds, (x + 1, -x, cp.sum(x), x / 2, x @ np.eye(2)), strict=True):
        assert isinstance(atom, kind), f"{atom} is no longer a {kind}"
        assert isinstance(atom, internals.Affine)
    assert isinstance(cp.huber(x), internals.Huber)
    assert all(
        isinstance(atom, internals.COPYING) for atom in (x.T, x[0], x[[0], [1]], cp.hstack([x, x]))
    )


def test_cvxpy_still_gives_jacobians_and_domains():
    x = cp.Variable(2)
    (jacobian,) = internals.jacobians(cp.log(x), [np.array([1.0, 4.0])])
    assert jacobian.diagonal().tolist() == [1, 0.25], "Atom._grad has changed"
    assert len(internals.rules_of(cp.log1p(x))) == 1, "Atom._domain has changed"
