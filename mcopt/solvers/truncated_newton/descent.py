"""Coordinate descent on Newton's model under L1: by columns if the data are sparse, else by Gram.

Both go on until the worst violation of optimality, in the Hessian's units, has fallen by a factor.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel, inline, kernel
from ...compiled.lanes import LANES, fma, load, splat, store
from ...compiled.threads import split, total_of
from ...problems.validation import frozen
from .losses import Risk, Softmax
from .products import Products

DAMPING = 1e-10  # of the Hessian's diagonal, which makes it definite where columns repeat
FAINT = 1e-6  # of the mean curvature: a row with less is left out of a Gram matrix
SWEEPS = 6  # between two extrapolations, or two factorisations
MOST_ROUNDS = 40  # of those; an inexact step is still a descent
BLOCK = 2**16  # values that are scaled at a time, in the cache


class Model(NamedTuple):
    """The weights that may move, with the pull on each and its share of the penalty."""

    features: Ints
    classes: Ints
    weights: Floats
    pull: Floats
    l1: Floats
    l2: Floats

    def penalty(self, weights: Floats) -> float:
        """Its value at other weights."""
        return float(self.l1 @ np.abs(weights) + self.l2 @ (weights * weights) / 2)


class ByColumns:
    """A weight's step reads and updates its column's scores. Anderson's method extrapolates."""

    def __init__(self, X: Products) -> None:
        self.columns = X.by_column.values, X.by_column.places, X.by_column.starts
        self.n, self.passes = X.X.shape[0], 0.0

    def minimise(self, model: Model, risk: Risk, reduction: float) -> tuple[Floats, Floats]:
        """The new weights, and the change in the scores."""
        if coupled := isinstance(risk, Softmax):
            p = np.ascontiguousarray(risk.p.T)
            h = p * risk.cap
        else:
            p = h = risk.curvature.T
        change, means = np.zeros(h.shape), np.zeros(self.n * coupled)
        weights, diagonal = model.weights.copy(), np.empty(len(model.weights))
        state = self.columns, model, h, p, diagonal, weights, change, means
        trail, goal = np.empty((SWEEPS + 1, len(weights))), -reduction
        for _ in range(MOST_ROUNDS):
            deadline.check()
            goal, sweeps, is_met = _sweep_columns(*state, goal, trail)
            self.passes += sweeps * len(weights) / len(self.columns[2]) / len(h)
            if is_met:
                break
            if (ahead := _extrapolated(trail)) is not None:
                _try_columns(*state, ahead)
        return weights, np.ascontiguousarray(change.T)


def _extrapolated(trail: Floats) -> Floats | None:
    """The mean of the iterates whose mean step is least, with the last one's signs."""
    moves = np.diff(trail, axis=0)
    gram = moves @ moves.T
    gram.flat[:: len(gram) + 1] *= 1 + DAMPING
    _, shares, failed = lapack.dposv(gram, np.ones(len(gram)))
    if failed:
        return None
    ahead = shares / shares.sum() @ trail[1:]
    return np.where(ahead * trail[-1] > 0, ahead, 0.0)


class ByGram:
    """Descent finds the signs, and a factorisation the weights that have them."""

    def __init__(self, X: Products) -> None:
        self.X, self.passes = frozen(X.X.view()), 0.0

    def minimise(self, model: Model, risk: Risk, reduction: float) -> tuple[Floats, Floats]:
        """The new weights, and the change in the scores."""
        H, weights, pull = self._hessian(model, risk), model.weights.copy(), model.pull.copy()
        H.flat[:: len(H) + 1] = H.diagonal() * (1 + DAMPING) + TINY
        goal, self.passes = -reduction, self.passes + 1
        sweeps = SWEEPS + len(H) // 4  # which cost about as much as a factorisation
        for _ in range(MOST_ROUNDS):
            deadline.check()
            goal, is_met = _sweep_gram(H, model, weights, pull, goal, sweeps)
            if is_met:
                break
            _solve_face(H, model, weights, pull)
        step = np.zeros((self.X.shape[1], risk.scores.shape[1]))
        step[model.features, model.classes] = weights - model.weights
        return weights, self.X @ step

    def _hessian(self, model: Model, risk: Risk) -> Floats:
        """Within a class a row counts for its curvature, and between two for `-cap p_k p_l`."""
        curvature, features, classes = risk.curvature, model.features, model.classes
        bends = curvature.sum(axis=1)
        rows = np.flatnonzero(bends > FAINT * bends.mean())
        roots = np.sqrt(curvature[rows])
        if not isinstance(risk, Softmax):
            return self._gram(rows, roots, features, classes)
        H = -self._gram(rows, np.sqrt(risk.cap[rows, None]) * risk.p[rows], features, classes)
        for k in np.unique(classes):
            own = np.flatnonzero(classes == k)
            H[np.ix_(own, own)] = self._gram(rows, roots, features[own], classes[own])
        return H

    def _gram(self, rows: Ints, factors: Floats, features: Ints, classes: Ints) -> Floats:
        """That of these columns, each times its class's factor for the row."""
        size = len(features)
        step = max(BLOCK // (size + 1), size)

        def run(part: slice) -> Floats:
            H = np.zeros((size, size))
            for first in range(part.start, part.stop, step):
                some = slice(first, min(first + step, part.stop))
                block = _scaled(self.X, rows[some], factors[some], features, classes)
                H += block.T @ block
            return H

        return total_of(run, split(len(rows), costs.gram(size, len(rows)) + len(rows) * size))


def _solve_face(H: Floats, model: Model, weights: Floats, pull: Floats) -> None:
    """Go towards the minimum for these signs, and again without any weight that reaches zero."""
    for _ in range(SWEEPS):
        face = np.flatnonzero((weights != 0) | (model.l1 == 0))
        w, rows = weights[face], H[face]
        system = rows[:, face]
        system.flat[:: len(face) + 1] += model.l2[face]
        residual = pull[face] - model.l1[face] * np.sign(w) - model.l2[face] * w
        if not len(face) or (solved := lapack.dposv(system, residual))[2]:
            return
        step = solved[1]
        crossing = np.flatnonzero((w * (w + step) < 0) & (model.l1[face] > 0))
        if len(crossing):
            first = crossing[np.argmin(-w[crossing] / step[crossing])]
            step *= -w[first] / step[first]
            step[first] = -w[first]
        weights[face] += step
        pull -= step @ rows
        if not len(crossing):
            return


@kernel
def _scaled(X: Floats, rows: Ints, factors: Floats, features: Ints, classes: Ints) -> Floats:
    block = np.empty((len(rows), len(features)))
    for r in range(len(rows)):
        row, own = X[rows[r]], factors[r]
        for c in range(len(features)):
            block[r, c] = own[np.uint64(classes[c])] * row[np.uint64(features[c])]
    return block


@inline
def _best(
    model: Model, c: int, weight: float, pull: float, curvature: float
) -> tuple[float, float]:
    """The weight that minimises the model along its own axis, and how far from that it was."""
    aim, bend = pull + curvature * weight, curvature + model.l2[c]
    best = math.copysign(max(abs(aim) - model.l1[c], 0.0), aim) / bend + 0.0
    return best, abs(best - weight) * bend


@bare_kernel
def _sweep_gram(
    H: Floats, model: Model, weights: Floats, pull: Floats, goal: float, sweeps: int
) -> tuple[float, bool]:
    """A negative goal is a share of the first sweep's violation. Returns it, and if it was met."""
    for _ in range(sweeps):
        worst = 0.0
        for c in range(len(H)):
            best, violation = _best(model, c, weights[c], pull[c], H[c, c])
            step, weights[c], worst = best - weights[c], best, max(worst, violation)
            for other in range(0, len(H) if step else 0, LANES):
                count = len(H) - other
                column = load(H, c * len(H) + other, count)
                store(pull, other, count, fma(splat(-step), column, load(pull, other, count)))
        goal = -goal * worst if goal < 0 else goal
        if worst <= goal:
            return goal, True
    return goal, False


@inline
def _bent(columns: Any, j: int, h: Floats, change: Floats, means: Floats) -> float:
    """What the Hessian, times the change in the scores, takes from the pull on feature j."""
    (values, rows, starts), result = columns, 0.0
    if len(means):
        for q in range(starts[j], starts[j + 1]):
            result += values[q] * h[rows[q]] * (change[rows[q]] - means[rows[q]])
    else:
        for q in range(starts[j], starts[j + 1]):
            result += values[q] * h[rows[q]] * change[rows[q]]
    return result


@inline
def _move(columns: Any, j: int, step: float, p: Floats, change: Floats, means: Floats) -> None:
    values, rows, starts = columns
    for q in range(starts[j], starts[j + 1]):
        change[rows[q]] += step * values[q]
    if len(means):
        for q in range(starts[j], starts[j + 1]):
            means[rows[q]] += step * values[q] * p[rows[q]]


@kernel
def _sweep_columns(
    columns: Any,
    model: Model,
    h: Floats,
    p: Floats,
    diagonal: Floats,
    weights: Floats,
    change: Floats,
    means: Floats,
    goal: float,
    trail: Floats,
) -> tuple[float, int, bool]:
    """As `_sweep_gram`. The Hessian is `diag(h) - h p'`, or without `means` only `diag(h)`."""
    values, rows, starts = columns
    for c in range(len(weights) if goal < 0 else 0):
        j, k, bend = model.features[c], model.classes[c], TINY
        for q in range(starts[j], starts[j + 1]):
            rest = 1 + DAMPING - p[k, rows[q]] if len(means) else 1.0
            bend += values[q] * values[q] * h[k, rows[q]] * rest
        diagonal[c] = bend
    for c in range(len(weights)):
        trail[0, c] = weights[c]
    for sweep in range(1, len(trail)):
        worst = 0.0
        for c in range(len(weights) - 1, -1, -1):
            j, k = model.features[c], model.classes[c]
            pull = model.pull[c] - _bent(columns, j, h[k], change[k], means)
            best, violation = _best(model, c, weights[c], pull, diagonal[c])
            if best != weights[c]:
                _move(columns, j, best - weights[c], p[k], change[k], means)
            trail[sweep, c] = weights[c] = best
            worst = max(worst, violation)
        goal = -goal * worst if goal < 0 else goal
        if worst <= goal:
            return goal, sweep, True
    return goal, len(trail) - 1, False


@kernel
def _try_columns(
    columns: Any,
    model: Model,
    h: Floats,
    p: Floats,
    diagonal: Floats,
    weights: Floats,
    change: Floats,
    means: Floats,
    ahead: Floats,
) -> None:
    """Move to the weights `ahead`, if the model is lower there."""
    more, shifts, rise = np.zeros(change.shape), np.zeros(len(means)), 0.0
    for c in range(len(weights)):
        j, k, step = model.features[c], model.classes[c], ahead[c] - weights[c]
        if step:
            _move(columns, j, step, p[k], more[k], shifts)
        rise += model.l1[c] * (abs(ahead[c]) - abs(weights[c]))
        rise += step * (model.l2[c] * (weights[c] + step / 2) - model.pull[c])
    for k in range(len(h)):
        for i in range(h.shape[1]):
            mean = means[i] + shifts[i] / 2 if len(means) else 0.0
            rise += h[k, i] * more[k, i] * (change[k, i] + more[k, i] / 2 - mean)
    if rise < 0:
        for c in range(len(weights)):
            weights[c] = ahead[c]
        for i in range(len(means)):
            means[i] += shifts[i]
        for k in range(len(h)):
            for i in range(h.shape[1]):
                change[k, i] += more[k, i]
