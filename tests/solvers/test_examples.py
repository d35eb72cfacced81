import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.solvers.examples import adagrad, frank_wolfe


def small(loss, storage=np.array, **options):
    rng = np.random.default_rng(0)
    y = np.arange(24) % (2 if loss == "hinge" else 3)
    X = storage(np.eye(3)[y] + rng.normal(size=(24, 3)) / 2)
    return mcopt.Problem(X, y, loss, sample_weight=np.arange(24) % 5, **({"C": 0.2} | options))


@pytest.mark.parametrize("solver", [adagrad, frank_wolfe])
@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("loss", ["hinge", "crammer_singer", "weston_watkins", "ats"])
def test_examples_reach_a_certified_gap(solver, intercept, loss):
    problem = small(loss, sparse.csr_array if loss == "ats" else np.array, intercept=intercept)
    solution, optimum = mcopt.solve(problem, solver), mcopt.solve(problem, tol=1e-9)
    assert (solution.status, solution.solver) == ("optimal", solver.__name__)
    assert solution.dual <= optimum.primal * (1 + 1e-12)
    assert solution.primal <= optimum.primal / 0.99


def test_frank_wolfe_proves_its_own_bound():
    solution = mcopt.solve(small("crammer_singer"), frank_wolfe)
    assert solution.history[0]["dual"] < 0.99 * solution.dual


@pytest.mark.parametrize("options", [{"C": np.inf}, {"penalty": "l1"}, {"loss": "logistic"}])
def test_frank_wolfe_refuses_what_it_cannot_take(options):
    with pytest.raises(ValueError, match="frank_wolfe needs"):
        mcopt.solve(small(**({"loss": "crammer_singer"} | options)), frank_wolfe)
