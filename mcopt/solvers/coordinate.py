"""Dual coordinate ascent, one example's block of multipliers at a time."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels.compiler import bare_kernel
from ..kernels.pairs import Pairs, add_pull, contrast_scores
from ..kernels.proximal import find_threshold, proximal_step
from ..kernels.rows import Floats, Ints, Rows, row_square
from ..problems import Features, Problem
from ..problems.losses import Hinge
from ..problems.penalties import Penalty
from .protocol import Run, Solver, Step
from .state import State

P = dict(rho=1.0, damp=1.0, omega=1.0, reach=3.0, new=3, b=1.0, verbose=0, inner=0.3)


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
        return ascend(State(problem, run.start), run)


def ascend(state: State, run: Run) -> Iterator[Step]:
    """Sweep the working set, and renew it whenever the sweeps have done most of what they can."""
    features, ridge, energy = state.features, state.regulariser.ridge, state.design.energy
    n = features.shape[0]
    spread = max(float(energy @ state.regulariser.inverse), 1e-300)
    size = min(float(state.form.cap.mean()), 10 / spread)
    stiffness = P["damp"] * ridge + P["rho"] * size * n * energy / state.U.shape[0] * 0.1
    metric = 1 / stiffness
    lag = 1 - ridge * metric
    X = features.source
    scaled = X * metric if not features.is_sparse else X.multiply(metric[None]).tocsr()
    Y = Features.trusted(scaled, features.rows).packed
    squares = np.empty(n)
    _squares(features.packed, metric, squares)
    squares = np.maximum(squares / P["omega"], 1e-12 / size)
    previous = state.U.copy("K")
    state.U += (state.V - ridge * state.U) * metric
    reach, sweeps = 1.0, 2
    while True:
        work = state.select(reach, P["new"])
        if P["verbose"]:
            print(
                state.iterations,
                f"{state.passes:.1f} gap {state.gap:.2e} reach {reach:.1e}",
                len(work),
                len(work.pairs.rows),
                np.count_nonzero(work.alpha),
            )
        state.moved = reach / P["reach"]
        yield state.step(work, work.alpha, due=state.gap <= run.tol)
        a, before = work.alpha.copy(), state.U.copy("K")
        scratch = np.empty((3, state.alpha.shape[1]))
        rows = len(work.pairs.rows)
        for _ in range(sweeps):
            change = state.U - previous
            previous = state.U.copy("K")
            state.U += lag * change
            _sweep(
                features.packed,
                Y,
                work.pairs,
                run.rng.permutation(rows),
                work.target,
                squares,
                a,
                state.U,
                work.scratch,
                work.zeros,
                *scratch,
            )
            state.iterations += 1
            state.passes += rows / n
            yield state.step(work, a)
        state.commit(work, a)
        reach = P["reach"] * state.movement(state.U - before)
        sweeps = min(max(2, int(state.iterations * P["inner"])), 30)
        if reach < 1e-15:
            return


@bare_kernel
def _squares(X: Rows, metric: Floats, squares: Floats) -> None:
    for i in range(len(squares)):
        squares[i] = row_square(X, i, metric)


@bare_kernel
def _sweep(
    X: Rows,
    Y: Rows,
    pairs: Pairs,
    order: Ints,
    target: Floats,
    squares: Floats,
    alpha: Floats,
    W: Floats,
    s: Floats,
    pull: Floats,
    z_space: Floats,
    a_space: Floats,
    spare: Floats,
) -> None:
    K = len(W)
    for r in order:
        first, m = pairs.starts[r], pairs.starts[r + 1] - pairs.starts[r]
        z, a, old = z_space[:m], a_space[:m], alpha[first : first + m]
        cap, top, q = pairs.cap[r], pairs.top[r], squares[pairs.rows[r]]
        contrast_scores(X, pairs, r, W, s, z)
        relative = pairs.plus[first] < K and pairs.minus[first] < K
        star = relative and m > 1 and (pairs.power == 1 or top >= m)
        star = star and pairs.plus[first] == pairs.plus[first + m - 1]
        if relative and not star:
            q *= pairs.class_starts[r + 1] - pairs.class_starts[r]
        mass, step = 0.0, 1 / q
        for j in range(m):
            z[j] = old[j] + (target[first + j] - z[j]) * step
            mass += old[j]
        t = proximal_step(z, cap, top, pairs.power, step, a)
        if star and (t == 0 or t < top * cap - mass):
            shrink = 1.0 if pairs.power == 1 else cap / (cap + step / 2)
            ceiling = cap if pairs.power == 1 else math.inf
            t = find_threshold(z, -mass, ceiling, 0.0, mass / shrink, 1 / shrink)
            for j in range(m):
                a[j] = shrink * min(max(z[j] - t, 0.0), ceiling)
        for j in range(m):
            z[j], old[j] = a[j] - old[j], a[j]
        add_pull(Y, pairs, r, z, pull, W)
