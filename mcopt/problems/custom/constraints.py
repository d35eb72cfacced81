"""Side constraints on the weights and the intercept."""

import copy
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...conic import polyhedra, programs
from ...conic.method import minimised
from ...proofs import cones
from ...proofs.cones import ConeProgram
from ..description import NoOptimumError
from . import internals
from .forms import ConeForm, compiling
from .minimum import LENIENCE, Minimum, flat
from .stated import Stated, call, read_rules

NEAR = 1e-14  # the relative gap of a projection, whose error may be its square root


class SideConstraints:
    """A function `(W, b)` that returns a list of constraints.

    If they are all linear, `rows` is their cone programme in `flat([W, b])`, and `owners` says
    to which entry of all the constraints each row belongs.
    """

    rows: Any
    owners: Any

    def __init__(self, function: Callable[..., Any], shape: tuple[int, int]) -> None:
        self.title, self.shape = getattr(function, "__name__", ""), shape
        inputs = [cp.Variable(shape, name="W"), cp.Variable(shape[0], name="b")]
        result = call(function, f"constraints(W, b), with W of shape {shape}, {{}}", *inputs)
        rules = read_rules(result, "constraints(W, b)", "constraints")
        self.stated = Stated(cp.Constant(0.0), rules, inputs)
        self.minimum = Minimum(self.stated)
        self.rows, self.owners = _linear(self.stated) or (None, None)

    @property
    def program(self) -> ConeProgram:
        """Their cone programme. Its first variables are `flat([W, b])`."""
        return self.rows or self.minimum.form.program

    @property
    def see_intercept(self) -> bool:
        """Whether b is in any of them."""
        K, d = self.shape
        return bool(self.program.A[:, K * d : K * d + K].nnz)

    def knowing(self, own: Any) -> Self:
        """The constraints with their other variables held here."""
        constraints = copy.copy(self)
        constraints.minimum = self.minimum.knowing(own)
        return constraints

    def expressions(self, W: Any, b: Any) -> list[Any]:
        """The constraints on two cvxpy expressions."""
        return self.stated.at(W, b)[1]

    def hold(self, W: Floats, b: Floats, exactly: bool = False) -> bool:
        """Whether the point meets them: as nearly as a general solver does, or to rounding."""
        x = flat([W, b])
        if self.rows is not None:
            return cones.is_feasible(self.rows, x, 0.0 if exactly else _lenience(x))
        if self.minimum.known is not None:
            return self.minimum.upper(W, b) < np.inf
        tolerance = cones.ROUNDING if exactly else LENIENCE
        return bool(self.minimum.evaluate(W, b, tolerance=tolerance)[0] < np.inf)

    def nearest(self, W: Floats, b: Floats, with_intercept: bool) -> tuple[Floats, Floats] | None:
        """The nearest point that meets them, if one is found. Unless `with_intercept`, b stays."""
        given, program = flat([W, b]), self.program
        free = np.delete(
            np.arange(len(program.c)), [] if with_intercept else W.size + np.arange(len(b))
        )

        def tidied(x: Floats) -> tuple[Floats, Floats]:  # a bound on one entry holds exactly
            x = np.clip(x[: len(given)], *self.bounds)
            return x[: W.size].reshape(W.shape), x[W.size :] if with_intercept else b

        if self.hold(*(point := tidied(given)), exactly=True):
            return point
        if self.minimum.known is not None and self.rows is None:
            return None
        v, moves = (
            np.pad(given, (0, len(program.c) - len(given))),
            sparse.eye_array(len(program.c), format="csr")[:, free],
        )
        around = programs.substituted(program, moves, v)
        step = (
            None if self.rows is None else polyhedra.shortest(around, cones.sizes(program, v)[free])
        )
        if step is None or not cones.is_feasible(program, v + moves @ step):
            squares = sparse.diags_array(1.0 * (free < len(given)), format="csr")
            step = minimised(around._replace(P=squares), NEAR).v
        return tidied(v) if cones.is_feasible(program, v := v + moves @ step) else None

    @cached_property
    def bounds(self) -> Floats:
        """The least and the greatest value of each entry, by the rows that have no other."""
        bounds = np.outer([-np.inf, np.inf], np.ones(self.shape[0] * (self.shape[1] + 1)))
        for group in self.rows.cones if self.rows else []:
            A, h = self.program.A, self.program.h
            rows = group.rows[np.diff(A.indptr)[group.rows] == 1]
            columns, slopes = A.indices[A.indptr[rows]], A.data[A.indptr[rows]]
            for side, tighten in enumerate((np.maximum, np.minimum)):
                sided = ((slopes > 0) == side) | (group.kind == "zero")
                tighten.at(bounds[side], columns[sided], (h[rows] / slopes)[sided] + 0.0)
        return bounds

    def require_feasible(self, with_intercept: bool) -> None:
        """Raise `NoOptimumError` if neither we nor Clarabel can find a point that meets them."""
        if self.nearest(np.zeros(self.shape), np.zeros(self.shape[0]), with_intercept) is None:
            with compiling, warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
                rules = self.stated.constraints + [self.stated.inputs[1] == 0] * (
                    not with_intercept
                )
                (problem := cp.Problem(cp.Minimize(0), rules)).solve(
                    "CLARABEL", canon_backend="SCIPY"
                )
                if problem.status.startswith(cp.INFEASIBLE):
                    raise NoOptimumError(
                        "the problem is infeasible: no point meets its constraints"
                    )

    def prices(self, y: Floats) -> list[Any]:
        """From the multipliers of the programme's rows to those of the user's constraints."""
        rules = self.stated.constraints
        if self.owners is None:
            duals = self.minimum.form.read(y=y).dual_vars
            return [internals.shaped_dual(rule, duals.get(rule.id)) for rule in rules]
        ends = np.cumsum([0, *(rule.size for rule in rules)])
        entries = np.split(np.bincount(self.owners, y, ends[-1]), ends[1:])
        return [part.reshape(rule.shape)[()] for part, rule in zip(entries, rules, strict=False)]

    def row_prices(self, prices: list[Any], W: Floats, b: Floats) -> Floats:
        """The reverse, for linear constraints: a price goes to its entry's tightest row."""
        order = np.lexsort((self.rows.h - self.rows.A @ flat([W, b]), self.owners))
        y, tightest = np.zeros(len(order)), order[np.unique(self.owners[order], True)[1]]
        y[tightest] = flat([np.empty(0), *prices])[self.owners[tightest]]
        return y


def _lenience(x: Floats) -> float:
    return LENIENCE * (float(np.abs(x).max()) + 1e-2)


def linear_pieces(rule: Any) -> tuple[list[Any], bool]:
    """Expressions that a constraint says are all at most zero, or else zero; and which.

    A bound on an absolute value has two. They may not be affine, and a cone has none.
    """
    if isinstance(rule, internals.Inequality):
        left, right = rule.args
        # Any norm that is at most zero is a box too. As a cone it would have no inside.
        boxes = cp.atoms.norm_inf, *(cp.atoms.Pnorm, cp.atoms.norm1) * bool(right.is_zero())
        if isinstance(left, cp.abs) or (isinstance(left, boxes) and rule.size == 1):
            return [left.args[0] - right, -left.args[0] - right], False
    is_equation = isinstance(rule, internals.Equality | cp.Zero)
    if is_equation or isinstance(rule, internals.Inequality):
        return [rule.expr], is_equation
    return [-rule.expr] if isinstance(rule, cp.NonNeg) else [], False


def _linear(stated: Stated) -> tuple[ConeProgram, Ints] | None:
    """The rows and their owners, if every constraint has linear pieces."""
    sides: dict[bool, list[tuple[Any, Ints]]] = {True: [], False: []}  # equations first
    first = 0
    for rule in stated.constraints:
        pieces, is_equation = linear_pieces(rule)
        if stated.own or not pieces or any(not p.is_affine() or p.is_complex() for p in pieces):
            return None
        entries = first + np.arange(rule.size).reshape(rule.shape)
        for piece in pieces:
            owners = np.broadcast_to(entries.item() if rule.size == 1 else entries, piece.shape)
            sides[is_equation].append((cp.vec(piece, "C"), owners.ravel()))
        first += rule.size
    rules = [side == 0 for side, _ in sides[True]] + [side <= 0 for side, _ in sides[False]]
    owners = np.concatenate([np.empty(0, np.int64), *(o for _, o in sides[True] + sides[False])])
    form = ConeForm(0, rules, stated.inputs)
    plain = len(form.program.c) == form.n_inputs and len(form.program.h) == len(owners)
    return (form.program, owners) if plain else None
