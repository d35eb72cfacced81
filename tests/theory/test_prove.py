import collections
import dataclasses
import math
from fractions import Fraction

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.theory import Unprovable, prove, separability
from mcopt.theory.exact import guess, proving, statement
from tests.theory import lattice

THREE = [[1], [0], [0]], [0, 1, 2]


def test_lattice_problems_meet_the_optimality_conditions():
    verdicts = collections.Counter(map(lattice.grade, range(150)))
    assert verdicts["optimum"] > 100
    assert verdicts["conflict"] > 10


def test_the_grader_catches_a_wrong_answer(monkeypatch):
    def off(problem):
        proof = prove(problem)
        return dataclasses.replace(proof, coef=proof.coef + Fraction(1, 10**30))

    monkeypatch.setattr(lattice, "prove", off)
    with pytest.raises(AssertionError):
        lattice.grade(0)


@pytest.mark.parametrize("vertex", [True, False])
@pytest.mark.parametrize("kind", ["blind", "wrong"])
def test_any_guess_ends_at_the_optimum(monkeypatch, kind, vertex):
    def poor(qp, _):
        rng, (x, tight, sizes) = np.random.default_rng(0), guess.blind(qp)
        if kind == "blind":
            return guess.Guess(x, tight, sizes)
        return guess.Guess(rng.integers(-1, 2, len(x)) / 1, rng.random(len(tight)) < 0.5, sizes)

    monkeypatch.setattr(proving, "guess", poor)
    monkeypatch.setattr(proving, "READABLE", math.inf if vertex else 0)
    assert set(map(lattice.grade, range(400, 420))) == {"optimum", "conflict"}


def test_it_is_the_answer_of_solve_and_of_cvxpy():
    for case in map(lattice.draw, range(500, 560)):
        if math.isinf(case.C) or case.X.max() > 50 or case.rules or not any(case.penalty):
            continue
        proof = prove(problem := lattice.problem_of(case))
        solution = mcopt.solve(problem, tol=1e-11, warn=False)
        assert float(proof.value) == pytest.approx(problem.to_cvxpy().solve("CLARABEL"), 1e-5, 1e-5)
        assert proof.multipliers.shape == solution.multipliers.shape
        if case.penalty[1] and case.C <= 30:
            np.testing.assert_allclose(proof.coef.astype(float), solution.coef, atol=1e-4)
            mean = np.average(case.X, axis=0, weights=case.weights)
            ours, its = (sum((one.coef @ mean + one.intercept) ** 2) for one in (proof, solution))
            assert ours <= its + 1e-3 * (1 + its)  # the rule among optimal intercepts


def test_inputs_are_decimals_and_the_last_digit_counts():
    def weight(C):
        return prove(mcopt.binary_svm(sparse.csr_array([[-1.0], [1.0]]), ["a", "b"], C)).coef[0, 0]

    assert weight(0.1) == Fraction(1, 5)
    assert weight(0.49999999999999994) == Fraction("0.99999999999999988")
    assert weight(0.5) == weight(0.5000000000000001) == 1


def test_separability_is_decided_below_the_rounding():
    def line(middle):
        return mcopt.binary_svm([[0, 0], [1, 0.3], [2, middle]], [0, 1, 0], math.inf)

    with pytest.raises(mcopt.NotSeparableError, match=r"rows \[0, 1, 2\]") as caught:
        prove(line(0.6))
    assert caught.value.witness.tolist() == [Fraction(1, 4), Fraction(1, 2), Fraction(1, 4)]
    assert caught.value.proof.verify()
    assert prove(line(0.6000000000000001)).value > 10**32


@pytest.mark.parametrize("scale", [None, "minmax"])
def test_iris_lies_within_the_certified_bounds(scale):
    problem = mcopt.multiclass_svm(*mcopt.load_data("iris", scale=scale))
    solution, proof = mcopt.solve(problem, tol=1e-10), prove(problem)
    assert solution.dual - 1e-12 <= proof.value <= solution.primal + 1e-12


@pytest.mark.parametrize("field", ["coef", "intercept", "multipliers", "value"])
def test_verify_reads_the_fields_that_users_see(field):
    proof = prove(mcopt.multiclass_svm(*THREE, C=0.1))
    tiny, value = Fraction(1, 10**40), getattr(proof, field)
    change = tiny * (np.arange(value.size) == 0).reshape(value.shape) if np.ndim(value) else tiny
    assert proof.verify()
    assert not dataclasses.replace(proof, **{field: value + change}).verify()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "logistic"}, "the logistic loss"),
        ({"loss": lambda f, onehot: cp.sum(cp.square(f - onehot), axis=1)}, "a custom loss"),
        ({"penalty": "group_lasso"}, "the group_lasso penalty"),
        ({"penalty": "nuclear"}, "the nuclear penalty"),
        ({"penalty": cp.sum_squares}, "a custom penalty"),
    ],
)
def test_an_optimum_that_need_not_be_rational_is_refused_by_name(options, message):
    with pytest.raises(Unprovable, match=f"{message}.* need not be rational"):
        prove(mcopt.Problem(*THREE, **options))


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((6, 10**6), "3,000,003 weights"),
        ((10**4, 1), "30,000 multipliers"),
        ((3000, 50), "weights x"),
    ],
)
def test_a_large_problem_is_refused_before_it_is_read(monkeypatch, shape, message):
    monkeypatch.setattr(statement, "decimals", None)
    with pytest.raises(Unprovable, match=message):
        prove(mcopt.Problem(sparse.eye_array(*shape), np.arange(shape[0]) % 3))


def test_margins_have_exact_squares():
    found = separability([[-1], [0], [1]], ["low", "mid", "high"])
    squares = {"one_vs_all": 0, "argmax": Fraction(1, 8), "pairwise": Fraction(1, 4)}
    assert found.squared_margins == squares
    assert found.margins == pytest.approx({kind: one**0.5 for kind, one in squares.items()}, 1e-5)
    assert all(part.proof.verify() for part in found.parts)
