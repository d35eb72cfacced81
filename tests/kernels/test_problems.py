"""Kernel problems, against cvxpy, LIBSVM and the linear solvers."""

import math
import pickle
import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, polynomial_kernel, rbf_kernel
from sklearn.svm import SVC

import mcopt
from mcopt.losses import Hinge, top_k
from mcopt.problems.losses import NAMED

X, y = (part[::3] for part in mcopt.load_data("wine", scale="minmax"))
G = rbf_kernel(X, gamma=0.3)
RBF = {"kernel": "rbf", "gamma": 0.3}
WEIGHTS = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))
LOSSES = [
    *NAMED.values(),
    top_k(2),
    Hinge(aggregate="max", power=2),
    Hinge("absolute", "all", 2, 2),
]


def solved(problem, solver="kernel", **options):
    solution = mcopt.solve(problem, solver, **options)
    assert solution.status == "optimal"
    return solution


def brackets(solution, optimum):
    return solution.dual * (1 - 1e-7) <= optimum <= solution.primal * (1 + 1e-7)


@pytest.mark.parametrize("place", range(len(LOSSES)), ids=lambda place: LOSSES[place].name)
def test_every_named_loss_agrees_with_its_linear_form_and_cvxpy(place):
    loss, features = LOSSES[place], np.linalg.cholesky(G)
    labels = y == 1 if loss.margin == "binary" else y
    for k, intercept in enumerate(["free", "none", "penalized"]):
        C = (0.03, 3, 300)[(place + k) % 3]
        options = {"C": C, "intercept": intercept, "sample_weight": WEIGHTS}
        problem = mcopt.Problem(X, labels, loss, **RBF, **options)
        solution, linear = solved(problem), mcopt.Problem(features, labels, loss, **options)
        assert brackets(solution, mcopt.solve(linear, "newton", tol=1e-8).primal)
        assert solution.coef.shape == (linear.shape[0], len(y))
        value = linear.objective(solution.coef @ features, solution.intercept)
        assert value == pytest.approx(solution.primal, rel=1e-9)
        assert value == pytest.approx(problem.objective(solution.coef, solution.intercept))
    assert problem.to_cvxpy("dual").solve("CLARABEL") == pytest.approx(value, rel=1e-5)


@pytest.mark.parametrize("form", ["slack", "hinge", "dual"])
@pytest.mark.parametrize("C", [2, math.inf])
def test_statements_with_costs_and_hard_margins(form, C):
    problem = mcopt.multiclass_svm(X, y, C, cost=[[0, 1, 3], [2, 0, 1], [1, 1, 0]], **RBF)
    assert brackets(solved(problem), problem.to_cvxpy(form).solve("CLARABEL"))


@pytest.mark.parametrize(
    "options",
    [{"kernel": "rbf"}, {"kernel": "poly", "gamma": "auto", "coef0": 1}, {"kernel": "linear"}],
)
@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array])
def test_binary_svm_is_libsvm(options, rows):
    data = np.hstack([X, np.zeros((len(y), 60))])
    peer = SVC(C=0.5, tol=1e-9, **options).fit(data, y == 1)
    solution = solved(mcopt.binary_svm(rows(data), y == 1, 0.5, **options), tol=1e-11)
    assert np.array_equal(solution.support, np.sort(peer.support_))
    assert np.allclose(solution.coef[:, peer.support_], peer.dual_coef_, atol=1e-4)


def test_given_kernels():
    expected = solved(mcopt.multiclass_svm(X, y, sample_weight=WEIGHTS, **RBF)).primal
    for data, kernel in (G, "precomputed"), (X, lambda A, B: rbf_kernel(A, B, 0.3)):
        problem = mcopt.multiclass_svm(data, y, sample_weight=WEIGHTS, kernel=kernel)
        assert solved(problem).primal == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize("C", [1, 100])
@pytest.mark.parametrize("kind", [mcopt.BinarySVM, mcopt.AllVsAll, mcopt.MulticlassSVM])
def test_bounds_on_single_precision_values_hold_for_the_kernel_that_was_rounded(kind, C):
    """It is singular, so rounding makes it indefinite. Its own dual is then no bound."""
    exact, labels = polynomial_kernel(X[:, :2] + 2), y == 1
    best = kind(kernel="precomputed", C=C).fit(exact, labels).solutions_[0]
    assert best.status == "optimal"
    model = kind(kernel="precomputed", C=C)
    with pytest.warns(mcopt.LimitWarning, match="single precision"):
        rough = model.fit(exact.astype(np.float32), labels).solutions_[0]
    assert rough.dual <= best.dual <= best.primal <= rough.primal
    assert model.set_params(tol=0.1).fit(exact.astype(np.float32), labels).solutions_[0].gap <= 0.1


def test_a_matrix_is_refused_though_a_sample_of_it_is_definite(monkeypatch):
    monkeypatch.setattr("mcopt.problems.kernels.values.SAMPLE", 10)
    with pytest.raises(ValueError, match="negative eigenvalue"):
        mcopt.Problem(np.eye(len(y)) - 2 / len(y), y, kernel="precomputed")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (X, {"kernel": lambda A, B: np.tanh(3 * A @ B.T + 1)}, "positive semidefinite"),
        (X, {"kernel": "poly", "coef0": -1}, "positive semidefinite"),
        (G - 0.5 * np.eye(len(y)), {"kernel": "precomputed"}, "positive semidefinite"),
        (np.triu(G), {"kernel": "precomputed"}, "symmetric"),
        (X, {"kernel": "precomputed"}, "square"),
        (X, {"kernel": lambda A, B: A}, "must return"),
        (X, {"kernel": lambda A, B: A @ B.T * np.nan}, "not finite"),
        (X, {"kernel": "sigmoid"}, "unknown kernel"),
        (X, {"kernel": "rbf", "gamma": 0}, "gamma"),
        (X, {"kernel": "rbf", "cache_size": -1}, "cache_size"),
        (X, {"kernel": "poly", "degree": 900, "gamma": 5}, "1e80"),
        (X, {"gamma": 2}, "without a kernel"),
        (X, {"kernel": "rbf", "penalty": "l1"}, "KernelMap"),
        (X, {"kernel": "rbf", "constraints": lambda W, b: [W >= 0]}, "KernelMap"),
    ],
)
def test_refusals(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        mcopt.Problem(data, y, **options)


@pytest.mark.parametrize("solver", ["kernel", "clarabel"])
def test_twins_with_two_labels_are_a_witness(solver):
    problem = mcopt.multiclass_svm(np.vstack([X, X[4]]), np.r_[y, 2], math.inf, **RBF)
    with pytest.raises(mcopt.NotSeparableError) as caught:
        mcopt.solve(problem, solver)
    assert caught.value.rows.tolist() == [4, len(y)]
    assert caught.value.margin_bound < 1e-6


def test_a_kernel_of_low_rank_has_a_witness():
    labels = np.arange(len(y)) % 2
    with pytest.raises(mcopt.NotSeparableError) as caught:
        mcopt.solve(mcopt.binary_svm(X[:, :2], labels, math.inf, kernel="poly", degree=2))
    pull = caught.value.witness * (2 * labels - 1)
    assert np.abs((X[:, :2] @ X[:, :2].T) ** 2 @ pull).max() < 1e-12
    assert pull.any()


@pytest.mark.parametrize("rows", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ([0, 1, 2, 3, 4, 5], {"kernel": "rbf", "gamma": 1e-7}),
        ([1e9, 1e9 + 3, 1e9 + 1, 1e9 + 4, 1e9 + 2, 1e9 + 5], {"kernel": "linear"}),
        ([1e9, 1e9 + 2, 1e9 + 1, 1e9 + 3, 1e9 + 5, 1e9 + 4], {"kernel": "poly", "coef0": 1}),
    ],
)
def test_a_margin_that_the_values_cannot_show_is_not_called_inseparable(rows, data, options):
    problem = mcopt.binary_svm(rows(np.c_[data] * 1.0), np.arange(6) % 2, math.inf, **options)
    solution = mcopt.solve(problem, "kernel", warn=False)
    assert (solution.status, solution.stopped) == ("limit", "finished")
    assert "rounding" in solution.note


def test_empty_rows_have_no_curvature():
    data = X * (np.arange(len(y)) % 5 > 0)[:, None]
    for rows in data, 0 * data:
        problem = mcopt.multiclass_svm(rows, y, 100, intercept="none", kernel="linear")
        explicit = mcopt.multiclass_svm(rows, y, 100, intercept="none")
        assert brackets(solved(problem), mcopt.solve(explicit, tol=1e-10).primal)


def test_large_working_sets_in_single_precision(monkeypatch):
    monkeypatch.setattr("mcopt.solvers.kernel.method.NARROW", 10)
    for C, gamma in (1, 0.3), (1e5, 1e-3):  # the second needs Newton's method, and so doubles
        problem = mcopt.multiclass_svm(X, y, C, kernel="rbf", gamma=gamma)
        assert brackets(solved(problem, tol=1e-7), solved(problem, "newton", tol=1e-8).primal)


def test_other_solvers_and_custom_losses_go_through_a_factor():
    problem = mcopt.multiclass_svm(X, y, 5, sample_weight=WEIGHTS, **RBF)
    best = solved(problem, tol=1e-10)
    for solver in "newton", "coordinate", "clarabel":
        assert brackets(solved(problem, solver), best.primal)

    def hinge(scores, onehot):
        return cp.max(scores + 1 - onehot, axis=1) - cp.sum(cp.multiply(scores, onehot), axis=1)

    assert brackets(solved(problem.replace(loss=hinge), "auto"), best.primal)
    report = mcopt.check(problem)
    assert report.ok
    assert {one["solver"] for one in report.records} == {"clarabel", "kernel"}


def test_path_certify_subgradient_and_pickle():
    calls = []

    def kernel(A, B):
        calls.append(len(A) * len(B))
        return laplacian_kernel(A, B)

    problem = mcopt.multiclass_svm(X, y, kernel=kernel)
    Cs = [0.01, 0.1, 1, 10]
    solutions = mcopt.path(problem, Cs)
    assert sum(calls) <= 4 * len(y) ** 2  # the diagonal, the test, a first block, and the lines
    for C, solution in zip(Cs, solutions, strict=True):
        assert brackets(solution, solved(problem.with_C(C), tol=1e-9).primal)
    assert mcopt.certify(problem, solutions[2].coef, solutions[2].intercept).status == "optimal"
    assert mcopt.certify(problem, solutions[1].coef, solutions[1].intercept).status == "limit"

    problem = pickle.loads(pickle.dumps(mcopt.Problem(X, y, "logistic", **RBF)))
    W, D = np.random.default_rng(0).normal(size=(2, 3, len(y)))
    slope = (problem.objective(W + 1e-6 * D) - problem.objective(W - 1e-6 * D)) / 2e-6
    assert np.vdot(problem.subgradient(W)[0], D) == pytest.approx(slope)
    assert np.allclose(problem.subgradient(W, rows=range(len(y)))[0], problem.subgradient(W)[0])
    assert "exp(-0.3 |x_i - x_j|^2)" in repr(problem)
    assert "trace" in problem.to_latex()


@pytest.mark.parametrize("loss", ["hinge", "crammer_singer", "logistic"])
def test_a_small_cache_bounds_the_memory_and_changes_no_optimum(loss):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(2000, 3))
    labels = data[:, 0] * data[:, 1] + rng.normal(size=2000) / 3 > 0
    best = solved(mcopt.Problem(data, labels, loss, "l2", 0.3, kernel="rbf"))
    tracemalloc.start()
    solution = solved(mcopt.Problem(data, labels, loss, "l2", 0.3, kernel="rbf", cache_size=1))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert solution.primal == pytest.approx(best.primal, rel=2e-6)
    assert peak < 2 * 2000**2
