"""The primal-dual point that the coordinate and Newton solvers hand back and forth."""

import math

import numpy as np

from ..kernels.rows import Floats
from ..problems import Problem
from ..problems.contrasts import Contrasts
from .design import Design
from .protocol import Iterate, Step
from .regularisers import regulariser_for
from .working_set import WorkingSet, survey


class State:
    """Weights `U` and multipliers `alpha` in a design's coordinates, with `V = Z' alpha`.

    `gap` is the solver's own estimate, and only decides when to ask for a certificate.
    """

    def __init__(self, problem: Problem, start: Iterate | None) -> None:
        assert isinstance(problem.risk, Contrasts)
        self.problem, self.form = problem, problem.risk.form
        self.regulariser = regulariser_for(problem)
        self.design: Design = self.regulariser.design
        self.features = self.design.features
        self.U, self.V = (self.features.zeros(problem.shape[0]) for _ in range(2))
        self.alpha = np.zeros(problem.risk.shape)
        self.iterations, self.passes, self.gap = 0, 0.0, math.inf
        if start is not None:
            self.U = self.design.inward(start.coef, start.intercept)
            if start.multipliers is not None and (
                minorant := problem.risk.minorant(start.multipliers, balanced=False)
            ):
                self.alpha, self.V = minorant.multipliers, self.features.combine(minorant.pull)

    def select(self, reach: float, newcomers: int) -> WorkingSet:
        """Estimate the gap, and choose the pairs to work on next."""
        scores = self.features.scores(self.U)
        found = survey(self.form, scores, self.alpha, reach, newcomers)
        penalty, conjugate = self.regulariser.estimate(self.U, self.V)
        primal = penalty + found.risk
        if self.problem.hard:
            primal = penalty / (1 - found.risk) ** 2 if found.risk < 1 else math.inf
        dual = found.offset - conjugate
        self.gap = abs(1 - dual / primal) if 0 < primal < math.inf else math.inf
        self.passes += 1
        return WorkingSet(self.features, self.form, scores, self.alpha, found)

    def commit(self, work: WorkingSet, a: Floats) -> None:
        """Make `a` the multipliers of the working set."""
        work.add_pull(a - work.alpha, self.V)
        work.alpha = self.alpha.ravel()[work.places] = a

    def movement(self, change: Floats) -> float:
        """About how far a change of the weights moves a typical score."""
        return math.sqrt(np.einsum("kj,kj,j->", change, change, self.design.energy) / len(change))

    def step(self, work: WorkingSet, a: Floats, due: bool = False, polishing: bool = False) -> Step:
        """A report to the driver, with `a` as the working set's multipliers."""

        def iterate() -> Iterate:
            alpha = self.alpha
            if a is not work.alpha:
                alpha = alpha.copy()
                alpha.ravel()[work.places] = a
            return Iterate(*self.design.outward(self.regulariser.point(self.U)), alpha)

        return Step(self.iterations, self.passes, iterate, due, polishing)
