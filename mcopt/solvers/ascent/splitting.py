"""Coordinate ascent under a penalty with a norm in it, or any other that has a proximal step.

The passes see only the damping. Between them the penalty takes a proximal step of its own, from
its last point P along the pull `V = Z' alpha`, and the next pass starts beyond the new point:

    P' = prox(P + V / damping),    U = 2 P' - P

This is the method of alternating multipliers with one pass for its inner solve. P has exact zeros.
A hinge with an L1 penalty is a linear programme, where such a method circles the optimum, so now
and then it restarts from the mean of its iterates.
"""

import numpy as np

from ...arrays import Floats
from ...compiled import costs
from ...problems.listed import Listed
from ..linear_algebra import dot
from ..protocol import Run, Step
from ..state import State
from .damping import LARGEST_CHANGE, balancing_factor, damp
from .method import Ascent

WINDOW = 0.2  # the share of all passes that a mean covers
MEAN_GAIN = 100  # a mean's gap may be this much less than its iterates', so it is judged that early


def is_restart_due(passes: int, opened: int) -> bool:
    """Whether a mean that was begun at pass `opened` now covers its share of all the passes."""
    return passes - opened > WINDOW * passes


class NormAscent(Ascent):
    """Here the anchor is where the last pass began."""

    def __init__(self, state: State, run: Run, polishing: bool = False) -> None:
        super().__init__(state, run, polishing)
        self.epoch.split = True
        self.P = state.shown = state.U.copy("K")
        self._open_window()

    def _open_window(self) -> None:
        self.origin = self.P.copy("K"), self.state.multipliers()
        self.sums: list[Floats] = [np.zeros_like(self.P), np.zeros_like(self.P)]
        self.total: Listed | None = None  # of the multipliers
        self.opened, self.epochs = self.state.progress.iterations, 0

    def advance(self) -> Step:
        """The penalty's step and then one pass, or else a restart."""
        state, epoch, columns, progress = self.state, self.epoch, self.columns, self.state.progress
        if not epoch.left and is_restart_due(progress.iterations, self.opened):
            self._restart()
            due = progress.gap < MEAN_GAIN * epoch.tol
            return state.step(due=due, polishing=self.polishing, solver="coordinate")
        self._step_penalty()
        step = super().advance()
        state.V += (columns.damping if epoch.left else columns.carried) * (state.U - self.anchor)
        epoch.spent += costs.norm_step(state.U.size)
        if not epoch.left:
            self.epochs += 1
            self.sums[0] += self.P
            self.sums[1] += state.V
            self.total = state.multipliers() + self.total
        return step

    def _step_penalty(self) -> None:
        state, epoch, damping = self.state, self.epoch, self.columns.damping
        state.model.prox(P := self.P + state.V / damping, damping)
        move, self.P[...] = P - self.P, P
        state.U[...] = self.anchor[...] = P + move
        if not epoch.left:  # a scan comes next
            epoch.penalty, epoch.mismatch = state.model.estimate(P, state.V, state.progress.primal)

    def _restart(self) -> None:
        """Move to the mean, and set the damping so that both sides would have gone equally far."""
        state, columns, schedule = self.state, self.columns, self.schedule
        if self.total is None:
            return
        self.P[...], mean = self.sums[0] / self.epochs, self.total * (1 / self.epochs)
        state.adopt(mean, self.sums[1] / self.epochs)
        moved, changed = self.P - self.origin[0], (mean + self.origin[1] * -1.0).values
        primal = float(np.einsum("kj,kj,j->", moved, moved, columns.damping))
        dual = dot(changed, changed) * float(columns.energy @ columns.metric)
        schedule.strength *= balancing_factor(primal, dual, LARGEST_CHANGE**2)
        damp(columns, schedule.packed)
        self._open_window()

    def finish(self) -> None:
        """Between epochs, make the mean the state's point, for another method to take over."""
        self._restart()
        self.state.U, self.state.shown = self.P, None
