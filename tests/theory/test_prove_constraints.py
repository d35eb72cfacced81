from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import sparse

import mcopt
from mcopt.problems.description import NoOptimumError
from mcopt.theory import Unprovable, equivalent, falsify, prove

X, y = np.random.default_rng(0).normal(size=(12, 2)).round(2), np.arange(12) % 3
A = np.array([[0.5, -1.0], [0.1, 2.0]])


def problem(constraints, **options):
    return mcopt.Problem(X, y, "squared_weston_watkins", constraints=constraints, **options)


@pytest.mark.parametrize(
    "rules",
    [
        lambda W, b: [W >= 0, b == [0.1, 0.2, 0.3]],
        lambda W, b: [cp.abs(W) <= [0.01, 0.2], cp.norm_inf(b - 1) <= 0.01],
        lambda W, b: [cp.diff(W, axis=0) >= 0.1, cp.mean(W, axis=0)[1] == 0.25],
        lambda W, b: [W @ sparse.csr_array(A) + b[:, None] / 3 <= -0.1, b >= 0],
        lambda W, b: [cp.trace(W[:2]) >= 1, cp.diag(W[1:]) <= cp.cumsum(b)[1:] - 9],
        lambda W, b: [cp.kron(A, W[:1]) <= -0.01 * np.sign(np.kron(A, [[1, 1]])) + 0.02],
        lambda W, b: [cp.hstack([W[[2, 0], 1], 0.5]) <= cp.sqrt(2) * cp.vec(W.T, "F")[:3]],
        lambda W, b: [cp.NonNeg(W[0] - 1), cp.Zero(W[1, 0] - 1), cp.cumsum(W, 1)[2] <= -1],
    ],
)
def test_weights_and_prices_are_those_of_cvxpy(rules):
    proof, stated = prove(problem(rules)), problem(None).to_cvxpy("hinge")
    theirs = rules(stated.var_dict["W"], stated.var_dict["b"])
    value = cp.Problem(stated.objective, theirs).solve("CLARABEL", canon_backend="SCIPY")
    assert float(proof.value) == pytest.approx(value, 1e-7)
    assert proof.scalar_prices.any()
    for price, rule in zip(proof.prices, theirs, strict=True):
        assert np.shape(price) == rule.shape
        np.testing.assert_allclose(np.float64(price), rule.dual_value, atol=2e-3)


def test_the_arithmetic_of_a_constraint_is_exact():
    def rules(W, b):
        return [W[0, 0] + 0.1 == 0.3, W[0, 1] / 3 == 0.1, 0.1 * (3 * cp.mean(b)) == 1]

    proof = prove(problem(rules))
    assert proof.coef[0].tolist() == [Fraction(1, 5), Fraction(3, 10)]
    assert proof.intercept.sum() == 10


@pytest.mark.parametrize(
    ("C", "rules", "message"),
    [
        (1, lambda W, b: [W[0, 0] >= 0.30000000000000004, W[0, 0] <= 0.3], "its constraints$"),
        (np.inf, lambda W, b: [W <= 0], r"the hard margin on rows \[0, 1\]"),
    ],
)
def test_conflicting_constraints_come_with_a_proof(C, rules, message):
    with pytest.raises(NoOptimumError, match=message) as caught:
        prove(mcopt.Problem([[0], [1]], [0, 1], "hinge", C=C, constraints=rules))
    assert caught.value.proof.verify()


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        (lambda W, b: [cp.norm(W, "fro") <= 1], "side constraint `.*` the optimum need not be"),
        (lambda W, b: [cp.SOC(b[0], W[0])], "need not be rational"),
        (lambda W, b: [cp.norm1(W) <= 1], "as several"),
        (lambda W, b: [cp.Variable() >= W], "no other variables"),
        (lambda W, b: [np.ones((10_000, 3)) @ b <= 1], "10,036 multipliers"),
    ],
)
def test_other_constraints_are_refused(rules, message):
    with pytest.raises(Unprovable, match=message):
        prove(problem(rules))


def test_a_conjecture_gets_exact_prices():
    def conjecture(X, y):
        seen.append(mcopt.solve(problem(lambda W, b: [W >= 0, b[0] <= -1])))
        return False

    seen = []
    (proof,) = falsify(conjecture, st.just((X, y))).proofs
    for rough, rounded, exact in zip(seen[-2].prices, seen[-1].prices, proof.prices, strict=True):
        assert np.array_equal(rounded, np.float64(exact))
        np.testing.assert_allclose(rough, rounded, atol=1e-2)


def test_a_quadratic_penalty_is_equivalent_to_the_named_one():
    def custom(X, y):
        return mcopt.Problem(X, y, penalty=lambda W: cp.sum_squares(W) / 2)

    assert equivalent(custom, mcopt.Problem, tries=5).counterexample is None


def test_an_infeasible_problem_differs_from_a_feasible_one():
    def bounded(least):
        return lambda X, y: mcopt.Problem(X, y, constraints=lambda W, b: [least <= W, W <= 1])

    search = equivalent(bounded(0), bounded(2), data=st.just((X, y)))
    assert (search.confirmed, search.reason) == (True, "only the first problem is feasible")
    assert [proof.value is None for proof in search.proofs] == [False, True]
