"""Descent on Newton's model for sparse data. A weight's step reads and updates its column's scores.

Columns that are nearly alike make flat valleys, along which Anderson's method extrapolates.
"""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled.compiler import inline, kernel
from ..linear_algebra import cholesky
from .losses import Risk, Softmax
from .model import DAMPING, Model, best_weight
from .products import Products

MOST_SWEEPS = 240  # an inexact step is still a descent
SPENT = 0.1  # of the mean sweep's gain: one that gains more is still on its way along a valley
SWEEPS, MEMORY = 6, 24  # between two extrapolations, and that each is made from
SHARES = 1.0, 0.25  # of an extrapolation, which are tried in turn


class Hessian(NamedTuple):
    """In a row's scores it is `diag(h) - h p'`. Each class's weights begin at its `starts`.

    In the weights it has this `diagonal`, and `links` each to the last of its class.
    """

    h: Floats
    p: Floats
    starts: Ints
    diagonal: Floats
    links: Floats


class Point(NamedTuple):
    """Weights, the change that they make in the scores, K x n, and each row's mean of it by p."""

    weights: Floats
    change: Floats
    means: Floats


class ByColumns:
    """A sweep takes one class at a time, from its shortest column to its longest."""

    def __init__(self, X: Products) -> None:
        self.columns = X.by_column.values, X.by_column.places, X.by_column.starts
        self.lengths, self.passes = np.diff(X.by_column.starts).astype(np.int64), 0.0

    def minimise(self, model: Model, risk: Risk, reduction: float) -> tuple[Floats, Floats]:
        """The new weights, and the change in the scores."""
        if isinstance(risk, Softmax):
            p = np.ascontiguousarray(risk.p.T)
            h = p * risk.cap
        else:
            h, p = risk.curvature.T, np.zeros(risk.scores.T.shape)
        # The sort is stable, so an intercept stays behind any other full column.
        order = np.lexsort((self.lengths[model.features], model.classes))
        model, (K, n), m = Model._make(part[order] for part in model), h.shape, len(order)
        hessian = Hessian(h, p, np.searchsorted(model.classes, np.arange(K + 1)), *np.empty((2, m)))
        _fill_hessian(self.columns, model, hessian)
        point = Point(model.weights.copy(), np.zeros((K, n)), np.zeros(n))
        trail: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
        goal = gained = 0.0
        for sweep in range(1, MOST_SWEEPS + 1):
            deadline.check()
            before = point.weights.copy()
            worst, gain = _sweep(self.columns, model, hessian, point)
            self.passes += m / len(self.lengths) / K
            goal, gained = goal or reduction * worst, gained + gain
            if worst <= goal and gain * sweep <= SPENT * gained:
                break
            trail.append((before, point.weights.copy()))
            if sweep % SWEEPS == 0:
                self._extrapolate(model, hessian, point, np.array(trail))
        return point.weights[np.argsort(order)], np.ascontiguousarray(point.change.T)

    def _extrapolate(self, model: Model, hessian: Hessian, point: Point, trail: Floats) -> None:
        """Towards the mean of the sweeps' ends whose mean move is least, but past no kink."""
        moves, w = (trail[:, 1] - trail[:, 0]) * np.sqrt(hessian.diagonal), point.weights
        gram = moves @ moves.T
        gram.flat[:: len(gram) + 1] *= 1 + DAMPING
        mixture = cholesky(gram.copy)(np.ones(len(gram)))
        step = mixture / mixture.sum() @ trail[:, 1] - w
        for share in SHARES:
            ahead = w + share * step
            ahead[(ahead * w <= 0) & (model.l1 > 0)] = 0.0
            if _try(self.columns, model, hessian, point, ahead):
                return


@inline
def _dot(columns: Any, j: int, curvature: Floats, scores: Floats) -> float:
    (values, rows, starts), result = columns, 0.0
    for q in range(starts[j], starts[j + 1]):
        result += values[q] * curvature[rows[q]] * scores[rows[q]]
    return result


@inline
def _move(columns: Any, j: int, step: float, scores: Floats) -> None:
    values, rows, starts = columns
    for q in range(starts[j], starts[j + 1] if step else starts[j]):
        scores[rows[q]] += step * values[q]


@kernel
def _fill_hessian(columns: Any, model: Model, hessian: Hessian) -> None:
    (values, rows, starts), (h, p, ends, diagonal, links) = columns, hessian
    curvature, longest = np.empty(h.shape[1]), np.empty(h.shape[1])
    for k in range(len(h)):
        if ends[k] == ends[k + 1]:
            continue
        for i in range(len(curvature)):
            curvature[i], longest[i] = h[k, i] * (1 + DAMPING - p[k, i]), 0.0
        _move(columns, model.features[ends[k + 1] - 1], 1.0, longest)
        for c in range(ends[k], ends[k + 1]):
            j, bend, link = model.features[c], TINY, 0.0
            for q in range(starts[j], starts[j + 1]):
                bent = values[q] * curvature[rows[q]]
                bend, link = bend + bent * values[q], link + bent * longest[rows[q]]
            diagonal[c], links[c] = bend * (1 + DAMPING), link


@kernel
def _sweep(columns: Any, model: Model, hessian: Hessian, point: Point) -> tuple[float, float]:
    """Returns the worst violation, and about twice the model's fall.

    With the others held, a class is a binary problem in its score's lead over their mean.
    """
    h, p, (weights, change, means), n = hessian.h, hessian.p, point, len(point.means)
    curvature, before, lead = np.empty(n), np.empty(n), np.empty(n)
    worst = gain = 0.0
    for k in range(len(h)):
        if hessian.starts[k] == hessian.starts[k + 1]:
            continue
        for i in range(n):
            rest = 1 + DAMPING - p[k, i]
            curvature[i] = h[k, i] * rest
            lead[i] = before[i] = (change[k, i] - means[i]) / rest
        own = _sweep_class(columns, model, hessian, k, curvature, lead, weights)
        worst, gain = max(worst, own[0]), gain + own[1]
        for i in range(n):
            change[k, i] += lead[i] - before[i]
            means[i] += p[k, i] * (lead[i] - before[i])
    return worst, gain


@inline
def _sweep_class(
    columns: Any, model: Model, hessian: Hessian, k: int, curvature: Floats, lead: Floats, w: Floats
) -> tuple[float, float]:
    """The last column is the longest, usually the intercept's, and is correlated with all.

    Descent would zigzag between it and them, so it is minimised again after each of their steps.
    That takes only its `links`, and its move reaches the scores once, at the end.
    """
    diagonal, links, last = hessian.diagonal, hessian.links, hessian.starts[k + 1] - 1
    start, worst, gain = w[last], 0.0, 0.0
    last_pull = model.pull[last] - _dot(columns, model.features[last], curvature, lead)
    for c in range(hessian.starts[k], last + 1):
        best, violation = best_weight(model, last, w[last], last_pull, diagonal[last])
        step, w[last] = best - w[last], best
        last_pull -= diagonal[last] * step
        worst, gain = max(worst, violation), gain + violation * abs(step)
        if c < last:
            pull = model.pull[c] - _dot(columns, model.features[c], curvature, lead)
            pull -= links[c] * (w[last] - start)
            best, violation = best_weight(model, c, w[c], pull, diagonal[c])
            step, w[c] = best - w[c], best
            _move(columns, model.features[c], step, lead)
            last_pull -= links[c] * step
            worst, gain = max(worst, violation), gain + violation * abs(step)
    _move(columns, model.features[last], w[last] - start, lead)
    return worst, gain


@kernel
def _try(columns: Any, model: Model, hessian: Hessian, point: Point, ahead: Floats) -> bool:
    """Move to the weights `ahead`, if the model is lower there."""
    h, p, (weights, change, means) = hessian.h, hessian.p, point
    more, shifts, rise = np.zeros(change.shape), np.zeros(len(means)), 0.0
    for c in range(len(weights)):
        step = ahead[c] - weights[c]
        _move(columns, model.features[c], step, more[model.classes[c]])
        rise += model.l1[c] * (abs(ahead[c]) - abs(weights[c]))
        rise += step * (model.l2[c] * (weights[c] + step / 2) - model.pull[c])
    for k in range(len(h)):
        for i in range(len(means)):
            shifts[i] += p[k, i] * more[k, i]
    for k in range(len(h)):
        for i in range(len(means)):
            rise += h[k, i] * more[k, i] * (change[k, i] - means[i] + (more[k, i] - shifts[i]) / 2)
    if rise < 0:
        for c in range(len(weights)):
            weights[c] = ahead[c]
        for i in range(len(means)):
            means[i] += shifts[i]
        for k in range(len(h)):
            for i in range(len(means)):
                change[k, i] += more[k, i]
    return rise < 0
