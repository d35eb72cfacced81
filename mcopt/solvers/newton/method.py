"""The outer and the inner loop of Newton's method."""

import copy
import math
from collections.abc import Generator, Iterator
from functools import partial

from ...arrays import EPSILON, HUGE, Floats
from ...compiled.table import LOGISTIC
from ...problems import Problem
from ..ascent import ascent_for
from ..ascent.splitting import NormAscent
from ..linear_algebra import LARGEST_FACTOR, dot, line_search
from ..penalty_models import proximal_model
from ..protocol import Iterate, Run, Step, trace
from ..state import State
from ..truncated_newton import has_leverage
from .handover import Handover
from .proximal_map import ProximalMap
from .step_size import StepSize, typical
from .system import newton_direction
from .working_set import WorkingSet

SMALL = 10_000  # up to this size of Kesler's matrix, polishing to the last digit costs nothing
MOST_POLISH = 8  # outer steps past the goal
FINEST_GAP = 1e-12  # that the estimate can show
ROUGH_GAP = 0.3  # of a start that leaves out side constraints, or part of a quadratic
STILL = 1e-10  # scores that move by less have converged
SAFETY = 1.5  # the working set's reach, in units of the last move
FIRST_MOVES = 1e-4, 1.0  # the range of that move at the start; a margin is 1
SLOWING = 8  # a move counts as at least the last over this, since one short step may be chance
INNER_SHARE = 0.2  # a subproblem is solved once what is left is this share of the outer step
MOST_INNER = 40  # Newton steps on one subproblem; more means that sigma is too large


def is_small(problem: Problem) -> bool:
    """Whether it is sure to be polished to the last digit."""
    return math.prod(problem.risk.shape) * problem.shape[1] <= SMALL


def steps(problem: Problem, run: Run, handover: float) -> Iterator[Step]:
    """Coordinate ascent while it pays, and then Newton's method."""
    is_wide = math.prod(problem.shape) > LARGEST_FACTOR and problem.risk.table.power != LOGISTIC
    if is_wide and (model := proximal_model(problem)):
        split = NormAscent(State(problem, run.start, model), run)
        while not split.epoch.stalled:
            yield split.advance()
        return
    state = State(problem, run.start)
    small = math.prod(problem.risk.shape) * state.U.shape[1] <= SMALL
    if state.table.power != LOGISTIC or has_leverage(problem):
        named = state.model.is_named  # or else ascent solves a simpler problem, for a start
        has_norm = bool(state.model.penalty.l1)
        ascent = ascent_for(state, run, polishing=small or not named)
        rule = Handover(ascent, max(handover, STILL * small * has_norm) if named else ROUGH_GAP)
        while not rule.due():
            step = ascent.advance()
            yield step._replace(solver="") if handover else step
        if small and named and ascent.epoch.stalled and state.progress.gap <= FINEST_GAP:
            yield step._replace(due=True, converged=True, polishing=False)
        ascent.finish()
        if not named:
            state.progress.moved = FIRST_MOVES[1]
        if small:
            state.adopt(state.multipliers())
    yield from _outer_loop(state, max(run.tol, FINEST_GAP), polish=small)


def _outer_loop(state: State, tol: float, polish: bool) -> Iterator[Step]:
    """Proximal steps on the multipliers. To `polish` is to go on until the weights stand still."""
    progress, moved, times_met, banked = state.progress, math.inf, 0, None
    progress.moved = min(max(progress.moved, FIRST_MOVES[0]), FIRST_MOVES[1])
    progress.safety, progress.wide_reach = SAFETY, 0.0
    state.unshrink()
    size = StepSize(typical(state.alpha) or min(float(state.table.cap.mean()), 1.0), progress.moved)
    state.model.start(state.V, size.usual)
    while True:
        work = WorkingSet(state)
        met = progress.gap <= tol
        times_met += met
        polishing = polish and moved > STILL and times_met < MOST_POLISH
        converged = (met or (size.is_stagnant and moved <= STILL)) and not polishing
        if met and polishing and times_met == 1:  # polishing may lose to rounding what is met now
            banked = copy.deepcopy(state.step(due=True).iterate())
        yield state.step(converged=converged, polishing=polishing)
        if converged:  # the certificate disagreed, perhaps since rounding has built up in V
            if banked is not None:
                yield Step(progress.iterations, progress.passes, partial(Iterate, *banked))
                banked = None
            state.adopt(state.multipliers())
            work = WorkingSet(state)
        if not size.review(progress.gap, typical(work.alpha), still=moved <= STILL):
            return

        state.model.renew(state.U, size.sigma)
        before, proximal = state.U.copy("K"), ProximalMap(work, size.sigma)
        first = progress.iterations
        solved = yield from _inner_loop(state, proximal, EPSILON if polish else tol, polishing)
        moved = state.movement(state.U - before)
        if solved:
            state.alpha[work.places] = proximal.a
            work.add_pull(proximal.a - work.alpha, state.V)
            size.grow(progress.iterations - first)
            if moved > SAFETY * progress.moved:
                size.widen(moved)
            progress.moved = max(moved, progress.moved / SLOWING)
        else:  # multipliers from an unsolved subproblem can be worse than none
            progress.moved = max(min(moved, 1.0), progress.moved)
            size.back_off()


def _inner_loop(
    state: State, proximal: ProximalMap, tol: float, polishing: bool
) -> Generator[Step, None, bool]:
    """Newton steps on one subproblem. Returns whether it was solved."""
    model, work, U, progress = state.model, proximal.work, state.U, state.progress
    a, alpha = proximal.a, work.alpha
    for _ in range(MOST_INNER):
        residual = work.add_pull(a - alpha, state.V - model.gradient(U))
        direction, method = newton_direction(
            proximal.hessian(), model.curvature(U), residual, state
        )
        decrease = dot(residual, direction)
        if not decrease > 0:  # it is at the minimum, or rounding has ruined the direction
            return decrease >= -50 * EPSILON * min(progress.primal, HUGE**3)
        length = _step_along(state, proximal, direction, decrease)
        progress.iterations += 1
        progress.passes += len(work.pairs.rows) / len(state.table.cap)
        trace(
            "newton", progress.iterations, gap=progress.gap, rows=progress.entries, pairs=len(work),
            sigma=proximal.sigma, step=length, linear_solver=method,
        )  # fmt: skip
        yield state.step(a, polishing=polishing)
        outer_step = model.progress(U) + proximal.progress()
        has_outer = outer_step or state.table.power != LOGISTIC
        enough = INNER_SHARE * outer_step if has_outer else tol * progress.primal
        if decrease <= enough or length * state.movement(direction) < 4 * EPSILON:
            return True
    return False


def _step_along(state: State, proximal: ProximalMap, direction: Floats, decrease: float) -> float:
    """Move the weights, and the multipliers with them, by a line search. Returns its length."""
    dv = proximal.work.times(direction)
    bend, base = state.model.slope_along(state.U, direction), decrease - float(proximal.a @ dv)
    proximal.expect(dv)
    # The full step is usual, so it is linearised while it is being tried.
    length = line_search(lambda s: bend(s) - base - proximal.pulled(dv, s, s == 1), decrease)
    if length != 1:
        proximal.pulled(dv, length, linearise=True)
    proximal.v = proximal.v - length * dv
    state.U += length * direction
    return length
