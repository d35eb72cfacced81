"""When coordinate ascent should give way to Newton's method.

Ascent gains digits cheaply at first and ever more slowly. Newton gains them at a steady price,
which falls as the kinks become fewer. Both prices come from the cost model.
"""

import math

from ...arrays import EPSILON
from ...compiled import costs
from ..ascent.damping import EASING
from ..ascent.method import Ascent
from .system import system_costs

STEPS_TO_START, STEPS_PER_DIGIT = 3, 3  # what Newton typically needs
SLOWING = 2.0  # each digit by ascent costs about this many times the last
LEAST_RECORDS = 5  # reports, before ascent's price can be measured over their last third
# Ascent also thins the kinks, and may be on a passing plateau. So its price must be clearly the
# higher, and it must have had a share of the time that Newton would take.
CLEARLY, FAIR_SHARE = 3.0, 0.15
# While an intercept is eased it is on its way, which may take so many passes. Newton's method would
# find its kinks a few at a time.
JOURNEY = 500
FEW_KINKS = 400  # on sparse data, more than this take more steps to find, in proportion
RUINOUS = 3.0  # a step that costs this many times all the work so far is put off, even if asked for
NORM_OVERHEAD = 3.0  # a norm's own multiplier makes for about this many times the steps


def is_cheaper(price: float, step: float, digits: float, spent: float) -> bool:
    """Whether to gain so many digits by Newton steps, when ascent's last digit had this price."""
    by_ascent = price * (SLOWING**digits - 1) / math.log(SLOWING)
    by_newton = step * (STEPS_TO_START + STEPS_PER_DIGIT * digits)
    clearly = price > CLEARLY * STEPS_PER_DIGIT * step and spent > FAIR_SHARE * by_newton
    return clearly and by_ascent > by_newton


class Handover:
    """Follows the gap and the work of an ascent. At `gap` it hands over unless that is ruinous."""

    def __init__(self, ascent: Ascent, gap: float) -> None:
        self.state, self.epoch, self.schedule = ascent.state, ascent.epoch, ascent.schedule
        self.epoch.enough = gap
        self.goal, self.level = math.log10(max(ascent.run.tol, 50 * EPSILON)), 0.0
        self.record = [(0.0, 0.0)]  # work spent, and the least log10(gap)

    def due(self) -> bool:
        """Whether Newton would now gain the next digit, and all that remain, sooner."""
        epoch, gap, spent = self.epoch, self.state.progress.gap, self.epoch.reported
        if epoch.stalled or spent == self.record[-1][0]:
            return epoch.stalled
        self.level = min(self.level, math.log10(gap + EPSILON))
        self.record.append((spent, self.level))
        if self.schedule.eased > EASING and epoch.last_scan < JOURNEY:
            return False
        step = self._newton_step()
        if gap <= epoch.enough and step <= RUINOUS * spent + 500 * costs.CALL:
            return True
        if len(self.record) < LEAST_RECORDS:
            return False
        earlier, then = self.record[-max(3, len(self.record) // 3)]
        # Past the goal and still running, there is polishing to do or the estimate is wrong.
        digits = max(self.level - self.goal, 0.0) or 1.0
        return is_cheaper((spent - earlier) / max(then - self.level, EPSILON), step, digits, spent)

    def _newton_step(self) -> float:
        state, rank = self.state, 1.0 + self.epoch.free
        rows, smooth = min(rank, state.progress.entries), state.table.power != 1
        shared = state.table.top < state.problem.risk.shape[1]  # a budget ties each pair to each
        edges = rank * max(2.0, shared * rank / max(rows, 1) / 2)
        solving = system_costs(state.features, len(state.U), rows, rank, edges, smooth)
        around = costs.around_newton_step(self.epoch.sweep_cost)
        if (penalty := state.model.penalty).l1:
            around = NORM_OVERHEAD * (around + costs.PAIR * state.U.size)
            del solving["iterative"]  # too ill-conditioned to beat the ascent
            if penalty.over != "entries":
                solving.pop("pairs", None)
        kinks = min(rank, state.U.size)  # an optimum needs no more of them than it has weights
        crowding = max(kinks / FEW_KINKS, 1.0) if state.features.is_sparse else 1.0
        return crowding * (around + min(solving.values(), default=math.inf))
