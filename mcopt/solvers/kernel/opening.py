"""Exchange steps on all rows of a problem, for as long as their lines fit in the cache.

A step's time is that of looking at every row. So once the support vectors are roughly known, the
steps go on among those alone, and the other rows catch up afterwards: LIBSVM's shrinking.
"""

from typing import Any

import numpy as np

from ...arrays import Floats
from ...compiled.compiler import kernel
from ...problems.kernels.cache import Maker
from ...problems.kernels.gram import Gram
from . import exchange
from .block import Progress, add_line
from .exchange import EMPTY, FULL, MADE, STEP, G, Limits, Lines, U

AIM = 0.5  # the share of tol that the estimated gap must meet, to leave room for rounding
STRETCH = 0.4  # in shares of tol: weights that much longer leave the free rows clear of the kink
LOOSEST = 1e-2  # the tol past which a stretch grows no more
STEPS, LEAST_WORK = 6, 3e6  # for each row, or nanoseconds, after which Newton's method is needed
ROUGH = 0.1  # of a margin: at this spread of the slopes, the support vectors are roughly known
STAGE = 1e-3  # the spread falls by this factor before the other rows catch up
FEW = 0.5  # of the rows: a copy of more rows' values costs more than it saves
NEAR = 0.5  # in spreads: a row at a bound stays in play if it is this near to leaving it


def lent(gram: Gram) -> tuple[Lines, Maker] | None:
    """The lines among the groups of these rows and the means to make them, if there are any."""
    cache, groups = gram.cache, gram.layout[0]
    rows = np.concatenate([cache.members[g] for g in groups])
    if len(rows) > exchange.ROW_BITS or (loan := cache.lend(groups, rows)) is None:
        return None
    (store, maker), ends = loan, np.zeros(len(groups) + 1, np.int64)
    cache.lengths.take(groups).cumsum(out=ends[1:])
    return Lines(store.kept, store.places, np.array(groups), ends, rows), maker


@kernel
def settle(
    state: Floats, lines: Lines, maker: Maker, progress: Progress, tol: float, stretch: float
) -> float:
    """Step until `tol` seems met, or for as long as that is likely to be the fastest way.

    It is enough that no row is further from its kink than a `stretch` of the weights would move it,
    at a cost of twice that share of the objective. Returns the stretch if it is needed, or else 0.
    """
    n, fine = state.shape[1], 2 * stretch
    end = progress.work + max(STEPS * n * (STEP[0] + STEP[1] * n), LEAST_WORK)
    limits = Limits(0.0, AIM * tol, max(ROUGH, fine), end)
    while True:
        spread, before = exchange.run(state, lines, maker, progress, limits), progress.passes
        aim = AIM * tol * progress.dual
        if progress.gap <= aim:
            return 0.0
        if spread <= fine:
            progress.gap = 0.0  # as far as we know: the certificate will tell
            return stretch
        if not progress.work < end:
            return 0.0
        playing = _in_play(state, lines, maker, progress, NEAR * spread)
        if not len(playing):
            return 0.0
        stage, shrinks = max(STAGE * spread, fine), len(playing) < FEW * n
        if shrinks:
            few, among = _shrunk(state, lines, playing)
            exchange.run(few, among, maker, progress, Limits(aim / 2, 0.0, stage, end))
            _catch_up(state, lines, playing, few[U])
            progress.work += len(playing) * (len(playing) + n) * STEP[1] / 2
        helped = shrinks and progress.passes > before
        limits = Limits(0.0, AIM * tol, max(ROUGH, fine) if helped else stage, end)


@kernel
def _in_play(state: Floats, lines: Lines, maker: Maker, progress: Progress, near: float) -> Any:
    """The rows that could gain by moving, or nearly could and have a line; or none, if full."""
    playing, count, b = np.empty(state.shape[1], np.int64), 0, progress.intercept
    for r in range(state.shape[1]):
        gain = max(state[G, r] - b - state[FULL, r], b - state[G, r] - state[EMPTY, r])
        if (
            gain > 0
            and not state[MADE, r]
            and not exchange.fetch(state, lines, maker, progress, r, b)
        ):
            return playing[:0]
        playing[count] = r
        count += gain > -near and state[MADE, r] > 0
    return playing[:count]


@kernel
def _shrunk(state: Floats, lines: Lines, playing: Any) -> tuple[Floats, Lines]:
    """The state of these rows alone, and their values against each other."""
    q, first = len(playing), 0
    few, gram, ranks = np.empty((len(state), q)), np.empty((q, q)), np.empty(q, np.uint64)
    for field in range(len(state)):
        for k in range(q):
            few[field, k] = state[field, playing[k]]
    for p in range(len(lines.groups)):
        end = first
        while end < q and playing[end] < lines.ends[p + 1]:
            ranks[end], end = playing[end] - lines.ends[p], end + 1
        within = ranks[first:end]
        for k in range(q):
            line, out = lines.kept[exchange.start(lines, p, playing[k]) :], gram[k][first:end]
            for j in range(len(out)):
                out[j] = line[within[j]]
        first = end
    return few, exchange.lines_of(gram)


@kernel
def _catch_up(state: Floats, lines: Lines, playing: Any, pulls: Floats) -> None:
    for k in range(len(playing)):
        r, step = playing[k], pulls[k] - state[U, playing[k]]
        if step != 0:
            exchange.shift(state, r, step)
            for p in range(len(lines.groups)):
                line = lines.kept[exchange.start(lines, p, r) :]
                add_line(
                    state[G][lines.ends[p] :], -step, line[: lines.ends[p + 1] - lines.ends[p]]
                )
