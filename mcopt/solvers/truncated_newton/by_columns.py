"""Descent on Newton's model, where a weight's step reads and updates its own column's rows.

Columns that are nearly alike make flat valleys, along which Anderson's method extrapolates.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled.compiler import inline, kernel
from ...compiled.rows import Rows, row_add, row_dot, row_move, row_square, whole
from ..linear_algebra import cholesky
from .losses import Risk, Softmax
from .model import DAMPING, Model, best_weight

SPENT = 0.1  # of the mean sweep's gain: one that gains more is still on its way along a valley
SWEEPS, MEMORY = 6, 24  # between two extrapolations, and that each is made from
SHARES = 1.0, 0.25  # of an extrapolation, which are tried in turn


class Hessian(NamedTuple):
    """In row i's scores it is `diag(h) - coupling[i] h h'`, where one score has no `coupling`.

    In the weights it has this `diagonal`, and `links` each to the last of its class. Each class's
    weights begin at its `starts`.
    """

    h: Floats
    coupling: Floats
    starts: Ints
    diagonal: Floats
    links: Floats


class Point(NamedTuple):
    """Weights, h times the change that they make in the scores, and each row's mean change by h."""

    weights: Floats
    bent: Floats
    means: Floats


class ByColumns:
    """A sweep takes one class at a time, from its shortest column to its longest."""

    def __init__(self, columns: Rows, lengths: Ints) -> None:
        self.columns, self.lengths = columns, lengths

    def minimise(
        self, model: Model, risk: Risk, reduction: float, most: int
    ) -> tuple[Floats, Floats, int]:
        """The new weights, the change in the scores, and the sweeps that it took, up to `most`."""
        if isinstance(risk, Softmax):
            h, coupling = np.multiply(risk.p.T, risk.cap, order="C"), 1 / risk.cap
        else:
            h, coupling = risk.curvature.T, np.empty(0)
        # The sort is stable, so an intercept stays behind any other full column.
        order = np.lexsort((self.lengths[model.features], model.classes))
        model = Model._make(part[order] for part in model)
        starts = np.searchsorted(model.classes, np.arange(len(h) + 1))
        hessian = Hessian(h, coupling, starts, *np.empty((2, len(order))))
        _fill_hessian(self.columns, model, hessian)
        point = Point(model.weights.copy(), np.zeros(h.shape), np.zeros(len(coupling)))
        trail: deque[tuple[Floats, Floats]] = deque(maxlen=MEMORY)
        goal = gained = 0.0
        for sweep in range(1, most + 1):
            deadline.check()
            before = point.weights.copy()
            worst, gain = _sweep(self.columns, model, hessian, point)
            goal, gained = goal or reduction * worst, gained + gain
            if worst <= goal and gain * sweep <= SPENT * gained:
                break
            trail.append((before, point.weights.copy()))
            if sweep % SWEEPS == 0:
                self._extrapolate(model, hessian, point, np.array(trail))
        change = _change(self.columns, model, point.weights - model.weights, h)
        return point.weights[np.argsort(order)], np.ascontiguousarray(change.T), sweep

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
            change = _change(self.columns, model, ahead - w, hessian.h)
            if _try(model, hessian, point, ahead, change):
                return


@kernel
def _change(columns: Rows, model: Model, step: Floats, like: Floats) -> Floats:
    """That of the scores, K x n."""
    change = np.zeros(like.shape)
    for c in range(len(step)):
        if step[c]:
            row_add(columns, model.features[c], change, model.classes[c], step[c])
    return change


@kernel
def _fill_hessian(columns: Rows, model: Model, hessian: Hessian) -> None:
    h, coupling, starts, diagonal, links = hessian
    longest = np.empty((1, h.shape[1]))
    for k in range(len(h)):
        if starts[k] == starts[k + 1]:
            continue
        curvature = h[k] * (1 + DAMPING - coupling * h[k]) if len(coupling) else h[k]
        longest.fill(0.0)
        row_move(columns, model.features[starts[k + 1] - 1], longest, whole(0), 1.0, curvature)
        for c in range(starts[k], starts[k + 1]):
            diagonal[c] = row_square(columns, model.features[c], curvature) * (1 + DAMPING) + TINY
            links[c] = row_dot(columns, model.features[c], longest, whole(0))


@kernel
def _sweep(columns: Rows, model: Model, hessian: Hessian, point: Point) -> tuple[float, float]:
    """Returns the worst violation, and about twice the model's fall.

    With the others held, a class is a binary problem in its score's lead over their mean.
    """
    h, coupling, (weights, bent, means) = hessian.h, hessian.coupling, point
    curvature, lead = (
        (np.empty(len(means)), np.empty_like(bent[:1])) if len(h) > 1 else (h[0], bent)
    )
    worst = gain = 0.0
    for k in range(len(h)):
        if hessian.starts[k] == hessian.starts[k + 1]:
            continue
        for i in range(len(means)):
            curvature[i] = h[k, i] * (1 + DAMPING - coupling[i] * h[k, i])
            lead[0, i] = bent[k, i] - h[k, i] * means[i]
        own = _sweep_class(columns, model, hessian, k, curvature, lead, weights)
        worst, gain = max(worst, own[0]), gain + own[1]
        for i in range(len(means)):
            more = lead[0, i] - (bent[k, i] - h[k, i] * means[i])
            more /= 1 + DAMPING - coupling[i] * h[k, i]
            bent[k, i] += more
            means[i] += coupling[i] * more
    return worst, gain


@inline
def _sweep_class(
    columns: Rows,
    model: Model,
    hessian: Hessian,
    k: int,
    curvature: Floats,
    lead: Floats,
    w: Floats,
) -> tuple[float, float]:
    """The last column is the longest, usually the intercept's, and is correlated with all.

    Descent would zigzag between it and them, so it is minimised again after each of their steps.
    That takes only its `links`, and its move reaches the `lead` once, at the end.
    """
    diagonal, links, last = hessian.diagonal, hessian.links, hessian.starts[k + 1] - 1
    start, worst, gain, only = w[last], 0.0, 0.0, whole(0)
    last_pull = model.pull[last] - row_dot(columns, model.features[last], lead, only)
    for c in range(hessian.starts[k], last + 1):
        best, violation = best_weight(model, last, w[last], last_pull, diagonal[last])
        step, w[last] = best - w[last], best
        last_pull -= diagonal[last] * step
        worst, gain = max(worst, violation), gain + violation * abs(step)
        if c < last:
            pull = model.pull[c] - row_dot(columns, model.features[c], lead, only)
            pull -= links[c] * (w[last] - start)
            best, violation = best_weight(model, c, w[c], pull, diagonal[c])
            step, w[c] = best - w[c], best
            if step:
                row_move(columns, model.features[c], lead, only, step, curvature)
            last_pull -= links[c] * step
            worst, gain = max(worst, violation), gain + violation * abs(step)
    row_move(columns, model.features[last], lead, only, w[last] - start, curvature)
    return worst, gain


@kernel
def _try(model: Model, hessian: Hessian, point: Point, ahead: Floats, change: Floats) -> bool:
    """Move to the weights `ahead`, with this change in the scores, if the model is lower there."""
    h, coupling, (weights, bent, means) = hessian.h, hessian.coupling, point
    sums, rise = np.zeros(h.shape[1]), 0.0
    for c in range(len(weights)):
        step = ahead[c] - weights[c]
        rise += model.l1[c] * (abs(ahead[c]) - abs(weights[c]))
        rise += step * (model.l2[c] * (weights[c] + step / 2) - model.pull[c])
    for k in range(len(h)):
        for i in range(len(sums)):
            sums[i] += h[k, i] * change[k, i]
            rise += change[k, i] * (bent[k, i] + h[k, i] * change[k, i] / 2)
    for i in range(len(means)):
        rise -= sums[i] * (means[i] + coupling[i] * sums[i] / 2)
    if rise < 0:
        for c in range(len(weights)):
            weights[c] = ahead[c]
        for i in range(len(means)):
            means[i] += coupling[i] * sums[i]
        for k in range(len(h)):
            for i in range(len(sums)):
                bent[k, i] += h[k, i] * change[k, i]
    return rise < 0
