"""When a structured solver asks for a certificate, and when it gives up."""

import math
from collections.abc import Callable

from ..protocol import Iterate, Run, Spacing, Step

AIM = 0.95  # of `tol`: the solver's own bounds differ from the checker's only by rounding
DISTRUST = 0.5  # each time that the certificate refuses a gap, aim this much lower
ROUNDING = 1e-14  # of the objective: a smaller gap, or gain, is noise


class Goal:
    """Follows a solver's own bounds. It stalls after `patience` steps that better neither."""

    def __init__(self, run: Run, patience: int) -> None:
        self.aim, self.patience, self.checkpoints = AIM * run.tol, patience, Spacing(2)
        self.primal, self.dual, self.idle, self.stalled = math.inf, -math.inf, 0, False

    def step(
        self, iterations: int, passes: float, iterate: Callable[[], Iterate], primal: float,
        dual: float,
    ) -> Step:  # fmt: skip
        """The report of an iterate with these bounds."""
        noise = ROUNDING * min(primal, abs(dual))
        self.idle = 0 if primal < self.primal - noise or dual > self.dual + noise else self.idle + 1
        self.primal, self.dual = min(primal, self.primal), max(dual, self.dual)
        self.stalled = self.idle > self.patience or primal - dual <= noise
        met = primal - dual <= self.aim * primal < math.inf
        for_history = not self.aim and self.checkpoints.due(iterations)
        self.aim *= DISTRUST if met else 1.0
        return Step(iterations, passes, iterate, met or for_history or self.stalled, met)
