"""The multipliers as a function of the weights, and its Jacobian, within one outer step."""

import math

import numpy as np

from ...arrays import EPSILON, Floats
from ...compiled import terms
from ...compiled.compiler import bare_kernel, inline
from ...compiled.pairs import Pairs
from ...compiled.proximal import proximal_step
from ...compiled.table import LOGISTIC
from ...compiled.threads import in_parallel
from .hessian import FAINT, LossHessian
from .working_set import Part, WorkingSet

NOTHING = np.empty(0)
NOISE = 50 * EPSILON  # what a projection loses, relative to its input
SECANT = FAINT  # the least slope of a secant that is kept
MEMORY = 0.1  # a guess keeps this share of its distance from a bound


class ProximalMap:
    """`a`: a proximal step of size `sigma` from the working set's multipliers, at violations `v`.

    The logistic loss is smooth already, so there `a` is its gradient.
    """

    def __init__(self, work: WorkingSet, sigma: float) -> None:
        self.work, self.sigma, self.v, self.guess = work, sigma, work.v, work.alpha.copy()
        self.a, self.slope, self.share = np.empty((3, len(work)))
        self.pulled(self.v, 0.0, linearise=True)

    def pulled(self, dv: Floats, t: float, linearise: bool = False) -> float:
        """Update `a` for the violations `v - t dv`, and return `a . dv`."""
        work, slope = self.work, self.slope if linearise else NOTHING

        def step(part: Part) -> float:
            return _proximal_steps(
                part.pairs, work.alpha, self.v, dv, t, self.sigma, work.lengths,
                self.a, self.guess, slope, self.share, part.space,
            )  # fmt: skip

        return sum(in_parallel(step, work.parts))

    def hessian(self) -> LossHessian:
        """The loss's part of the Hessian, where this map was last linearised."""
        return LossHessian(self.work, self.slope, self.share)

    def progress(self) -> float:
        """The size of the multipliers' step to `a`, in the objective's units."""
        change = self.a - self.work.alpha
        return 0.0 if self.work.pairs.power == LOGISTIC else float(change @ change) / self.sigma

    def expect(self, dv: Floats) -> None:
        """Guess the final multipliers, from the linear model at a full step."""
        if self.work.pairs.power == 1:
            _predict(self.work.pairs, self.a, self.slope, self.share, dv, self.guess)


@bare_kernel
def _proximal_steps(
    pairs: Pairs,
    alpha: Floats,
    v: Floats,
    dv: Floats,
    t: float,
    usual_sigma: float,
    lengths: Floats,
    a: Floats,
    guess: Floats,
    slope: Floats,
    share: Floats,
    space: Floats,
) -> float:
    """The multipliers at the violations `v - t dv`, and their derivative if `slope` has room.

    Returns `a . dv`.
    """
    pulled = 0.0
    for r in range(len(pairs.rows)):
        lo, hi, cap = pairs.starts[r], pairs.starts[r + 1], pairs.cap[r]
        z, own, sigma = space[: hi - lo], a[lo:hi], usual_sigma / lengths[pairs.rows[r]] ** 2
        if pairs.power == LOGISTIC:
            for p in range(lo, hi):
                z[p - lo] = v[p] - t * dv[p]
            terms.loss(z, len(z), pairs.power, own)
            for p in range(lo, hi):
                a[p] *= cap
                if len(slope):
                    slope[p], share[p] = a[p], a[p] / math.sqrt(cap)
        else:
            for p in range(lo, hi):
                z[p - lo] = alpha[p] + sigma * (v[p] - t * dv[p])
            top, power = pairs.top[r], pairs.power
            threshold = proximal_step(z, cap, top, power, sigma, own)
            if len(slope):
                expected, diagonal, rank_one = guess[lo:hi], slope[lo:hi], share[lo:hi]
                proximal_slope(
                    z, own, expected, threshold, cap, top, power, sigma, diagonal, rank_one
                )
                root = math.sqrt(sigma)
                for p in range(lo, hi):
                    slope[p] *= sigma
                    share[p] *= root
        for p in range(lo, hi):
            pulled += a[p] * dv[p]
    return pulled


@bare_kernel
def _predict(
    pairs: Pairs, a: Floats, slope: Floats, share: Floats, dv: Floats, guess: Floats
) -> None:
    """A guess stops short of a bound, so that a kink just left is not forgotten at once."""
    for r in range(len(pairs.rows)):
        common, cap = 0.0, pairs.cap[r]
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            common += share[p] * dv[p]
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            linear = a[p] - slope[p] * dv[p] + share[p] * common
            low, high = MEMORY * guess[p], (1 - MEMORY) * cap + MEMORY * guess[p]
            guess[p] = min(max(linear, low), high)


@inline
def proximal_slope(
    z: Floats,
    a: Floats,
    guess: Floats,
    threshold: float,
    cap: float,
    top: int,
    power: int,
    sigma: float,
    slope: Floats,
    share: Floats,
) -> None:
    """The derivative of the proximal step is `diag(slope) - outer(share, share)`.

    A clipped entry has none, so Newton's method would rediscover the kinks a few at a time.
    Where `guess` expects the entry to come free, it gets the slope of the secant to there.
    """
    rate, room = 0.0, top * cap
    if power == 1:
        for j in range(len(z)):
            clipped, expected = abs(z[j] - threshold - a[j]), abs(guess[j] - a[j])
            free = clipped <= NOISE * abs(z[j]) and a[j] > 0
            secant = expected / (expected + clipped) if expected > SECANT * clipped else 0.0
            share[j] = slope[j] = 1.0 if free else secant
            rate, room = rate + slope[j], room - guess[j]
        if threshold > 0 and room > FAINT * threshold:
            rate += room / threshold
    else:
        shrink = cap / (cap + sigma / 2)
        for j in range(len(z)):
            full = a[j] > 0 and a[j] >= z[j] * shrink
            share[j] = a[j] > 0 and not full
            slope[j] = shrink if full else share[j]
            rate, room = rate + share[j], room - cap * full
        rate += max(room, 0.0) * 2 / sigma
    each = 1 / math.sqrt(rate) if threshold > 0 and rate > 0 else 0.0
    for j in range(len(z)):
        share[j] *= each
