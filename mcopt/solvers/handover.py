"""When coordinate ascent should give way to Newton's method.

Ascent gains digits cheaply at first and ever more slowly; Newton gains them at a steady price,
which falls as the face shrinks. Work is counted by a model and never by the clock, so that a seed
gives one result on any machine.
"""

import math

from .coordinate import Ascent
from .newton_system import costs

STEPS_TO_START, STEPS_PER_DIGIT = 3, 3  # what Newton typically needs


class Handover:
    """Follows the gap and the work, in nominal nanoseconds, of each epoch of an ascent."""

    def __init__(self, ascent: Ascent, gap: float) -> None:
        self.gap = max(gap, 1e-2 * ascent.polishing)  # hand over here, unless that is ruinous
        self.ascent, self.goal = ascent, math.log10(max(ascent.run.tol, 1e-14))
        self.iterations, self.spent, self.level = 0, 0.0, 0.0
        self.record: list[tuple[float, float]] = []  # work spent, and the least log10(gap)

    def due(self) -> bool:
        """Whether Newton would now gain the next digit, and all that remain, sooner."""
        state, sweep = self.ascent.state, self._account()
        if state.gap <= self.gap and self._newton_step(sweep) <= 3 * self.spent + 1e7:
            return True
        if len(self.record) < 4:
            return False
        earlier, then = self.record[-max(3, len(self.record) // 3)]
        price = (self.spent - earlier) / max(then - self.level, 1e-9)  # of a digit, by ascent
        step, digits = self._newton_step(sweep), max(self.level - self.goal, 0.0)
        by_ascent = price * (2**digits - 1) / math.log(2)  # the price doubles with each digit
        by_newton = step * (STEPS_TO_START + STEPS_PER_DIGIT * digits)
        # Ascent also shrinks the face, and may be on a passing plateau: give it the benefit.
        clearly = price > 3 * STEPS_PER_DIGIT * step and self.spent > 0.15 * by_newton
        return clearly and by_ascent > by_newton

    def _account(self) -> float:
        """Record the last epoch, and return the cost of one sweep."""
        state, work = self.ascent.state, self.ascent.work
        features, (K, d) = state.features, state.U.shape
        per_class = 3 + features.stored / features.shape[0] * (0.5 if features.is_sparse else 0.08)
        touched = int(work.pairs.class_starts[len(work.pairs.rows)])
        sweep: float = 20 * len(work) + 2 * per_class * touched + 2 * K * d
        scan = 1.2e5 + work.scanned * (40 + K * per_class / 2)
        self.spent += scan + (state.iterations - self.iterations) * sweep
        self.iterations, self.level = (
            state.iterations,
            min(self.level, math.log10(state.gap + 1e-16)),
        )
        self.record.append((self.spent, self.level))
        return sweep

    def _newton_step(self, sweep: float) -> float:
        state, work = self.ascent.state, self.ascent.work
        rank = 1.0 + work.count_free()
        if state.form.top == 1 and state.alpha.shape[1] > 1:  # a full budget removes a dimension
            rank *= 0.7
        rows, smooth = min(rank, len(work.pairs.rows)), state.form.power == 2
        solving = costs(state.features, len(state.U), rows, rank, 2 * rank, smooth)
        return 7e4 + 1.5 * sweep + min(solving.values())
