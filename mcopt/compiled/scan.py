"""A scan of the rows, which chooses the working set of coordinate ascent and Newton's method.

A multiplier can change only if its contrast is near a kink of the loss. The scan packs the pairs
(row, contrast) within `reach` of one, where the reach follows how far the scores last moved. A row
that is much further is *shrunk*, as in LIBLINEAR: later scans skip it until the scores may have
moved that far. On the way, the scan adds up the rows' share of the duality gap.
"""

import math

import numpy as np

from ..arrays import EPSILON, HUGE, TINY, Floats, Ints
from . import terms
from .compiler import bare_kernel, inline
from .lanes import LANES, load, prefetch, store
from .pairs import add_pull, ascend_alone, ascend_block, contrast_scores, lone_contrast
from .proximal import FULL
from .rows import AHEAD, Rows, row_prefetch, row_square, whole
from .scores import row_scores
from .table import ABSENT, LOGISTIC, Table
from .workspace import Progress, RowState, Workspace

NEWCOMERS = 3  # a row takes in this many pairs at once, or as many as it already supports
SHRINKING = 3.0  # at each scan, a skipped row is assumed to move this many times the typical
FULL_SCANS = 12.0  # passes between scans of every row, since some move much more than is typical
SWEEP_SHARE = 0.1  # the least share of a pass that an iteration counts for, towards a full scan
LEAST_REACH = 1e-12  # violations are known no better than this
LONGEST_STEP = 1e7  # in caps, for a row of zeros, whose own step would be infinite
STRETCHABLE = 0.999  # the largest shortfall, as a share of a margin, that scaling is tried on
MULTIPLIER = 6364136223846793005  # of the shuffles' generator: Knuth's, for a modulus of 2^64


@bare_kernel
def scan(
    X: Rows,
    table: Table,
    U: Floats,
    row_state: RowState,
    room: Workspace,
    progress: Progress,
    metric: Floats,
    penalty: float,
    mismatch: float,
) -> None:
    """Begin or continue a scan. Once no rows are `unscanned`, the gap has been estimated.

    The penalty's share of the gap is `mismatch`. Unless `metric` is empty, each row also takes a
    step of coordinate ascent, so later rows see `U` move.
    """
    reach = reach_of(progress)
    if not progress.unscanned:
        _list_rows(row_state.clearance, reach, progress, room.order)
        if len(metric):
            shuffle(room.order[: progress.listed], progress)
    first = progress.listed - progress.unscanned
    count, progress.scored = progress.scored if len(room.ahead) else progress.most_rows, 0
    rows = room.order[first : min(first + count, progress.listed)]
    if len(U) == 1 and table.power != LOGISTIC:
        _pack_binary(X, table, U, row_state, room, progress, metric, rows, reach)
    else:
        _pack(X, table, U, row_state, room, progress, metric, rows, reach)
    if not progress.unscanned:
        if len(metric):  # weights that move during the scan need some room to spare
            progress.shortfall *= 2
        _estimate(table, row_state, progress, penalty, mismatch + progress.slackness)


@inline
def reach_of(progress: Progress) -> float:
    """How near to a kink a pair must be."""
    return max(progress.safety * progress.moved, progress.wide_reach) + LEAST_REACH


@inline
def shuffle(items: Ints, progress: Progress) -> None:
    """Fisher and Yates's shuffle, on the high 31 bits of a multiplicative generator."""
    state = progress.random
    for i in range(len(items)):
        state *= MULTIPLIER
        j = ((state >> 33) & 0x7FFFFFFF) * (i + 1) >> 31
        items[i], items[j] = items[j], items[i]
    progress.random = state


@inline
def _list_rows(clearance: Floats, reach: float, progress: Progress, rows: Ints) -> None:
    """Begin a scan of the rows that are not shrunk, or now and then of all."""
    age = SWEEP_SHARE * progress.iterations
    count, everyone = 0, progress.passes + age >= progress.next_full_scan
    for i in range(len(clearance)):
        clearance[i], rows[count] = clearance[i] - SHRINKING * progress.moved - LEAST_REACH, i
        count += everyone | (clearance[i] < reach)
    progress.passes += count / len(clearance)
    if count == len(clearance):  # the wait grows with the age of the solve
        progress.next_full_scan = progress.passes + FULL_SCANS + 2 * age
    progress.listed = progress.unscanned = count
    progress.entries = progress.size = progress.losing = 0
    progress.slackness = progress.shortfall = 0.0


@inline
def _estimate(
    table: Table, row_state: RowState, progress: Progress, penalty: float, gap: float
) -> None:
    """Where every margin is all but met, scaling the weights up may beat paying the loss."""
    n, risk, shortfall = len(row_state.cost), 0.0, progress.shortfall
    unseen = -progress.losing  # shrunk rows with a loss, whose shortfall is not known
    for i in range(n):
        risk, unseen = risk + row_state.cost[i], unseen + (row_state.cost[i] > 0)
    dual, risk = penalty + risk - gap, risk if table.cap[0] < math.inf else math.inf
    progress.stretch = 1.0
    if shortfall < STRETCHABLE and table.power == 1 and not unseen:
        stretch = 1 / (1 - shortfall - LEAST_REACH / 10)
        price, rounding = penalty * (stretch**2 - 1), EPSILON * progress.budget * n
        if price < risk + rounding:
            risk, progress.stretch = price, stretch
    progress.primal = penalty + risk
    progress.gap = (
        abs(progress.primal - dual) / (progress.primal + TINY) if risk < math.inf else math.inf
    )


@inline
def _pack(
    X: Rows,
    table: Table,
    U: Floats,
    row_state: RowState,
    room: Workspace,
    progress: Progress,
    metric: Floats,
    rows: Ints,
    usual_reach: float,
) -> None:
    """Add to the working set the pairs of these rows that are within reach of a kink."""
    K, m, pairs, values = len(room.everyone), table.target.shape[1], room.pairs, room.values
    s, space, columns, seen = room.scores, room.space, room.columns, room.seen
    for k in range(K):
        seen[k] = -1
    r, p, slack, worst = progress.entries, progress.size, progress.slackness, progress.shortfall
    c, slots, pool = np.int64(pairs.class_starts[r]), row_state.slots, row_state.alpha
    for place in range(len(rows)):
        if progress.used + m > len(pool) or p + m > len(values.places):
            break  # for the caller to make room
        progress.unscanned -= 1
        i, soon = whole(rows[place]), whole(rows[min(place + AHEAD, len(rows) - 1)])
        row_prefetch(X, soon)
        prefetch(slots, 3 * whole(rows[min(place + 2 * AHEAD, len(rows) - 1)]))
        prefetch(pool, slots[soon, 0])
        prefetch(row_state.columns, slots[soon, 0])
        held = range(slots[i, 0], slots[i, 0] + slots[i, 1])
        for q in held:
            space[4, row_state.columns[q]] = pool[q]
        g, cap, length = table.line[i], table.cap[i], row_state.length[i]
        reach = usual_reach * length
        if len(room.ahead):
            for k in range(0, K, LANES):
                store(s, k, K - k, load(room.ahead, place * K + k, K - k))
        else:
            row_scores(X, i, U, room.everyone, s)
        terms.violations(table, i, s, space[3])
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

        step = 0.0
        if len(metric) and table.top > 1:
            step = _step(X, i, metric, cap)
        clearance = _choose(v, a, cap, table.top, table.power, reach, step, score)
        row_state.clearance[i] = min(clearance, floor + reach - rest) / length
        if clearance >= reach:
            continue
        first, top, seen[K] = p, table.top, r
        q = _make_room(row_state, progress, i, a, score, reach, m)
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
            v[p - first], p = v[j], p + 1
            for k in (plus, minus):
                if seen[k] != r:
                    pairs.classes[c], seen[k], c = k, r, c + 1
        pairs.rows[r], pairs.cap[r], pairs.top[r] = i, cap, top
        pairs.starts[r + 1], pairs.class_starts[r + 1] = p, c
        if len(metric):
            values.step[r] = step = step or _step(X, i, metric, cap)
            if len(room.ahead):  # the weights have moved since
                contrast_scores(X, pairs, r, U, s, v[: p - first])
                for j in range(p - first):
                    v[j] = values.target[first + j] - v[j]
            ascend_block(pairs, r, K, step, v[: p - first], values.alpha[first:p], a)
            add_pull(X, pairs, r, v[: p - first], metric, room.pull, U)
        r += 1
    progress.entries, progress.size = r, p
    progress.slackness, progress.shortfall = slack, worst


@inline
def _pack_binary(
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
    """`_pack` for a hinge on one score, where row i has one pair, and its multiplier slot i."""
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
            values.step[r] = step = _step(X, i, metric, cap)
            a = ascend_alone(X, pairs, r, 1, step, v, a, metric, U)
        values.places[r], values.target[r], values.v[r], values.alpha[r] = i, target, v, a
        r += 1
    progress.entries = progress.size = r
    progress.slackness, progress.shortfall, progress.losing = slack, worst, losing
    progress.unscanned -= len(rows)


@inline
def _step(X: Rows, i: int, metric: Floats, cap: float) -> float:
    return 1 / max(row_square(X, i, metric), 1 / LONGEST_STEP / min(cap, HUGE))


@inline
def _make_room(
    row_state: RowState,
    progress: Progress,
    i: int,
    a: Floats,
    distance: Floats,
    reach: float,
    m: int,
) -> int:
    """Empty slots for row i's multipliers that are positive or within reach. Returns the first."""
    slots, count = row_state.slots, 0
    for j in range(len(a)):
        count += (distance[j] < reach) | (a[j] > 0)
    for q in range(slots[i, 0], slots[i, 0] + slots[i, 1]):
        row_state.alpha[q] = 0.0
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
