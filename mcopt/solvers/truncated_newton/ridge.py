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

from ...arrays import TINY, Floats, Ints
from ...problems import Problem
from ..design import Design
from ..linear_algebra import FLAT, Solve, column_dots, conjugate_gradients, dot, line_search
from ..outliers import SAMPLE, has_lone_outliers, row_lengths
from ..protocol import Iterate, Run, Step, trace
from . import preconditioners
from .losses import Binary, Risk, risk_at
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
PATIENCE = 4  # steps that do not halve the gap, after which rounding is to blame
PROGRESS = 3e-4  # unless they gain this share of the objective
REFUSALS = 3  # by the certificate, after which the same


def is_tall(problem: Problem, design: Design | None = None) -> bool:
    """Whether a class's block of the Hessian costs no more than a few products."""
    X = (design or problem).features
    n, d = X.shape[0], min(X.shape[1], problem.shape[1])
    return not X.is_sparse and d * d <= n * (8 if problem.binary else 1)


def steps(
    problem: Problem, run: Run, signs: Ints | None = None
) -> Generator[Step, None, Iterate | None]:
    """In singles if they may do, and then in doubles."""
    norms, cap = problem.features.norms, float(problem.risk.table.cap.max()) / problem.penalty.l2
    square, (low, high) = _usual_square(problem), SINGLE_RANGE
    sizes = square, float(norms.max()) ** 2, cap, problem.penalty.l2
    fits = SINGLE_NOISE * max(cap * square, 1.0) < run.tol and low < min(sizes) <= max(sizes) < high
    # Turning dense data would spread an outlier's cell over every column.
    rotate = problem.features.is_sparse or not has_lone_outliers(problem)
    start, last = run.start, None
    for number in (np.float32, np.float64)[not fits :]:
        last = Ridge(problem, Design.of(problem, rotate, number=number), start, last, signs)
        if (yield from last.steps(run.tol)):
            start = last.iterate()
    return start


class Ridge:
    """The weights `U`, d x K, and the risk at their scores. It counts on from an `earlier` one."""

    def __init__(
        self,
        problem: Problem,
        design: Design,
        start: Iterate | None,
        earlier: "Ridge | None",
        signs: Ints | None,
    ) -> None:
        self.n_scores, table = problem.shape[0], problem.risk.table  # of one problem
        K = self.n_scores if signs is None else signs.shape[1]
        self.design, self.l2 = design, problem.penalty.l2
        self.iterations: int = earlier.iterations if earlier else 0
        self.passes: float = earlier.passes if earlier else 0.0
        self.X = X = Products(design.features.as_held, K)
        number = X.X.dtype.type
        self.ridge = (self.l2 * design.ridge).astype(number)
        self.U = np.zeros((len(self.ridge), K), number)
        self.solve: Solve | None = None
        if start is None:
            scores, self.stages = np.zeros((len(table.cap), K), number), _tempered(problem)
            if design.principal:
                mass = float(table.cap.sum()) / max(self.n_scores, 4)
                self.solve = preconditioners.at_zero(design.energy, mass, self.ridge)
        else:
            self.U += design.inward(start.coef, start.intercept).T
            self.U -= self.U.mean(axis=1, keepdims=True) * (self.n_scores > 1)
            scores, self.stages = X.apply(self.U), [table.cap]
        self.risk = risk_at(table._replace(cap=self.stages.pop()), scores, signs)
        self.built = -math.inf
        self.precondition = partial(preconditioners.about_means, X)
        if is_tall(problem, design):
            whitening = 1 / (design.energy + self.ridge / table.cap.sum())
            leverage = X.squares @ whitening.astype(number) + np.finfo(number).tiny
            self.precondition = partial(preconditioners.by_blocks, X.X, leverage)

    def iterate(self) -> Iterate:
        """The point in the user's units."""
        return Iterate(*self.design.outward(self.U.T.astype(np.float64)), self.risk.multipliers())

    def steps(self, aim: float) -> Generator[Step, None, bool]:
        """Until the gap stands still. Returns whether the point is still finite."""
        risk, best, idle, refusals, share = self.risk, math.inf, 0, 0, 1.0
        lowest = math.inf  # of the objective in this stage: rounding can promise gains for ever
        while idle < PATIENCE and refusals < REFUSALS:
            if self.stages and share < SETTLED:
                risk.cap.ravel()[:], best, lowest, idle = self.stages.pop(), math.inf, math.inf, 0
                risk.try_step(risk.scores, 0.0)
                risk.accept()
            residual, primal, gap = self._measure()
            trace("newton", self.iterations, gap=gap, passes=self.passes, stages=len(self.stages))
            if not math.isfinite(gap):
                return False
            met = gap <= aim and not self.stages
            yield Step(self.iterations, self.passes, self.iterate, met, met)
            if met:
                aim, refusals = AIM * gap, refusals + 1
            idle = 0 if gap < best / 2 or primal < lowest * (1 - PROGRESS) else idle + 1
            best, lowest = min(best, gap), min(lowest, primal)
            wanted = 1.0 if self.stages else max(math.sqrt(share), AIM * aim / (gap + TINY))
            with np.errstate(all="ignore"):
                if not (decrease := self._step(residual, min(ROUGHEST, wanted))):
                    break
            self.iterations, share = self.iterations + 1, decrease / primal
        return True

    def _measure(self) -> tuple[Floats, float, float]:
        """The negative gradient, the objective, and about the gap: of several, the worst."""
        risk, pulled = self.risk, self.ridge[:, None] * self.U
        residual, self.passes = self.X.adjoint(risk.pull) - pulled, self.passes + 1
        primal, last = risk.value + dot(self.U, pulled) / 2 + TINY, residual[-1]
        if not (isinstance(risk, Binary) and self.X.K > 1):
            return residual, primal, self._gap(dot(residual, residual), dot(last, last), primal)
        own = risk.values() + column_dots(self.U, pulled) / 2 + TINY
        return residual, primal, self._gap(column_dots(residual, residual), last**2, own).max()

    def _gap(self, squares: Any, net: Any, primal: Any) -> Any:
        """Balancing a free intercept moves the pull by about its residual times a row."""
        design, net = self.design, net * self.design.free
        squares = squares + net * (float(design.energy @ design.ridge) - 1)
        return (squares / self.l2 + net * self.n_scores / primal) / 2 / primal

    def _hessian(self, W: Floats) -> Floats:
        product, self.passes = self.X.through(self.risk.curve, W), self.passes + 1
        product += self.ridge[:, None] * W
        return product

    def _step(self, residual: Floats, reduction: float) -> float:
        """Take a Newton step, and return its predicted decrease; or 0 if rounding has ruined it."""
        if self.solve is None or (self.iterations and self.passes - self.built > STALE):
            self.solve = self.precondition(self.risk.curvature, self.ridge, self.n_scores > 1)
            self.built = self.passes
        direction = conjugate_gradients(self._hessian, residual, self.solve, reduction)
        if not 0 < (decrease := dot(residual, direction)) < math.inf:
            return 0.0
        pulled = self.ridge[:, None] * direction
        penalty = dot(self.U, pulled), dot(direction, pulled)
        self.U += _search(self.risk, self.X.apply(direction), *penalty, decrease) * direction
        return decrease


def _tempered(problem: Problem) -> list[Floats]:
    """The caps of each stage, last first. A row far longer than most comes in by degrees.

    Any step throws such a row far to one side, where its loss is straight and Newton's model blind.
    But outliers that contest a column hold each other back, if they count in full from the start.
    """
    cap, squares = problem.risk.table.cap, problem.features.norms**2
    if (lengths := row_lengths(problem.features)).max() > 1 and not has_lone_outliers(problem):
        squares = np.where(lengths > 1, 0.0, squares)
    stages, most = [cap], LONG * _usual_square(problem) + 1 / cap.max()
    while most < squares.max():
        stages.insert(1, cap * (most / np.maximum(squares, most)))
        most *= TEMPERING ** len(stages)
    return stages


def _usual_square(problem: Problem) -> float:
    norms = problem.features.norms
    sample = np.sort(norms[:: len(norms) // SAMPLE + 1])
    return float(sample[len(sample) // 2]) ** 2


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
