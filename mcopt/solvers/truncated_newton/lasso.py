"""Proximal Newton under L1, with or without a square.

Each step works on the weights that are not zero, and on the few whose pull most exceeds the norm's.
"""

import math
from collections.abc import Generator

import numpy as np

from ...arrays import EPSILON, HUGE, TINY, Floats
from ...problems import Problem
from ..design import Design
from ..linear_algebra import dot
from ..protocol import Iterate, Run, Step, trace
from .descent import Descent
from .losses import Binary, risk_at
from .model import Model
from .products import Products

FIRST_WEIGHTS = 200  # admitted at first; later steps at most double them
ROUGHEST = 0.1  # the least that a step reduces its model's worst violation by
AIM = 0.3  # of `tol`, for the last step
SUFFICIENT = 0.01  # the share of the predicted decrease that a step must bring
HALVINGS = 30
CAUTION = 0.1  # the damping's factor: after a poor step, and at once where columns have few rows
POOR, GOOD = 0.25, 0.5  # shares of the predicted decrease, outside which that doubles or halves
# After a step that gains this share of the objective, all weights grow, if by as much as this.
SETTLED, LEAST_GROWTH = 1e-3, 0.02
PATIENCE = 8  # steps that improve neither the gap nor the objective
PROGRESS = 1e-3  # of the gap's square: a step that gains less creeps, as between collinear columns
REFUSALS = 3  # by the certificate, after which rounding is to blame


def steps(problem: Problem, run: Run) -> Generator[Step, None, Iterate | None]:
    """Each is a Newton step."""
    design, K, penalty = Design.of(problem), problem.shape[0], problem.penalty
    X, inside = Products(design.features.matrix, K), slice(-1 if design.free else None)
    l1, l2 = (size * design.ridge[:, None] for size in (penalty.l1, penalty.l2))
    n, largest = X.X.shape[0], math.sqrt(design.energy[inside].max())
    U, scores = np.zeros((len(l1), K)), np.zeros((n, K))
    if run.start is not None:
        U += design.inward(run.start.coef, run.start.intercept).T
        scores = X.apply(U)
    risk = risk_at(problem.risk.table, scores)
    descent, caution = Descent(X), CAUTION * X.is_sparse
    entries = np.sqrt(design.energy * n / np.maximum(descent.lengths, 1))  # a column's usual one

    def iterate() -> Iterate:
        return Iterate(*design.outward(U.T), risk.multipliers())

    aim, best, idle, refusals, iterations = run.tol, math.inf, 0, 0, 0
    while idle < PATIENCE and refusals < REFUSALS:
        V = X.adjoint(risk.pull)
        sizes, held = np.abs(V), np.flatnonzero(U)
        norm = penalty.value(U[inside])
        # Balancing a free intercept moves each pull by about its own times a feature.
        doubt = float(sizes[-1].max()) * largest * design.free
        primal = risk.value + norm + TINY
        gap = _gap(problem, U[inside], V[inside], sizes[inside], doubt, norm, risk.value) / primal
        if design.free:
            gap += dot(V[-1], V[-1]) * K / primal**2
        trace("newton", iterations, gap=gap, weights=len(held))
        if not math.isfinite(gap):
            return run.start
        yield Step(iterations, iterations + descent.passes, iterate, gap <= aim, gap <= aim)
        if gap <= aim:
            aim, refusals = AIM * gap, refusals + 1

        excess = (sizes - l1).ravel()
        excess[held] = math.inf
        chosen = np.flatnonzero(excess > 0)
        if len(chosen) > (most := len(held) + max(len(held), FIRST_WEIGHTS) + K):
            chosen = np.sort(chosen[np.argpartition(-excess[chosen], most)[:most]])
        features, classes = np.divmod(chosen, K)
        model = Model(
            features, classes, U.flat[chosen], V.flat[chosen], l1[features, 0], l2[features, 0]
        )
        reduction = min(ROUGHEST, max(math.sqrt(gap), AIM * aim / (gap + TINY)))
        with np.errstate(all="ignore"):  # a model with no curvature left has no minimum
            damped = model.damped(caution * entries[features]) if caution else model
            weights, change = descent.minimise(damped, risk, reduction)
            before, step = model.penalty(model.weights), weights - model.weights
            predicted = model.penalty(weights) - before - float(model.pull @ step)
        if not abs(predicted) < HUGE * primal:
            break
        start, t = risk.value + before, 1.0
        for _ in range(HALVINGS):
            weights = weights if t == 1 else model.weights + t * step
            risk.try_step(change, t)
            gain = start - risk.value - model.penalty(weights)
            if gain >= -SUFFICIENT * t * predicted - 50 * EPSILON * start:
                break
            t /= 2
        else:
            risk.try_step(change, 0.0)
            break
        risk.accept()
        if t < 1 or gain < -POOR * predicted:
            caution = 2 * max(caution, CAUTION) / t
        elif gain > -GOOD * predicted:
            caution /= 2
        U.flat[chosen], iterations = weights, iterations + 1
        if isinstance(risk, Binary) and risk.is_logistic and gain > SETTLED * primal:
            _enlarge(risk, U, dot(model.l1, np.abs(weights)), dot(model.l2, weights**2))
        gains = gain > max(aim, PROGRESS * min(gap, 1.0) ** 2) * primal
        idle, best = 0 if gap < best / 2 or gains else idle + 1, min(best, gap)
    return iterate()


def _enlarge(risk: Binary, U: Floats, norm: float, square: float) -> None:
    """A Newton step on the size of U, whose penalty is `norm + square / 2`.

    An exponential is flatter than its parabola, so the usual steps leave the weights too small.
    """
    scores, before = risk.scores, risk.value
    bend = square + dot(scores, risk.curvature * scores) + TINY
    if (more := min((dot(risk.pull, scores) - norm - square) / bend, 1.0)) > LEAST_GROWTH:
        risk.try_step(scores, more)
        if not risk.value + more * (norm + square * (1 + more / 2)) < before:
            risk.try_step(scores, more := 0.0)
        risk.accept()
        U *= 1 + more


def _gap(
    problem: Problem, W: Floats, V: Floats, sizes: Floats, doubt: float, norm: float, risk: float
) -> float:
    """About that of the pull V, whose `sizes` are known to within `doubt`."""
    l1, l2, paired = problem.penalty.l1, problem.penalty.l2, dot(W, V)
    share = l1 / max(float(sizes.max()) + doubt, l1)  # brings it inside the norm's dual ball
    gap = norm - share * paired + (1 - share) * risk
    if l2:
        beyond = np.maximum(sizes - l1, 0.0)
        gap = min(gap, norm - paired + (dot(beyond, beyond) + doubt**2) / 2 / l2)
    return float(abs(gap))
