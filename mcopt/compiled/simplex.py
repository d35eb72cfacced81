"""The scan and the dual step for a row that pays for its worst class alone: Crammer-Singer's.

Give the row's own class g what is left of the cap. Its multipliers then lie on a simplex, and the
class k bids `u_k = s_k + target[g, k]` for them, with `u_g = s_g`. The loss is `max u - u_g`.

Most rows rest at a vertex, and most of the others lie on an edge. Both cases take a few
instructions and no loop, where the general code in `packing` and `pairs` takes several short loops
whose ends the processor cannot foresee. Indices are unsigned, which spares a test for wrapping.
"""

import math
from typing import Any

import numpy as np

from ..arrays import EPSILON, TINY, Floats, Ints
from .compiler import inline
from .lanes import LANES, compress, exceeds, fma, load, maximum, peak, splat, where
from .packing import NEWCOMERS, reserve
from .rows import Rows, row_dots, row_moves, whole
from .scores import row_scores, row_update
from .table import ABSENT, Table
from .workspace import Progress, RowState, Workspace

index: Any = np.uint64
ONE = index(1)
SPENT = 1 - 50 * EPSILON  # the share of a cap that leaves the own class nothing but rounding


@inline
def _bids(table: Table, scores: Floats, b: int, g: int, j: int) -> Any:
    """Those of the classes from j on, for the block's b-th row. The own class's is ABSENT."""
    K = len(table.target)
    part, targets = load(scores, b * (K + 1) + j, K - j), load(table.target, g * K + j, K - j)
    return where((1 << min(K - j, LANES)) - 1, fma(splat(1.0), part, targets), splat(ABSENT))


@inline
def _bid(table: Table, scores: Floats, b: int, g: int, k: int) -> float:
    return scores[index(b), k] + table.target[g, k]  # type: ignore[no-any-return]


@inline
def _leaders(table: Table, scores: Floats, b: int, g: int, reach: float, columns: Ints) -> Any:
    """The top bid, a floor `reach` below it, the count of rivals above that, and the next bid.

    Those rivals go in `columns`.
    """
    K, best, count = len(table.target), splat(scores[index(b), g]), 0
    for j in range(0, K, LANES):
        best = maximum(_bids(table, scores, b, g, j), best)
    top, rest = peak(best), splat(ABSENT)
    floor = top - max(reach, 4 * EPSILON * abs(top))
    for j in range(0, K, LANES):
        bids = _bids(table, scores, b, g, j)
        near = exceeds(bids, splat(floor))
        count += compress(columns, count, j, near)
        rest = maximum(where(near, rest, bids), rest)
    return top, floor, count, peak(rest)


@inline
def pack_simplex(
    table: Table,
    row_state: RowState,
    room: Workspace,
    progress: Progress,
    rows: Ints,
    scores: Floats,
    usual_reach: float,
    stepping: bool,
) -> None:
    """`pack`: an entry has the rivals with a multiplier, and the best few others within reach.

    For `stepping`, its classes leave out the own one if that has nothing and is out of reach.
    """
    pairs, values, slots = room.pairs, room.values, row_state.slots
    pool, held = row_state.alpha, row_state.columns
    r, first = index(progress.entries), index(progress.size)
    slack, worst, losing = progress.slackness, progress.shortfall, progress.losing
    for b in range(len(rows)):
        i = index(rows[b])
        g, cap, shrink = table.line[i], table.cap[i], 1 / row_state.length[i]
        own, reach = scores[index(b), g], usual_reach * row_state.length[i]
        top, floor, newcomers, rest = _leaders(table, scores, b, g, reach, room.columns)
        near, p, mass = room.columns[:newcomers], first, 0.0
        used = range(index(slots[i, 0]), index(slots[i, 0] + slots[i, 1]))
        for q in used:
            a, k = pool[q], held[q]
            bid = _bid(table, scores, b, g, k)
            pairs.minus[p], values.alpha[p], room.seen[k] = k, a, whole(i) if a > 0 else -1
            mass, slack = mass + a, slack - a * (bid - own)
            p, newcomers = p + index(a > 0), newcomers - ((a > 0) & (bid > floor))
        loss, support = (top - own) * shrink, whole(p - first)
        row_state.cost[i] = cost = cap * loss
        slack, losing = slack + cost, losing + (cost > 0)
        worst = max(worst, loss / max(table.target[g, room.columns[0] * (len(near) > 0)], TINY))
        is_spent = (mass >= SPENT * cap) & (own <= floor)
        if (newcomers == 0) & (len(near) == support) & (support == is_spent):  # at a vertex
            row_state.clearance[i] = (top - max(rest, own if is_spent else ABSENT)) * shrink
            continue
        row_state.clearance[i] = 0.0

        for _ in range(min(newcomers, max(NEWCOMERS, support))):
            k, highest = near[0], ABSENT
            for other in near:
                bid = _bid(table, scores, b, g, other)
                better = (bid > highest) & (room.seen[other] != whole(i))
                k, highest = other if better else k, bid if better else highest
            pairs.minus[p], values.alpha[p], room.seen[k], p = k, 0.0, i, p + ONE
        for q in used:
            pool[q] = 0.0
        q = index(reserve(row_state, progress, whole(i), whole(p - first), len(room.everyone)))
        c = index(pairs.class_starts[r])
        pairs.classes[c], c = g, c + index(not (stepping & is_spent))
        for at in range(first, p):
            pairs.classes[c] = held[q] = k = pairs.minus[at]
            pairs.plus[at], values.places[at], pool[q] = g, q, values.alpha[at]
            values.target[at], values.v[at] = table.target[g, k], _bid(table, scores, b, g, k) - own
            c, q = c + ONE, q + ONE
        pairs.rows[r], pairs.cap[r], pairs.top[r], r = i, cap, 1, r + ONE
        pairs.starts[r], pairs.class_starts[r], first = p, c, p
    progress.entries, progress.size = r, first
    progress.slackness, progress.shortfall, progress.losing = slack, worst, losing


@inline
def ascend_simplex(X: Rows, room: Workspace, r: int, metric: Floats, U: Floats) -> float:
    """Maximise the dual over entry r's multipliers. Returns the square of their change."""
    pairs, values, r = room.pairs, room.values, index(r)
    i, cap, step, alpha = whole(pairs.rows[r]), pairs.cap[r], values.step[r], values.alpha
    first, end = index(pairs.starts[r]), index(pairs.starts[r + ONE])
    c, stop = index(pairs.class_starts[r]), index(pairs.class_starts[r + ONE])
    if stop - c == 2:  # an edge: the last pair gains what the own class, or the first pair, loses
        j, k, last = whole(pairs.classes[c]), whole(pairs.classes[c + ONE]), end - ONE
        (s_j, s_k), rivals, old = row_dots(X, i, U, j, k), float(last - first), alpha[last]
        v = values.target[last] - rivals * values.target[first] + s_k - s_j
        a = min(max(old + step / 2 * v, 0.0), cap)
        if a != old:
            alpha[first] = cap - a
            alpha[last] = a
            row_moves(X, i, U, (j, a - old), (k, old - a), metric)
        return (1 + rivals) * (a - old) ** 2  # type: ignore[no-any-return]
    classes, s, pull, z = pairs.classes[c:stop], room.scores, room.pull, room.space[0]
    row_scores(X, i, U, classes, s)
    has_own, mass, total, least = stop - c > end - first, 0.0, 0.0, math.inf
    origin = s[pairs.classes[c]] + (0.0 if has_own else values.target[first])  # the first bid
    for p in range(first, end):
        z[p - first] = value = alpha[p] + step * (s[pairs.minus[p]] - origin + values.target[p])
        mass, total, least = mass + alpha[p], total + value, min(least, value)
    # Project: lower z by the least t at which its positive part sums to at most the cap, and to at
    # most `mass + t`, which is the own class's say. As Michelot does, solve as if no entry were
    # clipped, drop those that are, and repeat.
    count, t = whole(end - first), -math.inf
    while count:
        by_cap = (total - cap) / count
        t = max(t, by_cap, (total - mass) / (count + 1) if has_own else t)
        if not least < t:
            break
        total, least, count = 0.0, math.inf, 0
        for value in z[: end - first]:
            total, count = total + (value if value > t else 0.0), count + (value > t)
            least = min(least, value if value > t else math.inf)
    square = net = 0.0
    for p in range(first, end):
        a = max(z[p - first] - t, 0.0)
        a = cap if (a > 0) & (count == 1) & (t == by_cap) else a  # a vertex is exact
        change, alpha[p] = a - alpha[p], a
        pull[pairs.minus[p]], net, square = -change, net + change, square + change * change
    if square > 0:
        pull[pairs.plus[first]] = net if has_own else 0.0
        row_update(X, i, U, classes, pull, metric)
        for k in classes:
            pull[k] = 0.0
    return square
