"""The rule for sigma, the size of the proximal step on the multipliers.

A kink is rounded over a width of about `multiplier / sigma`. A large sigma makes the outer steps
converge faster, and the subproblems harder, and it magnifies the rounding of the violations.
"""

import math

import numpy as np

from ...arrays import Floats

FIRST_WIDTH = 0.5  # of a kink, as a share of the scores' last move, which is about their error
LATER_WIDTH = 0.15  # the same, after a move that was longer than expected
USUAL_ERROR = 0.1  # of the scores, when Newton's method takes over
GROWTH, SLOW_GROWTH = 5.0, 1.5  # after an easy subproblem, and after a hard one
EASY = 7  # Newton steps
PROGRESS = 0.9  # a gap counts as better if it is below this share of the best
STAGNANT, HOPELESS = 3, 60  # outer steps without a better gap
CEILING = 1e8  # of sigma over a multiplier, at which that keeps only half of its digits
CEILING_CUT = 100  # once that rounding is all that moves


def typical(multipliers: Floats) -> float:
    """The mean of those that are not zero."""
    return float(multipliers.sum()) / max(int(np.count_nonzero(multipliers)), 1)


class StepSize:
    """`sigma`, for multipliers of about this size, and scores that last `moved` this far."""

    def __init__(self, multiplier: float, moved: float) -> None:
        self.sigma = multiplier / (FIRST_WIDTH * moved)
        self.usual = multiplier / (FIRST_WIDTH * USUAL_ERROR)
        self.multiplier, self.ceiling = multiplier, CEILING
        self.best, self.idle = math.inf, 0

    @property
    def is_stagnant(self) -> bool:
        """Whether the gap has stopped falling."""
        return self.idle >= STAGNANT - 1

    def review(self, gap: float, multiplier: float, still: bool) -> bool:
        """Adapt to the gap before an outer step. Returns whether another is worth taking."""
        self.multiplier = max(self.multiplier, multiplier)
        self.idle = 0 if gap < PROGRESS * self.best else self.idle + 1
        if self.idle >= STAGNANT and still and self.sigma >= self.ceiling * self.multiplier:
            self.ceiling, self.idle = self.ceiling / CEILING_CUT, 0
        self.sigma = min(self.sigma, self.ceiling * self.multiplier)
        self.best = min(self.best, gap)
        return self.idle <= HOPELESS and self.ceiling >= CEILING_CUT

    def grow(self, newton_steps: int) -> None:
        """After a subproblem that was solved in so many steps."""
        self.sigma *= GROWTH if newton_steps < EASY else SLOW_GROWTH

    def widen(self, moved: float) -> None:
        """After one whose scores left the working set's reach: their error is about that move.

        Unless the gap is standing still. Under a norm, moves stay long until sigma is large.
        """
        if not self.idle:
            self.sigma = min(self.sigma, self.multiplier / (LATER_WIDTH * moved))

    def back_off(self) -> None:
        """After one that was not."""
        self.sigma /= GROWTH**2
