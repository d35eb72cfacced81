"""Semismooth Newton on the augmented Lagrangian.

Each outer step takes a proximal step of size sigma on the multipliers, by minimising

    penalty(W) + sum_i max_a { a . v_i(W) - conjugate(a) - |a - alpha_i|^2 / (2 sigma) }

which is smooth and piecewise quadratic in W. Sigma grows, and the steps converge superlinearly.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..kernels import terms
from ..kernels.compiler import bare_kernel
from ..kernels.pairs import Pairs
from ..kernels.proximal import proximal_slope, proximal_step
from ..kernels.rows import Floats
from ..kernels.terms import LOGISTIC
from ..problems import Problem
from ..problems.contrasts import Contrasts
from ..problems.penalties import Penalty
from .coordinate import Coordinate, ascend
from .face import Face
from .newton_system import newton_direction
from .protocol import Run, Solver, Step
from .state import State

P = dict(warm=10, kappa=1.0, grow=4.0, eta=0.1, reach=3.0, new=4, verbose=0, ls=0.1, g=1.0)
SMALL = 20_000


@dataclass(frozen=True)
class Newton(Solver):
    """Semismooth Newton, for every named loss."""

    def default_max_iter(self, problem: Problem) -> int:
        """Far more steps than any problem has been seen to need."""
        return 5000

    def refusal(self, problem: Problem) -> str | None:
        """It needs the loss and the penalty in closed form."""
        if not isinstance(problem.risk, Contrasts):
            return "a custom loss"
        if not isinstance(problem.penalty, Penalty):
            return "a custom penalty"
        return "side constraints" if problem.constraints else None

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each step is a Newton step, after a few passes of coordinate ascent."""
        state = State(problem, run.start)
        state.moved = 0.3
        if Coordinate().refusal(problem) is None and run.start is None:
            for step in ascend(state, run):
                yield step._replace(due=False, polishing=True)
                if state.iterations >= P["warm"] and step.iterate().multipliers is state.alpha:
                    break
        yield from descend(state, run)


def descend(state: State, run: Run) -> Iterator[Step]:
    """The outer steps."""
    problem, regulariser, n = state.problem, state.regulariser, state.features.shape[0]
    relative = getattr(problem.loss, "margin", None) == "relative"
    polish = state.alpha.size * state.U.shape[1] <= SMALL
    moved = min(max(state.moved, 1e-3), 1.0)
    support = state.alpha[state.alpha > 0]
    typical = support.mean() if len(support) else min(state.form.cap.mean(), 1.0)
    sigma = P["kappa"] * typical / moved
    ceiling = sigma * 1e7
    best, stalled, reach = math.inf, 0, P["reach"] * moved
    while True:
        work = state.select(reach, P["new"])
        stalled = stalled + 1 if state.gap > 0.9 * best and (moved < 1e-9) else 0
        best = min(best, state.gap)
        done = state.gap <= run.tol and (not polish or moved < 1e-10)
        if P["verbose"]:
            print(
                f"it {state.iterations} gap {state.gap:.2e} sigma {sigma:.2g} reach {reach:.1e} pairs {len(work)} rows {len(work.pairs.rows)}"
            )
        due = done or (problem.hard and state.gap == math.inf)
        yield state.step(work, work.alpha, due, polish and not done)
        if stalled >= 3:
            return
        regulariser.renew(state.U, sigma)
        before, v = state.U.copy("K"), work.v
        a, slope, share = np.empty((3, len(work)))
        guess = work.alpha.copy()
        space, none = np.empty(state.alpha.shape[1]), np.empty(0)
        _respond(work.pairs, work.alpha, v, v, 0.0, sigma, a, guess, slope, share, space)
        for inner in range(1, 40):
            change = a - work.alpha
            residual = work.add_pull(change, state.V - regulariser.gradient(state.U))
            face = Face(work, slope, share)
            direction = newton_direction(face, regulariser.curvature(state.U), residual, relative)
            decrease = float(np.einsum("kj,kj->", residual, direction))
            if not decrease > 0:
                break
            dv = work.times(direction)
            bend, base = regulariser.slope_along(state.U, direction), decrease - a @ dv

            def derivative(t: float) -> float:
                pulled = _respond(work.pairs, work.alpha, v, dv, t, sigma, a, none, none, none, space)
                return bend(t) - base - pulled

            full = np.empty_like(a)
            _predict(work.pairs, a, slope, share, dv, full)
            t = _line_search(derivative, decrease)
            g = max(t, P["g"])
            guess += g * (full - guess)
            _respond(work.pairs, work.alpha, v, dv, t, sigma, a, guess, slope, share, space)
            v = v - t * dv
            state.U += t * direction
            state.iterations += 1
            state.passes += len(work.pairs.rows) / n
            change = a - work.alpha
            if P["verbose"] > 1:
                print(
                    f"     t {t:.3f} rank {face.rank} edges {face.n_edges} dec {decrease:.2e} prox {change @ change / sigma:.2e}"
                )
            yield state.step(work, a, polishing=polish)
            if decrease <= P["eta"] * (change @ change) / sigma or state.form.power == LOGISTIC:
                break
            if state.movement(t * direction) < 1e-14:
                break
        state.commit(work, a)
        moved = state.movement(state.U - before)
        reach = max(P["reach"] * moved, reach / 4)
        sigma = min(sigma * (P["grow"] if inner < 10 else 1.5), ceiling)


def _line_search(derivative: Callable[[float], float], decrease: float) -> float:
    """A step where the derivative, which starts at `-decrease` and rises, is near zero."""
    low, at_low, high, at_high, t = 0.0, -decrease, math.inf, 0.0, 1.0
    for _ in range(40):
        value = derivative(t)
        if abs(value) <= P["ls"] * decrease or (value < 0 and high == math.inf):
            return t
        if value < 0:
            low, at_low = t, value
        else:
            high, at_high = t, value
        t = low + (high - low) * min(max(at_low / (at_low - at_high), 0.1), 0.9)
    return low


@bare_kernel
def _respond(
    pairs: Pairs,
    alpha: Floats,
    v: Floats,
    dv: Floats,
    t: float,
    sigma: float,
    a: Floats,
    guess: Floats,
    slope: Floats,
    share: Floats,
    space: Floats,
) -> float:
    """The multipliers at the violations `v - t dv`, and their derivative if `slope` has room.

    Returns `a . dv`.
    """
    pulled = 0.0
    for r in range(len(pairs.rows)):
        lo, hi, cap = pairs.starts[r], pairs.starts[r + 1], pairs.cap[r]
        z, own = space[: hi - lo], a[lo:hi]
        if pairs.power == LOGISTIC:
            for p in range(lo, hi):
                z[p - lo] = v[p] - t * dv[p]
            terms.loss(z, 1, LOGISTIC, own)
            for p in range(lo, hi):
                a[p] *= cap
                if len(slope):
                    slope[p], share[p] = a[p], a[p] / math.sqrt(cap)
        else:
            for p in range(lo, hi):
                z[p - lo] = alpha[p] + sigma * (v[p] - t * dv[p])
            top, power = pairs.top[r], pairs.power
            threshold = proximal_step(z, cap, top, power, sigma, own)
            if len(slope):
                proximal_slope(
                    z, own, guess[lo:hi], threshold, cap, top, power, sigma, slope[lo:hi], share[lo:hi]
                )
                root = math.sqrt(sigma)
                for p in range(lo, hi):
                    slope[p] *= sigma
                    share[p] *= root
        for p in range(lo, hi):
            pulled += a[p] * dv[p]
    return pulled


@bare_kernel
def _predict(pairs: Pairs, a: Floats, slope: Floats, share: Floats, dv: Floats, out: Floats) -> None:
    """The multipliers that the linear model expects after a full step, within their bounds."""
    for r in range(len(pairs.rows)):
        common = 0.0
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            common += share[p] * dv[p]
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            out[p] = min(max(a[p] - slope[p] * dv[p] + share[p] * common, 0.0), pairs.cap[r])
