"""Losses, penalties and constraints written in cvxpy."""

import math
import pickle

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.problems.custom.blocks import Smoothness
from mcopt.problems.custom.risk import TangentPoints
from tests.instances import lower_bound

N, D, K = 30, 3, 4
Y = np.arange(N) % K
HOT = np.eye(K)[Y]
X = np.random.default_rng(0).normal(size=(N, D)) + 1.5 * np.eye(K, D)[Y]


def own(s, hot):
    return cp.sum(cp.multiply(s, hot), axis=1)


def short(s, hot):
    return cp.pos(1 - hot + s - own(s, hot)[:, None])


def logistic(s, hot):
    return cp.log_sum_exp(s, axis=1) - own(s, hot)


def hinge(s, hot):
    return cp.max(short(s, hot), axis=1)


KNOWN = {
    "smoothed_labels": lambda s, hot: logistic(s, 0.8 * hot + 0.05),
    "huber": lambda s, hot: cp.sum(cp.huber(short(s, hot), 0.5), axis=1),
    "norm": lambda s, hot: cp.norm(short(s, hot), 2, axis=1),
    "power": lambda s, hot: cp.power(hinge(s, hot), 1.5),
    "fractional_top": lambda s, hot: cp.sum_largest(short(s, hot), 1.5, axis=1),
    "squares": lambda s, hot: cp.sum_squares(s - hot, axis=1),
    "deviations": lambda s, hot: cp.norm1(s - hot, axis=1) + cp.norm_inf(s - 3 * hot, axis=1),
    "exponential": lambda s, hot: cp.sum(cp.exp(s - own(s, hot)[:, None]), axis=1),
    "softplus": lambda s, hot: cp.logistic(cp.multiply(1 - 2 * hot, s)) @ np.arange(1, K + 1),
    "concave_inside": lambda s, hot: cp.square(cp.minimum(own(s, hot) - 1, 0)) - cp.min(s, axis=1)
    + cp.max(s, axis=1) + cp.maximum(s[:, 0], -s[:, 1], 0.2),
    "ordinal": lambda s, hot: cp.sum(cp.abs(cp.cumsum(s - hot, axis=1)), axis=1),
    "running_max": lambda s, hot: cp.mean(cp.cummax(short(s, hot), axis=1), axis=1),
    "stacked": lambda s, hot: cp.max(cp.hstack([s - hot, (hot - s)[:, ::-1] / 2]).T, axis=0),
    "indexed": lambda s, hot: cp.max(s + 1 - hot, axis=1) - s[np.arange(len(hot)), hot.argmax(1)],
    "diagonal": lambda s, hot: cp.log_sum_exp(s, axis=1) - cp.diag(s @ hot.T),
}  # fmt: skip
FOREIGN = {
    "log": lambda s, hot: cp.sum(cp.square(s), axis=1) - cp.log(1 + own(s, hot)),
    "kl_div": lambda s, hot: cp.sum(cp.kl_div(0.8 * hot + 0.1, s + 1), axis=1),
    "dotsort": lambda s, hot: cp.hstack([cp.dotsort(row, [1, 0.5]) for row in short(s, hot)]),
}


def optimum(loss, X=X, penalty=lambda W: cp.sum_squares(W) / 2):
    W, b = cp.Variable((K, X.shape[1])), cp.Variable((1, K))
    risk = cp.sum(loss(X @ W.T + np.ones((N, 1)) @ b, HOT))
    return cp.Problem(cp.Minimize(penalty(W) + risk)).solve("CLARABEL")


def assert_encloses(solution, value):
    assert solution.status == "optimal"
    assert solution.dual - 1e-6 * abs(value) <= value <= solution.primal + 1e-6 * abs(value)


@pytest.mark.parametrize("name", KNOWN)
def test_values_slopes_and_curvature(name):
    risk = mcopt.Problem(X, Y, KNOWN[name]).risk
    scores, way = np.random.default_rng(1).normal(size=(2, N, K))
    assert risk.losses(scores) == pytest.approx(KNOWN[name](cp.Constant(scores), HOT).value)
    for rounding in (Smoothness(0.0), risk.whole.near(way, Smoothness(1.0)).recentred(0.7)):
        here, ahead, behind = (
            risk.whole.near(scores + t * way, rounding) for t in (0, 1e-6, -1e-6)
        )
        rise = (ahead.values - behind.values) / 2e-6
        assert (here.slopes * way).sum(axis=1) == pytest.approx(rise, abs=1e-5)
    bend = (ahead.slopes - behind.slopes) / 2e-6
    assert here.hessian_times(way) == pytest.approx(bend, abs=1e-4)


@pytest.mark.parametrize("name", KNOWN)
def test_planes_lie_below_the_loss_however_it_is_smoothed(name):
    risk, rng = mcopt.Problem(X, Y, KNOWN[name]).risk, np.random.default_rng(2)
    for mu in (0.0, 1e-9, 0.3, 20.0):
        rounding = risk.whole.near(rng.normal(size=(N, K)), Smoothness(1.0)).recentred(mu)
        scores = rng.integers(-2, 3, (N, K)) / 2  # on many kinks
        planes = risk.whole.near(scores, rounding).planes()
        for distance in (0, 0.01, 0.3, 3):
            probe = scores + distance * rng.normal(size=(N, K))
            assert (planes.at(probe) <= risk.losses(probe) + 1e-11).all()


@pytest.mark.parametrize("name", KNOWN)
def test_the_fast_and_exact_solvers_are_both_certified(name):
    problem, value = mcopt.Problem(X, Y, KNOWN[name]), optimum(KNOWN[name])
    fast, exact = mcopt.solve(problem), mcopt.solve(problem, "clarabel")
    assert (fast.solver, fast.tol, exact.tol) == ("smoothing", 1e-3, 1e-6)
    for solution in (fast, exact, mcopt.solve(problem, tol=1e-7, warm_start=fast)):
        assert_encloses(solution, value)


@pytest.mark.parametrize("name", FOREIGN)
def test_other_atoms_go_to_the_interior_solver_and_are_certified(name):
    problem = mcopt.Problem(X, Y, FOREIGN[name])
    assert_encloses(mcopt.solve(problem), optimum(FOREIGN[name]))
    with pytest.raises(ValueError, match=f"atom {name}.*solver='interior' can"):
        mcopt.solve(problem, "smoothing")


def test_outside_its_domain_a_loss_is_infinite():
    problem = mcopt.Problem(X, Y, FOREIGN["log"])
    assert problem.objective(np.zeros((K, D)), np.full(K, -2.0)) == math.inf
    with pytest.raises(ValueError, match="outside the domain"):
        problem.subgradient(np.zeros((K, D)), np.full(K, -2.0))


@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("loss", [hinge, logistic])
def test_no_multipliers_can_lift_the_bound_above_the_optimum(loss, penalty):
    problem, rng = mcopt.Problem(X, Y, loss, penalty), np.random.default_rng(3)
    best = mcopt.solve(problem, tol=1e-7)
    scores = problem.scores(best.coef, best.intercept)
    for noise in (0, 1e-3, 0.1, 10):
        off = scores + noise * (rng.normal(size=(N, K)) + rng.normal(size=K))
        for contact in (
            TangentPoints(off),
            TangentPoints(off, Smoothness(0.1)),
            TangentPoints(off, slopes=off),
        ):
            assert -math.inf < lower_bound(problem, contact) <= best.primal


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("logistic", logistic),
        ("crammer_singer", hinge),
        ("weston_watkins", lambda s, hot: cp.sum(short(s, hot), axis=1)),
    ],
)
def test_balance_costs_little_with_many_unequal_classes(name, loss):
    rng = np.random.default_rng(0)
    y = np.repeat(np.arange(60), 2 + 300 // np.arange(1, 61))
    rows = (rng.normal(size=(60, 20))[y] + rng.normal(size=(len(y), 20))) / 5
    named = mcopt.solve(mcopt.Problem(rows, y, name), tol=1e-9)
    solution = mcopt.solve(mcopt.Problem(rows, y, loss), tol=1e-7, max_iter=100)
    assert solution.status == "optimal"
    assert solution.dual <= named.primal
    assert named.dual <= solution.primal


def test_a_loss_written_row_by_row():
    def cubic_norm(s, hot):
        return cp.hstack([cp.pnorm(cp.abs(row), 3) for row in s - hot])

    assert_encloses(mcopt.solve(mcopt.Problem(X, Y, cubic_norm)), optimum(cubic_norm))


def test_subgradients_match_the_named_loss():
    W, b = np.random.default_rng(4).normal(size=(K, D)), np.arange(K) / 3
    custom = mcopt.Problem(X, Y, hinge, lambda W: cp.sum(cp.abs(W)), 2.0)
    named = mcopt.Problem(X, Y, "crammer_singer", "l1", 2.0)
    assert custom.objective(W, b) == pytest.approx(named.objective(W, b))
    for rows in (None, [3], [5, 5, 9]):
        for ours, theirs in zip(*(p.subgradient(W, b, rows) for p in (custom, named)), strict=True):
            assert ours == pytest.approx(theirs)


def test_row_data_follows_its_rows():
    factors, kept = np.linspace(0.5, 3, N), np.arange(N) % 5 > 0
    problem = mcopt.Problem(
        X, Y, lambda s, hot, u: cp.multiply(u, logistic(s, hot)), "l1",
        row_data=factors, sample_weight=kept,
    )  # fmt: skip
    named = mcopt.solve(mcopt.Problem(X, Y, "logistic", "l1", sample_weight=factors * kept))
    for solver in ("auto", "clarabel"):
        assert_encloses(mcopt.solve(problem, solver), named.primal)


def test_sum_to_zero_centres_the_scores():
    def others(s, hot):
        return cp.sum(cp.multiply(1 - hot, cp.pos(1 + s)), axis=1)

    named = mcopt.solve(mcopt.Problem(X, Y, "lee_lin_wahba"))
    assert_encloses(mcopt.solve(mcopt.Problem(X, Y, others, sum_to_zero=True)), named.primal)


def test_unscaled_wide_sparse_and_long_data():
    rng = np.random.default_rng(5)
    wide = sparse.random_array((N, 2500), density=0.02, rng=rng, format="csr")
    long = np.tile(X, (90, 1)) + rng.normal(size=(90 * N, D))
    for data in (X * [1e3, 1, 1e-2] + 1e4, wide, long):
        y = np.arange(data.shape[0]) % N % K
        named = mcopt.solve(mcopt.multiclass_svm(data, y))
        assert_encloses(mcopt.solve(mcopt.Problem(data, y, hinge)), named.primal)


@pytest.mark.parametrize("solver", ["auto", "clarabel"])
def test_a_negative_optimum(solver):
    def unhinged(s, hot):
        return cp.mean(s, axis=1) - own(s, hot)

    problem = mcopt.Problem(X, Y, unhinged, intercept="none")
    best = (HOT - 1 / K).T @ X
    solution = mcopt.solve(problem, solver)
    assert_encloses(solution, -np.sum(best**2) / 2)
    assert solution.gap >= 0
    for far in (0 * best, 1.9 * best, 50 * best):
        graded = mcopt.certify(problem, far)
        assert graded.status != "optimal"
        assert graded.gap > 0.1


def test_a_loss_with_no_floor_under_a_norm():
    def tilted(s, hot):
        return hinge(s, hot) + 0.02 * (cp.mean(s, axis=1) - own(s, hot))

    value = optimum(tilted, penalty=lambda W: cp.sum(cp.abs(W)))
    assert_encloses(mcopt.solve(mcopt.Problem(X, Y, tilted, "l1")), value)


def test_an_unbounded_objective_is_never_optimal():
    problem = mcopt.Problem(X, Y, lambda s, hot: -own(s, hot))
    with pytest.warns(mcopt.solvers.LimitWarning):
        assert mcopt.solve(problem).dual == -math.inf


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        (lambda s, hot: -hinge(s, hot), "not convex.*is concave"),
        (
            lambda s, hot: own(s, hot) + cp.sqrt(cp.abs(s[:, 0])),
            r"not convex.*: `Power.*abs\(scores",
        ),
        (lambda s, hot: cp.sum(hinge(s, hot)), r"one value per row.*shape \(\)"),
        (lambda s, hot: cp.max(s, axis=0), r"one value per row.*shape \(4,\)"),
        (short, "one value per row"),
        (lambda s, hot: own(s, hot) + cp.max(s), r"mixes rows in `max\(scores"),
        (lambda s, hot: hinge(s - cp.mean(s, axis=0, keepdims=True), hot), "mixes rows in `Sum"),
        (lambda s, hot: hinge(s, hot) + cp.pos(cp.sum(s) - 1e5), "mixes rows"),
        (lambda s, hot: hinge(s[::-1], hot), "mixes rows"),
        (lambda s, hot: hinge(s, hot) / len(hot), "mixes rows"),
        (lambda s, hot: hinge(s, HOT[:7]), "any number of rows"),
        (lambda s, hot: hinge(s, hot) + cp.Variable(name="t", integer=True), "t is an integer"),
        (lambda s, hot: hinge(s, hot) + cp.Parameter(name="m", value=1), "Parameter, m"),
        (lambda s, hot: hinge(s, hot * np.nan), "NaN"),
        (lambda s, hot: hot[:, 0], "cvxpy expression, not ndarray"),
        (lambda s: s, r"loss\(scores, onehot\).*TypeError"),
    ],
)
def test_a_bad_loss_is_refused_by_its_fault(loss, message):
    with pytest.raises(ValueError, match=message):
        mcopt.Problem(X, Y, loss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": lambda W: -cp.norm1(W)}, "penalty is not convex"),
        ({"penalty": cp.abs}, "penalty must be a scalar"),
        ({"constraints": lambda W, b: [W >= 0, cp.norm1(W) >= 1]}, r"constraints\[1\].*not convex"),
        ({"constraints": lambda W, b: W >= 0}, "must return a list"),
        ({"loss": hinge, "row_data": np.ones(3)}, "row_data must have X's 30 rows"),
        ({"loss": hinge, "row_data": np.ones(N)}, r"loss\(scores, onehot, row_data\)"),
        ({"loss": hinge, "row_data": np.full(N, np.nan)}, "row_data contains NaN"),
        ({"loss": hinge, "cost": 1 - np.eye(K)}, "cost is for a named loss"),
        ({"loss": hinge, "C": math.inf}, "needs a hinge loss"),
    ],
)
def test_other_bad_parts_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mcopt.Problem(X, Y, **options)


@pytest.mark.parametrize(
    ("options", "solver", "able"),
    [
        ({"loss": hinge}, "newton", "smoothing"),
        ({"loss": hinge}, "coordinate", "smoothing"),
        ({}, "smoothing", "newton"),
        ({"loss": hinge, "penalty": cp.norm1}, "smoothing", "interior"),
        ({"constraints": lambda W, b: [cp.norm(W, "fro") <= 1]}, "newton", "interior"),
    ],
)
def test_a_solver_that_cannot_names_one_that_can(options, solver, able):
    with pytest.raises(ValueError, match=f"cannot take .*solver='{able}' can"):
        mcopt.solve(mcopt.Problem(X, Y, **options), solver)


def test_problems_survive_pickling():
    problem = mcopt.Problem(X, Y, lambda s, hot: hinge(s, hot))
    solution = mcopt.solve(problem)
    assert mcopt.solve(pickle.loads(cloudpickle.dumps(problem))).primal == solution.primal
