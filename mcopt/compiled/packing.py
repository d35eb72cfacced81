"""What a scan does with each row: value it, and pack its pairs near a kink in the working set."""

import math

import numpy as np

from ..arrays import HUGE, Floats, Ints
from . import terms
from .compiler import inline
from .pairs import ascend_alone, lone_contrast
from .proximal import FULL
from .rows import AHEAD, Rows, row_prefetch, row_square, whole
from .table import ABSENT, LOGISTIC, Table
from .workspace import Progress, RowState, Workspace

NEWCOMERS = 3  # a row takes in this many pairs at once, or as many as it already supports
LONGEST_STEP = 1e7  # in caps, for a row of zeros, whose own step would be infinite


@inline
def pack(
    X: Rows,
    table: Table,
    row_state: RowState,
    room: Workspace,
    progress: Progress,
    metric: Floats,
    rows: Ints,
    scores: Floats,
    usual_reach: float,
) -> None:
    """Add to the working set the pairs that are within reach of a kink, given rows' scores."""
    K, m, pairs, values = len(room.everyone), table.target.shape[1], room.pairs, room.values
    space, columns, seen = room.space, room.columns, room.seen
    r, p, slack, worst = progress.entries, progress.size, progress.slackness, progress.shortfall
    c, slots, pool = np.int64(pairs.class_starts[r]), row_state.slots, row_state.alpha
    for place in range(len(rows)):
        i = whole(rows[place])
        held = range(slots[i, 0], slots[i, 0] + slots[i, 1])
        for q in held:
            space[4, row_state.columns[q]] = pool[q]
        g, cap, length = table.line[i], table.cap[i], row_state.length[i]
        reach = usual_reach * length
        terms.violations(table, i, scores[place], space[3])
        floor = -reach if table.power != LOGISTIC else ABSENT / 2
        if table.top == 1 and table.power == 1:  # only the most violated contrasts can matter
            floor += terms.largest(space[3])
        count, rest = terms.shortlist(space[3], floor, space[4], columns)
        if count == 0:
            row_state.cost[i], row_state.clearance[i] = 0.0, -rest / length
            continue
        v, a, score = space[0, :count], space[1, :count], space[2, :count]
        for j in range(count):
            v[j], a[j] = space[3, columns[j]], space[4, columns[j]]
            space[4, columns[j]] = 0.0
            slack -= a[j] * v[j]
            if v[j] > 0:
                worst = max(worst, v[j] / table.target[g, columns[j]] / length)
        if cap < math.inf:  # the certificate can clear an outlier, at a cost less by its length
            row_state.cost[i] = cap * terms.loss(v, table.top, table.power, score) / length
            slack += row_state.cost[i] + terms.conjugate(a, cap, table.top, table.power)
            progress.losing += row_state.cost[i] > 0

        step = step_size(X, i, metric, cap) if len(metric) and table.top > 1 else 0.0
        clearance = _choose(v, a, cap, table.top, table.power, reach, step, score)
        row_state.clearance[i] = min(clearance, floor + reach - rest) / length
        if clearance >= reach:
            continue
        top, seen[K], kept = table.top, r, 0
        for j in range(count):
            kept += (score[j] < reach) | (a[j] > 0)
        for q in held:
            pool[q] = 0.0
        q = reserve(row_state, progress, i, kept, m)
        if table.centred:
            for k in range(K):
                pairs.classes[c], seen[k], c = k, r, c + 1
        for j in range(count):
            if score[j] < reach or a[j] > 0:
                row_state.columns[q], pool[q], q = columns[j], a[j], q + 1
            if score[j] >= reach:
                top -= a[j] > 0
                continue
            plus, minus = table.plus[g, columns[j]], table.minus[g, columns[j]]
            pairs.plus[p], pairs.minus[p], values.places[p] = plus, minus, q - 1
            values.target[p], values.v[p], values.alpha[p] = table.target[g, columns[j]], v[j], a[j]
            p += 1
            for k in (plus, minus):
                if seen[k] != r:
                    pairs.classes[c], seen[k], c = k, r, c + 1
        pairs.rows[r], pairs.cap[r], pairs.top[r] = i, cap, top
        pairs.starts[r + 1], pairs.class_starts[r + 1] = p, c
        r += 1
    progress.entries, progress.size = r, p
    progress.slackness, progress.shortfall = slack, worst


@inline
def pack_binary(
    X: Rows,
    table: Table,
    U: Floats,
    row_state: RowState,
    room: Workspace,
    progress: Progress,
    metric: Floats,
    rows: Ints,
    reach: float,
) -> None:
    """`pack` for a hinge on one score, where row i has one pair, and its multiplier slot i.

    A row's score is all that its step needs, so this takes the steps too.
    """
    pairs, values, r = room.pairs, room.values, progress.entries
    slack, worst, losing = progress.slackness, progress.shortfall, progress.losing
    for place in range(len(rows)):
        i = whole(rows[place])
        row_prefetch(X, whole(rows[min(place + AHEAD, len(rows) - 1)]))
        g, cap, length, a = table.line[i], table.cap[i], row_state.length[i], row_state.alpha[i]
        plus, minus, target = table.plus[g, 0], table.minus[g, 0], table.target[g, 0]
        v = target - lone_contrast(X, i, plus, minus, 1, U)
        hinge, full = max(v, 0.0), cap if table.power == 1 else math.inf
        cost = (
            cap * hinge * (1.0 if table.power == 1 else hinge) / length if cap < math.inf else 0.0
        )
        slack += cost - a * v + (0.0 if table.power == 1 else a * a / (4 * cap))
        worst, losing = max(worst, hinge / target / length), losing + (cost > 0)
        clearance = (-v if a == 0 else v if a >= full else 0.0) / length
        row_state.cost[i], row_state.clearance[i] = cost, clearance
        if clearance >= reach:
            continue
        pairs.rows[r], pairs.cap[r], pairs.top[r], pairs.classes[r] = i, cap, 1, 0
        pairs.plus[r], pairs.minus[r] = plus, minus
        pairs.starts[r + 1] = pairs.class_starts[r + 1] = r + 1
        if len(metric):
            values.step[r] = step = step_size(X, i, metric, cap)
            a = ascend_alone(X, pairs, r, 1, step, v, a, metric, U)
        values.places[r], values.target[r], values.v[r], values.alpha[r] = i, target, v, a
        r += 1
    progress.entries = progress.size = r
    progress.slackness, progress.shortfall, progress.losing = slack, worst, losing


@inline
def step_size(X: Rows, i: int, metric: Floats, cap: float) -> float:
    """The size of row i's dual step, `1 / |x|^2` in the metric."""
    return 1 / max(row_square(X, i, metric), 1 / LONGEST_STEP / min(cap, HUGE))


@inline
def reserve(row_state: RowState, progress: Progress, i: int, count: int, m: int) -> int:
    """Give row i, whose slots are empty, this many of them. Returns the first."""
    slots = row_state.slots
    if count > slots[i, 2]:
        slots[i, 0], slots[i, 2] = progress.used, min(2 * count, m)
        progress.used += slots[i, 2]
    slots[i, 1] = count
    return slots[i, 0]  # type: ignore[no-any-return]


@inline
def _choose(
    v: Floats,
    a: Floats,
    cap: float,
    top: int,
    power: int,
    reach: float,
    step: float,
    distance: Floats,
) -> float:
    """How far each pair is from moving, and the least of that. Surplus newcomers are put off.

    A multiplier can rise only at the expense of the least violated one in a full budget, and
    fall only in favour of the most violated one that has room.
    """
    full = cap if power == 1 else math.inf
    mass, support, least, most = 0.0, 0, math.inf, 0.0
    for j in range(len(v)):
        mass, support = mass + a[j], support + (a[j] > 0)
        least = min(least, v[j] if a[j] > 0 else math.inf)
        most = max(most, v[j] if a[j] < full else 0.0)
    rise = max(least, 0.0) if mass >= top * full * FULL else 0.0
    fall, rising, nearest = most if top < len(v) else 0.0, 0, math.inf
    for j in range(len(v)):
        distance[j] = rise - v[j] if a[j] == 0 else v[j] - fall if a[j] >= full else 0.0
        if power == LOGISTIC:
            distance[j] = ABSENT
        rising, nearest = rising + (a[j] == 0 and distance[j] < reach), min(nearest, distance[j])
    room = max(NEWCOMERS, support, int(min(step * most / cap, top)))  # all that a step would fill
    if rising > room and power != LOGISTIC:
        for j in range(len(v)):
            distance[j] = math.inf if a[j] == 0 else distance[j]
        for _ in range(room):
            best, highest = 0, ABSENT
            for j in range(len(v)):
                if v[j] > highest and distance[j] == math.inf:
                    best, highest = j, v[j]
            distance[best] = ABSENT
    return nearest
