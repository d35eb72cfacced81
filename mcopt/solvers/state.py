"""The primal-dual point that the coordinate and Newton methods hand from one to the other."""

import math

import numpy as np

from ..kernels.rows import Floats
from ..problems import Problem
from ..problems.certificate import relative_gap
from ..problems.contrasts import Contrasts
from .design import Design
from .protocol import Iterate, Step
from .regularisers import regulariser_for
from .working_set import Ledger, WorkingSet


class State:
    """Weights `U` and multipliers `alpha` in a design's coordinates, with `V = Z' alpha`.

    moved: how far a typical score went in the last outer step.
    caution: how many times that far from a kink a pair may be, and still be worked on.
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
        if start is not None:
            self.U = self.design.inward(start.coef, start.intercept)
            if problem.shift_invariant and not self.regulariser.penalty.l1:
                self.U -= self.U.mean(
                    axis=0
                )  # the optimum has no mean, and Newton keeps it as it is
            if start.multipliers is not None:
                self.adopt(start.multipliers)
                support += np.count_nonzero(self.alpha, axis=1)
        self.ledger = Ledger(self.alpha, support, *np.zeros((2, len(support))))
        self.iterations, self.passes, self.moved, self.caution, self.stretch = 0, 0.0, 0.1, 1.0, 1.0
        self.primal = self.gap = self._roll_call = math.inf
        self._largest_budget = min(float(self.form.cap.max()), 1e200) * self.form.top

    def scan(
        self,
        penalty: float,
        mismatch: float,
        metric: Floats | None = None,
        rng: np.random.Generator | None = None,
    ) -> WorkingSet:
        """Choose the pairs to work on next, and estimate the gap.

        The penalty's share of the gap is `mismatch`. For `metric`, see `WorkingSet`. A row far
        from every kink sleeps until the weights have moved enough to matter, or until the roll
        call that comes every few passes, since some rows move much more than the typical one.
        """
        clearance, reach = self.ledger.clearance, self.caution * self.moved + 1e-12
        clearance -= 4 * reach
        if self.passes + self.iterations / 10 >= self._roll_call:
            self.wake_all()
        rows = np.flatnonzero(clearance < reach)
        if rng is not None:
            rng.shuffle(rows)
        work = WorkingSet(self.features, self.form, self.U, self.ledger, rows, reach, metric)
        self.passes += len(rows) / len(clearance)
        if len(rows) == len(clearance):
            self._roll_call = self.passes + 6 + self.iterations / 5
        # Weights that move during the scan need some room to spare.
        self._estimate(penalty, mismatch + work.slack, work.worst * (1 if metric is None else 2))
        return work

    def _estimate(self, penalty: float, gap: float, shortfall: float) -> None:
        """Where every margin is all but met, stretching the weights may beat paying the loss."""
        risk, self.stretch = float(self.ledger.cost.sum()), 1.0
        dual, risk = penalty + risk - gap, math.inf if self.problem.hard else risk
        if shortfall < 0.999 and self.form.power == 1:
            stretch, budget = 1 / (1 - shortfall - 1e-13), self._largest_budget
            price, rounding = penalty * (stretch**2 - 1), 1e-16 * budget * len(self.alpha)
            if price < risk + rounding and self.ledger.cost.max() <= shortfall * budget:
                risk, self.stretch = price, stretch
        self.primal = penalty + risk
        self.gap = relative_gap(self.primal, dual)

    def adopt(self, multipliers: Floats) -> None:
        """Take these multipliers, made feasible, and compute `V` afresh."""
        if minorant := self.problem.risk.minorant(multipliers, balanced=False):
            self.alpha[...], self.V = minorant.multipliers, self.features.combine(minorant.pull)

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
