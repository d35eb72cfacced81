"""When coordinate ascent should give way to Newton's method.

Ascent gains digits cheaply at first and ever more slowly; Newton gains them at a steady price,
which falls as the face shrinks. Work is counted by a model and never by the clock, so that a seed
gives one result on any machine.
"""

import math

import numpy as np

from .coordinate import Ascent
from .newton_system import costs
from .state import State

P = dict(digit=3.0, entry=3.0, verbose=0, bias=2.5)


class Handover:
    """Follows the gap and the work of each epoch."""

    def __init__(self, state: State, tol: float) -> None:
        self.state, self.tol = state, max(tol, 1e-14)
        self.record: list[tuple[float, float]] = []  # nanoseconds spent, and the best log10(gap)
        self.iterations, self.spent = 0, 0.0

    def due(self, ascent: Ascent) -> bool:
        """Whether Newton would now gain the next digit, and all that remain, sooner."""
        state = self.state
        if not state.iterations:
            return False
        work, (K, d), features = ascent.work, state.U.shape, state.features
        rows, stored = len(work.pairs.rows), features.stored / features.shape[0]
        per_class = 3 + stored * (0.5 if features.is_sparse else 0.08)
        touched = int(work.pairs.class_starts[rows])
        sweep = 20 * len(work) + 2 * per_class * touched + 2 * K * d
        scan = 1.2e5 + state.awake * (40 + K * per_class / 2)
        self.spent += scan + (state.iterations - self.iterations) * sweep
        self.iterations = state.iterations
        level = math.log10(min(max(state.gap, 1e-16), 1.0))
        self.record.append((self.spent, min(level, self.record[-1][1]) if self.record else level))
        if len(self.record) < 4:
            return False

        a, cap = work.alpha, np.repeat(work.pairs.cap[:rows], np.diff(work.pairs.starts[: rows + 1]))
        rank = np.count_nonzero((a > 0) & (a < cap)) + 1
        if state.form.top == 1 and state.alpha.shape[1] > 1:  # a full budget removes a dimension
            rank *= 0.7
        face = costs(features, K, min(rank, rows), rank, 2 * rank, state.form.power == 2)
        step = 7e4 + 1.5 * sweep + min(face.values())
        (earlier, then), (_, now) = self.record[-max(3, len(self.record) // 3)], self.record[-1]
        price = (self.spent - earlier) / max(then - now, 1e-9)  # of a digit, by ascent
        digits = max(now - math.log10(self.tol), 0.0)
        # Ascent's price roughly doubles with each digit.
        by_ascent = price * (2**digits - 1) / math.log(2)
        by_newton = step * (P["entry"] + P["digit"] * digits)
        if P["verbose"]:
            print(f"   spent {self.spent/1e6:.1f} price {price/1e6:.1f} step {step/1e6:.2f} rank {rank}")
        # Hand over only after work comparable to Newton's, lest a passing plateau mislead.
        return (
            (price > P["bias"] * P["digit"] * step and by_ascent > by_newton and self.spent > 0.15 * by_newton)
            or (ascent.polishing and state.gap <= 1e-2)
        )
