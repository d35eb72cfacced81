"""A row's step of dual coordinate ascent under the logistic loss, whose conjugate is an entropy.

With h the row's curvature, the step from alpha to a gives every entry one threshold:

    log a + h (a - alpha) = v - threshold

What is left of the cap is one more entry, with v = 0. It has an h only if the contrasts are
`coupled` by a class that they share. The threshold makes them all sum to the cap.
"""

import math

from ..arrays import EPSILON, Floats
from .compiler import bare_kernel, inline

FAINT = 1e-30  # the share of a cap from which a multiplier of zero starts
NEAR = 0.1  # a change of the logarithms after which the error is only about its square
MOST_ROUNDS = 50


@bare_kernel
def entropic_step(v: Floats, alpha: Floats, cap: float, h: float, coupled: bool, a: Floats) -> None:
    """Write the step in `a`, by Newton's method on its logarithms. `v` is used up."""
    rest, own = cap, h * coupled
    for j in range(len(v)):
        a[j], rest = max(alpha[j], FAINT * cap), rest - alpha[j]
        v[j] += h * alpha[j] - math.log(a[j])  # from here on, `v - threshold - h a` is the residual
    rest = max(rest, EPSILON * cap)
    v_rest, mass = own * rest - math.log(rest), cap
    for _ in range(MOST_ROUNDS):
        slope = rest / (1 + own * rest)
        t = mass - cap + slope * (v_rest - own * rest)
        for j in range(len(v)):
            weight = a[j] / (1 + h * a[j])
            t, slope = t + weight * (v[j] - h * a[j]), slope + weight
        t, mass, error = t / slope, 0.0, 0.0
        for j in range(len(v)):
            change = _log_step(v[j] - t, a[j], h, cap)
            before, a[j], v[j] = a[j], a[j] * math.exp(change), v[j] - change
            mass, error = mass + a[j], error + (a[j] - before) * change
        change = _log_step(v_rest - t, rest, own, cap)
        rest, v_rest = rest * math.exp(change), v_rest - change
        is_near, mass = error <= NEAR**2 * mass and abs(change) <= NEAR, mass + rest
        if is_near:
            break
    for j in range(len(v)):
        a[j] *= cap / mass


@inline
def _log_step(v: float, a: float, h: float, cap: float) -> float:
    """Newton's step on `log a`, cut short where it would pass the cap or the quadratic's root."""
    change = (v - h * a) / (1 + h * a)
    if change < 1:
        return max(change, math.log(FAINT))
    return min(change, math.log(min(cap, (1 + v) / h) / a))
