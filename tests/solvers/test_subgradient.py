import math

import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt import Subgradient
from mcopt.problems.losses import NAMED, Hinge, top_k
from mcopt.solvers import subgradient


def blobs(K=3, n=45, spread=1.0):
    rng = np.random.default_rng(0)
    y = np.arange(n) % K
    X = 2 * np.eye(K, 5)[y] + spread * rng.normal(size=(n, 5))
    return X * (rng.random(X.shape) < 0.8) if spread == 1 else X, y


def assert_certified(problem, solution, tol=1e-2):
    optimum = mcopt.solve(problem, "newton", tol=1e-9)
    assert solution.status == "optimal"
    assert solution.gap <= tol
    assert solution.dual <= optimum.primal
    assert optimum.dual <= solution.primal
    assert solution.primal == pytest.approx(problem.objective(solution.coef, solution.intercept))
    assert np.linalg.norm(solution.coef - optimum.coef) <= solution.radius + optimum.radius


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("loss", [*NAMED.values(), top_k(2), Hinge(aggregate="max", power=2)])
@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_every_named_loss(loss, intercept, storage):
    X, y = blobs(2 if loss.margin == "binary" else 4)
    weights = np.arange(len(y)) % 5 / 2
    problem = mcopt.Problem(storage(X), y, loss, intercept=intercept, sample_weight=weights)
    assert_certified(problem, mcopt.solve(problem, Subgradient()))


@pytest.mark.parametrize("sampling", ["shuffle", "uniform", "cyclic"])
@pytest.mark.parametrize("average", list(subgradient.AVERAGES))
@pytest.mark.parametrize("batch", [1, 7, "full"])
@pytest.mark.parametrize("step", list(subgradient.STEP_RULES))
def test_every_option_converges(step, batch, average, sampling):
    problem = mcopt.multiclass_svm(*blobs(), C=0.1)
    assert_certified(problem, mcopt.solve(problem, Subgradient(step, batch, average, sampling)))


@pytest.mark.parametrize("average", ["uniform", "weighted", "last"])
@pytest.mark.parametrize("batch", [1, 5, 45])
@pytest.mark.parametrize("step", ["1/t", "2/(t+1)"])
def test_published_rules_are_followed_exactly(step, batch, average):
    lam, passes = 0.3, 40
    problem = mcopt.multiclass_svm(*blobs(2), lam=lam, intercept="none")
    W, visited = np.zeros(problem.shape), []
    for t, rows in enumerate(np.tile(np.arange(45), passes).reshape(-1, batch), 1):
        visited.append(W)
        W = W - (1 / t if step == "1/t" else 2 / (t + 1)) * problem.subgradient(W, rows=rows)[0]
    weights = np.arange(1, len(visited) + 1) ** (average == "weighted")
    expected = W if average == "last" else np.average(visited, 0, weights)
    solver = Subgradient(step, batch, average, "cyclic")
    run = mcopt.solve(problem, solver, tol=0, max_iter=passes, callback=lambda W, b: {"W": W})
    assert run.iterations == passes
    np.testing.assert_allclose(run.history[-1]["W"], expected, atol=1e-11)


@pytest.mark.parametrize("C", [1e6, math.inf])
@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("loss", ["crammer_singer", "squared_weston_watkins", "one_vs_all"])
def test_hard_and_nearly_hard_margins(loss, intercept, C):
    X, y = blobs(spread=0.3)
    problem = mcopt.Problem(X - [0.7, 0.7, 0.7, 0, 0], y, loss, C=C, intercept=intercept)
    assert_certified(problem, mcopt.solve(problem, Subgradient()))


@pytest.mark.parametrize("step", ["1/t", "2/(t+1)"])
def test_published_rules_do_not_overflow_on_squared_losses(step):
    problem = mcopt.Problem(*blobs(), "squared_weston_watkins", C=10)
    assert_certified(problem, mcopt.solve(problem, Subgradient(step)))


@pytest.mark.parametrize(("unit", "origin"), [(1e-5, 0), (1e5, 0), (1, 1e6)])
def test_units_and_origin_do_not_matter(unit, origin):
    problem = mcopt.binary_svm(origin + unit * np.c_[[-2, -1, 1, 2]], [0, 0, 1, 1], C=math.inf)
    solution = mcopt.solve(problem, Subgradient())
    assert solution.status == "optimal"
    assert solution.coef[0, 0] * unit == pytest.approx(1, rel=1e-2)


def test_costs_rankings_and_a_scaled_penalty():
    X, y = blobs()
    above = X[:, :3, None] > X[:, None, :3] + 0.5
    for problem in (
        mcopt.multiclass_svm(X, y, cost=[[0, 1, 3], [2, 0, 1], [0, 4, 0]]),
        mcopt.label_ranking(X, above),
        mcopt.Problem(X, y, penalty=mcopt.penalties.elastic_net(l1=0, l2=30)),
    ):
        assert_certified(problem, mcopt.solve(problem, Subgradient()))


@pytest.mark.parametrize("step", list(subgradient.STEP_RULES))
def test_a_warm_start_is_used(step):
    problem = mcopt.multiclass_svm(*blobs(), C=0.1)
    exact, solver = mcopt.solve(problem, "newton"), Subgradient(step)
    assert mcopt.solve(problem, solver, warm_start=exact).iterations == 0
    options = {"tol": 0, "max_iter": 2, "callback": lambda W, b: {"W": W}}
    cold, warm = (
        mcopt.solve(problem, solver, warm_start=start, **options).history[-1]["W"]
        for start in (None, (exact.coef, exact.intercept))
    )
    assert np.linalg.norm(warm - exact.coef) < np.linalg.norm(cold - exact.coef) / 2


def test_the_seed_fixes_the_answer_however_the_work_is_cut(monkeypatch):
    problem = mcopt.multiclass_svm(*blobs())

    def run(seed):
        return mcopt.solve(problem, Subgradient(batch_size=4), tol=0, max_iter=9, seed=seed).coef

    whole = run(1)
    assert not np.allclose(whole, run(2))
    monkeypatch.setattr(subgradient, "CALL_WORK", 3000)
    np.testing.assert_array_equal(whole, run(1))


@pytest.mark.parametrize(
    "options", [{"step": 0.1}, {"batch_size": 0}, {"average": "mean"}, {"sampling": "any"}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Subgradient(**options)


def test_another_penalty_is_refused():
    with pytest.raises(ValueError, match=r"other than L2; solver='\w+' can"):
        mcopt.solve(mcopt.Problem(*blobs(), penalty="l1"), Subgradient())
