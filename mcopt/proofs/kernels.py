"""Bounds in a kernel's feature space: the weights are `A Phi`, and only `G = Phi Phi'` is known.

The scores are `G A'`, and the squared norm is `trace(A G A')`. A pull P on the scores pulls on the
weights by `P' Phi`, whose coefficients are P' itself. So `bounds` applies as it stands, with the
rows' norms `sqrt(G_ii)`.

A map gives `norms` and an `error` e such that entry (i, k) of its product with A is within
`e norms[i] size[k]` of the truth, where `size = |A| norms`.

Rounding can leave a user's G a little indefinite, and then no problem on it has an optimum. The map
gives a `shift` such that G plus `shift norms^2` on its diagonal is positive semidefinite. The
bounds hold for that matrix, and the upper one for G as well.
"""

import math
from typing import Any

import numpy as np

from ..arrays import Floats
from ..compiled.compiler import strict
from .rounding import TINY, UNIT, Enclosure, column_sums, gamma, two_sum, up
from .witness import BACKWARD_ERROR

INDEFINITE = 1e-5  # a user's values may have six digits. Any further from a kernel's are refused
NEAR = 1e-10  # the share of a squared norm that reusing another point's product may add to it


def not_a_kernel(sign: str) -> ValueError:
    """The refusal of a function or a matrix that no features have as their inner products."""
    return ValueError(f"the kernel is not symmetric and positive semidefinite: {sign}")


def scores(gram: Any, A: Floats, b: Floats) -> Enclosure:
    """`G A' + b`, and a bound on the error of each row."""
    values, size = gram.apply(A), up(float((np.abs(A) @ gram.norms).max()), A.shape[1])
    values += b
    errors = gram.norms * (size * (gram.error + 4 * UNIT)) + (4 * UNIT * np.abs(b).max() + TINY)
    errors += up(gram.shift * gram.norms**2 * np.abs(A).max(axis=0), 4)
    return Enclosure(values, errors[:, None])


def square(gram: Any, V: Floats) -> float:
    """A number above `trace(V G V')`.

    A solver's weights A are nearly a multiple of its pull V, and their product is known. With
    `D = V - c A`, `|V|^2 = <c (V + D), G A> + |D|^2`, and the triangle inequality bounds `|D|`.
    """
    V, slop = np.ascontiguousarray(V), gamma(V.size)
    A, GA = gram.recent(V)
    value, doubt, drift, size = _square(V, A, GA, *_limits(gram))
    if not drift <= doubt + NEAR * value:
        value, doubt, drift, size = _square(V, V, gram.product(V), *_limits(gram))
    if value + drift < -INDEFINITE * size:
        raise not_a_kernel("some weights have a negative squared norm")
    return float(up(max(value, 0.0) + (doubt + drift) * (1 + 4 * slop), 2))


def _limits(gram: Any) -> tuple[Floats, float, float]:
    return gram.norms, gram.error, gram.shift


def margin_bound(gram: Any, pull: Floats, penalized: bool) -> float:
    """A bound on the margin of unit weights, from the pull of a witness that sums to 1."""
    net, error = column_sums(pull)
    slack = BACKWARD_ERROR * float(np.abs(pull).sum(axis=1) @ (gram.norms + penalized))
    return float(
        up(
            math.sqrt(square(gram, pull.T)) + penalized * (abs(net) + error).sum() + slack,
            len(pull),
        )
    )


def hinge_bounds(
    gram: Any, signs: Floats, weights: Floats, Cs: Floats, V: Floats, A: Floats, b: Floats
) -> tuple[Floats, Floats]:
    """The scores, and an upper and a lower bound, for one score's hinge with a free intercept.

    Line c is the problem at `Cs[c]`, with the point `(A[c], b[c])` and the pull `V[c]`.
    This is `bounds`, for that problem alone and without its cost in Python.
    """
    GA, proved = gram.product(A), np.empty((len(A), 2))
    _hinge_bounds(signs, weights, Cs, V, A, GA, b, *_limits(gram), gamma(A.shape[1]), proved)
    return GA + b[: len(A), None], proved


@strict
def _hinge_bounds(
    signs: Floats,
    weights: Floats,
    Cs: Floats,
    V: Floats,
    A: Floats,
    GA: Floats,
    b: Floats,
    norms: Floats,
    error: float,
    shift: float,
    slop: float,
    proved: Floats,
) -> None:
    """Balance takes the net pull from the heavier side, which moves V by that times a row's norm.

    A sum of positive terms is within `slop` of the truth. `few` covers the operations around it,
    and a cap's own roundings.
    """
    few, limits = 32 * UNIT, (norms, error, shift)
    for c in range(len(A)):
        size, longest, mass, net, low, risk, feasible = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, True
        for i in range(len(signs)):
            longest = max(longest, norms[i])
            if A[c, i] != 0 or V[c, i] != 0:
                feasible &= 0 <= signs[i] * V[c, i] <= Cs[c] * weights[i]
                size, mass = size + abs(A[c, i]) * norms[i], mass + abs(V[c, i])
                net, lost = two_sum(net, V[c, i])
                low += lost
        size *= (error + 4 * UNIT) * (1 + slop + few)
        for i in range(len(signs)):
            score = GA[c, i] + b[c]
            doubt = norms[i] * size + 4 * UNIT * (abs(score) + abs(b[c]) + 1)
            doubt += shift * norms[i] ** 2 * abs(A[c, i]) * (1 + few)
            violation = 1 - signs[i] * score + doubt
            if not violation <= 0:
                risk += (Cs[c] * weights[i] + TINY) * violation + TINY
        removed = (abs(net + low) + slop * slop * mass) * (1 + few)
        point, product = A[c : c + 1], GA[c : c + 1]
        penalty = _above(_square(point, point, product, *limits), slop) / 2
        length = math.sqrt(_above(_square(V[c : c + 1], point, product, *limits), slop))
        price = removed + (length + removed * longest) ** 2 / 2
        primal = (penalty + risk * (1 + slop)) * (1 + few) + TINY
        dual = mass * (1 - slop - few) - price * (1 + few) - TINY
        proved[c, 0] = primal if primal < math.inf else math.inf
        proved[c, 1] = dual if feasible and dual < math.inf else -math.inf


@strict
def _above(square: Any, slop: float) -> Any:
    """A number above the squared norm that `_square` encloses; infinite if that is negative."""
    value, doubt, drift, _ = square
    result = value + (doubt + drift) * (1 + 4 * slop)
    return result + TINY if result >= 0 else math.inf


@strict
def _square(V: Floats, A: Floats, GA: Floats, norms: Floats, error: float, shift: float) -> Any:
    """`<c (V + D), G A>`, a bound on its error, one on `|D|^2`, and V's summed squared sizes."""
    along, whole = 0.0, 0.0
    for k in range(len(V)):
        for i in range(V.shape[1]):
            along, whole = along + V[k, i] * A[k, i], whole + A[k, i] * A[k, i]
    c = along / whole if 0 < whole < math.inf else 1.0
    high, low, doubt, drift, sizes = 0.0, 0.0, 0.0, 0.0, 0.0
    for k in range(len(V)):
        size_A, size_V, size_Y, size_D = 0.0, 0.0, 0.0, 0.0
        for i in range(V.shape[1]):
            if V[k, i] == 0 and A[k, i] == 0:
                continue
            v, a = V[k, i], c * A[k, i]
            y, rounding = c * (v + (v - a)), 3 * UNIT * (abs(v) + abs(a))
            high, lost = two_sum(high, y * GA[k, i])
            low += lost
            doubt += (3 * abs(c) * rounding + UNIT * abs(y)) * abs(GA[k, i]) + UNIT * abs(low)
            doubt += shift * (v * norms[i]) ** 2
            size_A, size_V = size_A + abs(A[k, i]) * norms[i], size_V + abs(v) * norms[i]
            size_Y += (abs(y) + 3 * abs(c) * rounding) * norms[i]
            size_D += (abs(v - a) + rounding) * norms[i]
        doubt, drift, sizes = doubt + error * size_Y * size_A, drift + size_D**2, sizes + size_V**2
    return high + low, doubt + 2 * UNIT * abs(high + low), drift, sizes
