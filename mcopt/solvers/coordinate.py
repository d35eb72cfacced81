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
from ..problems.penalties import Penalty
from .protocol import Run, Solver, Step
from .state import State

P = dict(rho=0.04, floor=3.0, qd=.5, qs=.98, verbose=0, first=0, inc=1.0, most=8, c=1.0, gain=0.25, clip=2.0, size=10, block=8, idle=8, cut=.7, b=0.25, ws=0.5, bq=3.0)


@dataclass(frozen=True)
class Coordinate(Solver):
    """Dual coordinate ascent, for every hinge loss under the L2 penalty."""

    def refusal(self, problem: Problem) -> str | None:
        """It needs a dual that is a quadratic programme."""
        if not isinstance(problem.loss, Hinge):
            return "a loss outside the hinge family"
        if not isinstance(problem.penalty, Penalty) or problem.penalty.l1:
            return "a penalty other than L2"
        return "side constraints" if problem.constraints else None

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each step is a pass over the working set."""
        ascent = Ascent(State(problem, run.start), run)
        while not ascent.stalled:
            yield from ascent.epoch()


class Ascent:
    """The method's own state. An epoch renews the working set, then sweeps it a few times."""

    def __init__(self, state: State, run: Run, polishing: bool = False) -> None:
        self.state, self.run, self.polishing = state, run, polishing
        U, energy, self.ridge = state.U, state.design.energy, state.regulariser.ridge
        place = int((P["qd"] if state.design.principal else P["qs"]) * len(energy))
        usual = max(np.partition(energy, place)[place], 1e-12 * energy.max()) or 1.0
        self.shape = energy + P["floor"] * usual
        spread = np.minimum(energy, 3 * usual) @ state.regulariser.inverse or 1.0
        multiplier = min(float(state.form.cap.mean()), P["size"] / spread)
        self.strength = P["rho"] * multiplier * len(state.alpha) / len(U)
        if run.start and state.alpha.any() and U.any():  # balance the distances from zero instead
            by_feature = np.einsum("kj,kj->j", U, U)
            balanced = np.linalg.norm(state.alpha) ** 2 * (energy / self.shape).sum() / (by_feature @ self.shape)
            self.strength = P["ws"] * math.sqrt(balanced)
        self.damping = self._damping()
        # Throughout, V = ridge U + damping (U - anchor).
        self.anchor = state.features.laid_out(U - (state.V - self.ridge * U) / self.damping) if run.start else U.copy("K")
        self.before, self.sweeps, self.stalled = U.copy("K"), P["first"], False
        self.boldness, self.best, self.idle = P["c"], math.inf, 0
        self.by_feature = not U.flags.c_contiguous
        self.rigid = np.zeros(len(energy))

    def epoch(self) -> Iterator[Step]:
        """A scan, which is also a pass, and then the sweeps."""
        state, rng, U = self.state, self.run.rng, self.state.U
        carried, self.damping = self.damping, self._damping()
        metric = 1 / (self.ridge + self.damping)
        lag, size = self._advance(self.anchor, carried * metric)
        mismatch = (carried * carried * lag) @ state.regulariser.inverse / 2
        if state.design.free:
            mismatch += carried[-1] * math.sqrt(lag[-1] * len(U)) / 4
        self.work = work = state.scan(size @ self.ridge / 2, mismatch, metric, rng)
        a, rows, start = work.alpha, len(work.pairs.rows), state.alpha.ravel()[work.places]
        due = state.gap <= self.run.tol and not self.polishing
        if P["verbose"]:
            print(state.iterations, f"{state.passes:.1f} gap {state.gap:.2e} moved {state.moved:.1e} damp {self.strength:.3g}", state.awake, len(work), rows, np.count_nonzero(a))
        state.iterations += 1
        yield state.step(work, a, "coordinate", due, self.polishing)
        momentum, block = self.damping * metric, P["block"] if rows > 1000 else 1
        blocks, left = np.arange(-(-rows // block)), int(self.sweeps)
        while left:  # small sweeps share a call, which would otherwise cost more than they do
            count = max(min(left, 20_000 // (len(work) + 1), self.run.max_iter - state.iterations), 1)
            orders = rng.permuted(blocks[None].repeat(count, axis=0), axis=1)
            _sweep(
                state.features.packed, work.pairs, orders, block, work.target, work.step, metric,
                a, U, self.anchor, momentum, self.by_feature, work.scratch, work.zeros, work.space,
            )  # fmt: skip
            left, state.iterations = left - count, state.iterations + count
            state.passes += count * rows / len(state.alpha)
            yield state.step(work, a, "coordinate", False, self.polishing)
        state.store(work, a)
        change, _ = self._advance(self.before, self.rigid)
        state.moved = state.movement(change)
        self._rebalance(change @ self.damping, _distance(work.pairs, work.step, a, start))
        self.sweeps = min(self.sweeps + P["inc"], P["most"])

    def _damping(self) -> Floats:
        damping, design = self.strength * self.shape, self.state.design
        if design.free:  # its scale is its own, and it must not shorten the steps of the rest
            rest = design.energy[:-1] @ (1 / (self.ridge + damping))[:-1]
            damping[-1] = max(P["b"] * self.strength, P["bq"] / rest if rest > 1e-6 / self.strength else 0)
        return damping

    def _rebalance(self, primal: float, dual: float) -> None:
        """Adjust the damping until both sides travel equally far, each in its own metric."""
        self.stalled = primal + dual <= 1e-30 * self.state.primal < math.inf
        # Too much momentum shows as a gap that has stopped falling.
        self.idle = 0 if self.state.gap < self.best else self.idle + 1
        self.best = min(self.best, self.state.gap)
        if self.idle >= P["idle"]:
            self.idle, self.best, self.boldness = 0, self.state.gap, max(self.boldness * P["cut"], 0.2)
        if primal > 0 and dual > 0:
            self.strength *= min(max((self.boldness * dual / primal) ** P["gain"], 1 / P["clip"]), P["clip"])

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
def _advance(U: Floats, anchor: Floats, momentum: Floats, by_feature: bool, squares: Floats) -> None:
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
