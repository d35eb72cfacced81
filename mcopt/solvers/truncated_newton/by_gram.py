"""Descent on Newton's model for dense data, where its Hessian is made from Gram matrices."""

import numpy as np
from scipy.linalg import lapack

from ... import deadline
from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel, kernel
from ...compiled.lanes import LANES, fma, load, splat, store
from ...compiled.threads import split, total_of
from ...problems.validation import frozen
from .losses import Risk, Softmax
from .model import DAMPING, Model, best_weight
from .products import Products

FAINT = 1e-6  # of the mean curvature: a row with less is left out of a Gram matrix
MOST_ROUNDS = 40  # of sweeps and a factorisation; an inexact step is still a descent
BLOCK = 2**16  # values that are scaled at a time, in the cache


class ByGram:
    """Descent finds the signs, and a factorisation the weights that have them."""

    def __init__(self, X: Products) -> None:
        self.X = frozen(X.X.view())

    def minimise(self, model: Model, risk: Risk, reduction: float) -> tuple[Floats, Floats]:
        """The new weights, and the change in the scores."""
        H, weights, pull = self._hessian(model, risk), model.weights.copy(), model.pull.copy()
        H.flat[:: len(H) + 1] = H.diagonal() * (1 + DAMPING) + TINY
        goal, size = -reduction, len(H)
        one_sweep = size * (size * costs.DENSE_COLUMN + costs.PAIR) + 1
        sweeps = int((costs.cholesky(size) + 3 * costs.CALL) / one_sweep)  # between two factors
        for done in range(MOST_ROUNDS):
            deadline.check()
            goal, is_met = _sweep_gram(H, model, weights, pull, goal, sweeps)
            if not (is_met and done):  # one factor costs less than H, and often saves a step
                _solve_face(H, model, weights, pull)
            if is_met:
                break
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
    """Go towards the minimum for these signs, and on from there without a weight that reaches zero.

    Pinning a weight takes a rank-one term from the system's inverse, so one factor serves for all.
    """
    face = np.flatnonzero((weights != 0) | (model.l1 == 0))
    w, l1, system = weights[face], model.l1[face], H[face][:, face]
    system.flat[:: len(face) + 1] += model.l2[face]
    residual = pull[face] - l1 * np.sign(w) - model.l2[face] * w
    if not len(face) or (solved := lapack.dposv(system.T, residual, overwrite_a=True))[2]:
        return
    factor, step = solved[:2]
    inverse: dict[int, Floats] = {}  # its columns, found many at a time
    pins, count = np.empty_like(system), 0
    while len(crossing := np.flatnonzero((w * (w + step) < 0) & (l1 > 0))):
        first = crossing[np.argmin(-w[crossing] / step[crossing])]
        if first not in inverse:
            deadline.check()
            new = [c for c in crossing.tolist() if c not in inverse]
            units = np.equal.outer(new, np.arange(len(w)))
            inverse |= zip(new, lapack.dpotrs(factor, units.T)[0].T, strict=True)
        share = -w[first] / step[first]
        column = inverse[first] - pins[:count, first] @ pins[:count]
        w += share * step
        w[first] = 0.0
        if not column[first] > 0:
            step *= 0.0
            break
        step = (1 - share) * (step - step[first] / column[first] * column) * ((w != 0) | (l1 == 0))
        pins[count], count = column / np.sqrt(column[first]), count + 1
    move = np.zeros_like(weights)
    move[face] = w + step - weights[face]
    weights[face] = w + step
    pull -= H @ move


@kernel
def _scaled(X: Floats, rows: Ints, factors: Floats, features: Ints, classes: Ints) -> Floats:
    block = np.empty((len(rows), len(features)))
    for r in range(len(rows)):
        row, own = X[rows[r]], factors[r]
        for c in range(len(features)):
            block[r, c] = own[np.uint64(classes[c])] * row[np.uint64(features[c])]
    return block


@bare_kernel
def _sweep_gram(
    H: Floats, model: Model, weights: Floats, pull: Floats, goal: float, sweeps: int
) -> tuple[float, bool]:
    """A negative goal is a share of the first sweep's violation. Returns it, and if it was met."""
    for _ in range(sweeps):
        worst = 0.0
        for c in range(len(H)):
            best, violation = best_weight(model, c, weights[c], pull[c], H[c, c])
            step, weights[c], worst = best - weights[c], best, max(worst, violation)
            for other in range(0, len(H) if step else 0, LANES):
                count = len(H) - other
                column = load(H, c * len(H) + other, count)
                store(pull, other, count, fma(splat(-step), column, load(pull, other, count)))
        goal = -goal * worst if goal < 0 else goal
        if worst <= goal:
            return goal, True
    return goal, False
