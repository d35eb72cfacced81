"""The proofs for objectives written in cvxpy, against exact arithmetic."""

import math
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import mcopt
from mcopt.conic.method import InteriorPoint
from mcopt.proofs import blindness, cone_duals, cones, definite
from mcopt.proofs.balance import Spares
from mcopt.proofs.cones import ConeProgram, Cones
from mcopt.solvers.interior import attempts
from mcopt.solvers.interior.bordered import system_for
from mcopt.solvers.interior.joined import ConeProof, Joined
from mcopt.solvers.interior.settling import finely_settled
from papers import objectives
from tests import exact
from tests.proofs import restated


def unsettled_bounds(seed):
    """The optimum, and the bounds from multipliers that miss their equations by far."""
    _, named, problem = restated.case(seed)
    joined, rng, found = Joined(problem), np.random.default_rng(seed), []
    method = InteriorPoint(system_for(joined))
    for _ in method.steps():
        point = method.settled()
        for noise in (1e-2, 1e-5, 1e-8):
            v, y = (x * (1 + noise * rng.normal(size=len(x))) for x in (point.v, point.y))
            for dual in point._replace(v=v, y=y), point._replace(v=0 * v, y=y):
                found.append(ConeProof(joined, v, [dual], method.gap).bound)
        if method.gap < 1e-3 * abs(method.value):
            break
    return mcopt.theory.prove(named).value, found


@pytest.mark.parametrize("seed", [0, 14, 35])
def test_a_large_residual_never_gives_a_false_bound(seed):
    optimum, found = unsettled_bounds(seed)
    assert 0.99 * optimum <= max(found) <= optimum


def far_optimum():
    """Its last variable gains only 1e-16 a unit, but can go to 1e15. So the optimum is -0.1."""
    A = sparse.csr_array([[0, 0, 0, 1.0], [0, 0, 0, -1.0], [0, 1, 0, 0], [0, -1, 0, 0]])
    h, c = np.array([1e15, 1, 1, 1]), np.array([0, 0, 0, -1e-16])
    rows = [Cones("nonneg", np.arange(4)[:, None])]
    program = ConeProgram(sparse.csr_array((4, 4)), c, 0.0, A, h, rows)
    y = np.array([1e-20, 1e-20, 1e-2, 1e-2])
    return cone_duals.DualPoint(program, np.ones((1, 1)), 1, False, [(np.zeros(4), y)])


def test_a_residual_that_looks_like_rounding_may_hide_a_far_optimum(monkeypatch):
    dual = far_optimum()
    tries = list(
        attempts.attempts(dual, np.arange(0), np.array([2]), lambda: np.array([2]), slice(0), 1e-3)
    )
    assert {dual.proven(attempt) for attempt in tries} == {-math.inf}
    monkeypatch.setattr(cone_duals, "exceeds", lambda *_: True)
    assert dual.proven(tries[0]) > -0.1


def test_a_singular_matrix_never_passes_for_definite():
    rng = np.random.default_rng(0)
    for _ in range(100):
        F = rng.normal(size=(7, 8)) * 10.0 ** rng.integers(-6, 7, 8)
        P, none = sparse.csr_array((8, 8)), np.zeros(8)
        assert not definite.exceeds(sparse.csr_array(F), P, none, none, np.arange(8))
        assert definite.exceeds(sparse.csr_array(F), P, none, none, np.arange(5))


@pytest.mark.parametrize("kind", ["soc", "psd", "exp", "pow"])
def test_a_cones_centre_is_as_deep_as_it_says(kind):
    rng = np.random.default_rng(0)
    group = Cones(kind, np.zeros((5000, 3), int), rng.uniform(1e-3, 1 - 1e-3, 5000))
    steps = rng.normal(size=(5000, 3))
    points = group.depth * group.centre() + steps / np.linalg.norm(steps, axis=1, keepdims=True)
    assert group.contain(points).all()
    assert group.contain(points, dual=True).all()


def test_an_upper_bound_encloses_the_exact_solution_of_an_equation():
    # Minimise 1e9 z where 3 z = x. No double z meets that at x = 1, and a miss has no price here.
    rows = [Cones("zero", np.zeros((1, 1), int))]
    A, c = sparse.csr_array([[-1.0, 3.0]]), np.array([0, 1e9])
    program = ConeProgram(sparse.csr_array((2, 2)), c, 0.0, A, np.zeros(1), rows)
    bound = cones.upper_bound(program, np.array([1, 1 / 3 - 1e-14]), np.zeros(1), np.zeros(1))
    assert Fraction(10**9, 3) <= bound <= 1e9 / 3 * (1 + 1e-13)


def test_a_slopes_error_bounds_its_distance_from_the_exact_one():
    rng = np.random.default_rng(0)
    A, B = rng.normal(size=(3, 6)), rng.normal(size=(6, 5))
    X, y, scores = rng.normal(size=(9, 2)), np.arange(9) % 3, rng.normal(size=(9, 3))
    problem = mcopt.Problem(X, y, lambda s, hot: cp.sum(cp.pos(s @ A @ B / 7), axis=1))
    slopes, _, errors = problem.risk.whole.near(scores).planes()
    true = (scores @ A @ B > 0).astype(object) @ (exact.exact(A) @ exact.exact(B) / 7).T
    distances = abs(exact.exact(slopes) - true).sum(axis=1)
    assert distances.any()
    assert (distances <= errors).all()
    assert errors.max() < 1e-12


def test_spares_bound_the_shares_that_cancel_a_net_pull():
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        nets = rng.normal(size=(6, 3)) * 10.0 ** rng.integers(-3, 4, (6, 1))
        shares = Spares(nets, np.zeros(6), np.zeros(6), np.ones(6)).shares
        limits = [(0, None)] * 6 if shares is None else [(0, share) for share in shares]
        goals = np.vstack([np.eye(3), -np.eye(3)])
        met = [linprog(np.zeros(6), A_eq=nets.T, b_eq=g, bounds=limits).success for g in goals]
        assert all(met) == (shares is not None)
        verdicts.add(all(met))
    assert verdicts == {True, False}


@pytest.mark.parametrize("objective", objectives.NAMED + objectives.GENERAL)
def test_the_gallery_is_proved_to_a_fine_gap(objective):
    X, y = mcopt.load_data("iris", scale="minmax")
    solution = mcopt.solve(mcopt.Problem(X, y, **objective(X, y)), tol=1e-9)
    assert solution.status == "optimal"


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
@pytest.mark.parametrize("loss", ["crammer_singer", "logistic"])
def test_redundant_columns_under_no_penalty_change_nothing(loss, storage):
    X, y = mcopt.load_data("iris", scale="minmax")
    levels, y = np.eye(3)[np.arange(150) % 3], np.roll(y, 25)
    lean = mcopt.solve(mcopt.Problem(np.c_[X, levels[:, 1:]], y, loss, None))
    wide = mcopt.solve(mcopt.Problem(storage(np.c_[X, 2 * X, levels, 0 * y + 0.1]), y, loss, None))
    assert wide.status == lean.status == "optimal"
    assert max(wide.dual, lean.dual) <= min(wide.primal, lean.primal)


def test_a_column_that_repeats_another_but_for_its_last_digit_is_not_ignored():
    # The last digits give the labels away, so the optimum is zero, at weights of about 2^50.
    y, x = np.arange(60) % 2, np.round(np.random.default_rng(0).uniform(1, 1.9, 60), 2)
    solution = mcopt.solve(mcopt.Problem(np.c_[x, x + y * 2.0**-50], y, "hinge", None))
    assert solution.dual <= 0
    assert solution.status == "unverified"
    assert "dependent" in solution.note


@pytest.mark.parametrize("seed", [10019, 10089, 10168])
def test_the_residual_of_a_two_part_dual_point_is_enclosed(seed):
    joined = Joined(restated.case(seed)[2])
    method, (P, c, _, A, *_) = InteriorPoint(system_for(joined)), joined.program
    next(_ for _ in method.steps() if method.gap < 1e-4 * method.value)
    parts = next(finely_settled(joined, method))
    dual = joined.dual_point(parts)
    x, y = (sum(exact.exact(getattr(part, name)) for part in parts) for name in "vy")
    r = exact.exact(P.toarray()) @ x + exact.exact(c) + y[: A.shape[0]] @ exact.exact(A.toarray())
    pull, W, b = dual.split(r)
    W += pull.T @ exact.exact(joined.problem.X)
    b[:] = (b + pull.sum(axis=0)) * (joined.problem.intercept != "none")
    pull[:] = 0
    assert (abs(r) <= dual.residual).all()
    assert dual.residual @ abs(dual.x) < 1e-20


@pytest.mark.parametrize("unit", [1, 1e3, 1e9])
def test_a_custom_loss_beside_a_timestamp_is_proved(unit):
    X, y = mcopt.load_data("iris", scale="minmax")
    X = np.c_[X, np.round(unit * (1.7e9 + np.random.default_rng(0).uniform(0, 3e7, 150)))]
    named = mcopt.solve(mcopt.Problem(X, y))
    custom = mcopt.solve(mcopt.Problem(X, y, objectives.hinge), tol=1e-6)
    assert custom.status == "optimal"
    assert max(custom.dual, named.dual) <= min(custom.primal, named.primal)


@pytest.mark.parametrize("unit", [1, 2**20, 2**30])
@pytest.mark.parametrize("intercept", ["free", "none"])
def test_a_pull_pinned_on_a_huge_column_gives_a_bound_below_the_exact_optimum(unit, intercept):
    rng, y = np.random.default_rng(0), np.arange(18) % 3
    X = np.c_[rng.integers(-4, 5, (18, 2)) + y[:, None], unit * 1e3 * rng.integers(0, 999, 18)]
    optimum = mcopt.theory.prove(mcopt.Problem(X, y, intercept=intercept)).value
    problem = mcopt.Problem(X, y, objectives.hinge, intercept=intercept)
    assert optimum * (1 - 1e-8) <= mcopt.solve(problem, "smoothing", tol=1e-8).dual <= optimum


def smoothed_labels(s, hot):
    return cp.log_sum_exp(s, axis=1) - objectives.own(s, 0.9 * hot + 0.1 / 3)


@pytest.mark.parametrize(
    ("loss", "blind"),
    [
        (objectives.hinge, True),
        (lambda s, hot: cp.log_sum_exp(s, axis=1) - objectives.own(s, hot), True),
        (lambda s, hot: cp.sum(cp.square(cp.pos(restated.terms(s, hot) / 3)), axis=1), True),
        (lambda s, hot: cp.sum_largest(s, 2, axis=1) - 2 * objectives.own(s, hot), True),
        (lambda s, hot: cp.sum_largest(s, 2, axis=1) - objectives.own(s, hot), False),
        (lambda s, hot: cp.max(s @ np.diag([1, 1, 2]), axis=1) - s[:, 0], False),
        (lambda s, hot: cp.sum(cp.pos(s), axis=1) - cp.sum(s, axis=1), False),
        (smoothed_labels, False),
    ],
)
def test_only_an_exactly_blind_loss_passes_for_one(loss, blind):
    assert mcopt.Problem(np.eye(3), range(3), loss).risk._is_blind == blind


def above(W, b):
    return [cp.Variable(W.shape) >= W]


@pytest.mark.parametrize(
    ("penalty", "constraints"),
    [
        (lambda W: cp.sum_squares(W[:, :2]), None),
        (lambda W: cp.norm1(cp.diff(W, axis=0)), above),
        (lambda W: cp.sum(cp.pos(W)), lambda W, b: [cp.diff(W, axis=1) >= 0]),
        ("l2", lambda W, b: [cp.sum(cp.exp(b)) <= 1]),
        ("l1", lambda W, b: [b >= 0]),
        (None, lambda W, b: [W >= 0]),
    ],
)
def test_optima_that_run_off_along_a_common_shift_are_proved(penalty, constraints):
    X, y = mcopt.load_data("iris", scale="minmax")
    problem = mcopt.Problem(
        X, np.roll(y, 25), restated.with_slacks, penalty, constraints=constraints
    )
    solution, program = mcopt.solve(problem, "interior", tol=1e-6), problem.to_cvxpy()
    assert solution.status == "optimal"
    assert solution.dual <= program.solve("CLARABEL", canon_backend="SCIPY") * (1 + 1e-8)


def ignores_an_output(s, hot):
    return restated.with_slacks(s[:, :-1], hot)


def spare_slack(s, hot):
    xi = cp.Variable(len(hot)) + cp.Variable(len(hot))
    return xi, [restated.terms(s, hot) <= xi[:, None]]


@pytest.mark.parametrize(("loss", "outputs"), [(ignores_an_output, 4), (spare_slack, 3)])
def test_spare_outputs_variables_and_columns_change_nothing(loss, outputs):
    def penalty(W):
        return cp.sum_squares(W[:, :2])

    X, y = mcopt.load_data("iris", scale="minmax")
    levels, y = np.eye(3)[np.arange(150) % 3], np.roll(y, 25)
    lean = mcopt.Problem(np.c_[X, levels[:, 1:]], y, penalty=penalty).to_cvxpy().solve("CLARABEL")
    wide = mcopt.solve(mcopt.Problem(np.c_[X, levels], y, loss, penalty, outputs=outputs), tol=1e-6)
    assert wide.status == "optimal"
    assert wide.dual <= lean * (1 + 1e-8) <= wide.primal * (1 + 1e-7)


def test_a_huge_coefficient_does_not_hide_a_move_of_another_variable():
    rows = sparse.csr_array([[1, 1e15], [0, 1]])
    assert not blindness.is_blind(rows, np.array([0]), np.ones(1))
    assert blindness.is_blind(sparse.csr_array([[1, 3.0]]), np.array([0]), np.ones(1))


def test_a_shift_that_the_loss_sees_in_the_weights_is_not_held():
    def loss(scores, onehot, *, coef):
        return objectives.hinge(scores, onehot) + 1e-3 * cp.norm1(coef - 5)

    joined = Joined(mcopt.Problem(*mcopt.load_data("iris", scale="minmax"), loss, None))
    assert joined.spare(np.ones(len(joined.program.h))).tolist() == [joined.n_inputs - 3]


def test_a_loss_that_sees_a_common_shift_only_by_its_linear_term_is_not_held():
    X, y = mcopt.load_data("iris", scale="minmax")

    def tilted(scores, onehot):
        return objectives.hinge(scores, onehot) + 1e-3 * cp.sum(scores, axis=1)

    assert mcopt.solve(mcopt.Problem(X, y, tilted), "interior", warn=False).dual == -math.inf


def test_the_interior_solver_takes_offsets_and_uneven_units():
    assert {restated.grade(seed)[1] for seed in (4, 11, 15, 23, 123, 263, 275, 10107)} == {
        "optimal"
    }
