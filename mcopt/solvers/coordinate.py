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

from ..kernels.compiler import bare_kernel, kernel
from ..kernels.pairs import Pairs, add_pull, ascend_block, contrast_scores
from ..kernels.rows import Floats, Ints, Rows, row_prefetch
from ..problems import Problem
from ..problems.losses import Hinge
from ..problems.penalties import Penalty
from .protocol import Run, Solver, Step
from .state import State

P = dict(rho=0.04, floor=3.0, qd=.5, qs=.98, verbose=0, first=0, inc=1.0, most=8, c=1.0, gain=0.25, clip=2.0, size=10, block=8, idle=8, cut=.7, b=0.25, bq=3.0)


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
        place = int((P["qs"] if state.design.axes is None else P["qd"]) * len(energy))
        usual = max(np.partition(energy, place)[place], 1e-12 * energy.max()) or 1.0
        self.shape = energy + P["floor"] * usual
        spread = np.minimum(energy, 3 * usual) @ state.regulariser.inverse or 1.0
        multiplier = min(float(state.form.cap.mean()), P["size"] / spread)
        self.strength = P["rho"] * multiplier * len(state.alpha) / len(U)
        self.damping = self._damping()
        # Throughout, V = ridge U + damping (U - anchor).
        self.anchor = U - (state.V - self.ridge * U) / self.damping if run.start else U.copy("K")
        self.before, self.sweeps, self.stalled = U.copy("K"), P["first"], False
        self.boldness, self.best, self.idle = P["c"], math.inf, 0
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
        for _ in range(int(self.sweeps)):
            self._advance(self.anchor, momentum)
            _sweep(
                state.features.packed, work.pairs, rng.permutation(-(-rows // block)), block,
                work.target, work.step, metric, a, U, work.scratch, work.zeros, work.space,
            )  # fmt: skip
            state.iterations += 1
            state.passes += rows / len(state.alpha)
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
        U, squares = self.state.U, np.zeros((2, len(momentum)))
        if self.state.features.is_sparse:
            _advance(U.T, anchor.T, momentum, squares, len(U) > 1) if len(U) > 1 else _advance(U, anchor, momentum, squares, False)
        else:
            _advance(U, anchor, momentum, squares, False)
        return squares

    def finish(self) -> None:
        """Bring the state's `V` up to date, for another method to take over."""
        state = self.state
        state.V = self.ridge * state.U + self.damping * (state.U - self.anchor)


@kernel
def _advance(U: Floats, anchor: Floats, momentum: Floats, squares: Floats, by_row: bool) -> None:
    for i in range(len(U)):
        u, old, lag, size = U[i], anchor[i], 0.0, 0.0
        if by_row:
            for j in range(len(u)):
                value, change = u[j], u[j] - old[j]
                u[j], old[j] = value + momentum[i] * change, value
                lag, size = lag + change * change, size + value * value
            squares[0, i], squares[1, i] = lag, size
        else:
            for j in range(len(u)):
                value, change = u[j], u[j] - old[j]
                u[j], old[j] = value + momentum[j] * change, value
                squares[0, j] += change * change
                squares[1, j] += value * value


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
    order: Ints,
    size: int,
    target: Floats,
    steps: Floats,
    metric: Floats,
    alpha: Floats,
    U: Floats,
    s: Floats,
    pull: Floats,
    space: Floats,
) -> None:
    """The entries are already shuffled, so blocks of them are visited in turn, for the cache."""
    last = len(pairs.rows) - 1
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
