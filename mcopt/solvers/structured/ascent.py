"""Damped block coordinate ascent on a working set, as in `solvers.ascent`.

Throughout, `Z' alpha = state + damping (state - anchor)`.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import deadline
from ...arrays import HUGE, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.lanes import LANES, fma, load, splat, store, total
from ..ascent.damping import FAINTEST, LIKELY, Schedule, adjust
from .blocks import Blocks, Scratch, Weights, add_pulls, sweep, travel
from .oracles import Oracle

FLOOR = 2.0  # times the median feature's energy: features below that are all damped alike
BALANCE = 0.5  # of the multipliers' travel. Rivals come and go, which makes momentum less safe
SWEEPS = 2, 8  # in the first round, and the most between two looks at every block
SEARCHES = 2.0  # a round's sweeps stop once they have cost so many searches,
NARROWER = 0.3  # or once the working set's gap is this share of the whole gap
TOGETHER, CACHED = 32, 1000  # past so many blocks they are shuffled in runs, for the cache


class Ascent:
    """The weights and their momentum, which outlast any one working set."""

    def __init__(
        self, oracle: Oracle, blocks: Blocks, state: Floats, rng: np.random.Generator
    ) -> None:
        self.oracle, self.rng, self.sweeps, joint = oracle, rng, SWEEPS[0], oracle.joint
        energy = oracle.energy
        usual = np.quantile(energy[energy > 0], 0.5, method="lower") if energy.any() else 1.0
        floor = FLOOR * max(usual, FAINTEST * energy.sum())
        self.shape = Weights(energy + floor, joint.K * oracle.transitions + floor)
        likely = LIKELY * joint.rows.shape[0] / (np.minimum(energy, floor).sum() or 1.0)
        strength = min(oracle.risk.caps.mean(), likely) / joint.K
        self.schedule = Schedule.of(
            strength=strength, ceiling=math.inf, best=math.inf, floor=1 / HUGE
        )
        self._damp()
        self.anchor, self.zero, self.state = state.copy(), np.zeros(len(state)), state.copy()
        for part, momentum in zip(self._views(self.state), self.momentum, strict=True):
            part *= momentum
        room = Scratch.of(blocks, joint.K)
        add_pulls(joint.rows.packed, blocks, self.metric, room, self._views(self.state))
        self.mean = np.zeros(len(state))

    def _views(self, state: Floats) -> Weights:
        return Weights(*self.oracle.joint.views(state))

    def _damp(self) -> None:
        self.damping = Weights(*(min(self.schedule.strength, HUGE) * part for part in self.shape))
        self.metric = Weights(*(1 / (1 + part) for part in self.damping))
        self.momentum = Weights(*(part / (1 + part) for part in self.damping))

    def improve(self, blocks: Blocks, gap: float) -> tuple[Floats, float, float]:
        """A round's sweeps, given the whole problem's `gap`.

        Returns the mean of the states, the dual objective, and the work.
        """
        joint, state = self.oracle.joint, self.state
        X = joint.rows.packed
        room = Scratch.of(blocks, joint.K)
        everything = np.arange(len(blocks.caps))
        per_term = costs.PAIR + 3 * costs.score(joint.rows)
        visits = per_term * np.diff(blocks.terms)[::2]
        views = self._views(state), self._views(self.zero)
        before, alpha, work, done, weight = self.anchor.copy(), blocks.alpha.copy(), 0.0, 0, 0.0
        while True:
            chosen, moved = everything, np.zeros(len(everything), bool)
            for number in range(self.sweeps):  # after two, only the blocks that still move
                deadline.check()
                left = sweep(X, blocks, self._shuffled(chosen), self.metric, *views, room, moved)
                work, done = work + visits[chosen].sum() + costs.CALL + len(state) / 2, done + 1
                chosen, weight = np.flatnonzero(moved) if number else chosen, weight + done**2
                self._advance(done**2 / weight)
                moved &= number > 0
            if work > SEARCHES * self.oracle.risk.work or left < NARROWER * gap:
                break
        self.sweeps = min(self.sweeps + 1, SWEEPS[1])
        return self.mean.copy(), self._balance(blocks, gap, before, blocks.alpha - alpha), work

    def _shuffled(self, chosen: Ints) -> Ints:
        size = TOGETHER if len(chosen) > CACHED else 1
        runs = size * self.rng.permutation(math.ceil(len(chosen) / size))
        places = np.add.outer(runs, range(size)).ravel()
        return chosen.take(places[places < len(chosen)])

    def _lines(self, factors: Weights, *states: Floats) -> Iterator[Any]:
        """For the class weights and then the transitions: the factors and the states, as lines."""
        W, A = zip(*map(self._views, states), strict=True)
        by_feature = not W[0].flags.c_contiguous
        yield (factors.W, by_feature, *(part.T if by_feature else part for part in W))
        yield (factors.A.ravel(), False, *(part.reshape(1, -1) for part in A))

    def _advance(self, share: float) -> None:
        states = self.state, self.anchor, self.mean
        for momentum, by_line, state, anchor, mean in self._lines(self.momentum, *states):
            _advance(momentum, by_line, state, anchor, mean, share)

    def _balance(self, blocks: Blocks, gap: float, before: Floats, change: Floats) -> float:
        """Damp so that weights and multipliers would have gone equally far. Returns the dual."""
        states = self.state, self.anchor, before
        primal, square = np.sum([_measure(*one) for one in self._lines(self.damping, *states)], 0)
        _adjust(self.schedule.packed, gap, primal, BALANCE * travel(blocks, change))
        old = self.damping
        self._damp()
        parts = self._views(self.state), self._views(self.anchor), old, self.metric
        for state, anchor, damping, metric in zip(*parts, strict=True):  # keep `Z' alpha`
            state -= anchor
            state *= (1 + damping) * metric
            state += anchor
        return float(blocks.alpha @ blocks.cost - square / 2)


@bare_kernel
def _adjust(schedule: Schedule, gap: float, primal: float, dual: float) -> None:
    adjust(schedule, gap, primal, dual, 0.5)


@bare_kernel
def _advance(
    momentum: Floats, by_line: bool, state: Floats, anchor: Floats, mean: Floats, share: float
) -> None:
    """`state, anchor = state + momentum (state - anchor), state`, and a share of it to the mean."""
    lines, width = state.shape
    for line in range(lines):
        for j in range(0, width, LANES):
            at, count = line * width + j, width - j
            value, old = load(state, at, count), load(mean, at, count)
            change = fma(splat(-1.0), load(anchor, at, count), value)
            factor = splat(momentum[line]) if by_line else load(momentum, j, count)
            store(state, at, count, fma(factor, change, value))
            store(anchor, at, count, value)
            store(mean, at, count, fma(splat(share), fma(splat(-1.0), old, value), old))


@bare_kernel
def _measure(
    damping: Floats, by_line: bool, state: Floats, anchor: Floats, before: Floats
) -> tuple[float, float]:
    """The damped square of the anchor's move since `before`, and the square of `Z' alpha`."""
    (lines, width), moves, pulls = state.shape, splat(0.0), splat(0.0)
    for line in range(lines):
        for j in range(0, width, LANES):
            at, count = line * width + j, width - j
            value, fixed = load(state, at, count), load(anchor, at, count)
            factor = splat(damping[line]) if by_line else load(damping, j, count)
            move = fma(splat(-1.0), load(before, at, count), fixed)
            pull = fma(factor, fma(splat(-1.0), fixed, value), value)
            moves, pulls = fma(fma(factor, move, splat(0.0)), move, moves), fma(pull, pull, pulls)
    return total(moves), total(pulls)
