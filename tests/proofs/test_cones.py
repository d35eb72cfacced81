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
from mcopt.proofs import cone_duals, cones
from mcopt.proofs.balance import Spares
from mcopt.proofs.cones import ConeProgram, Cones
from mcopt.solvers.interior import attempts
from mcopt.solvers.interior.bordered import system_for
from mcopt.solvers.interior.joined import ConeProof, Joined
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
                found.append(ConeProof(joined, v, dual, method.gap).bound)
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
    return cone_duals.DualPoint(program, np.ones((1, 1)), 1, False, np.zeros(4), y)


def test_a_residual_that_looks_like_rounding_may_hide_a_far_optimum(monkeypatch):
    dual = far_optimum()
    tries = list(attempts.attempts(dual, np.arange(0), np.array([2]), 1e-3))
    assert dual.assumed(np.ones(4)) > -0.1
    assert {dual.proven(attempt) for attempt in tries} == {-math.inf}
    monkeypatch.setattr(cone_duals, "_exceeds", lambda *_: True)
    assert dual.proven(tries[0]) > -0.1


def test_a_singular_matrix_never_passes_for_definite():
    rng = np.random.default_rng(0)
    for _ in range(100):
        F = rng.normal(size=(7, 8)) * 10.0 ** rng.integers(-6, 7, 8)
        P, none = sparse.csr_array((8, 8)), np.zeros(8)
        assert not cone_duals._exceeds(sparse.csr_array(F), P, none, none, np.arange(8))
        assert cone_duals._exceeds(sparse.csr_array(F), P, none, none, np.arange(5))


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
def test_no_bound_in_the_gallery_assumes_anything(objective):
    X, y = mcopt.load_data("iris", scale="minmax")
    solution = mcopt.solve(mcopt.Problem(X, y, **objective(X, y)), tol=1e-6)
    assert (solution.status, solution.note) == ("optimal", "")


def test_a_bound_that_assumes_something_says_so():
    X, y = mcopt.load_data("iris", scale="minmax")
    solution = mcopt.solve(mcopt.Problem(np.c_[X, X], np.roll(y, 25), penalty=None))
    assert solution.status == "optimal"
    assert "assumes" in solution.note


def test_a_loss_that_sees_a_common_shift_only_by_its_linear_term_is_not_held():
    X, y = mcopt.load_data("iris", scale="minmax")

    def tilted(scores, onehot):
        return objectives.hinge(scores, onehot) + 1e-3 * cp.sum(scores, axis=1)

    assert mcopt.solve(mcopt.Problem(X, y, tilted), "interior", warn=False).dual == -math.inf


def test_the_interior_solver_takes_offsets_and_uneven_units():
    assert {restated.grade(seed)[1] for seed in (4, 11, 15, 23, 123, 263, 275)} == {"optimal"}
