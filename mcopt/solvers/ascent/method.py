"""Coordinate ascent under a square: the set-up of its passes, and its reports to the driver."""

import math
import sys

import numpy as np

from ...arrays import HUGE
from ...compiled import costs
from ...compiled.rows import lined
from ..certifying.steering import steering_price
from ..protocol import Run, Spacing, Step, trace
from ..state import State
from .damping import IDLE, Columns, Schedule, damp, first_damping
from .passes import Epoch, Weights, take_passes
from .rerouting import can_reroute, rerouted

AIM = 0.7  # of `tol`: the estimate is rough, and a few more passes cost less than a refusal
DISTRUST = 0.6  # each time that the certificate refuses a gap, the estimate aims this much lower
# A few sparse rows move far more than is typical, and each pair that they lack costs an epoch. So
# this share of the working set goes to pairs that rest on a bound, where they share a row's loads.
RESTING = 0.15
WARM_SWEEPS = 2  # in a warm start's first epoch; a cold one's working set is not worth any
LEEWAY = 10.0  # the net pull, in rows' budgets, that kinks are trusted to carry until a refusal


class Ascent:
    """Throughout, `Z' alpha = ridge U + damping (U - anchor)`.

    If `polishing`, another method will finish the job, so no certificate is asked for.
    """

    def __init__(self, state: State, run: Run, polishing: bool = False) -> None:
        self.state, self.run, self.polishing = state, run, polishing
        features, U, model = state.features, state.U, state.model
        shape, strength = first_damping(state)
        ridge = model.ridge * (not model.penalty.l1)
        prices = steering_price(model.penalty, state.problem.features) / model.sizes
        given = state.design.energy, shape, ridge, model.inverse, prices
        self.columns = Columns._make([*given, *np.zeros((6, len(shape)))])
        self.schedule = Schedule.of(
            strength=strength, ceiling=math.inf, best=math.inf, free=state.design.free,
            floor=IDLE * min(strength, model.penalty.l2 / shape.max()),
        )  # fmt: skip
        damp(self.columns, self.schedule.packed)
        self.columns.carried[:] = self.columns.damping
        anchor = U - (state.V - ridge * U) / self.columns.damping if run.start else U
        held = [lined(W) for W in (U, features.laid_out(anchor), U)]
        self.weights = Weights._make([*held, not U.flags.c_contiguous])
        state.U, self.anchor = (W[: len(U), : len(shape)] for W in held[:2])
        self.epoch = Epoch.of(
            tol=-1.0 if polishing else AIM * run.tol,
            per_score=costs.score(features),
            sweeps=WARM_SWEEPS * bool(run.start and state.alpha.any()),
            leeway=LEEWAY * state.progress.budget if state.table.power == 1 else math.inf,
            resting=RESTING * (features.is_sparse and len(U) > 1),
            can_reroute=model.is_named and can_reroute(state.problem),
        )
        self.checkpoints = Spacing(2)  # for the history, when there is no gap to aim at
        state.progress.random = int(run.rng.integers(2**62)) | 1

    def advance(self) -> Step:
        """Make some passes, and report."""
        state, epoch, progress = self.state, self.epoch, self.state.progress
        epoch.stop = min(self.run.max_iter, sys.maxsize if self.run.tol else self.checkpoints.next)
        if self.run.watched or epoch.split or self.run.seconds_left() <= 0:
            epoch.stop = 0
        if epoch.due:
            epoch.tol, epoch.leeway = epoch.tol * DISTRUST, epoch.leeway / HUGE
        while True:
            take_passes(
                state.features.packed, state.table, state.row_state, state.room, self.weights,
                self.columns, progress.packed, self.schedule.packed, epoch.packed,
            )  # fmt: skip
            if not progress.unscanned:
                break
            state.resume(self.weights.U)
        trace(
            "coordinate", progress.iterations, gap=progress.gap, rows=progress.entries,
            pairs=progress.size, damping=self.schedule.strength,
        )  # fmt: skip
        step = state.step(
            state.room.values.alpha[: progress.size] if epoch.left else None,
            converged=epoch.due,
            due=not self.run.tol and self.checkpoints.due(progress.iterations),
            polishing=self.polishing,
            solver="coordinate",
        )
        return rerouted(step, state.problem.labels) if epoch.reroutes else step

    def finish(self) -> None:
        """Between epochs, bring the state's `V` up to date, for another method to take over."""
        state, columns = self.state, self.columns
        state.U = U = state.U.copy("K")
        state.V = columns.ridge * U + columns.carried * (U - self.anchor)
