"""Every solver on every problem that it takes, against the textbook statement."""

import math

import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.solvers.registry import NAMED, resolve
from tests import instances
from tests.instances import INTERCEPTS, LOSSES, PENALTIES, assert_encloses, textbook

SOLVERS = [resolve(name) for name in ("clarabel", "osqp", *NAMED) if name != "auto"]
CVXPY_ACCURACY = 1e-7
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def assert_all_agree(problem):
    program = textbook(problem)
    takers = [solver for solver in SOLVERS if solver.refusal(problem) is None]
    assert any(not isinstance(solver, mcopt.Exact) for solver in takers)
    for solver in takers:
        if solver.name == "osqp" and not problem.penalty.l2:
            # ADMM has no useful rate on a linear program: only its bounds are promised.
            solution = mcopt.solve(problem, solver, tol=0, max_iter=2000)
        else:
            solution = mcopt.solve(problem, solver)
            assert solution.status == "optimal", solver
        assert solution.primal == pytest.approx(
            problem.objective(solution.coef, solution.intercept)
        )
        assert_encloses(solution, program.value, CVXPY_ACCURACY)
        if math.isfinite(solution.radius):
            theirs = math.sqrt(2 * CVXPY_ACCURACY * program.value)
            distance = np.linalg.norm(solution.coef - program.var_dict["W"].value)
            assert distance <= solution.radius + theirs, solver


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES)
def test_soft_margin(loss, penalty, intercept):
    seed = sum(map(ord, loss + penalty + intercept))
    X, y = instances.blobs(seed, n=20, K=instances.classes_for(loss))
    X = sparse.csr_array(np.maximum(X, 0)) if seed % 2 else X
    weights = instances.row_weights(20, seed) if seed % 4 < 2 else None
    options = {"intercept": intercept, "sample_weight": weights}
    assert_all_agree(mcopt.Problem(X, y, LOSSES[loss], PENALTIES[penalty], C=1.5, **options))


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("loss", ["hinge", "crammer_singer", "one_vs_all", "lee_lin_wahba", "mmr"])
@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_hard_margin(loss, penalty, intercept):
    X, y = instances.separable(K=instances.classes_for(loss))
    assert_all_agree(mcopt.Problem(X, y, loss, penalty, C=math.inf, intercept=intercept))


@pytest.mark.parametrize("C", [1, math.inf])
@pytest.mark.parametrize("loss", ["crammer_singer", "weston_watkins", "top_2"])
def test_cost_matrices(loss, C):
    cost = np.abs(np.subtract.outer(range(4), range(4))) * [1, 0.5, 2, 1]
    X, y = instances.blobs() if C == 1 else instances.separable()
    assert_all_agree(mcopt.Problem(X, y, LOSSES[loss], C=C, cost=cost))


@pytest.mark.parametrize("intercept", INTERCEPTS)
def test_rankings(intercept):
    X, _ = instances.blobs()
    ranks = np.random.default_rng(0).integers(3, size=(len(X), 4))
    assert_all_agree(
        mcopt.label_ranking(X, ranks[:, :, None] < ranks[:, None], intercept=intercept)
    )


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_more_features_than_rows(store, intercept):
    X, y = instances.blobs(n=9, d=30, K=3)
    assert_all_agree(mcopt.multiclass_svm(store(np.maximum(X, 0)), y, intercept=intercept))
