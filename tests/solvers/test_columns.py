"""A decomposition's columns, solved and proved a block at a time."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.problems import Features
from mcopt.proofs import columns as proofs
from mcopt.solvers import columns

LOSSES, INTERCEPTS = ("hinge", "squared_hinge"), ("free", "none", "penalized")


def data(n, d, K=4, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(n) % K
    X = rng.normal(size=(n, d)) + rng.normal(size=(K, d))[y] / d**0.5 + 1
    return X, y, rng.integers(0, 3, n) / 2


def exact_objective(problem, solution):
    w, b = list(map(Fraction, solution.coef[0])), Fraction(solution.intercept[0])
    value = (sum(v * v for v in w) + problem.penalized * b * b) / 2
    for x, label, u in zip(problem.X, problem.labels, problem.weights, strict=True):
        score = b + sum(Fraction(a) * v for a, v in zip(x, w, strict=True))
        loss = max(1 - (2 * int(label) - 1) * score, 0) ** problem.loss.power
        value += Fraction(problem.C) * Fraction(u) * loss
    return value


@pytest.fixture
def together(monkeypatch):
    """Fails if a column needs `solve`."""
    monkeypatch.setattr(columns, "solve", lambda *_, **__: pytest.fail("solved again"))


@pytest.mark.parametrize("learner", [mcopt.OneVsAll, mcopt.AllVsAll])
@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("d", "storage"), [(3, np.array), (9, sparse.csr_array), (70, np.array)])
def test_each_solution_is_that_of_its_own_problem(together, learner, intercept, loss, d, storage):
    X, y, weights = data(48, d)
    model = learner(loss=loss, intercept=intercept, C=0.7).fit(storage(X), y, weights)
    problems = model.problems(storage(X), y, weights).values()
    for problem, ours, estimator in zip(problems, model.solutions_, model.estimators_, strict=True):
        alone = mcopt.solve(problem, "newton")
        assert ours.status == "optimal"
        for name in ("coef", "intercept", "slacks"):
            np.testing.assert_allclose(getattr(ours, name), getattr(alone, name), atol=1e-6)
        pull = ours.multipliers[problem.rows] * (2 * problem.labels - 1)
        np.testing.assert_allclose(pull @ problem.X, ours.coef[0], atol=1e-6)
        assert ours.support.tolist() == np.flatnonzero(ours.multipliers).tolist()
        assert estimator.solution_ is ours
        np.testing.assert_array_equal(estimator.coef_, ours.coef)


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("offset", "C"), [(0, 1.0), (0, 1e-5), (0, 1e6), (1e4, 1.0), (1e9, 1.0)])
def test_the_bounds_hold_in_exact_arithmetic(intercept, loss, offset, C):
    X, y, weights = data(30, 3, K=3)
    X[:, 0] += offset
    model = mcopt.OneVsAll(loss=loss, intercept=intercept, C=C).fit(X, y, weights)
    for problem, ours in zip(model.problems(X, y, weights).values(), model.solutions_, strict=True):
        best = mcopt.solve(problem, "newton", tol=1e-13, warn=False)
        assert ours.status == "optimal"
        assert ours.dual <= exact_objective(problem, best)
        assert ours.dual <= exact_objective(problem, ours) <= ours.primal


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("loss", LOSSES)
def test_no_multipliers_prove_more_than_the_optimum(intercept, loss):
    X, y, _ = data(20, 2, K=2)
    problem = mcopt.binary_svm(X, y, loss=loss, intercept=intercept)
    best, rng, count = mcopt.solve(problem), np.random.default_rng(0), 400
    noise = rng.normal(size=(count, 20)) * np.geomspace(1e-9, 1, count)[:, None]
    a = best.multipliers + noise
    a[::2] = np.clip(a[::2], 0, 1 if loss == "hinge" else None)  # feasible, but out of balance
    a[1::4] = np.abs(a[1::4])  # above their caps
    signs, features = np.tile(2 * y - 1, (count, 1)).astype(np.int8), Features.of(X)
    W, b = np.tile(best.coef, (count, 1)), np.tile(best.intercept, count)
    form = signs, np.ones(20), problem.loss.power, intercept
    duals = proofs.bounds(features, *form, W, b, proofs.products(features, W), signs * a)[:, 1]
    assert duals.max() <= exact_objective(problem, best)
    assert duals[0] == pytest.approx(best.primal, rel=1e-6)
    assert (duals[3::4] == -np.inf).all()


def test_an_intercept_that_is_not_unique_follows_the_rule(together):
    X, y, _ = data(40, 3)
    model = mcopt.AllVsAll(C=1e-3).fit(X, y)
    for problem, ours in zip(model.problems(X, y).values(), model.solutions_, strict=True):
        assert len(ours.support) == 20  # all are at their caps
        np.testing.assert_allclose(
            ours.intercept, mcopt.solve(problem, "newton").intercept, atol=1e-9
        )


@pytest.mark.parametrize("loss", LOSSES)
def test_many_rows_and_columns_give_one_result_on_any_threads(loss):
    X, y, _ = data(1500, 12, K=20)
    model = mcopt.OneVsAll(loss=loss).fit(X, y)
    assert all(one.gap <= 1e-6 for one in model.solutions_)
    np.testing.assert_array_equal(mcopt.OneVsAll(loss=loss, n_jobs=3).fit(X, y).coef_, model.coef_)
    copy = pickle.loads(pickle.dumps(model))
    scores = copy.estimators_[7].decision_function(X)
    np.testing.assert_allclose(scores, model.column_scores(X)[:, 7], atol=1e-12)


@pytest.mark.parametrize("intercept", INTERCEPTS)
def test_columns_that_share_their_steps_each_meet_tol_however_small(together, intercept):
    X, y, _ = data(3000, 8, K=5)
    X[y == 0] += 9  # this class's objective is far below the others'
    model = mcopt.OneVsAll(loss="squared_hinge", intercept=intercept).fit(X - 2, y)
    first, *others = model.solutions_
    assert first.primal < min(other.primal for other in others) / 3
    assert len({one.iterations for one in model.solutions_}) == 1
    assert max(one.gap for one in model.solutions_) <= 1e-6


@pytest.mark.parametrize("K", [2, 3])
def test_a_block_whose_columns_all_leave_out_the_same_rows(together, K):
    X, y, _ = data(90, 3, K)
    model = mcopt.AllVsAll(loss="squared_hinge").fit(X, y)
    for problem, ours in zip(model.problems(X, y).values(), model.solutions_, strict=True):
        np.testing.assert_allclose(ours.coef, mcopt.solve(problem, "newton").coef, atol=1e-6)


@pytest.mark.parametrize("Cs", [[3.0, 0.1], [0.1, np.inf]])
def test_a_path_gives_the_fit_at_each_C(Cs):
    X, y, _ = data(12, 20)
    for C, model in zip(Cs, mcopt.AllVsAll().fit_path(X, y, Cs), strict=True):
        assert model.C == model.estimators_[0].C == C
        np.testing.assert_allclose(model.coef_, mcopt.AllVsAll(C=C).fit(X, y).coef_, atol=1e-8)
