"""How much coordinate ascent damps each feature: a fixed shape, times a strength that adapts.

Too little leaves the multipliers crawling; too much leaves the weights trailing behind. The best
strength makes both travel equally far, each measured in its own metric.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import EPSILON, HUGE, TINY, Floats
from ...compiled.compiler import bare_kernel, inline
from ...compiled.records import Record, record
from ..state import State

# The shape: each feature's energy, plus a few times a usual one's. So strong features are whitened
# and the rest treated alike: half of the principal axes, but only the commonest words.
USUAL_AXIS, USUAL_FEATURE, FLOOR = 0.5, 0.98, 6.0
# A raw column that is mostly zeros, this far above the usual, would take over its few rows' steps.
RAW, CONCENTRATED = 1e3, 4.0
FAINTEST = 1e-12  # the least share of the strongest energy that counts as usual
# The first strength is this share of the multipliers' likely total for a class, where a row's
# is at most its budget, and about ten times what would move its own row's scores by one.
FIRST_SHARE, LIKELY, FEWEST_CLASSES = 0.06, 10.0, 4
WARM = 5.0  # times a warm start's balanced strength, on principal axes: measured along paths of C
IDLE = 1e-4  # of the ridge: less damping changes nothing, but would let a free intercept run wild
LARGEST_CHANGE = 2.0  # of the strength, in one epoch
PATIENCE = 8  # epochs without a better gap, and half of them all, before we blame the momentum
MOMENTUM_CUT = 3.0  # of the strength, which is then its ceiling
RECOVERY = 1.2  # how fast that wears off, since a plateau looks the same
# A free intercept's damping is at least this share of the strength, and enough that it takes no
# more than this share of a row's step.
INTERCEPT_STRENGTH, INTERCEPT_STEP = 0.25, 1 / 3
# But at a small C it may have a million times further to go than the features do. So while it
# travels further than the multipliers, the second rule is eased, by up to this factor in an epoch.
EASING = 4.0


@record
class Schedule(Record):
    """The damping's strength, and what steers it."""

    strength: float
    floor: float
    ceiling: float
    best: float  # the least gap since the last cut in strength
    idle: int  # epochs since that gap
    epochs: int
    eased: float  # by how much the intercept's damping is, for now
    free: bool  # whether the last feature is a free intercept


class Columns(NamedTuple):
    """A number of each kind for every feature."""

    energy: Floats  # its mean square
    shape: Floats
    ridge: Floats  # the part of the penalty that a pass itself takes on
    inverse: Floats  # of the ridge, or 0
    steering: Floats  # the price of a unit of error in its pull, if it is stiff
    damping: Floats
    carried: Floats  # the damping of the epoch before
    metric: Floats  # 1 / (ridge + damping)
    momentum: Floats
    lag: Floats  # the square of the weights' move in the pass before this epoch
    squares: Floats  # scratch


@bare_kernel
def damp(columns: Columns, schedule: Schedule) -> None:
    """Set each feature's damping and metric."""
    strength, last, rest = schedule.strength, len(columns.damping) - 1, 0.0
    for j in range(last + 1):
        columns.carried[j], columns.damping[j] = columns.damping[j], strength * columns.shape[j]
        columns.metric[j] = 1 / (columns.ridge[j] + columns.damping[j])
    if schedule.free:  # its scale is its own, and it must not shorten the others' steps
        for j in range(last):
            rest += columns.energy[j] * columns.metric[j]
        least = INTERCEPT_STRENGTH * strength
        short = min(max(1 / INTERCEPT_STEP / rest, least), least / EPSILON) if rest else least
        schedule.eased = min(max(schedule.eased, 1.0), short / least)
        columns.damping[last] = short / schedule.eased
        columns.metric[last] = 1 / columns.damping[last]


@bare_kernel
def balancing_factor(primal: float, dual: float, largest: float) -> float:
    """What to multiply the strength by, after the two sides travelled these squared distances.

    The first grows in proportion to the strength and the second falls, so this evens them.
    """
    return min(max(math.sqrt(dual / primal), 1 / largest), largest) if primal > 0 < dual else 1.0


@inline
def adjust(schedule: Schedule, gap: float, primal: float, dual: float, share: float) -> None:
    """Go a `share` of the way to balance, in the logarithm. Back off if the gap has stopped."""
    schedule.idle, schedule.epochs = schedule.idle + 1, schedule.epochs + 1
    if gap < schedule.best:
        schedule.best, schedule.idle = gap, 0
        schedule.ceiling *= RECOVERY
    elif schedule.idle >= max(PATIENCE, schedule.epochs / 2):
        schedule.best, schedule.idle = gap, 0
        schedule.ceiling = schedule.strength / MOMENTUM_CUT
    schedule.strength *= balancing_factor(primal, dual, LARGEST_CHANGE**2) ** share
    schedule.strength = max(min(schedule.strength, schedule.ceiling), schedule.floor)


def first_damping(state: State) -> tuple[Floats, float]:
    """The damping's shape over the features, and a first guess at its strength."""
    design, penalty, U = state.design, state.model.penalty, state.U
    energy, spread = design.energy, design.energy @ design.ridge
    place = int((USUAL_AXIS if design.principal else USUAL_FEATURE) * (len(energy) - 1))
    floor = FLOOR * (max(np.partition(energy, place)[place], FAINTEST * spread) or 1.0)
    shape = energy + floor
    shape[np.flatnonzero(energy[: design.scattered] > RAW * floor)] *= CONCENTRATED
    if penalty.over == "spectrum":  # its proximal step takes one step size
        shape[design.ridge > 0] = spread / len(energy) + floor
    if U.any() and state.alpha.any():  # a warm start: balance the distances from zero
        dual = np.linalg.norm(state.alpha) ** 2 * (energy / shape).sum()
        strength = math.sqrt(dual / (np.einsum("kj,kj->j", U, U) @ shape + TINY))
        strength *= WARM if design.principal and not penalty.l1 else 0.5
    else:
        square = np.minimum(energy, floor) @ design.ridge or 1.0
        likely = LIKELY * (penalty.l2 / square + penalty.l1 / math.sqrt(square))
        likely = min(float(state.table.cap.mean()) * state.table.top, likely)
        strength = FIRST_SHARE * likely * len(state.table.cap) / max(len(U), FEWEST_CLASSES)
    return shape, min(max(strength, 1 / HUGE), HUGE**2)
