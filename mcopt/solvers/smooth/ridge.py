"""Truncated Newton under a square.

The gap is `|gradient|^2 / (2 l2)` if the multipliers are the slopes at the true scores. An error e
in the scores adds only about `e^2`, so all of this can run in single precision, unless C times the
rows' squared length magnifies the noise in the gradient.
"""

import math
from collections.abc import Generator
from functools import partial
from typing import Any

import numpy as np

from ...arrays import TINY, Floats
from ...problems import Problem
from ..design import Design
from ..linear_algebra import FLAT, conjugate_gradients, dot, line_search
from ..outliers import row_lengths
from ..protocol import Iterate, Run, Step, trace
from . import preconditioners
from .losses import Risk, risk_at
from .products import Products

SINGLE_NOISE = 3e-11  # the gap that rounding to singles may leave, for each unit of `C |x|^2`
SINGLE_RANGE = 1e-10, 1e10  # of C and of `|x|^2`, so that no product leaves the range of singles
ROUGHEST = 0.05  # the least that conjugate gradients reduce the residual's square by
STALE = 5  # products, after which a preconditioner is worth its cost again
LONG = 4.0  # times the usual square, from which a row's cap starts lower
TEMPERING = 3.0  # the k-th stage raises such caps by this to the power k + 1
SETTLED = 0.02  # a stage ends with a step that gains less than this share of the objective
AIM = 0.3  # of `tol`, for the last step
STRIDE, LONGEST = 1.5, 8.0  # a step that is still descending grows by this, up to this
PATIENCE = 4  # full steps without a better gap, after which rounding is to blame
REFUSALS = 3  # by the certificate, after which the same


def is_tall(problem: Problem) -> bool:
    """Whether a class's block of the Hessian costs no more than a few products."""
    n, d = problem.features.shape
    return not problem.features.is_sparse and d * d <= n * (8 if problem.binary else 1)


def steps(problem: Problem, run: Run) -> Generator[Step, None, Iterate | None]:
    """In singles if they may do, and then in doubles."""
    norms, cap = problem.features.norms, float(problem.risk.table.cap.max()) / problem.penalty.l2
    square, (low, high) = float(np.median(norms[:: len(norms) // 64 + 1])) ** 2, SINGLE_RANGE
    sizes = square, float(norms.max()) ** 2, cap, problem.penalty.l2
    fits = SINGLE_NOISE * max(cap * square, 1.0) < run.tol and low < min(sizes) <= max(sizes) < high
    has_no_outlier = row_lengths(problem.features).max() == 1  # or turning would spread its cell
    start, counts = run.start, (0, 0.0)
    for number in (np.float32, np.float64)[not fits :]:
        design = Design.of(problem, rotate=has_no_outlier, number=number)
        start, counts = yield from _newton(problem, design, run._replace(start=start), *counts)
    return start


def _newton(
    problem: Problem, design: Design, run: Run, iterations: int, passes: float
) -> Generator[Step, None, tuple[Iterate | None, tuple[int, float]]]:
    X, l2, K = (
        Products(design.features.as_held, problem.shape[0]),
        problem.penalty.l2,
        problem.shape[0],
    )
    number = X.X.dtype.type
    ridge, U = (l2 * design.ridge).astype(number), np.zeros((len(design.ridge), K), number)
    if run.start is None:
        scores = np.zeros((X.X.shape[0], K), number)
    else:
        U += design.inward(run.start.coef, run.start.intercept).T
        U -= U.mean(axis=1, keepdims=True) * (K > 1)
        scores = X.apply(U)
    stages, table = _tempered(problem, run.start is None), problem.risk.table
    risk = risk_at(table._replace(cap=stages.pop()), scores)
    spread = float(design.energy @ design.ridge)
    if is_tall(problem) and not X.is_sparse:
        whitening = (1 / (design.energy + ridge / problem.risk.table.cap.sum())).astype(number)
        leverage = X.squares @ whitening + np.finfo(number).tiny
        precondition = partial(preconditioners.by_blocks, X.X, leverage)
    else:
        precondition = partial(preconditioners.about_means, X)

    def iterate() -> Iterate:
        return Iterate(*design.outward(U.T.astype(np.float64)), risk.multipliers())

    def hessian(W: Floats) -> Floats:
        nonlocal passes
        product, passes = X.through(risk.curve, W), passes + 1
        product += ridge[:, None] * W
        return product

    solve, built = None, passes
    if run.start is None and design.principal:
        mass = float(problem.risk.table.cap.sum()) / max(K, 4)
        solve, built = preconditioners.at_zero(design.energy, mass, ridge), -math.inf
    aim, best, idle, refusals, share = run.tol, math.inf, 0, 0, 1.0
    while idle < PATIENCE and refusals < REFUSALS:
        if stages and share < SETTLED:
            risk.cap.ravel()[:], best, idle = stages.pop(), math.inf, 0
            risk.try_step(risk.scores, 0.0)
            risk.accept()
        pulled = ridge[:, None] * U
        residual, passes = X.adjoint(risk.pull) - pulled, passes + 1
        primal = risk.value + dot(U, pulled) / 2 + TINY
        # Balancing a free intercept moves the pull by about its residual times a row.
        net = dot(residual[-1], residual[-1]) * design.free
        gap = ((dot(residual, residual) + net * (spread - 1)) / l2 + net * K / primal) / 2 / primal
        trace(
            "newton",
            iterations,
            gap=gap,
            passes=passes,
            precision=number.__name__,
            stages=len(stages),
            primal=primal,
        )
        if not math.isfinite(gap):
            return run.start, (iterations, passes)
        yield Step(iterations, passes, iterate, met := gap <= aim and not stages, met)
        if met:
            aim, refusals = AIM * gap, refusals + 1
        idle, best = 0 if gap < best / 2 or share > 1e-3 else idle + 1, min(best, gap)
        reduction = max(min(ROUGHEST, math.sqrt(share)), min(AIM * aim / (gap + TINY), ROUGHEST))
        with np.errstate(all="ignore"):
            if solve is None or (U.any() and passes - built > STALE):
                solve, built = precondition(risk.curvature, ridge, K > 1), passes
            direction = conjugate_gradients(hessian, residual, solve, reduction)
            if not 0 < (decrease := dot(residual, direction)) < math.inf:
                break
            penalty = dot(pulled, direction), dot(direction, ridge[:, None] * direction)
            U += _search(risk, X.apply(direction), *penalty, decrease) * direction
        iterations, share = iterations + 1, decrease / primal
    return iterate(), (iterations, passes)


def _tempered(problem: Problem, is_cold: bool) -> list[Floats]:
    """The caps of each stage, last first. A row far longer than most comes in by degrees.

    Any step throws such a row far to one side, where its loss is straight and Newton's model blind.
    """
    cap, squares = problem.risk.table.cap, problem.features.norms**2
    stages, most = (
        [cap],
        LONG * float(np.median(squares[:: len(squares) // 64 + 1])) + 1 / cap.max(),
    )
    while is_cold and most < squares.max():
        stages.insert(1, cap * np.minimum(most / squares, 1.0))
        most *= TEMPERING ** len(stages)
    return stages


def _search(risk: Risk, change: Any, slope: float, bend: float, decrease: float) -> float:
    """Move the risk along a change of the scores, given the penalty's parabola. Returns how far."""
    tried = math.nan, math.nan

    def derivative(t: float) -> float:
        nonlocal tried
        if t != tried[0]:
            tried = t, risk.try_step(change, t) + slope + t * bend
        return tried[1]

    reach = 1.0  # far from the optimum an exponential is flatter than its parabola
    while derivative(reach) < -FLAT * decrease and reach < LONGEST:
        reach *= STRIDE
    length = reach * line_search(lambda t: derivative(reach * t), decrease)
    derivative(length)
    risk.accept()
    return length
