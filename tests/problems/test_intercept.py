import cvxpy as cp
import numpy as np
import pytest

import mcopt
from mcopt.problems.losses import NAMED, Hinge, top_k

LOSSES = [*(loss for loss in NAMED.values() if isinstance(loss, Hinge)), top_k(2)]


def loose(loss, seed):
    """Balanced classes at a small C, where a range of intercepts is optimal."""
    rng = np.random.default_rng(seed)
    y = np.arange(12) % (2 if loss.margin == "binary" else 4)
    return rng.normal(size=(12, 2)) + 3, y, [0.01, 0.1, 1.0][seed % 3]


@pytest.mark.parametrize("solver", ["newton", "clarabel"])
@pytest.mark.parametrize(("last", "C", "expected"), [(3, 0.01, -0.06), (30, 0.002, -0.86)])
def test_the_scores_at_the_mean_come_as_near_to_zero_as_they_can(solver, last, C, expected):
    X = np.c_[[0, 1, 2, last]]
    problem = mcopt.binary_svm(X, [0, 0, 1, 1], C=C)
    solution = mcopt.solve(problem, solver, tol=1e-9)
    # The rows must stay inside the margin: -1 <= b <= 1 - last * w, with w = 0.04 or 0.062.
    assert solution.intercept[0] == pytest.approx(expected, abs=1e-6)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # its feasible set is thin
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_no_optimal_intercept_is_nearer(loss, seed):
    X, y, C = loose(loss, seed)
    problem = mcopt.Problem(X, y, loss, C=C)
    solution = mcopt.solve(problem, "newton", tol=1e-9)
    stated = problem.to_cvxpy("hinge")
    W, b = stated.var_dict["W"], stated.var_dict["b"]
    nearest = cp.Problem(
        cp.Minimize(cp.sum_squares(solution.coef @ X.mean(axis=0) + b)),
        [solution.coef == W, stated.objective.expr <= solution.primal * (1 + 1e-9)],
    )
    nearest.solve("CLARABEL")
    np.testing.assert_allclose(solution.intercept, b.value.ravel(), atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: loss.name)
def test_weights_order_and_origin_leave_the_scores_alone(loss, seed):
    X, y, C = loose(loss, seed)
    weights = np.repeat([1, 3, 2], 4)
    rows = np.random.default_rng(seed).permutation(np.repeat(np.arange(12), weights))
    first = mcopt.solve(mcopt.Problem(X, y, loss, C=C, sample_weight=weights))
    second = mcopt.solve(mcopt.Problem(X[rows] + 5, y[rows], loss, C=C))
    np.testing.assert_allclose(
        X @ first.coef.T + first.intercept, (X + 5) @ second.coef.T + second.intercept, atol=1e-7
    )
