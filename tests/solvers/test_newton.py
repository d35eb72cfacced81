"""Newton, coordinate ascent and their combination, where cvxpy is too slow or too fragile."""

import itertools
import math

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

import mcopt
from mcopt.losses import Hinge, top_k
from mcopt.solvers import principal_axes
from mcopt.solvers.design import Design
from mcopt.solvers.newton import system as newton_system

pytestmark = pytest.mark.filterwarnings("error::mcopt.LimitWarning")


def blobs(n, d, K, apart=1.0):
    rng = np.random.default_rng(n + d + K)
    y = rng.integers(0, K, n)
    return rng.normal(size=(n, d)) + apart * rng.normal(size=(K, d))[y], y


def text(n, d, K):
    """Counts with Zipf's law: a few words everywhere, and most in one row."""
    rng = np.random.default_rng(0)
    y, rows = rng.integers(0, K, n), np.repeat(np.arange(n), 12)
    words = (rng.zipf(1.3, len(rows)) + (rng.random(len(rows)) < 0.3) * 50 * y[rows]) % d
    return sparse.csr_array((np.full(len(rows), 0.25), (rows, words)), shape=(n, d)), y


X, Y = blobs(300, 6, 4)
AWKWARD = {
    "far": (X + 1e6, Y),
    "tiny": (X * 1e-6, Y),
    "huge": (X * 1e6, Y),
    "uneven": (X * 10.0 ** np.arange(-4, 8, 2), Y),
    "duplicates": (np.tile(X[:30].round(), (10, 1)), Y),
    "noise": blobs(500, 10, 5, apart=0),
    "wide": blobs(60, 2000, 5, apart=0.1),
    "one class of 99%": (X, np.where(np.arange(300) < 3, np.arange(300), 3)),
    "text": text(400, 5000, 6),
}


@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("loss", ["crammer_singer", "weston_watkins", "logistic"])
def test_the_default_solve_is_certified(name, loss):
    for intercept in ("free", "penalized"):
        problem = mcopt.Problem(*AWKWARD[name], loss, intercept=intercept)
        for C in (1e-6, 1e-3, 1, 1e3, 1e6):
            assert mcopt.solve(problem.with_C(C)).gap <= 1e-6


@pytest.mark.parametrize("penalty", ["l2", "l1", "nuclear", mcopt.penalties.elastic_net()], ids=str)
@pytest.mark.parametrize("loss", ["crammer_singer", "amo", "one_vs_all", "logistic"])
def test_small_problems_end_certified_and_soon_where_one_term_dwarfs_the_other(loss, penalty):
    shapes = blobs(8, 30, 3), blobs(200, 1, 6, apart=0), blobs(200, 2, 5, apart=3)
    for (X, y), scale, C in itertools.product(shapes, (0.01, 100), (1e-4, 30, 1e4)):
        for intercept in ("none", "penalized"):
            solution = mcopt.solve(
                mcopt.Problem(scale * X, y, loss, penalty, C, intercept=intercept)
            )
            assert solution.gap <= 1e-6
            assert solution.solver != "clarabel"
            assert solution.iterations < mcopt.Newton().default_max_iter(mcopt.Problem(X, y)) / 2


@pytest.mark.parametrize("method", ["weights", "pairs", "iterative"])
@pytest.mark.parametrize(
    "loss",
    ["crammer_singer", "atm", top_k(2), Hinge(aggregate="max", power=2), "logistic"],
    ids=str,
)
def test_each_way_to_solve_the_newton_system(monkeypatch, method, loss):
    monkeypatch.setattr(newton_system, "system_costs", lambda *_: {method: 0.0})
    for data in (blobs(150, 12, 4), text(60, 100, 4)):
        solution = mcopt.solve(mcopt.Problem(*data, loss), mcopt.Newton(handover=1), tol=1e-8)
        assert solution.gap <= 1e-8
        assert solution.iterations < 100  # a wrong Hessian would still converge, slowly


def test_a_sampled_hessian_still_converges_fast():
    solution = mcopt.solve(mcopt.Problem(*blobs(5000, 4, 12), "logistic"), tol=1e-10)
    assert solution.iterations < 20


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize(
    "data", [blobs(2000, 20, 8), text(2000, 20_000, 30)], ids=["dense", "text"]
)
def test_coordinate_and_newton_agree_at_size(data, intercept):
    problem = mcopt.multiclass_svm(*data, intercept=intercept)
    first, second = (mcopt.solve(problem, solver) for solver in ("coordinate", "newton"))
    assert (first.solver, second.solver) == ("coordinate", "newton")
    assert np.linalg.norm(first.coef - second.coef) <= first.radius + second.radius


def test_wide_sparse_data_is_never_made_dense():
    X, y = text(3000, 3_000_000, 2)  # 72 GB as an array
    assert mcopt.solve(mcopt.binary_svm(X, y)).gap <= 1e-6


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("rotate", [False, True])
@pytest.mark.parametrize(
    "data", [blobs(30, 5, 3), blobs(6, 20, 2), blobs(6, 200, 2), text(30, 900, 3)]
)
def test_a_design_keeps_scores_and_penalty(data, rotate, intercept):
    problem = mcopt.multiclass_svm(*data, intercept=intercept)
    design = Design.of(problem, rotate)
    U = np.random.default_rng(0).normal(size=(problem.shape[0], design.features.shape[1]))
    W, b = design.outward(U)
    assert problem.scores(W, b) == pytest.approx(design.features.apply(U), abs=1e-10)
    assert np.sum(problem.inside_penalty(W, b) ** 2) == pytest.approx(np.sum(design.ridge * U**2))
    assert design.inward(W, b) == pytest.approx(U, abs=1e-10)


@pytest.mark.parametrize("scale", [1, 1e9])
def test_wide_data_shrink_to_their_span_and_a_huge_column_hides_none_of_it(scale):
    X, y = blobs(9, 200, 3)
    X[:, 0] *= scale
    problem = mcopt.multiclass_svm(np.tile(X, (2, 1)), np.tile(y, 2), intercept="none")
    design, W = Design.of(problem, rotate=True), np.eye(3, 200, 1)
    assert design.features.shape == (18, 9)
    scores = design.features.apply(design.inward(W, np.zeros(3)))
    assert scores == pytest.approx(problem.X[:, 1:4], abs=1e-5)


@pytest.mark.parametrize("number", [np.float32, np.float64])
def test_centred_wide_data_shrink_in_either_precision(number):
    problem = mcopt.Problem(*blobs(40, 900, 3), "logistic")
    design = Design.of(problem, rotate=True, number=number)
    assert (design.features.shape, design.features.held.dtype) == ((40, 40), number)
    U = np.random.default_rng(0).normal(size=(3, 40))
    assert problem.scores(*design.outward(U)) == pytest.approx(design.features.apply(U), abs=1e-3)


def test_a_path_keeps_the_order_given_and_saves_work():
    problem = mcopt.multiclass_svm(*blobs(3000, 10, 5))
    Cs = np.random.default_rng(0).permutation(np.geomspace(0.01, 10, 12))
    warm, cold = mcopt.path(problem, Cs), [mcopt.solve(problem.with_C(C)) for C in Cs]
    for ours, theirs in zip(warm, cold, strict=True):
        assert np.linalg.norm(ours.coef - theirs.coef) <= ours.radius + theirs.radius
    passes = [sum(one.history[-1]["passes"] for one in run) for run in (warm, cold)]
    assert passes[0] < passes[1]


def test_a_path_is_the_same_on_one_core_and_on_two():
    problem, Cs = mcopt.multiclass_svm(*blobs(3000, 10, 5)), np.geomspace(0.01, 1, 5)
    with threadpool_limits(1):
        alone = mcopt.path(problem, Cs)
    for one, other in zip(alone, mcopt.path(problem, Cs), strict=True):
        assert np.array_equal(one.coef, other.coef)


@pytest.mark.parametrize("seed", [52, 81, 98])
def test_a_small_problem_is_not_spoilt_by_going_on_at_its_optimum(seed):
    rng, y = np.random.default_rng(seed), np.arange(60) % 3
    X = rng.normal(size=(60, 3)) + rng.normal(size=(3, 3))[y]
    assert mcopt.solve(mcopt.Problem(X, y, "weston_watkins")).gap < 1e-11


@pytest.mark.parametrize(("decay", "axes"), [(0.5, principal_axes.FEW), (3, None)])
def test_only_a_flat_spectrum_gets_few_axes(monkeypatch, decay, axes):
    X, ranks = blobs(600, 300, 3)[0] / np.arange(1, 301) ** decay, [None]
    monkeypatch.setattr(principal_axes, "_lead", lambda matrix, d, rank: ranks.append(rank))
    principal_axes.turned(X, free=False)
    assert ranks[-1] == axes


@pytest.mark.parametrize(("units", "axes"), [(0, principal_axes.FEWER), (1, None)])
def test_a_hinge_gets_fewer_axes_if_the_columns_are_alike(monkeypatch, units, axes):
    X, ranks = blobs(600, 200, 3)[0] * np.logspace(-units, units, 200), [None]
    monkeypatch.setattr(principal_axes, "_lead", lambda matrix, d, rank: ranks.append(rank))
    principal_axes.turned(X, free=False, for_hinge=True)
    assert ranks[-1] == axes


def test_a_path_may_repeat_a_C_and_end_in_a_hard_margin():
    problem = mcopt.multiclass_svm(np.arange(-3.0, 3)[:, None], [0, 0, 1, 1, 2, 2])
    solutions = mcopt.path(problem, [math.inf, 0.1, 1, 1, 100])
    assert solutions[0].primal == pytest.approx(4) == solutions[4].primal
    assert mcopt.path(problem, []) == []
    with pytest.raises(ValueError, match="C must be"):
        mcopt.path(problem, [1, 0])


def test_a_wild_warm_start_is_forgotten():
    problem = mcopt.multiclass_svm(X, Y)
    assert mcopt.solve(problem, warm_start=(np.full(problem.shape, 1e6), np.ones(4))).gap <= 1e-6


def test_a_callback_sees_every_pass_and_changes_nothing():
    problem = mcopt.multiclass_svm(X, Y)
    options = {"solver": "coordinate", "tol": 0, "max_iter": 40}
    watched = mcopt.solve(problem, callback=lambda *_: None, **options)
    assert [record["iterations"] for record in watched.history] == [*range(1, 41)]
    assert watched.primal <= mcopt.solve(problem, **options).primal
