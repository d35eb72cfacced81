"""A scan of the rows, which chooses the working set of coordinate ascent and Newton's method.

A multiplier can change only if its contrast is near a kink of the loss. The scan packs the pairs
(row, contrast) within `reach` of one, where the reach follows how far the scores last moved. A row
that is much further is *shrunk*, as in LIBLINEAR: later scans skip it until the scores may have
moved that far. On the way, the scan adds up the rows' share of the duality gap.
"""

import math

from ..arrays import EPSILON, TINY, Floats, Ints
from .compiler import inline
from .lanes import prefetch
from .packing import pack, pack_binary, step_size
from .rows import Rows, row_prefetch, whole
from .scores import block_scores
from .simplex import pack_simplex
from .sweep import shuffle, visit
from .table import LOGISTIC, Table
from .workspace import BLOCK, Progress, RowState, Workspace

SHRINKING = 3.0  # at each scan, a skipped row is assumed to move this many times the typical
FULL_SCANS = 12.0  # passes between scans of every row, since some move much more than is typical
SWEEP_SHARE = 0.1  # the least share of a pass that an iteration counts for, towards a full scan
LEAST_REACH = 1e-12  # violations are known no better than this
STRETCHABLE = 0.999  # the largest shortfall, as a share of a margin, that scaling is tried on


@inline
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
    step of coordinate ascent, so later blocks of rows see `U` move.
    """
    reach = reach_of(progress)
    if not progress.unscanned:
        _list_rows(row_state.clearance, reach, progress, room.order)
        if len(metric):
            shuffle(room.order[: progress.listed], progress)
    first = progress.listed - progress.unscanned
    is_scored = len(room.block) > BLOCK
    count, progress.scored = progress.scored if is_scored else progress.most_rows, 0
    rows = room.order[first : min(first + count, progress.listed)]
    if len(U) == 1 and table.power != LOGISTIC:
        pack_binary(X, table, U, row_state, room, progress, metric, rows, reach)
        progress.unscanned -= len(rows)
    else:
        for k in range(len(room.seen)):
            room.seen[k] = -1
        for done in range(0, len(rows), BLOCK):
            if not _has_room(row_state, room, progress):
                break
            scores = room.block[done if is_scored else 0 :]
            _scan_block(X, table, U, row_state, room, progress, metric, rows[done:], scores)
    if not progress.unscanned:
        if len(metric):  # weights that move during the scan need some room to spare
            progress.shortfall *= 2
        _estimate(table, row_state, progress, penalty, mismatch + progress.slackness)


@inline
def reach_of(progress: Progress) -> float:
    """How near to a kink a pair must be."""
    return max(progress.safety * progress.moved, progress.wide_reach) + LEAST_REACH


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
def _has_room(row_state: RowState, room: Workspace, progress: Progress) -> bool:
    """Whether the next block is sure to fit. If not, the scan pauses for its caller."""
    spare = min(len(row_state.alpha) - progress.used, len(room.values.places) - progress.size)
    return bool(spare >= BLOCK * room.space.shape[1])


@inline
def _scan_block(
    X: Rows,
    table: Table,
    U: Floats,
    row_state: RowState,
    room: Workspace,
    progress: Progress,
    metric: Floats,
    rows: Ints,
    scores: Floats,
) -> None:
    """Score the first BLOCK of these rows, pack them, and step on the entries that they give."""
    block, first, reach = rows[:BLOCK], progress.entries, reach_of(progress)
    for i in block:
        prefetch(row_state.alpha, row_state.slots[i, 0])
        prefetch(row_state.columns, row_state.slots[i, 0])
    if len(room.block) == BLOCK:
        block_scores(X, block, U, room.everyone, scores)
    for i in rows[BLOCK : 2 * BLOCK]:
        row_prefetch(X, i)
        prefetch(row_state.slots, 3 * i)
        prefetch(table.cap, i)
        prefetch(table.line, i)
        prefetch(row_state.length, i)
    if room.simplex:
        pack_simplex(table, row_state, room, progress, block, scores, reach, len(metric) > 0)
    else:
        pack(X, table, row_state, room, progress, metric, block, scores, reach)
    progress.unscanned -= len(block)
    if len(metric) and progress.entries > first:
        for r in range(first, progress.entries):
            room.values.step[r] = step_size(X, room.pairs.rows[r], metric, room.pairs.cap[r])
        block[0] = first  # its rows are done with
        visit(X, room, block[:1], whole(BLOCK), progress.entries, metric, U)
