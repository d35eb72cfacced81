"""Small inputs of the kinds that break other tools, with answers known by hand."""

import math
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from tests import instances
from tests.instances import SOLVERS, assert_encloses, reach, textbook

every_solver = pytest.mark.parametrize("solver", SOLVERS)
HALVES, I3, NONE = [0, 0, 1, 1], np.eye(3), {"intercept": "none"}


def line(*x):
    return np.array(x, float)[:, None]


def indexed(X, dtype):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(dtype), X.indptr.astype(dtype)
    return X


def solve(problem, solver):
    solution = mcopt.solve(problem, solver)
    assert solution.status == "optimal"
    return solution


binary, multi = mcopt.binary_svm, mcopt.multiclass_svm
KNOWN = {  # the problem, its optimum and its weights
    "far from the origin": (binary(line(100, 101, 103, 104), HALVES), 0.5, 1),
    "very far": (binary(1e6 + line(0, 1, 3, 4), HALVES), 0.5, 1),
    "very far and sparse": (binary(sparse.csr_array(1e6 + line(0, 1, 3, 4)), HALVES), 0.5, 1),
    "small units": (binary(1e-5 * line(-2, -1, 1, 2), HALVES, math.inf), 5e9, 1e5),
    "large units": (binary(1e5 * line(-2, -1, 1, 2), HALVES, math.inf), 5e-11, 1e-5),
    "tiny values": (binary(line(0, 0, 0, 1e-170), [0, 1, 0, 1]), 4, 0),
    "all zeros": (binary(line(0, 0, 0, 0), HALVES), 4, 0),
    "uneven columns": (
        binary([[1000, 1], [1001, -1], [1002, 1], [1003, -1]], [1, 0, 1, 0], **NONE),
        0.5,
        [0, 1],
    ),
    "one slack": (multi(I3, [0, 1, 2], 0.1, **NONE), 0.2775, 0.15 * (I3 - 1 / 3)),
    "many slacks": (
        mcopt.constraint_classification(I3, [0, 1, 2], 0.1, **NONE),
        0.51,
        0.3 * (I3 - 1 / 3),
    ),
    "no slack": (multi(I3, [0, 1, 2], **NONE), 1, I3 - 1 / 3),
    "no slack in Kesler's": (mcopt.constraint_classification(I3, [0, 1, 2], **NONE), 1, I3 - 1 / 3),
    "binary": (binary(line(-1, 1), [0, 1], 0.1, **NONE), 0.18, 0.2),
    "factor of two": (multi(line(-1, 1), [0, 1], 0.1, **NONE), 0.16, line(-0.2, 0.2)),
    "middle class": (
        multi(line(-3, -2, -1, 0, 1, 2), [0, 0, 1, 1, 2, 2], math.inf),
        4,
        line(-2, 0, 2),
    ),
    "dense": (binary(line(0, 1, 3, 4), HALVES), 0.5, 1),
    "32-bit indices": (binary(indexed(line(0, 1, 3, 4), np.int32), HALVES), 0.5, 1),
    "64-bit indices": (binary(indexed(line(0, 1, 3, 4), np.int64), HALVES), 0.5, 1),
    "balanced, with weights": (
        binary(np.eye(2), [0, 1], 0.1, sample_weight=[3, 1], class_weight="balanced", **NONE),
        0.36,
        [-0.2, 0.2],
    ),
    "label order": (multi(I3, [2, 0, 1], **NONE), 1, I3[[1, 2, 0]] - 1 / 3),
    "singular dual": (binary(line(-1000, 2000, 3000), [0, 1, 1], **NONE), 5e-7, 1e-3),
}
# Steps of 1 / (lambda t) need a number of passes that grows with C |x|^2.
TOO_STEEP_FOR_SUBGRADIENT = ("uneven columns", "singular dual")


@every_solver
@pytest.mark.parametrize("case", KNOWN)
@pytest.mark.filterwarnings("ignore::mcopt.LimitWarning")
def test_known_optima(case, solver):
    problem, optimum, coef = KNOWN[case]
    if solver == "subgradient" and case in TOO_STEEP_FOR_SUBGRADIENT:
        solution = mcopt.solve(problem, solver, max_iter=1000)
    else:
        solution = solve(problem, solver)
    assert_encloses(solution, optimum)
    assert (
        np.linalg.norm(solution.coef - coef) <= reach(solution) * (1 + 1e-6) + 1e-9 * optimum**0.5
    )


@every_solver
@pytest.mark.parametrize("offset", [0, 100, 1e6])
def test_the_intercept_follows_the_data(offset, solver):
    solution = solve(binary(offset + line(0, 1, 3, 4), HALVES), solver)
    boundary = -solution.intercept[0] / solution.coef[0, 0]
    assert boundary == pytest.approx(offset + 2, abs=2 * reach(solution))


@every_solver
@pytest.mark.parametrize("size", [1e20, 1e39])
def test_huge_values_are_solved(size, solver):
    solution = solve(binary(line(-size, size), [0, 1], math.inf), solver)
    assert_encloses(solution, 0.5 / size**2, 1e-15)
    assert solution.coef[0, 0] == pytest.approx(1 / size, rel=solution.tol)
    soft = solve(binary(line(-size, size), [0, 1]), solver)
    assert_encloses(soft, 0.5 / size**2, 1e-15)
    assert soft.coef[0, 0] * size >= 1 - 1e-15


def test_values_past_the_limit_are_refused():
    with pytest.raises(ValueError, match=r"scale values to below 1e\+40"):
        binary(line(-1e90, 1e90), [0, 1])


def test_repeated_rows_do_not_stall_a_hard_margin():
    Z = mcopt.kesler(*instances.separable(3167, 12, 2))
    problem = binary(sparse.vstack([Z, -Z]), np.repeat([1, -1], 12), math.inf, **NONE)
    assert mcopt.solve(problem, tol=1e-9).status == "optimal"


@every_solver
def test_inseparable_data_have_a_witness(solver):
    with pytest.raises(mcopt.NotSeparableError) as caught:
        mcopt.solve(binary(line(0, 1, 2), [1, 0, 1], math.inf), solver)
    witness = np.ravel(caught.value.witness)
    assert list(caught.value.rows) == [0, 1, 2]
    np.testing.assert_allclose(witness / witness[0], [1, 2, 1], rtol=1e-6)


@every_solver
def test_one_vs_all_cannot_separate_a_middle_class(solver):
    X, y = line(-3, -2, -1, 0, 1, 2), [0, 0, 1, 1, 2, 2]
    with pytest.raises(mcopt.NotSeparableError):
        mcopt.solve(mcopt.Problem(X, y, "one_vs_all", C=math.inf), solver)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "auto"])
@pytest.mark.parametrize(("C", "optimum", "w"), [(1, 1, 1), (0.25, 0.5, 0)])
def test_l1_with_the_hinge(C, optimum, w, solver):
    solution = solve(mcopt.Problem(line(-1, 1), [0, 1], "hinge", "l1", C, **NONE), solver)
    assert_encloses(solution, optimum)
    assert solution.coef[0, 0] == pytest.approx(w, rel=1e-5, abs=0)


@pytest.mark.parametrize("solver", ["clarabel", "osqp", "auto"])
def test_side_constraints(solver):
    rules = {"constraints": lambda W, b: [W >= 0], **NONE}
    solution = mcopt.solve(binary([[1, -1], [-2, 0]], [1, 0], math.inf, **rules), solver)
    assert_encloses(solution, 0.5)
    np.testing.assert_allclose(solution.coef, [[1, 0]], atol=1e-6)


@pytest.mark.parametrize("solver", ["clarabel", "auto"])
def test_a_negative_optimum(solver):
    def linear(scores, onehot):
        return cp.sum(cp.multiply(scores, 1 / 3 - onehot), axis=1)

    problem = mcopt.Problem(I3, [0, 1, 2], linear, **NONE)
    solution = solve(problem, solver)
    assert_encloses(solution, -1)
    assert solution.gap >= 0
    assert mcopt.certify(problem, 1.9 * (I3 - 1 / 3)).status == "limit"


@every_solver
@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"max_time": 1e-9}])
@pytest.mark.parametrize("C", [10, math.inf])
def test_limits_are_obeyed_and_the_bounds_still_hold(C, limit, solver):
    problem = multi(*instances.blobs(n=60, d=8, spread=0.7), C)
    with pytest.warns(mcopt.LimitWarning, match="gap"):
        solution = mcopt.solve(problem, solver, **limit)
    assert (solution.status, solution.stopped) == ("limit", *limit)
    assert solution.iterations <= limit.get("max_iter", math.inf)
    assert_encloses(solution, textbook(problem).value, 1e-7)


@every_solver
def test_one_seed_gives_one_model_on_any_thread(solver):
    problem = multi(*instances.blobs())
    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(lambda _: mcopt.solve(problem, solver, seed=7), range(8))
    for other in others:
        np.testing.assert_array_equal(other.coef, first.coef)
        np.testing.assert_array_equal(other.intercept, first.intercept)


@every_solver
@pytest.mark.parametrize("C", [1, math.inf])
def test_a_class_with_no_weight_is_left_out(C, solver):
    X = line(0, 1, 4, 5, 8, 9)
    problem = multi(X, [0, 0, 1, 1, 2, 2], C, sample_weight=[0, 0, 1, 1, 1, 1])
    solution = solve(problem, solver)
    scores = X[2:] @ solution.coef.T + solution.intercept
    assert problem.classes.tolist() == [1, 2]
    assert problem.classes[scores.argmax(axis=1)].tolist() == [1, 1, 2, 2]


@every_solver
def test_support_rows_have_the_users_numbers(solver):
    problem = binary(line(-5, -3, -1, 1, 3), [0, 0, 0, 1, 1], 10, sample_weight=[0, 1, 1, 1, 1])
    solution = solve(problem, solver)
    assert solution.support.tolist() == [2, 3]
    assert len(solution.multipliers) == len(solution.slacks) == 5
