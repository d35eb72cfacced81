"""Whatever cvxpy can state: each is held against the same functions in plain cvxpy."""

import itertools
import math
import pickle

import cloudpickle
import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.solvers.grams import weighted_grams
from mcopt.solvers.smoothing.named_twin import named_twin
from papers import objectives
from papers.objectives import hinge, own, plain

N, D, K = 30, 3, 3
Y = np.arange(N) % K
HOT = np.eye(K)[Y]
X = np.random.default_rng(0).normal(size=(N, D)) + 1.5 * np.eye(K, D)[Y]
APART = 4 * HOT + X / 3
COST = np.array([[0, 1, 3], [0.5, 0, 1], [2, 1, 0]])


def factored(W, b):
    z = cp.Variable(D)
    return [cp.abs(W) <= z[None], cp.sum(z) <= 1]


CONSTRAINTS = {
    "bounds": lambda W, b: [W >= 0, W <= 0.5],
    "absolute": lambda W, b: [cp.abs(W) <= 0.3],
    "equations": lambda W, b: [cp.sum(W, axis=1) == 0, W[0, 0] == 1],
    "ordered": lambda W, b: [cp.diff(W, axis=1) >= 0],
    "intercept": lambda W, b: [b[0] >= b[1] + 3, cp.sum(b) == 0],
    "ball": lambda W, b: [cp.norm(W, "fro") <= 1],
    "l1_balls": lambda W, b: [cp.norm1(W, axis=1) <= 0.5],
    "nuclear": lambda W, b: [cp.normNuc(W) <= 1],
    "exponential": lambda W, b: [cp.log_sum_exp(W, axis=0) <= 1],
    "semidefinite": lambda W, b: [W + W.T << np.eye(K)],
    "own_variable": factored,
}
PENALTIES = {
    "huber": lambda W: cp.sum(cp.huber(W, 0.2)),
    "seminorm": lambda W: cp.sum_squares(cp.diff(W, axis=1)),
    "fused": lambda W: cp.sum(cp.abs(W)) + cp.sum(cp.abs(cp.diff(W, axis=1))),
    "prior": lambda W: cp.sum_squares(W - np.eye(K, D)),
    "spectral": cp.sigma_max,
    "cubic": lambda W: cp.sum(cp.power(cp.abs(W), 3)),
    "entropy": lambda W: -cp.sum(cp.entr(W)),
    "indicator": lambda W: cp.sum_squares(W) + cp.transforms.indicator([W >= 0]),
}


def at_risk(s, hot):  # all the rows share t
    t = cp.Variable()
    return t + 2 * cp.pos(hinge(s, hot) - t)


def by_row(function):
    return lambda s, hot: cp.hstack([function(s[i] - hot[i]) for i in range(len(hot))])


LOSSES = {
    "shared": at_risk,
    "broadcast": lambda s, hot: cp.sum(cp.maximum(s - hot, 0 * s), axis=1) - own(s, hot) / 2,
    "cummax": lambda s, hot: cp.sum(cp.cummax(cp.abs(s - hot).T, axis=0), axis=0),
    "lambda_max": by_row(lambda r: cp.lambda_max(cp.diag(r)) + cp.sum_squares(r)),
    "lambda_sum": by_row(lambda r: cp.lambda_sum_largest(cp.diag(r), 2) + cp.sum_squares(r)),
    "complex": lambda s, hot: cp.sum(cp.abs(s - hot + 0.5j), axis=1),
    "indicator": lambda s, hot: hinge(s, hot) + cp.transforms.indicator([s <= 1]),
    "geo_mean": by_row(lambda r: cp.sum_squares(r) - cp.geo_mean(r + 2)),
    "inv_pos": lambda s, hot: cp.inv_pos(own(s, hot) + 1) + cp.sum(cp.square(s), axis=1),
}


def optimum(options, X=X):
    program = plain(X, Y, options)
    program.solve("CLARABEL", canon_backend="SCIPY")
    return program


def assert_solved(options, solver="auto"):
    problem, value = mcopt.Problem(X, Y, **options), optimum(options).value
    solution, noise = mcopt.solve(problem, solver, tol=1e-6), 2e-7 * abs(value)
    assert solution.status == "optimal"
    assert solution.dual - noise <= value <= solution.primal + noise
    assert problem.objective(solution.coef, solution.intercept) == pytest.approx(solution.primal)
    return solution


@pytest.mark.parametrize(
    ("options", "code"),
    [
        *(({"penalty": PENALTIES["fused"]}, code) for code in (999_999, -999_999_999, 1e12)),
        *(({"constraints": CONSTRAINTS["ball"]}, code) for code in (999_999, -999_999_999, 1e12)),
        (objectives.adversarial(X, Y), 999_999),  # it subtracts two such scores, so 1e9 can fail
    ],
)
def test_a_missing_value_code_that_costs_nothing_changes_nothing(options, code):
    best, rows = assert_solved(options), np.vstack([X, X[0]])
    rows[-1, 0] = code
    label = (code * best.coef[:, 0]).argmax()  # so the new row is classified by a huge margin
    solution = mcopt.solve(mcopt.Problem(rows, np.append(Y, label), **options), "interior")
    assert solution.status == "optimal"
    assert solution.primal == pytest.approx(best.primal, rel=2e-6)


def test_an_outlier_is_named_when_rounding_wins():
    rows = X.copy()
    rows[7, 1] = 1e18
    problem = mcopt.Problem(rows, Y, **objectives.sparsemax(X, Y))
    with pytest.warns(mcopt.LimitWarning, match="row 7 of X has a value about"):
        mcopt.solve(problem, "interior", tol=1e-12, max_iter=1000)


@pytest.mark.parametrize("objective", [objectives.sparsemax, objectives.adversarial])
def test_primal_is_the_objective_itself_though_own_variables_were_found_to_tol(objective):
    problem = mcopt.Problem(X, Y, **objective(X, Y))
    solution = mcopt.solve(problem)
    value = problem.objective(solution.coef, solution.intercept)
    assert solution.primal == pytest.approx(value, rel=1e-10)
    assert solution.gap > 1e-9


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_hold_to_rounding_and_have_cvxpys_prices(name):
    options = {"constraints": CONSTRAINTS[name]}
    solution, program = assert_solved(options), optimum(options)
    for price, rule in zip(solution.prices, program.constraints, strict=True):
        assert np.shape(price) == np.shape(rule.dual_value)
        assert price == pytest.approx(rule.dual_value, abs=0.03, rel=0.01)
    if name != "own_variable":
        point = cp.Constant(solution.coef), cp.Constant(solution.intercept)
        assert max(np.max(rule.violation()) for rule in CONSTRAINTS[name](*point)) <= 1e-13


@pytest.mark.parametrize("solver", ["interior", "clarabel"])
@pytest.mark.parametrize("name", ["bounds", "intercept", "ball"])
def test_other_solvers_take_constraints(name, solver):
    assert_solved({"constraints": CONSTRAINTS[name]}, solver)


@pytest.mark.parametrize("name", PENALTIES)
def test_any_penalty(name):
    assert_solved({"penalty": PENALTIES[name]})


@pytest.mark.parametrize("name", LOSSES)
def test_any_loss(name):
    assert_solved({"loss": LOSSES[name]})


@pytest.mark.parametrize("intercept", ["free", "penalized", "none"])
@pytest.mark.parametrize(
    "options",
    [
        {"constraints": lambda W, b: [W >= 0, W >= 0, 2 * W[1] <= 0.5, W[0, 0] == 1]},
        objectives.hierarchy(X, Y),
        {"penalty": lambda W: cp.sum_squares(W - 0.3) + cp.sum_squares(cp.diff(W, axis=0))},
    ],
)
def test_ascent_takes_bounds_and_quadratics_if_newton_cannot_factor(
    options, intercept, monkeypatch
):
    wide = sparse.csr_array(np.c_[X * (X > 1), np.zeros(N), X[:, 0] + 5])
    problem = mcopt.Problem(wide, Y, intercept=intercept, **options)
    monkeypatch.setattr("mcopt.solvers.newton.method.LARGEST_FACTOR", 0)
    solution, value = mcopt.solve(problem), problem.to_cvxpy().solve("CLARABEL")
    assert (solution.status, solution.solver) == ("optimal", "coordinate")
    assert solution.dual == pytest.approx(value, rel=2e-6)


def test_a_norm_that_must_be_zero():
    solution = mcopt.solve(mcopt.Problem(X, Y, constraints=lambda W, b: [cp.norm(W[0]) <= 0]))
    value = optimum({"constraints": lambda W, b: [W[0] == 0]}).value
    assert solution.primal == pytest.approx(value, rel=2e-6)
    assert not solution.coef[0].any()


def test_the_real_part_of_a_real_number():
    problem = mcopt.Problem(
        X, Y, lambda s, hot: hinge(cp.real(s), hot), lambda W: cp.norm1(cp.real(W))
    )
    value = optimum({"penalty": cp.norm1}).value
    assert mcopt.solve(problem).primal == pytest.approx(value, rel=2e-6)


def projected_descent(problem, rng):
    W, b = problem.project(np.zeros(problem.shape))
    for t in itertools.count(1):
        g, h = problem.subgradient(W, b)
        W, b = problem.project(W - 0.1 * g / t, b - 0.1 * h / t)
        yield W, b


@pytest.mark.parametrize("loss", [objectives.sparsemax(X, Y)["loss"], at_risk])
def test_unscaled_data_at_a_large_C(loss):
    solution = mcopt.solve(mcopt.Problem(*mcopt.load_data("wine"), loss, C=100))
    assert (solution.status, solution.solver) == ("optimal", "interior")


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize("loss", ["crammer_singer", "logistic", hinge, at_risk])
def test_sparse_rows_give_what_dense_ones_do(loss, intercept):
    rows = np.c_[X * (X > 1), np.zeros(N)]
    for part in ({"constraints": CONSTRAINTS["ordered"]}, objectives.hierarchy(X, Y)):
        dense, packed = (
            mcopt.solve(mcopt.Problem(data, Y, loss, intercept=intercept, **part), tol=1e-6)
            for data in (rows, sparse.csr_array(rows))
        )
        assert (packed.status, packed.solver) == ("optimal", dense.solver)
        assert packed.primal == pytest.approx(dense.primal, rel=2e-6)


def test_an_unbounded_loss_ends_short_whatever_its_atoms():
    problem = mcopt.Problem(X, Y, by_row(lambda r: cp.lambda_max(cp.diag(r))))
    with pytest.warns(mcopt.LimitWarning):
        solution = mcopt.solve(problem)
    assert -math.inf == solution.dual < solution.primal < math.inf


def test_all_three_at_once():
    parts = {"penalty": PENALTIES["fused"], "constraints": CONSTRAINTS["ball"]}
    assert_solved(objectives.sparsemax(X, Y) | parts)


@pytest.mark.parametrize("name", ["bounds", "ball", "own_variable"])
def test_project_finds_the_nearest_point(name):
    problem, given = mcopt.Problem(X, Y, constraints=CONSTRAINTS[name]), X[:K]
    W, b = cp.Variable((K, D)), cp.Variable(K)
    cp.Problem(cp.Minimize(cp.sum_squares(W - given)), CONSTRAINTS[name](W, b)).solve("CLARABEL")
    coef, intercept = problem.project(given, np.ones(K))
    assert coef == pytest.approx(W.value, abs=1e-4)
    assert intercept == pytest.approx(1)
    assert problem.objective(coef, intercept) < math.inf == problem.objective(given)


@pytest.mark.parametrize("solver", ["auto", "clarabel", projected_descent])
@pytest.mark.parametrize(
    "rules", [lambda W, b: [W >= 1, W <= 0], lambda W, b: [W >= 1, cp.norm(W, "fro") <= 1]]
)
def test_an_infeasible_set_is_reported(rules, solver):
    with pytest.raises(ValueError, match="infeasible"):
        mcopt.solve(mcopt.Problem(X, Y, constraints=rules), solver)


def test_a_hard_margin_under_constraints():
    for rules in (lambda W, b: [W >= 0], lambda W, b: [W[0, 0] <= 0.05]):
        problem = mcopt.multiclass_svm(APART, Y, math.inf, constraints=rules)
        solution = mcopt.solve(problem)
        assert solution.status == "optimal"
        assert solution.primal == pytest.approx(problem.to_cvxpy().solve("CLARABEL"), rel=2e-6)
        assert problem.margins(solution.coef, solution.intercept).min() >= 1 - 1e-12
    with pytest.raises(ValueError, match="infeasible"):
        mcopt.solve(problem.replace(constraints=lambda W, b: [cp.abs(W) <= 0.01]))
    with pytest.raises(mcopt.NotSeparableError):
        mcopt.solve(mcopt.multiclass_svm(X, Y, math.inf, constraints=lambda W, b: [W >= 0]))


@pytest.mark.parametrize("name", ["bounds", "ball"])
def test_path_subgradient_and_estimator_take_constraints(name, tmp_path):
    problem = mcopt.Problem(X, Y, constraints=CONSTRAINTS[name])
    solutions = mcopt.path(problem, [0.1, 0.3, 1])
    assert {solution.status for solution in solutions} == {"optimal"}
    best = solutions[-1].primal
    assert best == pytest.approx(optimum({"constraints": CONSTRAINTS[name]}).value, rel=2e-6)
    rough = mcopt.solve(problem, projected_descent)
    assert rough.status == "optimal"
    assert best * (1 - 1e-6) <= problem.objective(rough.coef, rough.intercept) <= best * 1.011
    built_in = mcopt.solve(problem, "subgradient")
    assert (built_in.status, built_in.solver) == ("optimal", "subgradient")
    assert problem.objective(built_in.coef, built_in.intercept) <= best * 1.011
    model = mcopt.MulticlassSVM(constraints=CONSTRAINTS[name]).fit(X, Y)
    assert problem.objective(model.coef_, model.intercept_) == pytest.approx(best, rel=2e-6)
    mcopt.save(model, tmp_path / "model.npz")
    assert (mcopt.load(tmp_path / "model.npz").predict(X) == model.predict(X)).all()


@pytest.mark.parametrize(
    "kind", [mcopt.BinarySVM, mcopt.ConstraintClassifier, mcopt.OneVsAll, mcopt.AllVsAll]
)
def test_every_convex_estimator_takes_constraints(kind):
    model = kind(constraints=lambda W, b: [W >= 0]).fit(X, Y > 0 if kind is mcopt.BinarySVM else Y)
    assert all(0 <= one.coef.min() < 1e-6 and one.status == "optimal" for one in model.solutions_)


def test_soft_and_multilabel_targets():
    for targets, loss in (
        (0.8 * HOT + 0.2 / K, lambda s, P: cp.log_sum_exp(s, axis=1) - own(s, P)),
        (1.0 * (X > 0.5), lambda s, P: cp.sum(cp.pos(1 - cp.multiply(2 * P - 1, s)), axis=1)),
    ):
        solution = mcopt.solve(mcopt.Problem(X, targets, loss), tol=1e-6)
        value = optimum({"loss": lambda s, _, loss=loss, P=targets: loss(s, P)}).value
        assert solution.status == "optimal"
        assert solution.primal == pytest.approx(value, rel=2e-6)


def test_costs_on_the_logistic_and_absolute_losses():
    assert_solved({"loss": "logistic", "cost": COST - 1 + np.eye(K)})
    solution = mcopt.solve(mcopt.Problem(X, Y, "one_vs_all", cost=COST))
    stated = {
        "loss": lambda s, hot: cp.sum(
            cp.pos(hot @ COST + hot - cp.multiply(2 * hot - 1, s)), axis=1
        )
    }
    assert solution.primal == pytest.approx(optimum(stated).value, rel=2e-6)


def test_no_penalty():
    solution = mcopt.solve(mcopt.Problem(X, Y, penalty=None))
    assert solution.status == "optimal"
    assert solution.primal == pytest.approx(optimum({"penalty": lambda W: 0}).value, rel=2e-6)
    solution = mcopt.solve(
        mcopt.Problem(APART, Y, "logistic", None), projected_descent, max_iter=20
    )
    assert solution.status == "unverified"
    assert "no penalty" in solution.note
    assert mcopt.solve(mcopt.Problem(APART, Y, penalty=None, C=math.inf)).status == "optimal"
    with pytest.raises(mcopt.NoOptimumError, match="unbounded"):
        mcopt.solve(mcopt.Problem(X, Y, lambda s, hot: -own(s, hot), None))


@pytest.mark.parametrize("objective", [objectives.sparsemax, objectives.robust, objectives.linf_l1])
def test_check_kkt_subgradient_and_pickle_take_any_part(objective):
    problem = mcopt.Problem(X, Y, **objective(X, Y))
    solution = mcopt.solve(problem)
    assert mcopt.check(problem, "auto").ok
    assert mcopt.theory.kkt(problem, solution).ok
    copy = pickle.loads(cloudpickle.dumps(problem))
    assert mcopt.solve(copy).primal == pytest.approx(solution.primal)
    W, way = np.random.default_rng(1).normal(size=(2, K, D))
    rise = (problem.objective(W + 1e-5 * way) - problem.objective(W - 1e-5 * way)) / 2e-5
    assert np.vdot(problem.subgradient(W)[0], way) == pytest.approx(rise, rel=1e-4)


def short(s, hot, cost=1 - np.eye(K)):  # noqa: B008
    return cp.pos(hot @ cost + s - own(s, hot)[:, None])


@pytest.mark.parametrize(
    ("loss", "name"),
    [
        (hinge, "crammer_singer"),
        (lambda s, hot: 3 * cp.sum(short(s, hot, COST), axis=1) + 1, "weston_watkins"),
        (lambda s, hot: cp.sum(cp.square(short(s, hot)), axis=1), "squared_weston_watkins"),
        (lambda s, hot: cp.multiply(hot @ [1, 2, 3], hinge(s, hot)), "crammer_singer"),
        (lambda s, hot: cp.log_sum_exp(s + hot @ COST, axis=1) - own(s, hot), "logistic"),
        (lambda s, hot: cp.sum(cp.pos(1 - cp.multiply(2 * hot - 1, s)), axis=1), "one_vs_all"),
    ],
)
def test_a_rewritten_named_loss_is_solved_by_its_twin(loss, name, monkeypatch):
    assert named_twin(mcopt.Problem(X, Y, loss)).loss.name == name
    monkeypatch.setattr("mcopt.solvers.smoothing.method.Smoothed", None)
    assert_solved({"loss": loss})


def test_a_false_twin_costs_only_time(monkeypatch):
    twin = mcopt.Problem(X, Y, "weston_watkins", C=5)
    monkeypatch.setattr("mcopt.solvers.smoothing.named_twin.named_twin", lambda problem: twin)
    assert_solved({"loss": hinge})


@pytest.mark.parametrize(("width", "kind"), [(2, np.array), (60, np.array), (9, sparse.csr_array)])
def test_weighted_grams(width, kind):
    rng = np.random.default_rng(2)
    rows, B = rng.normal(size=(N, width)), rng.normal(size=(N, K, K))
    expected = sum(np.kron(Bi + Bi.T, np.outer(x, x)) for Bi, x in zip(B, rows, strict=True))
    assert weighted_grams(kind(rows), B + B.mT) == pytest.approx(expected)
