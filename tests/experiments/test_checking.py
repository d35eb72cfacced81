import dataclasses
import itertools
import math

import cvxpy as cp
import numpy as np
import pytest
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL
from cvxpy.reductions.solvers.qp_solvers.osqp_qpif import OSQP

import mcopt
from mcopt.experiments.checking import outcomes, running
from mcopt.problems.statements import programs as statements
from mcopt.proofs import bounds
from mcopt.solvers.certifying import certificate
from mcopt.solvers.examples import adagrad
from tests import instances

X, y = instances.blobs()


@pytest.fixture
def problem():
    return mcopt.multiclass_svm(X, y)


def verdicts(report):
    return {row.solver: row.verdict for row in report.rows}


def test_every_fast_solver_agrees_with_cvxpy(problem):
    report = mcopt.check(problem)
    assert report.ok is True
    assert verdicts(report) == dict.fromkeys(
        ["clarabel", "newton", "coordinate", "subgradient", "osqp"], "agrees"
    )
    assert str(problem) in str(report)
    assert str(report).endswith("Passed: 5 agree, 0 disagree, 0 inconclusive.")
    assert report.frame["distance"].iloc[0] == 0


def least_squares(scores, onehot):
    return cp.sum(cp.square(scores - onehot), axis=1)


@pytest.mark.parametrize(
    "options", [{"loss": "logistic"}, {"penalty": "l1"}, {"loss": least_squares}]
)
def test_other_objectives_get_the_solvers_that_take_them(options):
    report = mcopt.check(mcopt.Problem(X, y, **options))
    assert report.ok
    assert verdicts(report)["clarabel"] == "agrees"
    assert ("coordinate" in verdicts(report)) == (options.get("loss") is not least_squares)


def test_osqp_is_left_out_of_what_is_no_quadratic_program():
    report = mcopt.check(mcopt.Problem(X, y, "logistic"))
    assert "osqp" not in str(report).lower()


def test_a_users_solver_takes_part(problem):
    report = mcopt.check(problem, [adagrad])
    assert report.ok
    assert verdicts(report) == {"clarabel": "agrees", "adagrad": "agrees"}


def test_a_solver_named_like_the_reference_has_a_row_of_its_own(problem):
    def clarabel(problem, rng):
        yield np.zeros(problem.shape), None

    found = verdicts(mcopt.check(problem, clarabel))
    assert found == {"clarabel (reference)": "agrees", "clarabel": "disagrees"}
    assert verdicts(mcopt.check(problem, "clarabel")) == {"clarabel": "agrees"}


def test_a_limit_is_inconclusive_and_never_a_pass(problem):
    report = mcopt.check(problem, "subgradient", max_iter=1)
    assert not report.ok
    assert not report
    assert verdicts(report)["subgradient"] == "inconclusive"
    assert "would help" in report.rows[-1].note
    assert report.summary.endswith("1 inconclusive.")


def test_one_agreement_outweighs_an_inconclusive_row(problem):
    def stuck(problem, rng):
        yield from itertools.repeat((np.zeros(problem.shape), None))

    report = mcopt.check(problem, ["newton", stuck], max_iter=500)
    assert report.ok
    assert verdicts(report)["stuck"] == "inconclusive"


@pytest.mark.parametrize("name", ["clarabel", "osqp"])
def test_a_cvxpy_solver_itself_finds_inseparable_data_infeasible(name, monkeypatch):
    interface, statuses = {"clarabel": CLARABEL, "osqp": OSQP}[name], []
    invert = interface.invert

    def spy(*arguments):
        solution = invert(*arguments)
        statuses.append(solution.status)
        return solution

    monkeypatch.setattr(interface, "invert", spy)
    report = mcopt.check(mcopt.multiclass_svm(X, y, math.inf))
    (row,) = [row for row in report.rows if row.solver == name]
    assert (row.status, row.verdict) == ("not_separable", "agrees")
    assert cp.INFEASIBLE in statuses
    assert report.ok
    assert "Finding" in str(report)


def test_a_solver_that_does_nothing_is_not_credited_with_the_witness():
    def idle(problem, rng):
        yield np.zeros(problem.shape), None

    report = mcopt.check(mcopt.multiclass_svm(X, y, math.inf), idle)
    assert verdicts(report) == {"clarabel": "agrees", "idle": "inconclusive"}
    assert report.rows[-1].status == "limit"
    assert "not its own" in report.rows[-1].note


def witness_from(finder, monkeypatch):
    """Make every solve end with a witness that `finder(solver)` led to."""
    with pytest.raises(mcopt.NotSeparableError) as caught:
        mcopt.solve(mcopt.multiclass_svm(X, y, math.inf))

    def solve(problem, solver, **options):
        caught.value.solver = finder(solver)
        raise caught.value

    monkeypatch.setattr(outcomes, "solve", solve)


def test_only_the_solver_that_led_to_the_witness_agrees(monkeypatch):
    witness_from(lambda solver: "newton" if solver.name == "newton" else "auto", monkeypatch)
    report = mcopt.check(mcopt.multiclass_svm(X, y, math.inf), ["newton", "subgradient"])
    assert list(verdicts(report).values()) == ["agrees", "agrees", "inconclusive"]


@pytest.mark.parametrize("quick", [0, math.inf], ids=["in a child", "in this process"])
def test_a_cvxpy_solver_is_asked_about_a_witness_that_is_not_its_own(quick, monkeypatch):
    witness_from(lambda solver: "auto", monkeypatch)
    monkeypatch.setattr(outcomes, "QUICK", quick)
    separable = mcopt.binary_svm([[0], [1]], [0, 1], C=math.inf)
    clarabel = mcopt.check(separable, "newton").rows[0]
    assert clarabel.verdict == "inconclusive"
    assert "it ends optimal" in clarabel.note
    assert mcopt.check(mcopt.multiclass_svm(X, y, math.inf), "newton").rows[0].verdict == "agrees"


def test_osqp_at_a_limit_is_inconclusive(problem):
    report = mcopt.check(problem, "osqp", max_iter=1)
    assert verdicts(report) == {"clarabel": "agrees", "osqp": "inconclusive"}


def test_osqp_that_gives_up_early_does_not_fail_the_check(problem, monkeypatch):
    answers = mcopt.Exact.answers
    monkeypatch.setattr(
        mcopt.Exact,
        "answers",
        lambda self, *given: answers(self, *given) if self.name != "osqp" else [],
    )
    report = mcopt.check(problem)
    assert report.ok
    assert verdicts(report)["osqp"] == "inconclusive"


def test_osqp_alone_does_not_pass_the_fast_solvers(problem, monkeypatch):
    def hurried(problem, solver, **options):
        limit = {} if isinstance(solver, mcopt.Exact) else {"max_iter": 1}
        return mcopt.solve(problem, solver, **options | limit)

    monkeypatch.setattr(outcomes, "solve", hurried)
    report = mcopt.check(problem)
    assert verdicts(report)["osqp"] == "agrees"
    assert not report.ok


def test_side_constraints_are_checked_too():
    report = mcopt.check(mcopt.multiclass_svm(X, y, constraints=lambda W, b: [W >= 0]))
    assert report.ok
    assert {"clarabel", "newton", "osqp"} <= verdicts(report).keys()


def test_newton_is_the_reference_where_cvxpy_would_take_minutes(problem, monkeypatch):
    monkeypatch.setattr(running, "likely_seconds", lambda problem: 1000)
    report = mcopt.check(problem)
    assert report.ok
    assert "clarabel" not in verdicts(report)
    assert {row.reference for row in report.rows} == {"newton"}
    assert "minutes" in str(report)
    assert "osqp" not in verdicts(report)
    assert "OSQP was not run" in str(report)
    assert not mcopt.check(problem, "subgradient", max_iter=1).ok  # the reference does not count


def test_a_decomposition_is_summed_over_its_columns():
    report = mcopt.check(mcopt.OneVsAll().problems(X, y), "newton")
    whole = mcopt.solve(mcopt.Problem(X, y, "one_vs_all"))
    assert report.ok
    assert [row.primal for row in report.rows] == pytest.approx([whole.primal] * 2, rel=2e-6)


def test_columns_that_were_not_reached_are_inconclusive():
    report = mcopt.check(mcopt.OneVsAll().problems(X, y), "newton", max_time=1e-9)
    assert not report.ok
    assert set(verdicts(report).values()) == {"inconclusive"}


def test_names_stay_text(problem):
    report = mcopt.check(problem, {"<b>\x1b[2J": "newton"}, learner="<i>")
    assert "\x1b" not in str(report)
    page = report._repr_html_()
    assert "<table" in page
    assert "&lt;b&gt;" in page
    assert "<i>" not in page


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"solvers": []}, "empty"),
        ({"solvers": ["abacus"]}, "abacus"),
        ({"solvers": ["coordinate"]}, "cannot take"),
        ({"tol": -1}, "tol"),
        ({"seed": -1}, "negative"),
        ({"max_time": 0}, "max_time"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        mcopt.check(mcopt.Problem(X, y, least_squares), **arguments)


def wrong_C(problem):
    return problem.with_C(1.3 * problem.C)


def dropped_row(problem):
    worst = mcopt.solve(problem).slacks.argmax()
    return mcopt.multiclass_svm(X, y, sample_weight=np.arange(len(y)) != worst)


def assert_caught(report, solver):
    assert not report.ok
    assert verdicts(report)[solver] == "disagrees"


@pytest.mark.parametrize("fault", [wrong_C, dropped_row])
def test_a_fault_in_a_solver_is_caught(problem, fault):
    answer = mcopt.solve(fault(problem))

    def faulty(problem, rng):
        yield answer.coef, answer.intercept, answer.multipliers

    assert_caught(mcopt.check(problem, ["newton", faulty], tol=1e-6), "faulty")


def test_a_solver_that_diverges_is_caught(problem):
    def diverging(problem, rng):
        yield np.full(problem.shape, math.nan), None

    assert_caught(mcopt.check(problem, ["newton", diverging]), "diverging")


@pytest.mark.parametrize("loss", ["slack_loss", "direct_loss"])
@pytest.mark.parametrize("factors", [np.full(24, 1.001), np.arange(24) != 3], ids=["C", "row"])
def test_a_fault_in_the_statement_is_caught(problem, loss, factors, monkeypatch):
    honest = getattr(statements, loss)
    assert mcopt.solve(problem).slacks[3] > 0

    def faulty(problem, *inputs):
        altered = problem.with_C(problem.C)
        vars(altered)["weights"] = problem.weights * factors
        return honest(altered, *inputs)

    monkeypatch.setattr(statements, loss, faulty)
    assert_caught(mcopt.check(problem, "newton"), "clarabel")


def test_a_false_lower_bound_is_caught(problem, monkeypatch):
    honest = bounds.lower_bound

    def inflated(*arguments):
        bound, share = honest(*arguments)
        return 1.005 * bound, share

    monkeypatch.setattr(bounds, "lower_bound", inflated)
    assert_caught(mcopt.check(problem, "subgradient"), "clarabel")


def test_a_certificate_that_accepts_anything_is_caught(problem, monkeypatch):
    accepting = property(lambda self: self.primal, lambda self, value: None)
    monkeypatch.setattr(certificate.Certificate, "dual", accepting, raising=False)
    assert_caught(mcopt.check(problem, "subgradient"), "subgradient")


def test_a_fault_in_the_objective_is_caught_without_a_cvxpy_solve(problem, monkeypatch):
    monkeypatch.setattr(running, "likely_seconds", lambda problem: 1000)
    honest = mcopt.Problem.to_cvxpy
    monkeypatch.setattr(mcopt.Problem, "to_cvxpy", lambda self, form: honest(wrong_C(self), form))
    assert_caught(mcopt.check(problem, "newton"), "newton")


def test_a_false_radius_is_caught(problem, monkeypatch):
    def overconfident(*arguments, **options):
        return dataclasses.replace(mcopt.solve(*arguments, **options), radius=0.0)

    monkeypatch.setattr(outcomes, "solve", overconfident)
    assert_caught(mcopt.check(problem, "subgradient"), "subgradient")
