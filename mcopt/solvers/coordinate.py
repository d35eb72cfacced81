"""Dual coordinate ascent, one example's block of multipliers at a time, with momentum.

Each pass ascends the dual of

    penalty(U) + sum_j damping_j |U_j - anchor_j|^2 / 2 + loss

and then moves the anchor to U. So an update of feature j is shrunk by `ridge / (ridge + damping)`
and the rest of it arrives over the next passes, as momentum. Damping in proportion to each
feature's energy whitens the data; its size sets the acceleration; and a free intercept, which has
no ridge, needs nothing else.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels.compiler import bare_kernel
from ..kernels.lanes import LANES, fma, load, splat, store, total
from ..kernels.pairs import Pairs, add_pull, ascend_block, contrast_scores
from ..kernels.rows import Floats, Ints, Rows, row_prefetch
from ..problems import Problem
from ..problems.losses import Hinge
from .damping import Damping
from .protocol import Run, Solver, Spacing, Step, needs_plain_l2
from .state import State
from .working_set import WorkingSet


@dataclass(frozen=True)
class Coordinate(Solver):
    """Dual coordinate ascent, for every hinge loss under the L2 penalty."""

    def refusal(self, problem: Problem) -> str | None:
        """It needs a dual that is a quadratic programme."""
        if not isinstance(problem.loss, Hinge):
            return "a loss outside the hinge family"
        return needs_plain_l2(problem)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each iteration is a pass over the working set."""
        ascent = Ascent(State(problem, run.start), run)
        while not ascent.stalled:
            yield from ascent.epoch()


class Ascent:
    """The method's own state. An epoch renews the working set, then sweeps it a few times.

    Throughout, `Z' alpha = ridge U + damping (U - anchor)`.
    """

    def __init__(self, state: State, run: Run, polishing: bool = False) -> None:
        self.state, self.run, self.polishing = state, run, polishing
        self.schedule, self.ridge = Damping(state), state.regulariser.ridge
        self.damping, U = self.schedule.values(), state.U
        self.anchor, self.before = U.copy("K"), U.copy("K")
        if run.start:
            self.anchor -= (state.V - self.ridge * U) / self.damping
        self.by_feature, self.checkpoints = not U.flags.c_contiguous, Spacing(2)
        self.sweeps, self.stalled, self.last = 0, False, (0, math.inf)

    def epoch(self) -> Iterator[Step]:
        """A scan, which is also a pass, and then the sweeps."""
        state, carried = self.state, self.damping
        self.damping = self.schedule.values()
        metric = 1 / (self.ridge + self.damping)
        lag, size = self._advance(self.anchor, carried * metric)
        mismatch = (carried * carried * lag) @ state.regulariser.inverse / 2
        if state.design.free:
            mismatch += carried[-1] * math.sqrt(lag[-1] * len(state.U)) / 4
        self.work = work = state.scan(size @ self.ridge / 2, mismatch, metric, self.run.rng)
        start = state.alpha.ravel()[work.places]
        state.iterations += 1
        left = self._passes_left()
        due = left <= 0.5 and not self.polishing
        due |= not self.run.tol and self.checkpoints.due(state.iterations)  # for the history
        yield state.step(work, work.alpha, "coordinate", due, self.polishing)
        yield from self._sweeps(work, metric, int(min(self.sweeps, left + 0.5)))
        state.store(work, work.alpha)

        # An oscillation may end an epoch where it began, so count a single pass's move too.
        change = np.maximum(self._advance(self.before, np.zeros(len(lag)))[0], lag / 4)
        primal, dual = change @ self.damping, _distance(work.pairs, work.step, work.alpha, start)
        state.moved, self.stalled = (
            state.movement(change),
            primal + dual <= 1e-30 * (size @ self.ridge),
        )
        self.schedule.adjust(primal, dual)
        cheap = 6000 // (len(work) + state.U.size // 20 + 1)  # sweeps that cost less than a scan
        self.sweeps = max(min(self.sweeps + 1, 8), min(2 * self.sweeps + 1, cheap, 40))

    def _passes_left(self) -> float:
        """How many more passes the gap needs at its recent rate, counting the scan just made."""
        (then, earlier), gap, tol = self.last, self.state.gap, self.run.tol
        self.last = self.state.iterations, gap
        if gap <= tol:
            return 0.0
        if not 0 < tol < gap < earlier < 1 or self.polishing:
            return math.inf
        return (self.state.iterations - then) * math.log(gap / tol) / math.log(earlier / gap)

    def _sweeps(self, work: WorkingSet, metric: Floats, left: int) -> Iterator[Step]:
        state, rows = self.state, len(work.pairs.rows)
        momentum, block = self.damping * metric, 8 if rows > 1000 else 1
        blocks = np.arange(-(-rows // block))[None]
        # Small sweeps share a call, which would otherwise cost more than they do.
        together = 1 if self.run.watched else 20_000 // (len(work) + 1)
        while left:
            count = max(min(left, together, self.run.max_iter - state.iterations), 1)
            orders = self.run.rng.permuted(blocks.repeat(count, axis=0), axis=1)
            _sweep(
                state.features.packed, work.pairs, orders, block, work.target, work.step, metric,
                work.alpha, state.U, self.anchor, momentum, self.by_feature,
                work.scratch, work.zeros, work.space,
            )  # fmt: skip
            left, state.iterations = left - count, state.iterations + count
            state.passes += count * rows / len(state.alpha)
            yield state.step(work, work.alpha, "coordinate", False, self.polishing)

    def _advance(self, anchor: Floats, momentum: Floats) -> Floats:
        """`U, anchor = U + momentum (U - anchor), U`. Gives column squares of U - anchor, and U."""
        squares = np.zeros((2, len(momentum)))
        _advance(self.state.U, anchor, momentum, self.by_feature, squares)
        return squares

    def finish(self) -> None:
        """Bring the state's `V` up to date, for another method to take over."""
        state = self.state
        state.V = self.ridge * state.U + self.damping * (state.U - self.anchor)


@bare_kernel
def _advance(
    U: Floats, anchor: Floats, momentum: Floats, by_feature: bool, squares: Floats
) -> None:
    d, zero = U.shape[1], splat(0.0)
    lines, width = (d, len(U)) if by_feature else (len(U), d)
    for line in range(lines):
        lag = size = zero
        for j in range(0, width, LANES):
            at, count = line * width + j, width - j
            value = load(U, at, count)
            change = fma(splat(-1.0), load(anchor, at, count), value)
            factor = splat(momentum[line]) if by_feature else load(momentum, j, count)
            store(U, at, count, fma(factor, change, value))
            store(anchor, at, count, value)
            if by_feature:
                lag, size = fma(change, change, lag), fma(value, value, size)
            elif len(squares):
                store(squares, j, count, fma(change, change, load(squares, j, count)))
                store(squares, d + j, count, fma(value, value, load(squares, d + j, count)))
        if by_feature and len(squares):
            squares[0, line], squares[1, line] = total(lag), total(size)


@bare_kernel
def _distance(pairs: Pairs, steps: Floats, a: Floats, start: Floats) -> float:
    result = 0.0
    for r in range(len(pairs.rows)):
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            result += (a[p] - start[p]) ** 2 / steps[r]
    return result


@bare_kernel
def _sweep(
    X: Rows,
    pairs: Pairs,
    orders: Ints,
    size: int,
    target: Floats,
    steps: Floats,
    metric: Floats,
    alpha: Floats,
    U: Floats,
    anchor: Floats,
    momentum: Floats,
    by_feature: bool,
    s: Floats,
    pull: Floats,
    space: Floats,
) -> None:
    """The entries are already shuffled, so blocks of them are visited in turn, for the cache."""
    last = len(pairs.rows) - 1
    for sweep in range(len(orders)):
        _advance(U, anchor, momentum, by_feature, space[:0])
        order = orders[sweep]
        for place in range(len(order)):
            begin, following = order[place] * size, order[min(place + 1, len(order) - 1)] * size
            for r in range(begin, min(begin + size, last + 1)):
                row_prefetch(X, pairs.rows[min(following + r - begin, last)])
                first, end = pairs.starts[r], pairs.starts[r + 1]
                z = space[0, : end - first]
                contrast_scores(X, pairs, r, U, s, z)
                for j in range(len(z)):
                    z[j] = target[first + j] - z[j]
                ascend_block(pairs, r, len(U), steps[r], z, alpha[first:end], space[1])
                add_pull(X, pairs, r, z, metric, pull, U)
