"""The logistic loss's row step, against the conditions for its maximum."""

import numpy as np
import pytest

from mcopt.compiled import entropic


def step(v, alpha, cap, h, coupled):
    a = np.empty(len(v))
    entropic.entropic_step(v.copy(), alpha, cap, h, coupled, a)
    return a


@pytest.mark.parametrize("coupled", [False, True])
@pytest.mark.parametrize("h", [1e-6, 1.0, 1e3, 1e8])
@pytest.mark.parametrize("m", [1, 4, 60])
def test_it_reaches_the_maximum_from_zero_and_from_any_multipliers(m, h, coupled):
    rng, cap = np.random.default_rng(m), 2.5
    for trial in range(50):
        alpha = cap * rng.dirichlet(np.full(m + 1, 0.3))[:m] * (trial % 2)
        best = cap * rng.dirichlet(np.ones(m + 1))[:m]
        # The violations at which the dual's gradient vanishes at `best`.
        change = best - alpha
        v = np.log(best / (cap - best.sum())) + h * (change + coupled * change.sum())
        a = step(v, alpha, cap, h, coupled)
        assert a.min() >= 0
        assert a.sum() <= cap
        assert np.abs(a - best).sum() < 0.02 * cap
        near = best * (1 + 1e-4 * rng.normal(size=m)) * (1 - 1e-4)
        change = best - near
        v = np.log(best / (cap - best.sum())) + h * (change + coupled * change.sum())
        assert step(v, near, cap, h, coupled) == pytest.approx(best, abs=1e-5 * cap)


@pytest.mark.parametrize("size", [1e3, 1e12])
def test_huge_violations_give_finite_multipliers(size):
    a = step(np.array([size, -size, 0.0]), np.array([0.0, 0.9, 0.1]), 1.0, 1.0, True)
    assert a == pytest.approx([1, 0, 0], abs=1e-9)
