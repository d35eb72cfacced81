"""Ordinary but awkward data end certified, or with the reason why doubles cannot do it."""

import math
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from tests import exact
from tests.instances import blobs

pytestmark = pytest.mark.filterwarnings("error::mcopt.LimitWarning")
X, Y = blobs(n=90, K=3)
X = np.round(4 * X) / 4
SECONDS = np.round(1.7e9 + 3e7 * np.random.default_rng(0).random(len(Y)))


def own(scores, onehot):
    return cp.sum(cp.multiply(scores, onehot), axis=1)


def hinge(scores, onehot):
    return cp.max(scores + 1 - onehot, axis=1) - own(scores, onehot)


def true_value(problem, solution):
    parts = problem.loss, problem.penalty, problem.C, problem.intercept, problem.weights
    return exact.objective(problem.X, problem.labels, solution.coef, solution.intercept, *parts)


@pytest.mark.parametrize("solver", ["auto", "coordinate", "clarabel"])
@pytest.mark.parametrize("offset", [1e6, 1.7e9, 1.7e12])
def test_an_offset_leaves_the_optimum_alone(offset, solver):
    plain = mcopt.solve(mcopt.multiclass_svm(X, Y), tol=1e-12)
    problem = mcopt.multiclass_svm(X + np.array([offset, 0, 0]), Y)
    moved = mcopt.solve(problem, solver)
    assert moved.dual <= plain.primal
    assert plain.dual <= true_value(problem, moved) <= moved.primal
    value = problem.objective(moved.coef, moved.intercept)
    assert value == pytest.approx(float(true_value(problem, moved)), 1e-11)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", ["crammer_singer", "lee_lin_wahba", "logistic", hinge])
def test_the_unit_of_a_timestamp_hardly_matters(loss, penalty, storage):
    values = [
        mcopt.solve(mcopt.Problem(storage(np.c_[X * (X > 0), SECONDS * unit]), Y, loss, penalty))
        for unit in (1, 1e3, 1e6, 1e9)
    ]
    assert [one.primal for one in values] == pytest.approx(
        [values[0].primal] * 4, 2 * values[0].tol
    )


@pytest.mark.parametrize("cell", [999_999_999, -1e12])
@pytest.mark.parametrize("loss", ["crammer_singer", "squared_weston_watkins", "logistic"])
def test_one_huge_cell(loss, cell):
    problem = mcopt.Problem(np.where(np.arange(X.size).reshape(X.shape) == 7, cell, X), Y, loss)
    solution = mcopt.solve(problem)
    assert true_value(problem, solution) <= solution.primal


@pytest.mark.parametrize("penalty", ["l1", "group_lasso", "nuclear"])
@pytest.mark.parametrize("apart", [0, 20])
def test_a_norm_at_a_huge_C(penalty, apart):
    problem = mcopt.Problem(X + apart * np.eye(3)[Y], Y, penalty=penalty, C=1e9)
    solution = mcopt.solve(problem)
    assert true_value(problem, solution) <= solution.primal <= solution.dual * (1 + 2e-6)


@pytest.mark.parametrize("solver", ["auto", "coordinate", "subgradient", "clarabel"])
@pytest.mark.parametrize("offset", [0, 3e6])
def test_a_hard_margin_is_met_exactly(offset, solver):
    problem = mcopt.multiclass_svm(X / 3 + 7 * np.eye(3)[Y] + offset, Y, math.inf)
    solution = mcopt.solve(problem, solver)
    assert true_value(problem, solution) <= solution.primal < math.inf


@pytest.mark.parametrize(("w", "met"), [(10.0, True), (np.nextafter(10.0, 0), False)])
def test_certify_decides_a_hard_margin_in_the_last_digit(w, met):
    assert (Fraction(w) * Fraction(0.1) >= 1) == met
    graded = mcopt.certify(mcopt.binary_svm([[-0.1], [0.1]], [0, 1], math.inf), [w])
    assert (graded.status == "optimal", graded.primal < math.inf) == (met, met)


def test_the_column_that_doubles_cannot_hold_is_named():
    problem = mcopt.multiclass_svm(np.c_[X[:, 1:], 4 * X[:, 0] + 8e15], Y)
    with pytest.warns(mcopt.LimitWarning, match="column 2 of X"):
        solution = mcopt.solve(problem, tol=1e-9)
    assert solution.status == "limit"
    assert true_value(problem, solution) <= solution.primal


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
@pytest.mark.parametrize(
    "loss",
    [
        lambda s, o: cp.max(s, axis=1) - own(s, o),
        lambda s, o: cp.pos(1 - own(s, o)),
        mcopt.losses.Hinge("absolute", "own"),
    ],
)
def test_an_optimum_of_zero(loss, solver):
    solution = mcopt.solve(mcopt.Problem(X, Y, loss), solver)
    assert solution.gap == 0
    assert solution.dual <= 0 <= solution.primal < 1e-12


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("constant", [1e2, -1e2, 1e6])
@pytest.mark.parametrize("loss", [hinge, lambda s, o: cp.sum(cp.huber(s - o, 0.1), axis=1)])
def test_a_constant_does_not_loosen_the_answer(loss, constant, penalty):
    plain = mcopt.Problem(X, Y, loss, penalty)
    shifted = mcopt.solve(plain.replace(loss=lambda s, o: loss(s, o) + constant))
    assert plain.objective(shifted.coef, shifted.intercept) <= mcopt.solve(plain).primal * 1.001


@pytest.mark.parametrize("extreme", [cp.maximum, lambda *parts: -cp.minimum(*(-p for p in parts))])
def test_a_maximum_beside_a_large_constant(extreme):
    def masked(s, o):
        return cp.pos(1 + extreme(*[(s - 1e20 * o)[:, k] for k in range(3)]) - own(s, o))

    best, found = (mcopt.solve(mcopt.Problem(X, Y, loss)) for loss in ("crammer_singer", masked))
    assert found.dual <= best.primal
    assert best.dual <= found.primal


def test_cancellation_inside_a_custom_loss_is_allowed_for():
    best = mcopt.solve(mcopt.multiclass_svm(X, Y), tol=1e-12)
    lossy = mcopt.Problem(X, Y, lambda s, o: hinge(s + 1e13, o))
    solution = mcopt.solve(lossy, warn=False, max_iter=40)
    assert solution.dual <= best.dual
    assert (
        mcopt.multiclass_svm(X, Y).objective(solution.coef, solution.intercept) <= solution.primal
    )


@pytest.mark.parametrize("solver", ["auto", "coordinate", "clarabel"])
def test_the_support_has_no_rows_of_rounding_error(solver):
    problem = mcopt.multiclass_svm(np.c_[[4, 0, 0, 4, 0, 0]], [0, 1, 2] * 2, C=2, intercept="none")
    solution = mcopt.solve(problem, solver, tol=1e-12, warn=False)
    assert solution.multipliers[solution.support].max(axis=1).min() > 1e-12


@pytest.mark.parametrize(
    "estimator",
    [
        mcopt.MulticlassSVM(),
        mcopt.OneVsAll(),
        mcopt.AllVsAll(),
        mcopt.LinearClassifier(loss="logistic"),
    ],
)
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_a_row_of_weight_zero_changes_nothing(estimator, storage):
    expected = estimator.fit(storage(X), Y).coef_
    more = storage(np.r_[np.full((1, 3), 1e20), X]), np.r_[0, Y], np.r_[0, np.ones(len(Y))]
    np.testing.assert_array_equal(estimator.fit(*more).coef_, expected)


def test_scaling_up_to_the_margin_allows_for_rows_that_were_skipped():
    X, y = np.c_[[2, 1, -2, -1.5, 0, 1, 0, -2.5]], [0, 1, 2, 2, 1, 1, 1, 2]
    solution = mcopt.solve(mcopt.Problem(X, y, "weston_watkins", intercept="none"), "newton")
    assert solution.primal == pytest.approx(196 / 27, 1e-12)


def test_auto_falls_back_on_clarabel_where_newton_cannot_finish(monkeypatch):
    monkeypatch.setattr("mcopt.solvers.newton.step_size.HOPELESS", -1)
    problem = mcopt.Problem(X + 100, Y, "squared_weston_watkins", "l1", intercept="none")
    assert mcopt.solve(problem, "newton", warn=False).status == "limit"
    assert mcopt.solve(problem).solver == "clarabel"
