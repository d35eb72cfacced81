import dataclasses
import json
import subprocess
import sys
from functools import partial, wraps

import numpy as np
import pytest
from scipy.optimize import OptimizeResult

import mcopt
from mcopt.cli import main
from mcopt.solvers.protocol import Iterate, Step
from mcopt.theory import CLAIMS, accuracy


def records(capsys, *arguments, code=0):
    assert main(["verify", *arguments, "--json"]) == code
    return json.loads(capsys.readouterr().out)


def test_text_gives_statement_sides_tolerance_and_verdict(capsys):
    assert main(["verify", "myth-same-c", "two-classes"]) == 0
    out = capsys.readouterr().out
    for part in ("at the same C", "2/5 != 1/5  (exact)", "refuted", "x = -1, 1", "certified radii"):
        assert part in out


def test_myths_are_refuted_exactly(capsys):
    found = [one for record in records(capsys, "myths") for one in record["comparisons"]]
    assert {(one["tolerance"], one["basis"]) for one in found} == {(0, "exact")}
    assert (found[0]["left"], found[0]["exact_left"]) == (0.57, "57/100")


def test_list_does_not_import_cvxpy():
    code = "import sys, mcopt.cli as c; c.main(['verify', '--list']); exit('cvxpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_a_tiny_margin_on_raw_data_is_confirmed(capsys):
    (record,) = records(capsys, "maximum-margin", "--data", "breast_cancer", "--intercept", "none")
    assert record["passed"]
    assert record["comparisons"][0]["tolerance"] < 1e-6 * record["comparisons"][0]["left"]


def test_list_names_every_claim(capsys):
    assert [record["claim"] for record in records(capsys, "--list")] == list(CLAIMS)
    assert main(["verify", "--list", "rates"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 2 + 3


def test_a_source_selects_its_claims(capsys):
    assert [record["passed"] for record in records(capsys, "myths")] == [True] * 6


def test_a_false_claim_exits_1(capsys, monkeypatch):
    claim = CLAIMS["two-classes"]
    wrong = wraps(claim.function)(partial(claim.function, factor=1))
    monkeypatch.setitem(CLAIMS, claim.name, dataclasses.replace(claim, function=wrong))
    (record,) = records(capsys, "two-classes", code=1)
    assert (record["passed"], record["verdict"]) == (False, "fails")


def zeros(self, problem, run):
    yield Step(1, 1.0, lambda: Iterate(np.zeros(problem.shape), np.zeros(problem.shape[0])), True)


@pytest.mark.filterwarnings("ignore::mcopt.LimitWarning")
@pytest.mark.parametrize(
    ("solver", "arguments"),
    [
        (mcopt.Newton, "two-classes"),
        (mcopt.Newton, "two-classes --data iris"),
        (mcopt.Newton, "repeated-columns"),  # through an estimator
        (mcopt.Newton, "circle-clean"),
        (mcopt.Exact, "weights-sum-to-zero"),
        (mcopt.Subgradient, "pegasos-rate"),
        (mcopt.Subgradient, "last-iterate-rate --data iris"),
    ],
)
def test_a_solver_that_returns_zeros_exits_1(capsys, monkeypatch, solver, arguments):
    for each in (solver, mcopt.Exact):  # "auto" would fall back on the second
        monkeypatch.setattr(each, "steps", zeros)
    (record,) = records(capsys, *arguments.split(), code=1)
    assert "fell short" in record["comparisons"][-1]["what"]


def test_zeros_under_a_good_certificate_exit_1(capsys, monkeypatch):
    def solve(problem, *arguments, **options):
        solution = mcopt.solve(problem, *arguments, **options)
        return dataclasses.replace(solution, coef=np.zeros(problem.shape))

    monkeypatch.setattr(accuracy, "solve", solve)
    (record,) = records(capsys, "two-classes", code=1)
    assert "for weights worth" in record["comparisons"][-1]["what"]


@pytest.mark.parametrize(
    ("claim", "target", "answer"),
    [
        ("strong-duality", "stated.run_clarabel", "optimal_inaccurate"),
        ("kesler-separability", "kesler.optimize.linprog", OptimizeResult(status=4, message="")),
    ],
)
def test_an_outside_solver_that_falls_short_exits_1(capsys, monkeypatch, claim, target, answer):
    monkeypatch.setattr(f"mcopt.theory.claims.{target}", lambda *_, **__: answer)
    (record,) = records(capsys, claim, code=1)
    assert "fell short" in record["comparisons"][-1]["what"]


def test_own_data_and_options_are_used(capsys, tmp_path):
    (file := tmp_path / "data.csv").write_text("x,label\n0,no\n1,yes\n2,no\n4,yes\n")
    names = ("two-classes", "maximum-margin", "figure-2")
    soft, hard = records(capsys, *names, "--data", str(file), "-C", "0.01", "--intercept", "none")
    assert soft["passed"]
    assert soft["comparisons"][0]["left"] == pytest.approx(0.04 - 0.03**2)
    assert (hard["passed"], hard["verdict"]) == (None, "vacuous")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("two-clases", "did you mean two-classes"),
        ("--scale minmax", "without --data"),
        ("--list --seed 1", "to --list"),
        ("--seed -1", "seed must be"),
        ("figure-2 --data iris", "cannot run on your own data"),
        ("--data iris -C inf", "must be finite"),
    ],
)
def test_bad_usage_exits_2(capsys, arguments, message):
    assert main(["verify", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
