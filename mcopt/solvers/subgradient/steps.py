"""The subgradient method's compiled steps.

W is a weighted mean of the steps' directions, so only their sum is stored, and a step touches only
the classes and features of its own rows.
"""

from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import terms
from ...compiled.compiler import bare_kernel, inline
from ...compiled.lanes import prefetch
from ...compiled.rows import AHEAD, Rows, row_add, row_prefetch
from ...compiled.scores import row_scores
from ...compiled.table import Table

# The weight of step t, or of its iterate: 1, t, t^2, the number of its pass, or none.
BY_ONE, BY_STEP, BY_SQUARE, BY_PASS, NEVER = range(5)
HEADROOM = 2.0  # a cost above the optimal multiplier is an exact penalty, and this keeps it above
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
    """Room for one row's work, and a queue of a batch's updates: `W[class] += push * x_row`."""

    classes: Ints
    scores: Floats
    violations: Floats
    slope: Floats
    queued_rows: Ints
    queued_classes: Ints
    pushes: Floats

    @classmethod
    def of(cls, K: int, contrasts: int, batch: int) -> "Scratch":
        """Room for these sizes."""
        classes, length = np.arange(K, dtype=np.uint32), batch * K + 2
        queue = *np.empty((2, length), np.uint32), np.empty(length)
        return cls(classes, np.empty(K + 1), *np.empty((2, contrasts)), *queue)


@bare_kernel
def take_steps(X: Rows, table: Table, rule: Rule, order: Ints, sums: Sums, room: Scratch) -> None:
    """Visit the rows in `order`, which must end with a whole batch."""
    V, scores = sums.weights, room.scores
    t, total = sums.counters[STEPS], sums.counters[TOTAL]
    mean_total, mean_scale = sums.counters[MEAN_TOTAL], sums.counters[MEAN_SCALE]
    per_pass = (rule.pass_length + rule.batch - 1) // rule.batch
    passes, done, first = 1.0 + int(t) // per_pass, int(t) % per_pass * rule.batch, 0
    one_contrast = table.top == 1 and table.power == 1 and not table.centred
    while first < len(order):
        size, t = min(rule.batch, rule.pass_length - done), t + 1
        weight, share = _weight(rule.step, t, passes), size * _weight(rule.average, t, passes)
        scale, queued = 1 / total if total else 0.0, 0
        mean_total, mean_scale = mean_total + share, mean_scale + share * scale
        for place in range(first, first + size):
            _prefetch(X, table, sums, order[min(place + AHEAD, len(order) - 1)])
            i = order[np.uint64(place)]
            row_scores(X, i, V, room.classes, scores)
            for k in room.classes:
                scores[k] = scores[k] * scale + sums.bias[k]
            if one_contrast:
                queued = _visit_worst(table, rule, i, weight, sums, room, queued)
            else:
                queued = _visit_all(table, rule, i, weight, sums, room, queued)
            sums.visits[i] += weight
        total += weight * size
        for q in range(queued):
            i, k, push = room.queued_rows[q], room.queued_classes[q], room.pushes[q] * rule.gain
            row_add(X, i, V, k, push)
            if rule.average != NEVER:
                row_add(X, i, sums.lag, k, push * mean_scale)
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
def _prefetch(X: Rows, table: Table, sums: Sums, i: int) -> None:
    row_prefetch(X, i)
    prefetch(table.line, i)
    prefetch(table.cap, i)
    prefetch(sums.mass, i)
    prefetch(sums.visits, i)


@inline
def _weight(growth: int, t: float, passes: float) -> float:
    if growth == BY_PASS:
        return passes
    return 1.0 if growth == BY_ONE else t if growth == BY_STEP else t * t


@inline
def _visit_all(
    table: Table, rule: Rule, i: int, weight: float, sums: Sums, room: Scratch, queued: int
) -> int:
    """Record row i's slopes at `room.scores`, and queue its updates. Returns the queue's length."""
    a, pull = room.slope, room.scores
    terms.violations(table, i, room.scores, room.violations)
    if not terms.loss(room.violations, table.top, table.power, a) > 0:
        return queued
    mass = 0.0
    for j in range(len(a)):
        mass += a[j]
    factor = _admit(table, rule, i, weight, sums, mass)
    for j in range(len(a)):
        sums.slopes[i, j] += factor * a[j]
    terms.class_pull(table, i, a, pull)
    for k in room.classes:
        queued = _enqueue(room, queued, i, k, factor * pull[k])
    return queued


@inline
def _visit_worst(
    table: Table, rule: Rule, i: int, weight: float, sums: Sums, room: Scratch, queued: int
) -> int:
    """`_visit_all` for a loss that is its worst violation, without a scan for the one slope."""
    g, s, K = table.line[i], room.scores, len(room.classes)
    worst, most, s[K] = 0, 0.0, 0.0
    for j in range(table.target.shape[1]):
        v = table.target[g, j] - s[table.plus[g, j]] + s[table.minus[g, j]]
        worst, most = j if v > most else worst, max(most, v)
    if most == 0:
        return queued
    push = _admit(table, rule, i, weight, sums, 1.0)
    sums.slopes[i, worst] += push
    plus, minus = table.plus[g, worst], table.minus[g, worst]
    queued = _enqueue(room, queued, i, plus, push * (plus < K))
    return _enqueue(room, queued, i, minus, -push * (minus < K))


@inline
def _admit(table: Table, rule: Rule, i: int, weight: float, sums: Sums, mass: float) -> float:
    """What slopes that sum to `mass` are multiplied by: the weight, and the cap or less."""
    most = rule.floor + HEADROOM * sums.mass[i] / max(sums.visits[i], 1.0)
    factor = weight * min(table.cap[i], most / mass)
    sums.mass[i] += factor * mass
    return factor  # type: ignore[no-any-return]


@inline
def _enqueue(room: Scratch, queued: int, i: int, k: int, push: float) -> int:
    """Queue an update unless it is zero. A branch here would often be mispredicted."""
    end = np.uint64(queued)
    room.queued_rows[end], room.queued_classes[end], room.pushes[end] = i, k, push
    return queued + (push != 0.0)
