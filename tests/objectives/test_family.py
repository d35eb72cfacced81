"""Every loss, penalty, intercept and solver, against statements written here from the textbook."""

import itertools
import math

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.losses import NAMED, Hinge, top_k
from mcopt.penalties import elastic_net

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # cvxpy's own

N, D, K = 36, 5, 4
Y = np.arange(N) % K
X = np.random.default_rng(0).normal(size=(N, D)) + 1.5 * np.eye(D)[Y] + 0.5
WEIGHTS = np.random.default_rng(1).uniform(0.5, 2, N)
COST = np.abs(np.subtract.outer(range(K), range(K))) ** 0.5
BINARY = ("hinge", "squared_hinge", "binary_logistic")
INTERCEPTS = ("free", "none", "penalized")


def own(f, hot):
    return cp.sum(cp.multiply(f, hot), axis=1, keepdims=True)


def relative(f, hot, cost=None):
    return cp.multiply(1 - hot, cp.pos((1 if cost is None else hot @ cost) + f - own(f, hot)))


def absolute(f, hot):
    return cp.pos(1 + cp.multiply(1 - 2 * hot, f))


def centred(f, hot):
    return absolute(f @ (np.eye(K) - 1 / K), hot)


def signed(f, hot):
    return cp.multiply(hot[:, 1] - hot[:, 0], f[:, 0])


LOSSES = {
    "hinge": lambda f, hot: cp.pos(1 - signed(f, hot)),
    "squared_hinge": lambda f, hot: cp.pos(1 - signed(f, hot)) ** 2,
    "binary_logistic": lambda f, hot: cp.logistic(-signed(f, hot)),
    "crammer_singer": lambda f, hot: cp.max(relative(f, hot), axis=1),
    "weston_watkins": lambda f, hot: cp.sum(relative(f, hot), axis=1),
    "squared_weston_watkins": lambda f, hot: cp.sum(relative(f, hot) ** 2, axis=1),
    "one_vs_all": lambda f, hot: cp.sum(absolute(f, hot), axis=1),
    "lee_lin_wahba": lambda f, hot: cp.sum(cp.multiply(1 - hot, centred(f, hot)), axis=1),
    "mmr": lambda f, hot: cp.sum(cp.multiply(hot, centred(f, hot)), axis=1),
    "ats": lambda f, hot: cp.sum(centred(f, hot), axis=1),
    "amo": lambda f, hot: cp.max(cp.multiply(1 - hot, centred(f, hot)), axis=1),
    "atm": lambda f, hot: cp.max(centred(f, hot), axis=1),
    "logistic": lambda f, hot: cp.log_sum_exp(f, axis=1) - own(f, hot)[:, 0],
    top_k(2): lambda f, hot: cp.sum_largest(relative(f, hot), 2, axis=1) / 2,
}
PENALTIES = {
    "l2": lambda W: cp.sum_squares(W) / 2,
    "l1": lambda W: cp.sum(cp.abs(W)),
    elastic_net(0.7, 0.4): lambda W: 0.7 * cp.sum(cp.abs(W)) + 0.2 * cp.sum_squares(W),
    "group_lasso": lambda W: cp.sum(cp.norm(W, axis=0)),
    "nuclear": cp.normNuc,
}


def optimum(X, y, loss, penalty, C, intercept, weights=None, binary=False):
    hot = np.eye(y.max() + 1)[y]
    W = cp.Variable((1 if binary else hot.shape[1], X.shape[1] + 1))
    losses = loss(np.c_[X, np.ones(len(y))] @ W.T, hot)
    objective = PENALTIES[penalty](W if intercept == "penalized" else W[:, :-1])
    constraints = [W[:, -1] == 0] if intercept == "none" else []
    if math.isinf(C):
        constraints.append(losses <= 0)
    else:
        objective += C * (np.ones(len(y)) if weights is None else weights) @ losses
    return cp.Problem(cp.Minimize(objective), constraints).solve("CLARABEL")


def assert_encloses(solution, value):
    slack = 3e-7 * abs(value) + 1e-8  # the accuracy of Clarabel's default answer
    assert solution.status == "optimal"
    assert solution.dual - slack <= value <= solution.primal + slack


def test_no_named_loss_is_left_out():
    assert set(NAMED) <= set(LOSSES)


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: getattr(loss, "name", loss))
def test_every_solver_finds_the_optimum_or_names_one_that_can(loss, penalty, intercept):
    y = Y % 2 if loss in BINARY else Y
    value = optimum(X, y, LOSSES[loss], penalty, 0.8, intercept, WEIGHTS, loss in BINARY)
    options = {"intercept": intercept, "sample_weight": WEIGHTS}
    problem = mcopt.Problem(X, y, loss, penalty, 0.8, **options)
    for solver in ("newton", "clarabel"):
        assert_encloses(mcopt.solve(problem, solver), value)
    stored = mcopt.Problem(sparse.csr_array(X), y, loss, penalty, 0.8, **options)
    assert_encloses(mcopt.solve(stored), value)
    for solver, taken in {"subgradient": penalty == "l2", "coordinate": True}.items():
        if taken:
            assert_encloses(mcopt.solve(problem, solver), value)
        else:
            with pytest.raises(ValueError, match=r"cannot take .*solver='newton' can"):
                mcopt.solve(problem, solver)


@pytest.mark.parametrize("penalty", PENALTIES, ids=str)
@pytest.mark.parametrize("loss", [name for name in LOSSES if name not in BINARY], ids=str)
def test_a_named_loss_written_in_cvxpy_has_the_same_optimum(loss, penalty):
    intercept = INTERCEPTS[(list(LOSSES).index(loss) + list(PENALTIES).index(penalty)) % 3]
    options = {"C": 0.8, "intercept": intercept, "sample_weight": WEIGHTS}
    named = mcopt.solve(mcopt.Problem(X, Y, loss, penalty, **options), tol=1e-8)
    solution = mcopt.solve(mcopt.Problem(X, Y, LOSSES[loss], penalty, **options))
    assert solution.solver == "smoothing"
    assert_encloses(solution, named.primal)


MIXES = [
    Hinge(margin, classes, aggregate, power, sum_to_zero)
    for (margin, classes, sum_to_zero), aggregate, power in itertools.product(
        [("relative", "others", False), ("absolute", "all", False), ("absolute", "others", True)],
        ("sum", "max", 2),
        (1, 2),
    )
]


@pytest.mark.parametrize("mix", MIXES, ids=str)
def test_a_mix_of_ones_own_gets_every_solver(mix):
    cost = COST if mix.margin == "relative" else None

    def written(f, hot):
        if mix.margin == "relative":
            terms = relative(f, hot, cost)
        else:
            terms = cp.multiply(1 - hot, centred(f, hot)) if mix.sum_to_zero else absolute(f, hot)
        if mix.aggregate == 2:
            return cp.sum_largest(terms**mix.power, 2, axis=1) / 2
        return {"sum": cp.sum, "max": cp.max}[mix.aggregate](terms**mix.power, axis=1)

    for penalty, solvers in [("l2", ["newton", "coordinate", "subgradient"]), ("l1", ["newton"])]:
        value = optimum(X, Y, written, penalty, 2.0, "free")
        for solver in solvers:
            problem = mcopt.Problem(X, Y, mix, penalty, 2.0, cost=cost)
            assert_encloses(mcopt.solve(problem, solver), value)


@pytest.mark.parametrize("intercept", INTERCEPTS)
@pytest.mark.parametrize("penalty", list(PENALTIES)[1:], ids=str)
def test_a_hard_margin_under_a_norm(penalty, intercept):
    apart = X + 4 * np.eye(D)[Y]
    value = optimum(apart, Y, LOSSES["crammer_singer"], penalty, math.inf, intercept)
    problem = mcopt.Problem(apart, Y, penalty=penalty, C=math.inf, intercept=intercept)
    solution = mcopt.solve(problem, "newton")
    assert_encloses(solution, value)
    assert problem.margins(solution.coef, solution.intercept).min() >= 1 - 1e-9


def test_inseparable_data_are_refused_under_a_norm():
    with pytest.raises(mcopt.NotSeparableError):
        mcopt.solve(mcopt.binary_svm([[0], [1], [2]], [1, 0, 1], math.inf, penalty="l1"))


@pytest.mark.parametrize("loss", ["crammer_singer", "logistic", LOSSES["weston_watkins"]])
def test_sparse_penalties_give_exact_zeros(loss):
    noisy = np.c_[X, 0.05 * np.random.default_rng(2).normal(size=(N, 3))]
    for penalty in ("l1", elastic_net(), "group_lasso"):
        coef = mcopt.solve(mcopt.Problem(noisy, Y, loss, penalty, 0.5)).coef
        assert coef[:, :K].any(axis=0).all()
        assert not coef[:, D:].any()
    line = np.c_[2.0 * Y + 0.1 * X[:, 0], noisy[:, D:]]
    coef = mcopt.solve(mcopt.Problem(line, Y, loss, "nuclear", 0.5)).coef
    assert np.linalg.matrix_rank(coef) == 1


@pytest.mark.parametrize("penalty", ["l1", "group_lasso"])
@pytest.mark.parametrize("loss", ["crammer_singer", "logistic"])
def test_wide_data_are_solved_a_few_features_at_a_time(loss, penalty):
    rng = np.random.default_rng(3)
    wide = sparse.random_array((80, 900), density=0.03, rng=rng, format="csr")
    problem = mcopt.Problem(wide, np.arange(80) % 3, loss, penalty, 3.0)
    solution = mcopt.solve(problem)
    assert_encloses(solution, mcopt.solve(problem, "clarabel").primal)
    assert 0 < solution.coef.any(axis=0).sum() < 300
    assert mcopt.solve(problem, warm_start=solution).status == "optimal"


@pytest.mark.parametrize("penalty", list(PENALTIES)[1:], ids=str)
@pytest.mark.parametrize("max_iter", [1, 3, 25])
def test_bounds_hold_wherever_a_solve_is_stopped(penalty, max_iter):
    value = optimum(X, Y, LOSSES["crammer_singer"], penalty, 1.0, "free")
    for loss in ("crammer_singer", LOSSES["crammer_singer"]):
        solution = mcopt.solve(mcopt.Problem(X, Y, loss, penalty), max_iter=max_iter, tol=0)
        assert solution.iterations <= max_iter
        assert solution.dual - 1e-6 <= value <= solution.primal + 1e-6


@pytest.mark.parametrize("solver", ["newton", "clarabel", "osqp"])
@pytest.mark.parametrize(("C", "value"), [(1.0, 1.0), (0.25, 0.5)])
def test_l1_with_hinge_on_two_points(C, value, solver):
    problem = mcopt.binary_svm([[-1], [1]], [0, 1], C, penalty="l1", intercept="none")
    solution = mcopt.solve(problem, solver)
    assert_encloses(solution, value)
    assert solution.coef[0, 0] == (pytest.approx(1) if C == 1 else 0)


def coef_of(*arguments, **options):
    return mcopt.solve(mcopt.Problem(*arguments, **options), tol=1e-11).coef


def test_top_1_is_crammer_singer():
    assert coef_of(X, Y, top_k(1)) == pytest.approx(coef_of(X, Y, "crammer_singer"), abs=1e-4)


def test_top_k_of_all_the_others_is_weston_watkins():
    expected = coef_of(X, Y, "weston_watkins", C=2 / (K - 1))
    assert coef_of(X, Y, top_k(K - 1), C=2) == pytest.approx(expected, abs=1e-4)


def test_one_vs_all_is_k_binary_svms():
    expected = np.vstack([coef_of(X, np.equal(Y, k), "hinge") for k in range(K)])
    assert coef_of(X, Y, "one_vs_all") == pytest.approx(expected, abs=1e-4)
