"""The subgradient method's state, and its compiled steps.

A step of size `eta_t / lambda` is `W <- (1 - eta_t) W + eta_t G_t`, where G_t estimates
`sum_i M_i' a_i x_i'` and a_i is the slope of row i's loss. With `eta_t = w_t / (w_1 + ... + w_t)`,
W is the mean of the G_t under the weights w_t. So only their sum is stored, and a step touches
only the classes and features of its own rows. The same mean of each row's slopes is a feasible
multiplier, which is where the lower bound comes from.
"""

from typing import NamedTuple

import numpy as np

from ..kernels import terms
from ..kernels.compiler import bare_kernel, inline
from ..kernels.rows import Floats, Ints, Rows, row_add, row_scores
from ..kernels.terms import Form

# The weight of step t, or of its iterate: 1, t, t^2, the number of its pass, or none.
BY_ONE, BY_STEP, BY_SQUARE, BY_PASS, NEVER = range(5)
HEADROOM = 2.0
STEPS, TOTAL, MEAN_TOTAL, MEAN_SCALE = range(4)  # the places in `Sums.counters`


class Rule(NamedTuple):
    """The settings as numbers.

    A row's slopes are cut to a sum of `floor + HEADROOM * (the sum of its multipliers)`.
    `gain` is n over the penalty's factor.
    `bias_rate` is the free intercept's step over W's, or 0 if there is no such intercept.
    """

    step: int
    average: int
    batch: int
    pass_length: int
    gain: float
    bias_rate: float
    floor: float


class Sums(NamedTuple):
    """`W = weights / TOTAL`, and its average is `(MEAN_SCALE * weights - lag) / MEAN_TOTAL`.

    Row i's multipliers are `slopes[i] / visits[i]`, and their sum is `mass[i] / visits[i]`.
    """

    weights: Floats
    lag: Floats
    bias: Floats
    bias_lag: Floats
    slopes: Floats
    mass: Floats
    visits: Floats
    counters: Floats


class Scratch(NamedTuple):
    """Room for one row's scores, violations and slopes, and for the pulls of a batch."""

    classes: Ints
    scores: Floats
    violations: Floats
    slope: Floats
    rows: Ints
    pulls: Floats

    @classmethod
    def of(cls, K: int, contrasts: int, batch: int) -> "Scratch":
        """Room for these sizes."""
        v, slope = np.empty((2, contrasts))
        classes, rows = np.arange(K, dtype=np.uint32), np.empty(batch, np.int64)
        return cls(classes, np.empty(K + 1), v, slope, rows, np.empty((batch, K + 1)))


@bare_kernel
def take_steps(X: Rows, form: Form, rule: Rule, order: Ints, sums: Sums, room: Scratch) -> None:
    """Visit the rows in `order`, which must end with a whole batch."""
    V, scores, K = sums.weights, room.scores, len(room.classes)
    t, total = sums.counters[STEPS], sums.counters[TOTAL]
    mean_total, mean_scale = sums.counters[MEAN_TOTAL], sums.counters[MEAN_SCALE]
    per_pass = (rule.pass_length + rule.batch - 1) // rule.batch
    passes, done, first = 1.0 + int(t) // per_pass, int(t) % per_pass * rule.batch, 0
    while first < len(order):
        size, t = min(rule.batch, rule.pass_length - done), t + 1
        weight = _weight(rule.step, t, passes)
        scale, moved = 1 / total if total else 0.0, 0
        share = size * _weight(rule.average, t, passes)
        mean_total, mean_scale = mean_total + share, mean_scale + share * scale
        for place in range(first, first + size):
            i = order[place]
            row_scores(X, i, V, room.classes, scores)
            for k in range(K):
                scores[k] = scores[k] * scale + sums.bias[k]
            if _record_slope(form, rule, i, weight, sums, room):
                terms.class_pull(form, i, room.slope, room.pulls[moved])
                room.rows[moved], moved = i, moved + 1
        total += weight * size
        for waiting in range(moved):
            for k in range(K):
                push = room.pulls[waiting, k] * weight * rule.gain
                if push == 0.0:
                    continue
                row_add(X, room.rows[waiting], V, k, push)
                if rule.average != NEVER:
                    row_add(X, room.rows[waiting], sums.lag, k, push * mean_scale)
                if rule.bias_rate:  # a free intercept does not shrink, so it is kept apart
                    V[k, V.shape[1] - 1] = 0.0
                    sums.bias[k] += rule.bias_rate * push / total
                    sums.bias_lag[k] += rule.bias_rate * push / total * mean_total
        first, done = first + size, done + size
        if done == rule.pass_length:
            passes, done = passes + 1, 0
    sums.counters[STEPS], sums.counters[TOTAL] = t, total
    sums.counters[MEAN_TOTAL], sums.counters[MEAN_SCALE] = mean_total, mean_scale


@inline
def _weight(growth: int, t: float, passes: float) -> float:
    if growth == BY_PASS:
        return passes
    return 1.0 if growth == BY_ONE else t if growth == BY_STEP else t * t


@inline
def _record_slope(form: Form, rule: Rule, i: int, weight: float, sums: Sums, room: Scratch) -> bool:
    """Find row i's slopes at `room.scores` and add them to its sums. False if all are zero."""
    a, visits = room.slope, sums.visits[i]
    sums.visits[i] += weight
    terms.violations(form, i, room.scores, room.violations)
    if not terms.loss(room.violations, form.top, form.power, a) > 0:
        return False
    mass = 0.0
    for j in range(len(a)):
        mass += a[j]
    most = rule.floor + (HEADROOM * sums.mass[i] / visits if visits else 0.0)
    factor = min(form.cap[i], most / mass)
    for j in range(len(a)):
        a[j] *= factor
        sums.slopes[i, j] += weight * a[j]
    sums.mass[i] += weight * factor * mass
    return True
