"""Binary SVMs that differ only in their labels, as the columns of a decomposition do.

On small data a driver, a certificate and their products would cost each column more than its
steps. So each is solved unproven, and a block of them is then proved at once (`proofs/columns`).
Any that this leaves short of `tol` goes on through `solve`, which knows what else to try. Squared
hinges on tall data also take their Newton steps together, with one product for all.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiled.compiler import inline, kernel
from ..compiled.proximal import FULL
from ..compiled.threads import own_threads
from ..problems import Problem
from ..proofs import columns
from . import truncated_newton
from .certifying.intercept import along_one_score
from .clock import Clock
from .newton import Newton
from .newton.method import is_small
from .protocol import Iterate, Run, Step
from .solution import Kept, Solution
from .solving import solve

MOST_ITERATIONS, MOST_PASSES = 2000, 300  # without a certificate; few ordinary columns need more
USEFUL = 0.1  # the gap within which a column that is short makes a good start


class Effort(NamedTuple):
    """Who found a column's answer, and with how much work."""

    solver: str
    iterations: int
    passes: float


class Found(NamedTuple):
    """A line of each for every column, and nothing proved."""

    coef: Floats
    intercept: Floats
    multipliers: Floats
    efforts: list[Effort]


@own_threads()
def solve_columns(
    shared: Problem,
    signs: Ints,
    alone: Callable[[int], Problem],
    together: bool,
    tol: float,
    seed: int,
) -> list[Solution]:
    """The solutions of `shared` under each line of `signs`, where 0 leaves a row out.

    `shared` is a hinge or its square, with a finite C and the default penalty. `alone(s)` states
    column s's own problem. Those that `share_steps` may go `together`.
    """
    clock, X, rows, table = Clock(), shared.features, shared.rows, shared.risk.table
    used, free = np.flatnonzero(signs.any(axis=0)), shared.intercept == "free"
    if len(used) < len(rows):
        X, rows, signs, table = X.take(used), rows[used], signs.take(used, 1), table.part(used)
    if together:
        W, b, a, efforts = _found_together(shared, signs, tol, seed)
    else:
        W, b, a, efforts = _found(alone, signs, tol, seed)
    scores, pull = columns.products(X, W), np.empty_like(a)
    _repair(signs, table.cap, table.power, free, scores, b, a, pull)
    proved = columns.bounds(X, signs, table.cap, table.power, shared.intercept, W, b, scores, pull)
    solutions, seconds = [], clock.seconds() / len(signs)
    for s, (primal, dual) in enumerate(proved.tolist()):
        own = slice(None) if signs[s].all() else np.flatnonzero(signs[s])
        solver, iterations, passes = efforts[s]
        kept = Kept(rows[own], shared.n_given, a[s, own], scores[s, own])
        point, effort = (W[s : s + 1], b[s : s + 1]), (solver, iterations, seconds, passes)
        solution = Solution.of_column(point, (primal, dual), tol, kept, effort)
        if not solution.gap <= tol:
            start = solution if solution.gap < USEFUL else None
            solution = solve(alone(s), tol=tol, seed=seed, warm_start=start, warn=False)
        solutions.append(solution)
    return solutions


def share_steps(shared: Problem, signs: Ints) -> bool:
    """Whether all the columns have all the rows, and a method that works on whole arrays."""
    return truncated_newton.suits(shared) and bool(signs.all())


def _found_together(shared: Problem, signs: Ints, tol: float, seed: int) -> Found:
    steps = truncated_newton.steps(shared, _run(tol, seed), is_small(shared), signs.T)
    (coef, intercept, a), effort = _last(steps)
    coef, intercept, a = (np.ascontiguousarray(part, float) for part in (coef, intercept, a.T))
    return Found(coef, intercept, a, [effort] * len(signs))


def _found(alone: Callable[[int], Problem], signs: Ints, tol: float, seed: int) -> Found:
    points, a, efforts = [], np.zeros(signs.shape), []
    for s in range(len(signs)):
        problem, start = alone(s), None
        if problem.intercept == "free":  # most of a column's rows may be on one side
            mean = 2 * (problem.weights @ problem.labels) / problem.weights.sum() - 1
            start = Iterate(np.zeros(problem.shape), np.array([mean]))
        point, effort = _last(Newton(handover=0.0).steps(problem, _run(tol, seed, start)))
        a[s, signs[s] != 0] = np.ravel(point.multipliers)
        points.append(point[:2])
        efforts.append(effort)
    coef, intercept = map(np.concatenate, zip(*points, strict=True))
    return Found(np.ascontiguousarray(coef), intercept, a, efforts)


def _run(tol: float, seed: int, start: Iterate | None = None) -> Run:
    return Run(tol, MOST_ITERATIONS, lambda: math.inf, np.random.default_rng(seed), start, False)


def _last(steps: Iterator[Step]) -> tuple[Iterate, Effort]:
    for step in steps:
        if step.converged or step.iterations >= MOST_ITERATIONS or step.passes > MOST_PASSES:
            break
    return step.iterate(), Effort(step.solver or "newton", step.iterations, step.passes)


@kernel
def _repair(
    signs: Ints,
    cap: Floats,
    power: int,
    free: bool,
    scores: Floats,
    b: Floats,
    a: Floats,
    pull: Floats,
) -> None:
    """Make the multipliers feasible and balanced, and apply the rule for a free intercept."""
    own, kinks, caps = np.empty(len(cap)), np.empty(len(cap)), np.empty(len(cap))
    for s in range(len(a)):
        total = moment = 0.0
        for i in range(len(cap)):
            sign, most = signs[s, i], cap[i] if power == 1 else math.inf
            a[s, i] = min(a[s, i], most) if a[s, i] > 0 else 0.0
            own[i], kinks[i], caps[i] = sign, sign - scores[s, i], cap[i] * (sign != 0)
            total, moment = total + caps[i], moment + caps[i] * scores[s, i]
        if free and power == 1:
            b[s] = along_one_score(own, kinks, a[s], caps, -moment / total, b[s])
            _balance(own, a[s], cap, FULL)  # first along the kinks, where it costs the bound least
        if free:
            _balance(own, a[s], cap, math.inf)
        for i in range(len(cap)):
            pull[s, i] = own[i] * a[s, i]


@inline
def _balance(signs: Floats, a: Floats, cap: Floats, most: float) -> None:
    """Take the net pull from the heavier side's multipliers that fill less than `most` of a cap."""
    net = spare = 0.0
    for i in range(len(a)):
        net += signs[i] * a[i]
    for i in range(len(a)):
        spare += a[i] * ((signs[i] * net > 0) & (a[i] < most * cap[i]))
    kept = max(1 - abs(net) / spare, 0.0) if spare else 1.0
    for i in range(len(a)):
        a[i] *= kept if (signs[i] * net > 0) & (a[i] < most * cap[i]) else 1.0
