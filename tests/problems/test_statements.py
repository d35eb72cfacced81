import itertools
import math

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.problems.losses import Hinge
from tests import instances
from tests.instances import INTERCEPTS, LOSSES, PENALTIES, textbook

FORMS = ("slack", "hinge", "dual")
HINGES = [name for name, loss in LOSSES.items() if isinstance(loss, Hinge)]
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")


def assert_forms_agree(problem):
    programs = [textbook(problem, form) for form in FORMS]
    optimum = programs[0].value
    assert [program.value for program in programs] == pytest.approx([optimum] * 3, rel=1e-6)
    W, b = (programs[0].var_dict[name].value for name in "Wb")
    b = None if problem.intercept == "none" else b
    scale = 1 + 1e-6 * problem.hard  # cvxpy may miss a margin by its tolerance
    value = problem.objective(scale * W, None if b is None else scale * b)
    assert value == pytest.approx(optimum, rel=1e-5)


@pytest.mark.parametrize(
    ("place", "loss", "penalty"),
    [(i, *pair) for i, pair in enumerate(itertools.product(LOSSES, PENALTIES)) if i % 2 == 0],
)
def test_the_three_forms_share_the_problems_optimum(place, loss, penalty):
    X, y = instances.blobs(place, n=16, K=instances.classes_for(loss))
    options = {"intercept": INTERCEPTS[place % 3], "sample_weight": instances.row_weights(16)}
    X = sparse.csr_array(X) if place % 4 else X
    assert_forms_agree(mcopt.Problem(X, y, LOSSES[loss], PENALTIES[penalty], C=2, **options))


@pytest.mark.parametrize(("place", "loss"), list(enumerate(HINGES)))
def test_hard_forms(place, loss):
    X, y = instances.separable(n=12, K=instances.classes_for(loss))
    problem = mcopt.Problem(X, y, LOSSES[loss], C=math.inf, intercept=INTERCEPTS[place % 3])
    assert_forms_agree(problem)
    assert "xi" not in problem.to_cvxpy().var_dict


@pytest.mark.parametrize("loss", ["crammer_singer", "weston_watkins", "top_2", "squared_top_2"])
def test_cost_matrices(loss):
    cost = np.abs(np.subtract.outer(range(4), range(4))) * [1, 0.5, 2, 1]
    assert_forms_agree(mcopt.Problem(*instances.blobs(), LOSSES[loss], cost=cost))


@pytest.mark.parametrize("intercept", INTERCEPTS)
def test_ranking_forms(intercept):
    X, _ = instances.blobs(n=12)
    ranks = np.random.default_rng(0).integers(3, size=(12, 4))
    above = ranks[:, :, None] < ranks[:, None, :]
    assert_forms_agree(mcopt.label_ranking(X, above, intercept=intercept))


def test_variables_have_the_shapes_of_a_solution():
    X, y = instances.blobs()
    for build in (mcopt.multiclass_svm, mcopt.constraint_classification):
        problem = build(X, y)
        variables, solution = textbook(problem).var_dict, mcopt.solve(problem, tol=1e-10)
        assert set(variables) == {"W", "b", "xi"}
        np.testing.assert_allclose(variables["W"].value, solution.coef, atol=1e-3)
        np.testing.assert_allclose(variables["xi"].value, solution.slacks, atol=1e-3)
        assert variables["b"].value.sum() == pytest.approx(0, abs=1e-8)


def test_a_singular_dual_is_still_convex():
    problem = mcopt.binary_svm([[-1000], [2000], [3000]], [0, 1, 1], intercept="none")
    program = problem.to_cvxpy("dual")
    assert program.solve("CLARABEL", tol_gap_abs=1e-14, tol_gap_rel=1e-14) == pytest.approx(5e-7)
    np.testing.assert_allclose(program.var_dict["alpha"].value, [1e-6, 0, 0], atol=1e-10)


def softmax_loss(scores, onehot):
    return cp.log_sum_exp(scores, axis=1) - cp.sum(cp.multiply(scores, onehot), axis=1)


@pytest.mark.parametrize("form", ["slack", "hinge"])
def test_custom_parts_equal_their_named_twins(form):
    X, y = instances.blobs()
    custom = mcopt.Problem(X, y, softmax_loss, lambda W: cp.sum(cp.abs(W)), intercept="penalized")
    named = mcopt.Problem(X, y, "logistic", "l1", intercept="penalized")
    assert textbook(custom, form).value == pytest.approx(textbook(named).value, rel=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": softmax_loss}, "custom loss"),
        ({"penalty": cp.sum_squares}, "custom penalty"),
        ({"constraints": lambda W, b: [W >= 0]}, "side constraints"),
    ],
)
def test_a_dual_that_cannot_be_written_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        mcopt.Problem(*instances.blobs(), **options).to_cvxpy("dual")


def test_an_unknown_form_is_refused():
    with pytest.raises(ValueError, match="form must be one of"):
        mcopt.multiclass_svm(*instances.blobs()).to_cvxpy("primal")
