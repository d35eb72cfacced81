"""Notice when a hard margin cannot be met, whichever solver is trying."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..problems import Problem
from ..problems.certificate import Certificate
from ..problems.separation import find_conflict
from .protocol import Spacing, Step

LEAST_EFFORT, MOST_EFFORT = 3e6, 1e10  # in multiplications
EFFORT_PER_SECOND = 1e9
LARGE = 20_000  # constraints, past which a search costs less than most solvers' first step
PATIENCE_SECONDS, PATIENCE_ITERATIONS = 1.0, 1000


class Watch:
    """Looks for a witness until some point separates the data.

    Its effort grows with the solver's work and with the lower bound, which diverges if there is
    no such point. So it costs little where there is one.

    `second_opinion` runs a better solver until that separates the data, or raises.
    """

    def __init__(
        self,
        problem: Problem,
        certificate: Certificate,
        seconds_left: Callable[[], float],
        second_opinion: Callable[[], None] | None,
    ) -> None:
        self.problem, self.certificate = problem, certificate
        self.seconds_left, self.second_opinion = seconds_left, second_opinion
        self.separable = False
        self.large = len(problem.rows) * problem.shape[0] > LARGE
        self.spacing = Spacing(3, first=0 if self.large else 24)
        self.first_bound, self.next_growth, self.next_second = 0.0, 1e4, PATIENCE_SECONDS

    @property
    def in_doubt(self) -> bool:
        """Whether the problem may yet prove inseparable."""
        return self.problem.hard and not self.separable and self.certificate.primal == math.inf

    def due(self, step: Step, seconds: float) -> bool:
        """Whether the step should be judged for the sake of a search."""
        return self.in_doubt and (
            step.iterations >= self.spacing.next or seconds > self.next_second
        )

    def follow(self, step: Step, multipliers: Any, seconds: float, finished: bool = False) -> None:
        """Raise `NotSeparableError` if it is time for a search, and that finds a witness."""
        if not self.in_doubt:
            return
        problem, bound = self.problem, self.certificate.bound
        self.first_bound = self.first_bound or max(bound, 0.0)
        growth = bound / self.first_bound if 0 < self.first_bound < math.inf else 0.0
        slow = seconds > self.next_second
        if self.spacing.due(step.iterations) or growth > self.next_growth or slow or finished:
            self.next_growth = max(self.next_growth, 100 * growth)
            work = step.passes * problem.features.stored * problem.shape[0]
            if slow:  # only then, so that a quick run's witness never depends on the clock
                work, self.next_second = max(work, EFFORT_PER_SECOND * seconds), 2 * seconds
            last_chance = finished and self.second_opinion is None
            self._search(multipliers, math.inf if last_chance else work / 4 + growth)
        if self.second_opinion is None or self.seconds_left() <= 0:
            return
        no_hints = self.large and not np.any(multipliers)
        if finished or slow or no_hints or step.iterations >= PATIENCE_ITERATIONS:
            self.second_opinion()
            self.separable = True

    def _search(self, multipliers: Any, effort: float) -> None:
        effort = min(LEAST_EFFORT + effort, MOST_EFFORT, EFFORT_PER_SECOND * self.seconds_left())
        if effort > 0 and (conflict := find_conflict(self.problem, multipliers, effort)):
            raise conflict
