"""A hinge under L1 on sparse data: coordinate ascent on only the weights and pairs that can move.

Near the optimum most of a row's weights are held at zero. Leaving them out makes a pass far cheaper
and its steps longer. The iteration is that of `ascent.splitting`, on a sparse matrix Z with a row
for each pair near a kink and a column for each weight that is in use or nearly so. Both sets are
chosen again at each restart from the mean.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.packing import LONGEST_STEP
from ...compiled.pairs import Pairs, ascend_block
from ...compiled.sweep import shuffle
from ...compiled.workspace import Progress
from ...problems import Problem
from ..ascent.damping import LARGEST_CHANGE, balancing_factor
from ..protocol import Iterate, Run, Step, trace
from ..state import FIRST_MOVE, State
from .working_set import WorkingSet

WINDOW, LEAST_PASSES = 0.1, 20  # the share of all passes that a mean covers, and its least length
SAFETY = 1.5  # the sets' reach, in units of the last move
FADING = 0.5  # a move counts as at least this share of the one before
PATIENCE = 3, 2000  # the gap must halve before the passes reach this multiple, plus so many
WIDEST = 0.3  # a weight whose pull is further below the norm's than this share is left out


class Matrix(NamedTuple):
    """Pair p has the entries `starts[p] : starts[p + 1]`, those of its `plus` class first."""

    starts: Ints
    places: Ints
    values: Floats


class Side(NamedTuple):
    """A number of each kind for every weight that can move."""

    P: Floats
    V: Floats
    U: Floats
    metric: Floats
    l1: Floats
    l2: Floats
    total: Floats  # of P, over the passes


def suits(problem: Problem) -> bool:
    """Whether the problem has zeros enough in both its data and its weights."""
    table, penalty = problem.risk.table, problem.penalty
    plain = not (problem.hard or problem.constraints or table.centred)
    return plain and table.power > 0 and penalty.over == "entries" and problem.features.is_sparse


def steps(problem: Problem, run: Run) -> Generator[Step, None, Iterate]:
    """From a rough solution, until the gap stands still. Each step is a restart."""
    state = State(problem, run.start)
    progress, ascent, drift, made = state.progress, Reduced(state), 1.0, 0
    progress.random, progress.safety = int(run.rng.integers(2**62)) | 1, SAFETY
    best, patience = math.inf, 0.0
    while made <= patience:
        state.unshrink()
        work = WorkingSet(state)
        yield state.step(converged=progress.gap <= run.tol, solver="coordinate")
        if progress.gap < best / 2:
            best, patience = progress.gap, PATIENCE[0] * made + PATIENCE[1]
        passes = max(int(WINDOW * made), LEAST_PASSES)
        moved, pulled = ascent.restart(work, min(SAFETY * drift, WIDEST), passes)
        progress.moved, drift = max(moved, FADING * progress.moved), max(pulled, FADING * drift)
        made, progress.iterations = made + passes, progress.iterations + 1
        trace(
            "coordinate",
            made,
            gap=progress.gap,
            pairs=len(work),
            damping=ascent.strength,
            moved=moved,
            pulled=pulled,
        )
    return state.step().iterate()


class Reduced:
    """A weight's damping is `strength` times the size of its column of Z, plus a usual one."""

    def __init__(self, state: State) -> None:
        self.state, self.strength, self.penalty = state, 0.0, state.problem.penalty
        self.ridge = np.repeat(state.design.ridge, len(state.U))

    def restart(self, work: WorkingSet, reach: float, passes: int) -> tuple[float, float]:
        """Move to the mean of so many passes. Returns how far a contrast and a pull went."""
        state, l1, l2 = self.state, self.penalty.l1 * self.ridge, self.penalty.l2 * self.ridge
        U, V, pairs = state.U.ravel("F"), state.V.ravel("F"), work.pairs
        chosen = np.flatnonzero((U != 0) | (np.abs(V) >= l1 * (1 - reach)))
        Z, P = _matrix(state, pairs, chosen), U[chosen]
        shape = np.bincount(Z.places, np.abs(Z.values), len(chosen)) + 0.0
        shape += (np.median(shape) if len(shape) else 0.0) or 1.0
        if not self.strength:  # both sides have about as far to go as they are from zero
            far = max(P * P @ shape, FIRST_MOVE * len(work) + TINY)
            self.strength = math.sqrt(work.alpha @ work.alpha / far) or float(
                state.table.cap.mean()
            )
        metric = 1 / (self.strength * shape)
        side = Side(P.copy(), V[chosen], P.copy(), metric, l1[chosen], l2[chosen], np.zeros(len(P)))
        lengths = np.empty(len(pairs.rows))
        _steps(Z, pairs, metric, lengths)
        alpha = self._mean(Z, work, lengths, side, passes)

        change, changed = np.zeros_like(state.U), alpha - work.alpha
        change.ravel("F")[chosen] = moved = side.total / passes - P
        pull = work.add_pull(changed, np.zeros_like(state.V))
        U[chosen], state.alpha[work.places] = side.total / passes, alpha
        state.V += pull
        each = np.repeat(lengths, np.diff(pairs.starts[: len(lengths) + 1]))
        primal, dual = float(np.sum(moved**2 / metric)), float(np.sum(changed**2 / each))
        self.strength *= math.sqrt(balancing_factor(primal, dual, LARGEST_CHANGE**2))
        return np.abs(work.times(change)).max(initial=0.0), np.abs(pull).max() / self.penalty.l1

    def _mean(
        self, Z: Matrix, work: WorkingSet, lengths: Floats, side: Side, passes: int
    ) -> Floats:
        """Make the passes, and return their mean multipliers."""
        progress, K = self.state.progress, len(self.state.U)
        alpha, total, order = work.alpha.copy(), np.zeros(len(work)), np.arange(len(lengths))
        one_pass = costs.PAIR * len(work) + 2 * costs.SPARSE_ROW * len(Z.values)
        batch = int(costs.UNINTERRUPTED / 4 / (one_pass + 1)) + 1
        for first in range(0, passes, batch):
            deadline.check()
            _passes(
                Z, work.pairs, K, work.target, lengths, alpha, total, side, order, progress.packed,
                min(batch, passes - first), work.room.space,
            )  # fmt: skip
        progress.passes += passes * len(Z.values) / self.state.features.stored / K
        return total / passes


def _matrix(state: State, pairs: Pairs, chosen: Ints) -> Matrix:
    X, n = state.features.packed, len(pairs.rows)
    places = np.full(state.U.size, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    rows = X.rows[pairs.rows]
    size = 2 * int(
        np.diff(pairs.starts[: n + 1]).astype(np.int64)
        @ (X.starts[rows + 1] - X.starts[rows]).astype(np.int64)
    )
    Z = Matrix(
        np.zeros(2 * int(pairs.starts[n]) + 1, np.uint64),
        np.empty(size + 1, np.uint32),
        np.empty(size + 1),
    )
    _fill(X, pairs, places.reshape(-1, len(state.U)), Z)
    return Matrix(Z.starts, Z.places[: Z.starts[-1]], Z.values[: Z.starts[-1]])


@bare_kernel
def _fill(X: Any, pairs: Pairs, places: Ints, Z: Matrix) -> None:
    size = 0
    for r in range(len(pairs.rows)):
        i = X.rows[pairs.rows[r]]
        for half in range(2 * pairs.starts[r], 2 * pairs.starts[r + 1]):
            k, sign = (pairs.minus[half // 2], -1.0) if half % 2 else (pairs.plus[half // 2], 1.0)
            if k < places.shape[1]:
                for q in range(X.starts[i], X.starts[i + 1]):
                    Z.places[size], Z.values[size] = places[X.columns[q], k], sign * X.values[q]
                    size += places[X.columns[q], k] >= 0
            Z.starts[half + 1] = size


@bare_kernel
def _steps(Z: Matrix, pairs: Pairs, metric: Floats, steps: Floats) -> None:
    """One over the largest square of a row that any of its classes sees; for a lone pair, exact."""
    for r in range(len(steps)):
        largest, both, first, end = 0.0, 0.0, pairs.starts[r], pairs.starts[r + 1]
        for half in range(2 * first, 2 * end):
            square = 0.0
            for q in range(Z.starts[half], Z.starts[half + 1]):
                square += Z.values[q] ** 2 * metric[Z.places[q]]
            largest, both = max(largest, square), both + square
        if end - first == 1:
            largest = both / (pairs.class_starts[r + 1] - pairs.class_starts[r])
        steps[r] = 1 / max(largest, 1 / LONGEST_STEP / pairs.cap[r])


@bare_kernel
def _passes(
    Z: Matrix,
    pairs: Pairs,
    K: int,
    target: Floats,
    steps: Floats,
    alpha: Floats,
    total: Floats,
    side: Side,
    order: Ints,
    progress: Progress,
    count: int,
    space: Floats,
) -> None:
    P, V, U, metric = side.P, side.V, side.U, side.metric
    for _ in range(count):
        for w in range(len(P)):
            aim = P[w] + V[w] * metric[w]
            size = max(abs(aim) - side.l1[w] * metric[w], 0.0) / (1 + side.l2[w] * metric[w])
            new = math.copysign(size, aim)
            U[w], P[w] = 2 * new - P[w], new
            side.total[w] += new
        shuffle(order, progress)
        for turn in range(len(order)):
            r = order[turn]
            first, end = pairs.starts[r], pairs.starts[r + 1]
            z = space[0, : end - first]
            for p in range(first, end):
                v = target[p]
                for q in range(Z.starts[2 * p], Z.starts[2 * p + 2]):
                    v -= Z.values[q] * U[Z.places[q]]
                z[p - first] = v
            ascend_block(pairs, r, K, steps[r], z, alpha[first:end], space[1])
            for p in range(first, end):
                total[p] += alpha[p]
                change = z[p - first]
                if change != 0.0:
                    for q in range(Z.starts[2 * p], Z.starts[2 * p + 2]):
                        place, pull = Z.places[q], change * Z.values[q]
                        V[place] += pull
                        U[place] += pull * metric[place]
