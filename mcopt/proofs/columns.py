"""Both bounds for each of several binary SVMs on one matrix, from one pair of products.

Column s has the labels `signs[s]`, where 0 leaves a row out. With multipliers `a = sign * pull`
that are feasible, and balanced under a free intercept, its lower bound is that of `bounds`:

    sum a - |pull' X|^2 / 2,    less  sum a^2 / (4 cap)  for the squared hinge
"""

import math
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..compiled.compiler import strict
from . import rounding
from .rounding import TINY, UNIT, gamma


def products(X: Any, W: Floats) -> Floats:
    """`W X'`: each column's scores, but for its intercept."""
    return np.ascontiguousarray(X.apply(W).T)


def bounds(
    X: Any,
    signs: Ints,
    cap: Floats,
    power: int,
    intercept: str,
    W: Floats,
    b: Floats,
    scores: Floats,
    pull: Floats,
) -> Floats:
    """Each column's upper and lower bound. `scores` bring `products`, and take the slacks."""
    lengths = rounding.norms(W, axis=1), rounding.norms(X.adjoint(pull.T), axis=1)
    proved, kinds = np.empty((len(W), 2)), (intercept == "free", intercept == "penalized")
    errors = gamma(X.width + 1), gamma(X.shape[0] + 2)
    _bounds(signs, cap, power, *kinds, X.norms, *lengths, b, scores, pull, *errors, proved)
    return proved


@strict
def _bounds(
    signs: Ints,
    cap: Floats,
    power: int,
    free: bool,
    penalized: bool,
    norms: Floats,
    W_norms: Floats,
    V_norms: Floats,
    b: Floats,
    scores: Floats,
    pull: Floats,
    error: float,
    slop: float,
    proved: Floats,
) -> None:
    """Balance takes the net pull from the heavier side, which moves V by that times a row's norm.

    A score is within `error` of the sum of its terms' sizes, and a sum over the rows within `slop`.
    `few` covers the operations around those, and a cap's own roundings.
    """
    few = 32 * UNIT
    for s in range(len(signs)):
        risk, mass, squares, sizes, net, longest = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        feasible = free or penalized or b[s] == 0
        for i in range(len(cap)):
            score, a = scores[s, i] + b[s], signs[s, i] * pull[s, i]
            doubt = error * (norms[i] * W_norms[s] + abs(b[s])) + 4 * UNIT * (abs(score) + 1)
            violation = 1 - signs[s, i] * score
            scores[s, i], worst = max(violation, 0.0), violation + doubt
            if signs[s, i] != 0 and not worst <= 0:
                risk += cap[i] * (worst if power == 1 else worst * worst)
            if pull[s, i] != 0:
                feasible &= a > 0 and (a <= cap[i] or power == 2)
                mass, net, longest = mass + a, net + pull[s, i], max(longest, norms[i])
                squares, sizes = squares + a * (a / cap[i]), sizes + a * norms[i]
        primal = (W_norms[s] ** 2 + penalized * b[s] ** 2) / 2 + risk * (1 + slop)
        net = abs(net) + slop * mass
        length = V_norms[s] + slop * sizes + free * net * longest + TINY
        price = (length**2 + penalized * net**2) / 2 + free * net
        price += squares * (1 + slop) / 4 if power == 2 else 0.0
        primal, dual = primal * (1 + few) + TINY, mass * (1 - slop - few) - price * (1 + few) - TINY
        proved[s, 0] = primal if feasible and primal < math.inf else math.inf
        proved[s, 1] = dual if feasible and dual < math.inf else -math.inf
