"""The primal-dual point that the coordinate and Newton methods hand from one to the other."""

import math
from typing import Any

import numpy as np

from ..arrays import HUGE, Floats
from ..compiled import costs
from ..compiled.scan import NEWCOMERS, Progress, RowState, Workspace
from ..compiled.table import LOGISTIC
from ..problems import Problem
from .penalty_models import penalty_model
from .protocol import Iterate, Step

FIRST_MOVE = 0.1  # how far scores are taken to have moved before the first step
SPARE, SPARE_PAIRS = 1.25, 100_000  # room beyond the need, so that the workspace seldom grows


class State:
    """Weights `U` and multipliers `alpha` in a design's coordinates, with `V = Z' alpha`.

    shown: the weights to report, if the method keeps its own.
    """

    def __init__(self, problem: Problem, start: Iterate | None) -> None:
        self.problem, self.table = problem, problem.risk.table
        self.model = penalty_model(problem)
        self.design = self.model.design
        self.features = self.design.features
        self.U, self.V = (self.features.zeros(problem.shape[0]) for _ in range(2))
        self.alpha, n = np.zeros(problem.risk.shape), len(problem.rows)
        self.shown: Floats | None = None
        self.row_state = RowState(
            self.alpha, np.zeros(n, np.int64), np.zeros(n), np.zeros(n), self.design.lengths
        )
        one_pass = costs.subgradient_pass(self.features, len(self.U))
        self.progress = Progress.of(
            moved=FIRST_MOVE, safety=1.0, stretch=1.0, primal=math.inf, gap=math.inf,
            budget=min(float(self.table.cap.max()), HUGE**2) * self.table.top, needed=NEWCOMERS * n,
            most_rows=math.ceil(n * costs.UNINTERRUPTED / 2 / one_pass),
        )  # fmt: skip
        if start is not None:
            self.U = self.design.inward(start.coef, start.intercept)
            if problem.shift_invariant and self.model.is_named and not self.model.penalty.l1:
                self.U -= self.U.mean(axis=0)  # the optimum has none, and Newton would keep it
            if start.multipliers is not None:
                self.adopt(getattr(start.multipliers, "own", start.multipliers))
                self.recount()
        self.room = self._new_room()

    def recount(self) -> None:
        """Bring the rows' state up to date with multipliers that no scan has seen."""
        support = self.row_state.support
        support[:] = np.count_nonzero(self.alpha, axis=1)
        self.progress.needed = 2 * int(support.sum()) + NEWCOMERS * len(support)
        self.unshrink()

    def _new_room(self) -> Workspace:
        size = self.alpha.size
        if self.table.power != LOGISTIC:
            size = min(size, int(SPARE * self.progress.needed) + SPARE_PAIRS)
        return Workspace.of(self.table, len(self.U), size)

    def reserve(self) -> None:
        """Make room for the next scan."""
        if min(self.progress.needed, self.alpha.size) > len(self.room.values.places):
            self.room = self._new_room()

    def adopt(self, multipliers: Floats) -> None:
        """Take these multipliers, made feasible, and compute `V` afresh."""
        self.alpha[...], pull = self.problem.risk.feasible(multipliers)
        self.V = self.features.laid_out(self.features.adjoint(pull))

    def unshrink(self) -> None:
        """Have the next scan look at every row."""
        self.row_state.clearance.fill(0.0)

    def movement(self, change: Floats) -> float:
        """How far a change of the weights moves a typical score."""
        return math.sqrt(np.einsum("kj,kj->j", change, change) @ self.design.energy / len(change))

    def step(self, unstored: Floats | None = None, converged: bool = False, **report: Any) -> Step:
        """A report to the driver. `unstored` holds the working set's multipliers, if newer."""
        progress, due = self.progress, report.pop("due", False) or converged
        if due:  # if the certificate disagrees, a shrunk row may be the cause
            self.unshrink()

        def iterate() -> Iterate:
            alpha = self.alpha
            if unstored is not None:
                alpha = alpha.copy()
                alpha.ravel()[self.room.values.places[: len(unstored)]] = unstored
            U = self.model.point(self.U) if self.shown is None else self.shown
            stretched = due and progress.stretch != 1
            point = self.design.outward(progress.stretch * U if stretched else U)
            return Iterate(point[0], point[1], self.model.multipliers(alpha, self.U))

        return Step(progress.iterations, progress.passes, iterate, due, converged, **report)
