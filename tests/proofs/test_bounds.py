"""A bound must be a bound, whatever multipliers it is given."""

import math

import numpy as np
import pytest

import mcopt
from mcopt.losses import NAMED, Hinge, top_k
from mcopt.problems.repair import kept_shares, surplus
from mcopt.proofs.bounds import relative_gap
from tests.instances import lower_bound

LOSSES = [*NAMED, top_k(2), Hinge(aggregate=2, power=2), Hinge("absolute", "all", "max", 2)]


@pytest.mark.parametrize("intercept", ["free", "none"])
@pytest.mark.parametrize("loss", LOSSES, ids=str)
def test_no_multipliers_prove_too_much(loss, intercept):
    rng = np.random.default_rng(0)
    y = rng.choice(4, 30, p=[0.55, 0.25, 0.1, 0.1])
    X = rng.normal(size=(30, 3)) + np.eye(4, 3)[y] + 2
    binary = getattr(NAMED.get(loss), "margin", "") == "binary"
    problem = mcopt.Problem(X, y > 0 if binary else y, loss, intercept=intercept)
    best = mcopt.solve(problem, tol=1e-9)
    a = best.multipliers.reshape(30, -1)
    for noise in (1e-6, 1e-3, 1e-1, 10):
        for _ in range(10):
            bound = lower_bound(problem, a + noise * rng.normal(0.3, 1, a.shape))
            assert bound <= best.primal
            assert noise > 1e-6 or bound >= best.primal * (1 - 1e-3)
    for junk in (math.nan, math.inf, -1.0):
        assert lower_bound(problem, np.full(a.shape, junk)) <= best.primal


def test_balancing_costs_no_more_than_the_imbalance_even_beside_a_faint_class():
    flows = np.zeros((4, 4))
    flows[0, 1], flows[1, 0], flows[1, 2], flows[2, 1] = 5.0, 5.001, 1e-12, 3e-13
    kept = flows * kept_shares(flows.copy(), surplus(flows, centred=False))
    assert kept.sum(axis=0) == pytest.approx(kept.sum(axis=1), abs=1e-14)
    assert flows.sum() - kept.sum() == pytest.approx(0.001)


@pytest.mark.parametrize("loss", ["hinge", "crammer_singer", "weston_watkins"])
def test_an_imbalance_along_the_kinks_costs_only_its_square(loss):
    rng, y = np.random.default_rng(0), np.arange(300) % (2 if loss == "hinge" else 4)
    X = rng.normal(size=(300, 20)) + np.eye(4, 20)[y]
    problem = mcopt.Problem(X, y, loss, C=0.1)
    best = mcopt.solve(problem, tol=1e-12)
    a = best.multipliers.reshape(len(y), -1)
    free = (a > 1e-3) & (a < 0.099)
    noise = 1e-6 * rng.normal(size=a.shape) * free
    if loss == "crammer_singer":  # a full row can only trade one rival for another
        means = noise.sum(axis=1) / np.maximum(free.sum(axis=1), 1)
        noise -= (means * (a.sum(axis=1) > 0.099))[:, None] * free
    assert 0 <= best.primal - lower_bound(problem, a + noise) < 1e-8


def test_gaps():
    assert relative_gap(0.0, 0.0) == 0
    assert relative_gap(-2.0, -3.0) == 0.5
    assert relative_gap(1.0, 2.0) == 1
    assert relative_gap(math.inf, math.inf) == relative_gap(1.0, -math.inf) == math.inf
