"""The certificate against enumeration in 60 digits, which shares no code with it."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest

import mcopt
from mcopt.proofs import chains as proofs
from mcopt.solvers.certifying.certificate import Certificate
from tests.structured import examples


def instance(structure, loss, seed, C, scale=1.0, offset=0.0, noise=1.0):
    rng = np.random.default_rng(seed)
    if structure == "chain":
        X, y = examples.chains(seed, n=6, longest=3, noise=noise)
        cost = rng.uniform(0.5, 2, (3, 3)) * (1 - np.eye(3))
    else:
        X, y = examples.lists(seed, noise=noise)
        cost = examples.costs(X, y, seed, least=-0.5 if math.isfinite(C) else 0.5)
    X = [scale * x + offset for x in X]
    given, weights = examples.as_sparse(X) if seed % 2 else X, rng.uniform(0.5, 2, len(y))
    return mcopt.structured(given, y, structure, loss, C, cost, sample_weight=weights), X, y, cost


@pytest.mark.parametrize("structure", ["candidates", "chain"])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize(
    ("seed", "C", "scale", "offset"),
    [
        (0, 1, 1, 0),
        (1, 1e-6, 1, 0),
        (2, 1e4, 1, 0),
        (3, 1, 1e3, 0),
        (4, 1, 1, 1e3),
        (5, 1e6, 1e-4, 0),
    ],
)
def test_both_bounds_hold_and_meet(structure, loss, seed, C, scale, offset):
    problem, X, y, cost = instance(structure, loss, seed, C, scale, offset)
    solution = mcopt.solve(problem)
    primal, dual = examples.bounds(problem, X, y, solution, cost)
    assert solution.status == "optimal"
    assert Decimal(solution.dual) <= primal <= Decimal(solution.primal)
    assert float(primal) == pytest.approx(solution.primal, rel=1e-7)
    assert float(dual) == pytest.approx(solution.dual, rel=2e-6)


@pytest.mark.parametrize("structure", ["candidates", "chain"])
@pytest.mark.parametrize("loss", ["hinge", "logistic"])
@pytest.mark.parametrize("seed", range(3))
def test_bounds_do_not_cross_at_the_limit_of_doubles(structure, loss, seed):
    problem, X, y, cost = instance(structure, loss, seed, 1.0)
    solution = mcopt.solve(problem, "structured", tol=0, max_iter=200)
    primal, _ = examples.bounds(problem, X, y, solution, cost)
    assert Decimal(solution.dual) <= primal <= Decimal(solution.primal)
    assert solution.gap < 1e-10


@pytest.mark.parametrize("size", [0.1, 30, 3000])
def test_the_logistic_chain_is_bounded_where_exponentials_underflow(size):
    problem, X, y, cost = instance("chain", "logistic", 0, 1.0)
    W = size * np.random.default_rng(1).normal(size=problem.shape)
    certificate = Certificate(problem)
    certificate.offer_point(W, np.zeros(1))
    certificate.offer_multipliers(multipliers := problem.risk.touching(W))
    primal, dual = examples.bounds(problem, X, y, mcopt.certify(problem, W), cost)
    assert primal <= Decimal(certificate.primal) <= primal * Decimal(1 + 1e-12)
    plane, slope = problem.risk.minorant(multipliers), problem.subgradient(W)[0] - W
    assert plane.offset - np.sum(slope**2) / 2 == pytest.approx(float(dual), rel=1e-6)
    assert Decimal(plane.offset) <= dual + Decimal(np.sum(slope**2) / 2)


@pytest.mark.parametrize("structure", ["candidates", "chain"])
def test_a_hard_margin_is_met_exactly(structure):
    problem, X, y, cost = instance(structure, "hinge", 2, math.inf, noise=0.0)
    solution = mcopt.solve(problem)
    primal, dual = examples.bounds(problem, X, y, solution, cost)
    assert solution.status == "optimal"
    assert Decimal(solution.dual) <= dual <= primal <= Decimal(solution.primal)
    assert mcopt.certify(problem, solution.coef).status == "optimal"
    assert mcopt.certify(problem, 0.99 * solution.coef).primal == math.inf
    assert mcopt.solve(problem.with_C(1e12)).primal == pytest.approx(solution.primal, rel=1e-5)


def test_stretches_that_touch_or_overspend_prove_no_more_than_they_should():
    chain = proofs.Chains(np.array([0, 3]), np.zeros(3, np.int64), 1 - np.eye(2))

    def plane(second, weight=1.0, label=1):
        places = [0, 0], [0, second], [1, 1], [0, 1, 2], [0, 1, 2], [1, label]
        stretches = proofs.Stretches(*map(np.array, places), np.array([1.0, weight]))
        return proofs.mixture(chain, np.ones(1), stretches)

    assert (plane(2).offset, plane(2).most) == pytest.approx((2, 1))
    assert plane(2, weight=4.0).most <= 1 / 4
    assert [plane(1), plane(3), plane(2, weight=-1.0), plane(2, label=2)] == [None] * 4


@pytest.mark.parametrize("structure", ["candidates", "chain", examples.Unlisted()])
def test_a_solver_cannot_raise_the_bound_with_false_multipliers(structure):
    X, y = examples.lists() if structure == "candidates" else examples.chains()
    problem = mcopt.structured(X, y, structure, C=0.01)
    best = mcopt.solve(problem, tol=1e-9)

    def greedy(problem, rng):
        if structure == "candidates":
            yield best.coef, None, [5 * entry for entry in best.multipliers]
        else:
            yield best.coef, None, [[(z, 5 * a) for z, a in entry] for entry in best.multipliers]

    assert best.dual / 2 < mcopt.solve(problem, greedy, warn=False).dual <= best.primal


@pytest.mark.parametrize("size", [1, 30, 1000])
def test_a_chains_slopes_are_within_their_stated_error(size):
    """They are those of nearby scores, and a slope moves by at most twice what a score does."""
    K, T = 3, 5
    rng = np.random.default_rng(size)
    scores, y = size * rng.normal(size=(T + K, K)), rng.integers(K, size=T)
    chain = proofs.Chains(np.array([0, T]), y, np.zeros((K, K)))
    (slopes, error), moved = proofs.slopes(chain, np.ones(1), scores)
    counts = np.zeros((K**T, T + K, K), int)
    for own, z in zip(counts, outputs := examples.Unlisted(K).every(y), strict=True):
        np.add.at(own, ([*range(T), *np.add(z[:-1], T)], z + z[1:]), 1)
    with localcontext(prec=60):
        terms = np.array([(own * examples.exact(scores)).sum().exp() for own in counts])
        true = np.tensordot(terms / terms.sum(), counts - counts[outputs.index(y.tolist())], 1)
        wrong = abs(true - examples.exact(slopes)).sum(axis=1).astype(float)
    assert (wrong <= error + 2 * T * moved.sum()).all()
    assert error.max() < 1e-12 * size * 100
