"""Steps on two rows at a time, for one score with a free intercept: LIBSVM's SMO, vectorised.

Row r's pull `u = +-a` lies in an interval, and the dual's slope in it is g. A step raises the u
with the steepest slope, and lowers by as much the one that then gains most, which is by
`(g_i - g_j)^2 / |x_i - x_j|^2`. So balance is kept, and near twins are settled in one step.

It runs on a working set's Gram matrix or, for a small problem, on the cache itself. There it
computes a line when it first needs it, so the whole solve is one call.
"""

from typing import Any, NamedTuple

import numpy as np

from ...arrays import EPSILON, HUGE, TINY, Floats, Ints
from ...compiled.compiler import bare_kernel, inline, kernel
from ...problems.kernels.cache import Maker
from ...problems.kernels.loops import make_lines
from .block import Block, Progress, add_line

INTERCEPT_SHARE = 100.0  # only Newton's steps use it, on a Gram matrix that is not centred
STEP = 40.0, 0.5  # nanoseconds for a step, and for each row that it looks at
ROW_BITS = 2**16 - 1  # a double's last bits carry its row, so that one integer maximum finds both
# The lines of the state. FULL and EMPTY are huge where u can rise or fall no more, MADE where the
# row's line is at hand. A squared hinge has no cap, and adds RIDGE to G's diagonal instead.
U, G, LOW, HIGH, FULL, EMPTY, MADE, RIDGE, HALF_DIAGONAL, SIGN, TARGET, CAP = range(12)


class Lines(NamedTuple):
    """Row r's line against the rows `ends[p] : ends[p + 1]` is at `places[groups[p], rows[r]]`."""

    kept: Floats
    places: Ints
    groups: Ints
    ends: Ints
    rows: Ints


class Limits(NamedTuple):
    """Where a run ends: at a gap plus a share of the dual, or at a spread, or at some work."""

    gap: float
    share: float
    spread: float
    work: float


@inline
def _key(value: float, r: int) -> Any:
    return np.float64(value).view(np.int64) & ~ROW_BITS | r


@inline
def start(lines: Lines, part: int, r: int) -> Any:
    """Where row r's line against a part of the rows begins."""
    return lines.places[lines.groups[part], lines.rows[r]]


@kernel
def _move(
    g: Floats, step: float, up: Floats, down: Floats, full: Floats, level: float, first: int
) -> int:
    """`g -= step (up - down)`. Returns the key of the steepest row above `level` that can rise."""
    best = np.int64(0)
    for r in range(len(g)):
        g[r] -= step * (up[r] - down[r])
        best = max(best, _key(g[r] - level - full[r], first + r))
    return best  # type: ignore[return-value]


@kernel
def _partner(
    g: Floats, top: float, line: Floats, own: float, halves: Floats, empty: Floats, first: int
) -> int:
    """The key of the row that gains about the most by falling.

    A double's bits are nearly its logarithm, so their difference spares a division.
    """
    best = np.int64(0)
    for r in range(len(g)):
        slope, distance = max(top - g[r] - empty[r], 0.0), abs(own + halves[r] - line[r])
        best = max(best, _key(slope, first + r) - (_key(distance, 0) >> 1 & ~ROW_BITS))
    return best  # type: ignore[return-value]


@kernel
def _steepest(g: Floats, sign: float, blocked: Floats, passed: Floats, level: float) -> int:
    """The row whose `sign (g - level)` is largest, if that is positive; or else -1."""
    best = np.int64(0)
    for r in range(len(g)):
        best = max(best, _key(sign * (g[r] - level) - blocked[r] - passed[r], r))
    return best & ROW_BITS if best > ROW_BITS else -1  # type: ignore[return-value]


@inline
def shift(state: Floats, r: int, step: float) -> None:
    """Move row r's pull, to its bound exactly if it gets there."""
    u, low, high = state[U, r], state[LOW, r], state[HIGH, r]
    state[U, r] = u = high if step >= high - u else low if -step >= u - low else u + step
    state[FULL, r], state[EMPTY, r] = HUGE * (u >= high), HUGE * (u <= low)
    state[G, r] -= step * state[RIDGE, r]


@bare_kernel
def _steps(state: Floats, lines: Lines, i: int, enough: float, most: int) -> tuple[int, int, int]:
    """Step until the slopes are `enough` alike. Returns i, any row with no line, and a count."""
    g, halves, parts = state[G], state[HALF_DIAGONAL], len(lines.groups)
    for count in range(most):
        if not state[MADE, i]:
            return i, i, count
        key, between = 0, 0.0
        for p in range(parts):
            a, b, line = lines.ends[p], lines.ends[p + 1], lines.kept[start(lines, p, i) :]
            best = _partner(g[a:b], g[i], line, halves[i], halves[a:], state[EMPTY][a:], a)
            if best > key:
                key, between = best, line[(best & ROW_BITS) - a]
        j = key & ROW_BITS
        if not state[MADE, j]:
            return i, j, count
        slope = g[i] - g[j]
        step = slope / abs(halves[i] + halves[j] - between) / 2
        step = min(step, state[HIGH, i] - state[U, i], state[U, j] - state[LOW, j])
        if not step > 0:
            return i, -1, count + 1
        level = g[j] + step * (2 * halves[j] - between) - enough / 4  # j can rise, and is above it
        shift(state, i, step)
        shift(state, j, -step)
        key = 0
        for p in range(parts):
            a, b = lines.ends[p], lines.ends[p + 1]
            up, down = lines.kept[start(lines, p, i) :], lines.kept[start(lines, p, j) :]
            key = max(key, _move(g[a:b], step, up, down, state[FULL][a:], level, a))
        i = key & ROW_BITS
        if slope <= enough and g[i] - level <= 0.75 * enough:
            return i, -1, count + 1
    return i, -1, most


@kernel
def _measure(state: Floats, progress: Progress) -> tuple[int, int, float]:
    """Set the intercept, the gap and the dual. Returns the steepest rows, and their difference."""
    i, j, top, bottom, mass, inside = 0, 0, -np.inf, np.inf, progress.mass, 0
    for r in range(state.shape[1]):
        if state[G, r] - state[FULL, r] > top:
            i, top = r, state[G, r] - state[FULL, r]
        if state[G, r] + state[EMPTY, r] < bottom:
            j, bottom = r, state[G, r] + state[EMPTY, r]
        mass, inside = mass + abs(state[U, r]), inside + (state[FULL, r] == state[EMPTY, r] == 0)
    b = bottom if state[FULL, i] else top if state[EMPTY, j] else (top + bottom) / 2
    gap, dual, mass = 0.0, 0.0, mass if mass > 0 else 1.0
    for r in range(state.shape[1]):  # as in `row_gap`
        a, ridge, cap = abs(state[U, r]), state[RIDGE, r], state[CAP, r]
        v = state[SIGN, r] * (state[G, r] - b) + ridge * a
        gap += max(v, 0.0) * (cap * v if ridge else min(cap, mass)) - a * (v - ridge * a / 2)
        dual += a * (state[TARGET, r] + v - ridge * a) / 2
    progress.gap, progress.inside, progress.intercept, progress.dual = gap, inside, b, dual
    return i, j, top - bottom


@bare_kernel
def fetch(
    state: Floats, lines: Lines, maker: Maker, progress: Progress, needed: int, b: float
) -> bool:
    """Make a row's line, with those of the rows likeliest to follow. False if there is no room.

    The choice of rows steers later steps, so it must not depend on what the cache holds.
    """
    rows, count, progress.lines = maker.rows, 1, progress.lines + 1
    if progress.lines + len(rows) > maker.most < len(lines.rows):
        return False
    rows[0], state[MADE, needed] = lines.rows[needed], HUGE
    for turn in range(len(rows)):
        sign, blocked = (1.0, state[FULL]) if turn % 2 else (-1.0, state[EMPTY])
        r = _steepest(state[G], sign, blocked, state[MADE], b) if count < len(rows) else -1
        if r >= 0:
            rows[count], state[MADE, r], count = lines.rows[r], HUGE, count + 1
    fits, progress.lines = True, progress.lines + count - 1
    for g in lines.groups:
        fits &= make_lines(maker, lines.kept, lines.places, g, rows[:count])
    return fits


@kernel
def run(
    state: Floats, lines: Lines, maker: Maker | None, progress: Progress, limits: Limits
) -> float:
    """Step until a limit is met. Returns the spread of the slopes, which is 0 at the optimum."""
    each = STEP[0] + STEP[1] * state.shape[1]
    while True:
        i, _, spread = _measure(state, progress)
        aim = limits.gap + limits.share * progress.dual
        if not (progress.gap > aim and progress.work < limits.work and spread > limits.spread):
            return spread
        enough = spread * max(aim / progress.gap, 1e-2) / 2  # the gap falls in proportion
        enough, missing = max(enough, 0.9 * limits.spread), i
        while missing >= 0:
            left = int((limits.work - progress.work) / each) + 1
            i, missing, count = _steps(state, lines, i, enough, left)
            progress.work += count * each
            progress.passes += count
            if maker is not None:  # which numba decides as it compiles
                level = state[G, i] - spread / 2
                if missing >= 0 and not fetch(state, lines, maker, progress, missing, level):
                    progress.work, missing = max(progress.work, limits.work), -1


@kernel
def lines_of(gram: Floats) -> Lines:
    """Those of a whole Gram matrix."""
    q = len(gram)
    rows, places, ends = np.empty(q, np.int64), np.empty((1, q), np.int64), np.empty(2, np.int64)
    for r in range(q):
        rows[r], places[0, r] = r, r * q
    ends[0], ends[1] = 0, q
    return Lines(gram.ravel(), places, rows[:1], ends, rows)


@kernel
def loaded(
    size: int,
    at: Ints,
    plus: Ints,
    targets: Floats,
    caps: Floats,
    power: int,
    alpha: Floats,
    scores: Floats,
    diagonal: Floats,
) -> Floats:
    """The state of these rows, at the places `at` among `size`. No other place can move."""
    state = np.zeros((CAP + 1, size))
    state[FULL], state[EMPTY], state[HALF_DIAGONAL] = HUGE, HUGE, HUGE
    for k, r in enumerate(at):
        sign, ridge = 1.0 - 2.0 * plus[k], 0.0 if power == 1 else 0.5 / caps[k]
        bound = sign * (caps[k] if power == 1 else np.inf)
        state[U, r], state[LOW, r], state[HIGH, r] = (
            sign * alpha[k],
            min(bound, 0.0),
            max(bound, 0.0),
        )
        state[G, r] = sign * (targets[k] - ridge * alpha[k]) - scores[k]
        state[HALF_DIAGONAL, r] = (diagonal[k] * (1 + 1e3 * EPSILON) + ridge) / 2 + TINY
        state[RIDGE, r], state[SIGN, r], state[TARGET, r], state[CAP, r] = (
            ridge,
            sign,
            targets[k],
            caps[k],
        )
        shift(state, r, 0.0)
    return state


@kernel
def unload(state: Floats, at: Ints, alpha: Floats, scores: Floats) -> None:
    """Write the multipliers and the scores of the rows at these places."""
    for k, r in enumerate(at):
        alpha[k] = abs(state[U, r])
        scores[k] = state[SIGN, r] * (state[TARGET, r] - state[RIDGE, r] * alpha[k]) - state[G, r]


@kernel
def exchange(block: Block, progress: Progress, goal: float, budget: float) -> None:
    """`ascend`'s job, by these steps."""
    pairs, q, net = block.pairs, len(block.alpha), block.net
    at = np.arange(q)
    state = loaded(
        q,
        at,
        pairs.plus,
        block.targets,
        pairs.cap,
        pairs.power,
        block.alpha,
        block.scores[0],
        block.diagonal,
    )
    state[MADE] = HUGE
    for _row in range(q if net[0] else 0):  # first restore balance, which a Newton step only nears
        i, j, _ = _measure(state, progress)
        r = j if net[0] > 0 else i
        step = min(max(-net[0], state[LOW, r] - state[U, r]), state[HIGH, r] - state[U, r])
        shift(state, r, step)
        add_line(state[G], -step, block.gram[r])
        net[0] += step
        if not (step and net[0]):
            break
    run(state, lines_of(block.gram), None, progress, Limits(goal, 0.0, 0.0, progress.work + budget))
    unload(state, at, block.alpha, block.scores[0])
    block.b[0] = progress.intercept
