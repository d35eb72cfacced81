"""The primal-dual point that the coordinate and Newton methods hand from one to the other."""

import math

import numpy as np

from ..kernels.rows import Floats
from ..problems import Problem
from ..problems.contrasts import Contrasts
from .design import Design
from .protocol import Iterate, Step
from .regularisers import regulariser_for
from .working_set import Ledger, WorkingSet

P = dict(wake=4.0, full=6, reach=1.0, nreach=1.5, warm=0.1)


class State:
    """Weights `U` and multipliers `alpha` in a design's coordinates, with `V = Z' alpha`.

    moved: how far a typical score went in the last outer step.
    gap: the solver's own estimate, which only decides when to ask for a certificate.
    """

    def __init__(self, problem: Problem, start: Iterate | None) -> None:
        assert isinstance(problem.risk, Contrasts)
        self.problem, self.form = problem, problem.risk.form
        self.regulariser = regulariser_for(problem)
        self.design: Design = self.regulariser.design
        self.features = self.design.features
        self.U, self.V = (self.features.zeros(problem.shape[0]) for _ in range(2))
        self.alpha, support = np.zeros(problem.risk.shape), np.zeros(len(problem.rows), np.int64)
        self.iterations, self.passes, self.moved = 0, 0.0, 0.1
        self.caution = 1.0
        self.stretch, self.most = 1.0, min(float(self.form.cap.max()), 1e200) * self.form.top
        self.rounding = 1e-16 * self.most * len(self.alpha)
        self.primal = self.gap = self.next_roll_call = math.inf
        if start is not None:
            self.moved = P['warm']
            self.U = self.design.inward(start.coef, start.intercept)
            if start.multipliers is not None and (
                minorant := problem.risk.minorant(start.multipliers, balanced=False)
            ):
                self.alpha, self.V = minorant.multipliers, self.features.combine(minorant.pull)
                support += np.count_nonzero(self.alpha, axis=1)
        self.ledger = Ledger(self.alpha, support, *np.zeros((2, len(support))))

    def scan(
        self,
        penalty: float,
        mismatch: float,
        metric: Floats | None = None,
        rng: np.random.Generator | None = None,
    ) -> WorkingSet:
        """Choose the pairs to work on next, and estimate the gap.

        The penalty's share of the gap is `mismatch`. A row far from every kink sleeps until the
        weights have moved far enough to matter. For `metric`, see `WorkingSet`.
        """
        caution = self.caution if metric is not None else P["nreach"]  # Newton pays more for a surprise
        clearance, reach = self.ledger.clearance, caution * P["reach"] * self.moved + 1e-12
        clearance -= caution * P["wake"] * self.moved
        if self.passes + self.iterations / 10 >= self.next_roll_call:
            self.wake_all()
        rows = np.flatnonzero(clearance < reach)
        if rng is not None:
            rng.shuffle(rows)
        work = WorkingSet(self.features, self.form, self.U, self.ledger, rows, reach, metric)
        risk = math.inf if self.problem.hard else float(self.ledger.cost.sum())
        gap = mismatch + work.slack - (0.0 if self.problem.hard else risk)
        # Where every margin is all but met, stretching the weights to meet them may cost less.
        # Weights that move during the scan need some room to spare.
        shortfall = work.worst * (1 if metric is None else 2) + 1e-13
        self.stretch = 1.0
        if shortfall < 1 and self.form.power == 1:
            stretching = penalty / (1 - shortfall) ** 2 - penalty
            if stretching < risk + self.rounding and self.ledger.cost.max() <= work.worst * self.most:
                risk, self.stretch = stretching, 1 / (1 - shortfall)
        self.primal, gap = penalty + risk, abs(gap + risk)
        self.gap = gap / self.primal if 0 < self.primal < math.inf else math.inf if gap else 0.0
        self.passes += len(rows) / len(clearance)
        self.awake = len(rows)
        if self.awake == len(clearance):
            self.next_roll_call = self.passes + self.iterations / 10 + P["full"] * (1 + self.iterations / 50)
        return work

    def wake_all(self) -> None:
        """Have the next scan look at every row."""
        self.ledger.clearance.fill(0.0)

    def store(self, work: WorkingSet, a: Floats) -> None:
        """Make `a` the multipliers of the working set's pairs."""
        self.alpha.ravel()[work.places] = a

    def movement(self, squares: Floats) -> float:
        """How far a change of the weights, given by its columns' squares, moves a typical score."""
        return math.sqrt(squares @ self.design.energy / len(self.U))

    def step(self, work: WorkingSet, a: Floats, solver: str, due: bool, polishing: bool) -> Step:
        """A report to the driver, with `a` as the working set's multipliers."""
        if due:  # if the certificate disagrees, a sleeping row may be the cause
            self.wake_all()

        def iterate() -> Iterate:
            self.store(work, a)
            U, stretch = self.regulariser.point(self.U), self.stretch if due else 1.0
            return Iterate(*self.design.outward(U if stretch == 1 else stretch * U), self.alpha)

        return Step(self.iterations, self.passes, iterate, due, polishing, solver)
