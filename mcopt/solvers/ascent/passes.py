"""The passes of coordinate ascent. An epoch is a scan, then a few sweeps of its working set.

The whole loop is compiled, because on small data an epoch takes less time than a call.
"""

import math
from typing import NamedTuple

from ...arrays import TINY, Floats
from ...compiled import costs
from ...compiled.compiler import bare_kernel, inline
from ...compiled.lanes import LANES, fma, load, splat, store, total
from ...compiled.records import Record, record
from ...compiled.rows import Rows
from ...compiled.scan import reach_of, scan
from ...compiled.sweep import sweep
from ...compiled.table import Table
from ...compiled.workspace import Progress, RowState, Workspace
from ..penalty_models import BALANCING
from .damping import EASING, Columns, Schedule, adjust, balancing_factor, damp

EPOCHS_WORK = 25 * costs.CALL  # after which a call returns at the end of an epoch
SWEEPS_WORK = costs.UNINTERRUPTED / 16  # and after which it returns at once
# An epoch has a few sweeps, and more that cost this many scans; but then its working set is stale.
SWEEPS, SWEEPING, MOST_SWEEPS = 7, 1.5, 16
STALE = 1e-2  # once the gap has fallen by this, rows that were shrunk may hold most of it
# With too much momentum the two sides swing, and travel equally far at any strength. So the balance
# counts only this share of the multipliers' travel, which pulls the strength back down.
LEAN = 0.8
CREEPING = 15  # a row's travel counts up to this many times the mean: sweeps see to the rest
YOUTH = 10  # epochs, after which the changes shrink, or they would follow a slow swing and feed it
STILL = 1e-25  # squared moves below this share of the objective are rounding


@record
class Epoch(Record):
    """What the passes aim at, and what they have done."""

    tol: float  # the gap at which a certificate is due
    enough: float  # the gap at which to return at the end of an epoch
    stop: int  # the iteration at which to return
    split: bool  # whether the caller takes the penalty's steps between passes, and values it
    penalty: float
    mismatch: float  # the penalty's share of the gap
    leeway: float  # about the net pull that can be balanced at a cost of the second order
    resting: float  # the share of pairs at a bound, below which the reach stops narrowing
    can_reroute: bool
    reroutes: bool  # whether that is now the cheaper way to balance the multipliers
    per_score: float  # nominal nanoseconds to score a row for one class
    spent: float  # nominal nanoseconds so far
    reported: float  # how many of them were spent before the last return between epochs
    sweep_cost: float
    sweeps: int  # in an epoch
    left: int  # sweeps left in this one
    last_scan: int
    last_gap: float
    checked: float  # the gap at the last scan of every row
    free: int  # multipliers strictly between their bounds
    due: bool
    stalled: bool


class Weights(NamedTuple):
    """The weights now, before the last pass, and before the epoch. All are `lined`."""

    U: Floats
    anchor: Floats
    before: Floats
    by_feature: bool  # their layout


@bare_kernel
def take_passes(
    X: Rows,
    table: Table,
    row_state: RowState,
    room: Workspace,
    weights: Weights,
    columns: Columns,
    progress: Progress,
    schedule: Schedule,
    epoch: Epoch,
) -> None:
    """Go on until there is something to report, or a scan pauses."""
    start, epoch.due = epoch.spent, False
    while True:
        if not progress.unscanned:
            if not epoch.split:
                _extrapolate(weights, columns, schedule, epoch, len(room.everyone))
            progress.iterations += 1
        if epoch.left:
            sweeps = sweep(X, room, progress, columns.metric, weights.U)
            epoch.left, epoch.spent = epoch.left - 1, epoch.spent + sweeps * epoch.sweep_cost
        else:
            scan(
                X, table, weights.U, row_state, room, progress, columns.metric, epoch.penalty,
                epoch.mismatch,
            )  # fmt: skip
            if progress.unscanned:
                return
            _plan(room, progress, epoch, weights.U)
        if not epoch.left:
            _close(row_state, room, weights, columns, progress, schedule, epoch)
            if epoch.spent > epoch.reported + EPOCHS_WORK or progress.gap <= epoch.enough:
                epoch.reported = epoch.spent
                return
            if epoch.stalled:
                return
        if epoch.due or progress.iterations >= epoch.stop or epoch.spent > start + SWEEPS_WORK:
            return


@inline
def _extrapolate(
    weights: Weights,
    columns: Columns,
    schedule: Schedule,
    epoch: Epoch,
    K: int,
) -> None:
    """Move on from the last pass by its momentum. Before a scan, also value the penalty."""
    d = len(columns.metric)
    if epoch.left:
        _advance(weights, weights.anchor, columns.momentum, columns.lag[:0], columns.lag[:0])
        return
    for j in range(d):
        columns.momentum[j] = columns.carried[j] * columns.metric[j]
    _advance(weights, weights.anchor, columns.momentum, columns.lag, columns.squares)
    penalty = mismatch = scores = row = 0.0
    for j in range(d):
        penalty += columns.ridge[j] * columns.squares[j]
        scores, row = scores + columns.energy[j] * columns.squares[j], row + columns.energy[j]
        error = columns.carried[j] * math.sqrt(columns.lag[j])  # of the pull, from the penalty's
        mismatch += error * min(error * columns.inverse[j] / 2, columns.steering[j])
        columns.momentum[j] = columns.damping[j] * columns.metric[j]
    epoch.penalty, epoch.mismatch = penalty / 2, mismatch
    if schedule.free:
        spread = math.sqrt(scores / K)
        epoch.reroutes = epoch.can_reroute and spread < BALANCING
        price = spread if epoch.reroutes else BALANCING
        net = columns.carried[d - 1] * math.sqrt(columns.lag[d - 1] * K)
        epoch.mismatch += net * min(price, net * (row + 1 / epoch.leeway))


@inline
def _plan(room: Workspace, progress: Progress, epoch: Epoch, U: Floats) -> None:
    """After a scan: how many sweeps to make, and whether the gap is about to be met."""
    touched, gap = room.pairs.class_starts[progress.entries], progress.gap
    epoch.sweep_cost = costs.sweep(progress.size, touched, epoch.per_score, U.size)
    scanning = costs.scan(progress.listed, len(room.everyone), epoch.per_score)
    epoch.sweeps = min(epoch.sweeps, SWEEPS + int(SWEEPING * scanning / epoch.sweep_cost))
    passes = 0.0 if gap <= epoch.tol else math.inf  # that the gap needs, at its recent rate
    if 0 < epoch.tol < gap < epoch.last_gap < 1:
        rate = math.log(epoch.last_gap / gap) / (progress.iterations - epoch.last_scan)
        passes = math.log(gap / epoch.tol) / rate
    epoch.due, epoch.left = passes <= 0.5, int(min(epoch.sweeps, passes + 0.5))
    if progress.listed == len(room.order):
        epoch.checked = min(gap, 1.0)
    elif gap < STALE * epoch.checked:
        progress.next_full_scan = 0.0
    epoch.last_scan, epoch.last_gap = progress.iterations, gap
    epoch.spent += scanning
    epoch.sweeps = min(epoch.sweeps + 1, MOST_SWEEPS)


@inline
def _close(
    row_state: RowState,
    room: Workspace,
    weights: Weights,
    columns: Columns,
    progress: Progress,
    schedule: Schedule,
    epoch: Epoch,
) -> None:
    """Store the multipliers, and adapt to how far they and the weights went."""
    pairs, values, K, d = room.pairs, room.values, len(room.everyone), len(columns.metric)
    primal, dual, travel, scores, free = 0.0, 0.0, 0.0, 0.0, 0
    for r in range(progress.entries):
        square = 0.0
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            a, j = values.alpha[p], values.places[p]
            square, free = square + (a - row_state.alpha[j]) ** 2, free + (0 < a < pairs.cap[r])
            row_state.alpha[j] = a
        values.gain[r] = square / values.step[r]
        travel += values.gain[r]
    for r in range(progress.entries):
        dual += min(values.gain[r], CREEPING * travel / progress.entries)
    resting = (progress.size - free + 1) / (progress.size + 1)
    progress.wide_reach = reach_of(progress) * min(epoch.resting / resting, 1.0)
    for j in range(d):
        columns.momentum[j] = 0.0
    _advance(weights, weights.before, columns.momentum, columns.squares, columns.carried)
    for j in range(d):
        change = columns.squares[j]
        primal, scores = primal + change * columns.damping[j], scores + change * columns.energy[j]
    progress.moved, epoch.free = math.sqrt(scores / K), free
    size = progress.primal if progress.gap < 1 else epoch.penalty
    epoch.stalled = primal + travel <= STILL * size
    if not epoch.split:
        own = columns.squares[d - 1] * columns.damping[d - 1]
        schedule.eased /= balancing_factor(own, dual + TINY, EASING)
        share = 0.5 * YOUTH / max(schedule.epochs, YOUTH)
        adjust(schedule, progress.gap, primal, LEAN * dual, share)
    damp(columns, schedule)


@bare_kernel
def _advance(
    weights: Weights, anchor: Floats, momentum: Floats, moves: Floats, sizes: Floats
) -> None:
    """`U, anchor = U + momentum (U - anchor), U`.

    Unless they are empty, `moves` and `sizes` get the column squares of `U - anchor` and U.
    """
    U, by_feature, d = weights.U, weights.by_feature, len(momentum)
    lines, width = (d, len(U)) if by_feature else U.shape
    for j in range(len(moves)):
        moves[j] = sizes[j] = 0.0
    for line in range(lines):
        move = size = splat(0.0)
        for j in range(0, width, LANES):
            at, count = line * width + j, width - j
            value = load(U, at, count)
            change = fma(splat(-1.0), load(anchor, at, count), value)
            factor = splat(momentum[line]) if by_feature else load(momentum, j, d - j)
            store(U, at, count, fma(factor, change, value))
            store(anchor, at, count, value)
            if by_feature:
                move, size = fma(change, change, move), fma(value, value, size)
            elif len(moves):
                store(moves, j, d - j, fma(change, change, load(moves, j, d - j)))
                store(sizes, j, d - j, fma(value, value, load(sizes, j, d - j)))
        if by_feature and len(moves):
            moves[line], sizes[line] = total(move), total(size)
