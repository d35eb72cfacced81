"""A hinge under L1 on sparse data: coordinate ascent on only the weights and pairs that can move.

Near the optimum most of a row's weights are held at zero. Leaving them out makes a pass far cheaper
and its steps longer. The iteration is that of `ascent.splitting`, on a sparse matrix Z with a row
for each pair near a kink and a column for each weight that is in use or nearly so. Both sets are
chosen again at each restart from the mean.
"""

import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.pairs import Pairs, ascend_block
from ...compiled.scan import Progress, shuffle
from ...problems import Problem
from ..ascent.damping import LARGEST_CHANGE, balancing_factor
from ..protocol import Run, Step, trace
from ..state import State
from .working_set import WorkingSet

E = lambda n, v: float(os.environ.get(n, v))
WINDOW = E("WINDOW", 0.1)  # the share of all passes that a mean covers
LEAST_PASSES = int(E("LEAST", 20))  # between restarts, which cost about as much
SAFETY = E("SAFETY", 1.5)  # the sets' reach, in units of the last move
POWER = E("POWER", 1.0)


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


def steps(problem: Problem, run: Run) -> Iterator[Step]:
    """From a rough solution. Each step is a restart."""
    state = State(problem, run.start)
    progress, (K, d), penalty = state.progress, state.U.shape, problem.penalty
    progress.random, progress.safety = int(run.rng.integers(2**62)) | 1, SAFETY
    U, ridge = state.U.ravel("F"), np.repeat(state.design.ridge, K)
    strength, drift, made = 0.0, 1.0, 0
    while True:
        state.unshrink()
        work, V = WorkingSet(state), state.V.ravel("F")
        yield state.step(converged=progress.gap <= run.tol, solver="coordinate")
        chosen = np.flatnonzero(
            (U != 0) | (np.abs(V) >= penalty.l1 * ridge * max(1 - SAFETY * drift, 0.7))
        )
        Z = _matrix(state, work.pairs, chosen)
        shape = np.bincount(Z.places, np.abs(Z.values) ** POWER, len(chosen))
        shape += E("FLOOR", 1) * np.median(shape) + TINY
        P, alpha = U[chosen], work.alpha.copy()
        strength = strength or math.sqrt(
            (alpha @ alpha + TINY) / max(P * P @ shape, 0.1 * len(alpha))
        ) * E("S0", 1)
        metric = 1 / (strength * shape)
        sizes = penalty.l1 * ridge[chosen], penalty.l2 * ridge[chosen]
        side = Side(P.copy(), V[chosen], P.copy(), metric, *sizes, np.zeros(len(P)))
        lengths, total = np.empty(progress.entries), np.zeros(len(alpha))
        _steps(Z, work.pairs, metric, lengths)
        passes, order = max(int(WINDOW * made), LEAST_PASSES), np.arange(progress.entries)
        batch = int(costs.UNINTERRUPTED / 4 / (costs.PAIR * len(alpha) + 2 * len(Z.values) + 1)) + 1
        for first in range(0, passes, batch):
            deadline.check()
            _passes(
                Z, work.pairs, K, work.target, lengths, alpha, total, side, order, progress.packed,
                min(batch, passes - first), work.room.space,
            )  # fmt: skip
        moved, changed = side.total / passes - P, total / passes - work.alpha
        pull = work.add_pull(changed, np.zeros_like(state.V))
        U[chosen], state.alpha[work.places] = side.total / passes, total / passes
        state.V += pull
        counts = np.diff(work.pairs.starts[: progress.entries + 1])
        travelled = (
            float(moved * moved @ (1 / metric)),
            float(changed**2 @ np.repeat(1 / lengths, counts)),
        )
        strength *= balancing_factor(
            travelled[0] * E("BAL", 1), travelled[1], LARGEST_CHANGE**2
        ) ** E("HALF", 0.5)
        change = np.zeros_like(state.U)
        change.ravel("F")[chosen] = moved
        progress.moved = max(float(np.abs(work.times(change)).max(initial=0.0)), progress.moved / 2)
        drift = max(float(np.abs(pull).max()) / penalty.l1, drift / 2)
        made, progress.iterations = made + passes, progress.iterations + 1
        progress.passes += passes * len(Z.values) / state.features.stored / K
        trace(
            "coordinate",
            made,
            gap=progress.gap,
            pairs=len(alpha),
            weights=len(P),
            nnz=len(Z.values),
            damping=strength,
            moved=progress.moved,
            drift=drift,
        )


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
        steps[r] = 1 / max(largest, 1e-7 / pairs.cap[r])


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
