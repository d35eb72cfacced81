import dataclasses
import math

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import mcopt
from mcopt.theory import kkt, margin_bound, separability
from mcopt.theory.claims.instances import blobs
from mcopt.theory.claims.reductions import PINWHEEL

DATA = blobs(np.random.default_rng(0), 3, 10, 0.6)


@pytest.mark.parametrize("storage", [np.array, sparse.csr_array])
def test_middle_class_has_margins_and_a_witness(storage):
    found = separability(storage([[-3.0], [-2], [-1], [0], [1], [2]]), list("aabbcc"))
    assert (found.one_vs_all, found.argmax, found.pairwise) == (False, True, True)
    assert found.margins == pytest.approx({"one_vs_all": 0, "argmax": 8**-0.5, "pairwise": 0.5})
    assert "b against the rest" in repr(found)
    assert sorted("aabbcc"[row] for row in found.witnesses["one_vs_all"].rows) == list("abc")


def test_each_kind_of_separability():
    def kinds(X, y, **options):
        found = separability(X, y, **options)
        return found.one_vs_all, found.argmax, found.pairwise

    assert kinds(np.eye(3), range(3)) == (True, True, True)
    assert kinds(*PINWHEEL) == (False, False, True)
    assert kinds([[1], [2]], [0, 1], intercept="none") == (False, False, False)


def test_pairwise_witness_uses_the_users_row_numbers():
    found = separability([[9], [0], [1], [2]], [2, 0, 1, 0])
    assert found.witnesses["pairwise"].rows.tolist() == [1, 2, 3]


@pytest.mark.parametrize("intercept", ["free", "none", "penalized"])
@pytest.mark.parametrize(
    ("loss", "penalty"),
    [
        ("crammer_singer", "l2"),
        ("logistic", "l2"),
        (lambda scores, onehot: cp.sum(cp.abs(scores - onehot), axis=1), "l2"),
        ("lee_lin_wahba", "l1"),
        ("squared_weston_watkins", mcopt.penalties.elastic_net(0.5, 2)),
        ("weston_watkins", "nuclear"),
    ],
)
def test_kkt_holds_at_the_optimum_and_nowhere_near(loss, penalty, intercept):
    weights = np.arange(30) % 4
    problem = mcopt.Problem(
        DATA.X, DATA.y, loss, penalty, intercept=intercept, sample_weight=weights
    )
    solution = mcopt.solve(problem, "clarabel", tol=1e-7)
    assert kkt(problem, solution).ok
    off = kkt(problem, mcopt.certify(problem, 1.1 * solution.coef, solution.intercept))
    assert not off.ok
    assert not off.conditions["complementary slackness"].holds


def failing(problem, solution):
    return {name for name, row in kkt(problem, solution).conditions.items() if not row.holds}


def test_kkt_names_the_condition_at_fault():
    problem = mcopt.binary_svm([[-1], [1]], [0, 1], math.inf)
    solution = mcopt.solve(problem, tol=1e-10)
    assert failing(problem, ([1.0], 0.0)) == set()
    assert "primal feasibility" in failing(problem, ([0.9], 0.0))

    def with_multipliers(*values):
        kept = solution.kept._replace(multipliers=np.array(values))
        return dataclasses.replace(solution, kept=kept)

    assert failing(problem, with_multipliers(0.4, 0.6)) == {"balance"}
    assert failing(problem, with_multipliers(0.25, 0.25)) == {"stationarity"}
    assert "dual feasibility" in failing(problem.with_C(0.1), solution)


@pytest.mark.parametrize("rule", [lambda W, b: [W >= 0], lambda W, b: [cp.norm(W, "fro") <= 1]])
def test_kkt_reads_the_prices(rule):
    problem = mcopt.Problem(DATA.X, DATA.y, constraints=rule)
    solution = mcopt.solve(problem)
    assert kkt(problem, solution).ok
    for factor in (0.0, 0.5, 2.0, -1.0):
        mispriced = dataclasses.replace(solution, prices=[factor * solution.prices[0]])
        assert not kkt(problem, mispriced).conditions["stationarity"].holds
    assert "primal feasibility" in failing(problem, -np.ones(problem.shape))
    assert "complementary slackness" in failing(problem, (solution.coef / 2, solution.intercept))


@pytest.mark.parametrize("intercept", ["free", "penalized"])
def test_kkt_measures_a_kernel_in_its_feature_space(intercept):
    weights = np.arange(len(DATA.y)) % 3
    problem = mcopt.Problem(
        DATA.X, DATA.y, kernel="rbf", intercept=intercept, sample_weight=weights
    )
    solution = mcopt.solve(problem)
    assert kkt(problem, solution).ok
    assert "stationarity" in failing(problem, (1.1 * solution.coef, solution.intercept))


def test_margin_bound_by_hand():
    X, y = np.repeat([[-1.0], [1.0]], 5000, axis=0), np.repeat([0, 1], 5000)
    expected = 0.5 + 2 * math.sqrt(math.pi * 2 / 10_000) + math.sqrt(math.log(2 / 0.05) / 20_000)
    assert margin_bound(X, y, [[-0.25], [0.25]]) == pytest.approx(expected)
    assert margin_bound(sparse.csr_array(X), y, [[0.5]], [0.0]) == pytest.approx(expected)
    assert margin_bound(X, y, [0.5], R=10) > expected
    with pytest.raises(ValueError, match="a row of norm 1"):
        margin_bound(X, y, [0.5], R=0.5)
