"""Facts about the problems, on drawn data. Tolerances come from the certified gaps."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import mcopt
from tests import instances
from tests.instances import INTERCEPTS, assert_encloses, reach, textbook

drawn = settings(max_examples=20, deadline=None, derandomize=True, database=None)
Cs = st.sampled_from([0.03, 1.0, 30.0])
intercepts = st.sampled_from(INTERCEPTS)
builders = st.sampled_from([mcopt.multiclass_svm, mcopt.constraint_classification])
seeds = st.integers(0, 2**16)


@st.composite
def datasets(draw, classes=(2, 3, 4)):
    """Gaussian rows or, to make ties and duplicates, whole numbers."""
    K = draw(st.sampled_from(classes))
    X, y = instances.blobs(draw(seeds), draw(st.integers(K, 16)), draw(st.integers(1, 5)), K)
    return np.round(X) if draw(st.booleans()) else X, y


def solve(problem, solver="auto"):
    solution = mcopt.solve(problem, solver, tol=1e-9)
    assert solution.status == "optimal"
    return solution


def assert_same(first, second, coef=None):
    """The bounds overlap, and `coef` (by default the second's) is within the radii."""
    assert max(first.dual, second.dual) <= min(first.primal, second.primal) * (1 + 1e-12)
    coef = second.coef if coef is None else coef
    assert np.linalg.norm(first.coef - coef) <= reach(first, second)


def on_keslers_rows(X, y, C):
    """The binary SVM through the origin on the rows and their negatives, by cvxpy."""
    Z = mcopt.kesler(X, y)
    signs = np.repeat([1, -1], Z.shape[0])
    return solve(mcopt.binary_svm(sparse.vstack([Z, -Z]), signs, C, intercept="none"), "clarabel")


@drawn
@given(datasets(), Cs, intercepts)
def test_the_slack_and_hinge_forms_are_one_problem(data, C, intercept):
    problem = mcopt.multiclass_svm(*data, C, intercept=intercept)
    solution, slack = solve(problem), textbook(problem)
    assert_encloses(solution, slack.value, 1e-6)
    assert_encloses(solution, textbook(problem, "hinge").value, 1e-6)
    W, b, xi = (slack.var_dict[name].value for name in ("W", "b", "xi"))
    hinges = np.maximum(1 - problem.margins(W, None if intercept == "none" else b), 0)
    assert C * np.abs(xi - hinges).sum() <= 1e-6 * solution.primal


@drawn
@given(datasets(classes=(2,)), Cs, intercepts)
def test_two_classes_are_the_binary_svm_at_twice_C(data, C, intercept):
    multi = solve(mcopt.multiclass_svm(*data, C, intercept=intercept))
    binary = solve(mcopt.binary_svm(*data, 2 * C, intercept=intercept))
    assert max(2 * multi.dual, binary.dual) <= min(2 * multi.primal, binary.primal) * (1 + 1e-12)
    halves = np.vstack([-binary.coef, binary.coef]) / 2
    assert np.linalg.norm(multi.coef - halves) <= reach(multi, binary)


@drawn
@given(datasets(), seeds, st.booleans())
def test_keslers_rows_give_the_margins(data, seed, as_sparse):
    X, y = data
    K = y.max() + 1
    W = np.random.default_rng(seed).normal(size=(K, X.shape[1]))
    margins = [
        (W[own] - W[k]) @ x for x, own in zip(X, y, strict=True) for k in range(K) if k != own
    ]
    Z = mcopt.kesler(sparse.csc_array(X) if as_sparse else X, np.array(list("abcd"))[y])
    np.testing.assert_allclose(Z @ W.ravel(), margins, atol=1e-12)
    assert Z.nnz == 2 * (K - 1) * np.count_nonzero(X)


@drawn
@given(datasets(), Cs)
def test_soft_constraint_classification_is_the_svm_on_keslers_rows(data, C):
    implicit = solve(mcopt.constraint_classification(*data, C, intercept="none"))
    explicit = on_keslers_rows(*data, C / 2)
    assert_same(implicit, explicit, explicit.coef.reshape(implicit.coef.shape))


@drawn
@given(seeds, st.integers(2, 4))
def test_hard_constraint_classification_is_the_hard_multiclass_svm(seed, K):
    X, y = instances.separable(seed, 12, K)
    multi = solve(mcopt.multiclass_svm(X, y, math.inf, intercept="none"))
    explicit = on_keslers_rows(X, y, math.inf)
    assert_same(multi, explicit, explicit.coef.reshape(multi.coef.shape))
    assert_same(multi, solve(mcopt.constraint_classification(X, y, math.inf, intercept="none")))


@drawn
@given(builders, datasets(), Cs, intercepts)
def test_strong_duality(build, data, C, intercept):
    problem = build(*data, C, intercept=intercept)
    assert_encloses(solve(problem), textbook(problem, "dual").value, 1e-6)


@pytest.mark.parametrize("solver", ["newton", "coordinate", "clarabel", "osqp"])
@drawn
@given(data=datasets(), C=Cs, intercept=intercepts)
def test_the_kkt_conditions(solver, data, C, intercept):
    """The gap is the sum of the residuals of stationarity and of complementary slackness."""
    X, y = data
    solution = mcopt.solve(mcopt.multiclass_svm(X, y, C, intercept=intercept), solver)
    assert solution.status == "optimal"
    alpha, xi, own = solution.multipliers, solution.slacks, np.eye(y.max() + 1)[y]
    room = solution.primal - solution.dual + 1e-11 * solution.primal
    assert alpha.min() >= 0
    assert not alpha[own == 1].any()
    assert alpha.sum(axis=1).max() <= C * (1 + 1e-12)

    pull = own * alpha.sum(axis=1, keepdims=True) - alpha
    assert np.sum((solution.coef - pull.T @ X) ** 2) / 2 <= room
    if intercept == "free":
        assert np.abs(pull.sum(axis=0)).max() <= 1e-12 * alpha.sum()

    scores = X @ solution.coef.T + solution.intercept
    spare = scores[own == 1][:, None] - scores - 1 + xi[:, None]
    assert spare[own == 0].min() >= -1e-12
    assert np.sum(alpha * spare) + (C - alpha.sum(axis=1)) @ xi <= room


@drawn
@given(builders, datasets(), Cs, intercepts, seeds)
def test_weights_are_repeated_rows(build, data, C, intercept, seed):
    X, y = data
    counts = np.random.default_rng(seed).integers(0, 4, len(y))
    counts[np.unique(y, return_index=True)[1][:2]] += 1  # two classes must remain
    weighted = build(X, y, C, intercept=intercept, sample_weight=counts, class_weight={0: 2})
    copies = np.repeat(np.arange(len(y)), counts * np.where(y == 0, 2, 1))
    assert_same(solve(weighted), solve(build(X[copies], y[copies], C, intercept=intercept)))


@drawn
@given(builders, datasets(), Cs, intercepts, seeds)
def test_the_order_of_rows_and_the_names_of_labels_do_not_matter(build, data, C, intercept, seed):
    X, y = data
    rng = np.random.default_rng(seed)
    rows, renamed = rng.permutation(len(y)), rng.permutation(y.max() + 1)
    names = np.array(list("abcd"))[renamed]
    other = solve(build(X[rows], names[y[rows]], C, intercept=intercept))
    assert_same(solve(build(X, y, C, intercept=intercept)), other, other.coef[renamed])
