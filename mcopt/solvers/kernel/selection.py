"""How far each row is from optimal, and the working set of those that are furthest."""

import math
from typing import Any

import numpy as np

from ...arrays import HUGE, Floats, Ints
from ...compiled import terms
from ...compiled.compiler import bare_kernel, inline, kernel
from ...compiled.proximal import FULL
from ...compiled.table import ABSENT, LOGISTIC, Table

TIES = 1e-12  # noise of this size orders rows that are equally urgent, as all are at the start
NEARLY = 0.1  # a contrast this near to being violated joins its row in the working set


@inline
def row_gap(
    v: Floats, a: Floats, cap: float, top: int, power: int, mass: float, spare: Floats
) -> float:
    """The row's share of the duality gap, `loss + conjugate - a . v`.

    A hinge's violation costs no more than the `mass` of all multipliers, since stretching the
    weights would remove it at that price. So a hard margin has a finite gap too.
    """
    if len(v) == 1 and power == 1:
        return float(min(cap, mass) * max(v[0], 0.0) - a[0] * v[0])
    gap = (min(cap, mass) if power == 1 else cap) * terms.loss(v, top, power, spare)
    for j in range(len(v)):
        gap -= a[j] * v[j]
    return gap + terms.conjugate(a, cap, top, power)


@inline
def _hinge_urgency(v: Floats, a: Floats, cap: float, top: int) -> tuple[float, bool]:
    """The best rate of gain from any move, negative if none gains; and whether the row is free."""
    up, down, spent, inside = -HUGE, HUGE, 0.0, False
    for j in range(len(v)):
        up = max(up, v[j]) if a[j] < cap * FULL else up
        down = min(down, v[j]) if a[j] > 0 else down
        spent, inside = spent + a[j], inside | (0 < a[j] < cap * FULL)
    return max(-down, up - (down if spent >= top * cap * FULL else 0.0)), inside


@inline
def _violations(table: Table, scores: Floats, b: Floats, i: int, s: Floats, v: Floats) -> None:
    g = table.line[i]
    for k in range(len(b)):
        s[k] = scores[k, i] + b[k]
    for j in range(len(v)):
        v[j] = table.target[g, j] - s[table.plus[g, j]] + s[table.minus[g, j]]


@bare_kernel
def survey(
    table: Table,
    scores: Floats,
    b: Floats,
    alpha: Floats,
    mass: float,
    urgency: Floats,
    free: Any,
    sides: Ints,
    spare: Floats,
) -> tuple[float, float, float, int]:
    """Fill in each row's `urgency`, its side, and whether it is `free`: inside its bounds.

    Returns the dual objective, the gap, and the part of it and the number of violators among the
    rows that are not free. `spare` is three lines of zeros.
    """
    m, s, dual, gap, outside, violators = alpha.shape[1], spare[0], 0.0, 0.0, 0.0, 0
    v, slope, power = spare[1, :m], spare[2, :m], table.power
    for i in range(len(alpha)):
        a, cap, spent = alpha[i], table.cap[i], 0.0
        _violations(table, scores, b, i, s, v)
        for j in range(m):
            dual, spent = dual + a[j] * (table.target[table.line[i], j] + v[j]) / 2, spent + a[j]
        own = row_gap(v, a, cap, table.top, power, mass, slope)
        if power == 1 or (power == 2 and not spent):
            urgency[i], free[i] = _hinge_urgency(v, a, cap, table.top)
        else:
            dual -= terms.conjugate(a, cap, table.top, power)
            urgency[i], free[i] = math.sqrt(max(own, 0.0) / cap), spent > 0
        gap, sides[i] = gap + own, 2 * table.line[i] + (spent > 0)
        if not free[i] and urgency[i] > 0:
            outside, violators = outside + own, violators + 1
    return dual, gap, outside, violators


def choose(
    urgency: Floats, free: Any, sides: Ints, fresh: int, most: int, rng: np.random.Generator
) -> Ints:
    """The free rows and `fresh` others, or else the `most` of all, by their urgency.

    A wrong intercept makes one side of the rows urgent, and those cannot move without the other.
    So half of the places go to each side's own most urgent, which no intercept changes.
    """
    fits = np.count_nonzero(free) + fresh <= most
    taken, half = free & fits, (fresh if fits else most) // 2
    # The most urgent rows are alike, and a few would mend them all. So chance counts for more.
    noise = rng.random(len(free))
    ranks = np.where(urgency > 0, noise * np.sqrt(np.sqrt(np.abs(urgency))), urgency)
    order = np.argsort(-(ranks + TIES * noise))
    first, rest = np.split(order[~taken[order]], [half])
    if not fits:  # free rows can move either way, so a sample of them holds the intercept
        rest = np.concatenate([rng.permutation(rest[free[rest]]), rest[~free[rest]]])
    taken[first] = True
    _take_turns(rest, sides, np.bincount(sides[rest]), half, taken)
    return np.flatnonzero(taken)


@kernel
def _take_turns(order: Ints, sides: Ints, counts: Ints, places: int, taken: Any) -> None:
    """Take the first rows of each side, as many of each as will fill the places."""
    share = 1
    while share < len(order) and np.minimum(counts, share).sum() < places:
        share += 1
    counts[:] = 0
    for i in order:
        if counts[sides[i]] < share and places > 0:
            taken[i], places = True, places - 1
            counts[sides[i]] += 1


@kernel
def listed(table: Table, scores: Floats, b: Floats, alpha: Floats, rows: Ints) -> tuple[Any, ...]:
    """The arrays of the rows' `Pairs`, and those pairs' targets, places in `alpha` and values."""
    (K, _), m, q = scores.shape, alpha.shape[1], len(rows)
    starts, class_starts = np.zeros(q + 1, np.int64), np.zeros(q + 1, np.int64)
    plus, minus = np.empty(q * m, np.uint32), np.empty(q * m, np.uint32)
    classes, places = np.empty(q * K + 1, np.uint32), np.empty(q * m, np.int64)
    targets, a = np.empty(q * m), np.empty(q * m)
    s, v, touched, p, c = np.zeros(K + 1), np.empty(m), np.zeros(K + 1, np.bool_), 0, 0
    for r, i in enumerate(rows):
        _violations(table, scores, b, i, s, v)
        g, worst = table.line[i], v.argmax()
        for j in range(m):
            near = v[j] > -NEARLY or (table.power == LOGISTIC and v[j] > ABSENT / 2)
            if near or alpha[i, j] > 0 or j == worst:
                plus[p], minus[p], targets[p] = (
                    table.plus[g, j],
                    table.minus[g, j],
                    table.target[g, j],
                )
                touched[plus[p]] = touched[minus[p]] = True
                places[p], a[p], p = i * m + j, alpha[i, j], p + 1
        for k in range(K):
            classes[c] = k
            c, touched[k] = c + (touched[k] or table.centred), False
        starts[r + 1], class_starts[r + 1] = p, c
    tops = np.full(q, table.top)
    return (
        (starts, class_starts, tops, table.cap[rows], plus[:p], minus[:p], classes[:c]),
        targets[:p],
        places[:p],
        a[:p],
    )
