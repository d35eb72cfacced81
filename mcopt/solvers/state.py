"""The primal-dual point that the coordinate and Newton methods hand from one to the other."""

import math
from typing import Any

import numpy as np

from .. import deadline
from ..arrays import HUGE, Floats, Ints
from ..compiled import costs
from ..compiled.compiler import bare_kernel
from ..compiled.packing import NEWCOMERS
from ..compiled.rows import Rows
from ..compiled.scores import block_scores
from ..compiled.table import LOGISTIC
from ..compiled.threads import in_parallel, split
from ..compiled.workspace import BLOCK, Progress, RowState, Workspace, padded
from ..problems import Problem
from ..problems.listed import Listed
from .penalty_models import penalty_model
from .protocol import Iterate, Step

FIRST_MOVE, WARM_MOVE = 0.1, 0.03  # how far scores are taken to have moved before the first step
REACH = 0.1, 1.0  # in such moves, for dense rows and for sparse ones, which move less alike
FIRST_SLOTS = 4  # for a row's multipliers; few rows need more
# Past this many dense weights, scoring is most of a scan, and threads make AHEAD scores at a time.
MANY_WEIGHTS, AHEAD = 2**15, 2**18
GROWTH = 1.5  # of the pool of multipliers, when it is full
SPARE = 1.1  # a full workspace grows to this many times what the scan looks set to need


class State:
    """Weights `U` and multipliers in a design's coordinates, with their pull `V`.

    shown: the weights to report, if the method keeps its own.
    """

    def __init__(self, problem: Problem, start: Iterate | None, model: Any = None) -> None:
        self.problem, self.table = problem, problem.risk.table
        self.model = model or penalty_model(problem)
        self.design = self.model.design
        self.features = self.design.features
        self.U, self.V = (self.features.zeros(problem.shape[0]) for _ in range(2))
        self.shown: Floats | None = None
        n, m = problem.risk.shape
        one_pass = costs.subgradient_pass(self.features, len(self.U))
        self.progress = Progress.of(
            moved=FIRST_MOVE, safety=REACH[self.features.is_sparse], stretch=1.0,
            primal=math.inf, gap=math.inf,
            budget=min(float(self.table.cap.max()), HUGE**2) * self.table.top,
            most_rows=BLOCK * math.ceil(n / BLOCK * costs.UNINTERRUPTED / 2 / one_pass),
        )  # fmt: skip
        self._hold(None, m if self.table.power == LOGISTIC else min(m, FIRST_SLOTS))
        block, K = BLOCK, len(self.U)
        if not self.features.is_sparse and self.U.size > MANY_WEIGHTS and K > BLOCK:
            block = max(min(AHEAD // K, n // 8), BLOCK)
        self.room = Workspace.of(self.table, K, min(m, NEWCOMERS) * n + BLOCK * m, block)
        if start is not None:
            self.U = self.design.inward(start.coef, start.intercept)
            self.progress.moved = WARM_MOVE
            if problem.shift_invariant and self.model.is_named and not self.model.penalty.l1:
                self.U -= self.U.mean(axis=0)  # the optimum has none, and Newton would keep it
            if start.multipliers is not None:
                self.adopt(getattr(start.multipliers, "own", start.multipliers))

    @property
    def alpha(self) -> Floats:
        """The pool of multipliers, in no order and among zeros."""
        return self.row_state.alpha

    def _hold(self, given: Any, least: int) -> None:
        """Lay out these multipliers, with at least so many slots for each row."""
        n, m = self.problem.risk.shape
        slots = np.empty((n, 3), np.int64)
        if given is None:
            slots[:, 0], slots[:, 1], slots[:, 2] = np.arange(0, n * least, least), m == 1, least
        else:
            counts = np.diff(given.starts)
            slots[:, 1], slots[:, 2] = np.maximum(counts, m == 1), np.maximum(counts, least)
            slots[:, 0] = np.cumsum(slots[:, 2]) - slots[:, 2]
        self.progress.used = used = int(slots[-1, 0] + slots[-1, 2])
        columns, alpha = np.zeros(used + BLOCK * m, np.uint32), np.zeros(used + BLOCK * m)
        if given is not None:
            places = np.repeat(slots[:, 0] - given.starts[:-1], counts) + np.arange(
                given.starts[-1]
            )
            columns[places], alpha[places] = given.columns, given.values
        self.row_state = RowState(
            slots, columns, alpha, np.zeros(n), np.zeros(n), self.design.lengths
        )

    def adopt(self, multipliers: Any, V: Floats | None = None) -> None:
        """Take these multipliers, made feasible, and compute `V` afresh unless it is given."""
        risk = self.problem.risk
        multipliers = risk.repair(multipliers, balanced=False)
        self._hold(multipliers, min(risk.shape[1], FIRST_SLOTS))
        if V is None:
            V = self.features.adjoint(risk.minorant(multipliers).pull)
        self.V = self.features.laid_out(V)

    def multipliers(self, unstored: Floats | None = None) -> Listed:
        """Those above zero, in order. `unstored` holds the working set's, if they are newer."""
        slots, columns, alpha = self.row_state[:3]
        if unstored is not None:
            alpha = alpha.copy()
            alpha[self.room.values.places[: len(unstored)]] = unstored
        size = np.count_nonzero(alpha)
        listed = np.zeros(len(slots) + 1, np.int64), np.empty(size, np.uint32), np.empty(size)
        _gather(slots, columns, alpha, *listed)
        return Listed(*listed, self.problem.risk.shape[1])

    def resume(self, U: Floats) -> None:
        """Get ready to go on with a scan at U, which has paused."""
        deadline.check()
        progress, (n, m), rows = self.progress, self.problem.risk.shape, self.row_state
        if progress.used + BLOCK * m > len(rows.alpha):
            size = int(GROWTH * progress.used) + BLOCK * m
            columns, alpha = padded(rows.columns, size), padded(rows.alpha, size)
            self.row_state = rows._replace(columns=columns, alpha=alpha)
        if progress.size + BLOCK * m > len(self.room.values.places):
            likely = progress.size * progress.listed / (progress.listed - progress.unscanned)
            self.room = self.room.enlarged(min(int(SPARE * likely) + n // 8, n * m) + BLOCK * m)
        if len(self.room.block) > BLOCK:
            self._score_ahead(U)

    def _score_ahead(self, U: Floats) -> None:
        progress, room, X = self.progress, self.room, self.features.packed
        rows = room.order[progress.listed - progress.unscanned : progress.listed][: len(room.block)]
        progress.scored = len(rows)
        parts = split(len(rows), len(rows) * U.size * costs.PRODUCT)
        in_parallel(lambda part: _score(X, rows[part], U, room.everyone, room.block[part]), parts)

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
            alpha = self.multipliers(unstored)
            U = self.model.point(self.U) if self.shown is None else self.shown
            stretched = due and progress.stretch != 1
            point = self.design.outward(progress.stretch * U if stretched else U)
            return Iterate(point[0], point[1], self.model.multipliers(alpha, self.U))

        return Step(progress.iterations, progress.passes, iterate, due, converged, **report)


@bare_kernel
def _score(X: Rows, rows: Ints, U: Floats, everyone: Ints, scores: Floats) -> None:
    for first in range(0, len(rows), BLOCK):
        block_scores(X, rows[first : first + BLOCK], U, everyone, scores[first:])


@bare_kernel
def _gather(
    slots: Ints, columns: Ints, alpha: Floats, starts: Ints, listed: Ints, values: Floats
) -> None:
    p = 0
    for i in range(len(slots)):
        for q in range(slots[i, 0], slots[i, 0] + slots[i, 1]):
            if alpha[q] != 0:
                at, p = p, p + 1
                while at > starts[i] and listed[at - 1] > columns[q]:  # an insertion sort
                    listed[at], values[at], at = listed[at - 1], values[at - 1], at - 1
                listed[at], values[at] = columns[q], alpha[q]
        starts[i + 1] = p
