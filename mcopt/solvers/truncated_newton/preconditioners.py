"""Approximate inverses of the Hessian, which leave out what couples one class to another.

Class k's block is `ridge + X' diag(h_k) X`. Its curvature h_k lies on the rows in and near that
class, whose mean is far from the data's. So a diagonal alone is poor, even on principal axes.
"""

import numpy as np

from ...arrays import Floats
from ...compiled.compiler import bare_kernel
from ...compiled.lanes import fma, lanes_of, load, splat, store, total
from ..linear_algebra import Solve
from .products import Products

SAMPLE = 12  # rows for each feature, from which a block is estimated
EFFORT = 24  # or, if more, this many times the rows over the weights, which costs about a product
UNRESOLVED = 1e-4  # of a column's mean square, in its variance: what cancellation may have lost


def about_means(X: Products, curvature: Floats, ridge: Floats, centred: bool) -> Solve:
    """Each block as `diagonal + mass mean mean'`, inverted by Sherman and Morrison's formula.

    With fewer rows than features most directions have only the ridge, so it counts for more.
    """
    share = min(len(curvature) / len(ridge), 1.0)
    means, inverse = X.adjoint(curvature), X.adjoint(curvature, squared=True)
    mass = np.ones(len(curvature), curvature.dtype) @ curvature + np.finfo(means.dtype).tiny
    gains = np.zeros(len(mass))
    _invert(means, inverse, 1 / mass, ridge / share, gains)
    gains = (1 / (share / mass + gains)).astype(means.dtype)

    def solve(residual: Floats) -> Floats:
        result = np.empty_like(residual)
        _solve(means, inverse, gains, residual, centred, np.zeros_like(gains), result)
        return result

    return solve


def at_zero(energy: Floats, mass: float, ridge: Floats) -> Solve:
    """Where all scores are equal, every block has the data's own mean and diagonal."""
    inverse = (1 / (ridge + mass * energy)).astype(ridge.dtype)[:, None]
    return lambda residual: residual * inverse


def by_blocks(
    X: Floats, leverage: Floats, curvature: Floats, ridge: Floats, centred: bool
) -> Solve:
    """Each block from a sample of rows, taken in proportion to their curvature and leverage."""
    (n, d), K = X.shape, curvature.shape[1]
    size = min(max(SAMPLE * d, EFFORT * n // max(K, 4) // d), n)
    sample = np.zeros((K, size, d), X.dtype)
    _sample(X, leverage, curvature, (leverage @ curvature) / size, sample)
    blocks = (sample.swapaxes(1, 2) @ sample).astype(np.float64)
    diagonal = np.einsum("kjj->kj", blocks)
    diagonal += ridge + d * np.finfo(X.dtype).eps * diagonal + np.finfo(X.dtype).tiny
    inverses = np.linalg.inv(blocks)

    def solve(residual: Floats) -> Floats:
        result = (inverses @ residual.T[:, :, None])[:, :, 0]
        if centred:
            result -= result.sum(axis=0) / K
        return np.ascontiguousarray(result.T, residual.dtype)

    return solve


@bare_kernel
def _invert(means: Floats, squares: Floats, scale: Floats, ridge: Floats, gains: Floats) -> None:
    """Turn sums into `mean / diagonal`, and sums of squares into `1 / diagonal`."""
    number = means.dtype.type
    for j in range(len(means)):
        for k in range(len(scale)):
            mean, square = means[j, k] * scale[k], squares[j, k]
            variance = max(square - mean * means[j, k], number(UNRESOLVED) * square)
            squares[j, k] = inverse = number(1) / (ridge[j] + variance)
            means[j, k] = mean * inverse
            gains[k] += mean * mean * inverse


@bare_kernel
def _solve(
    leans: Floats,
    inverse: Floats,
    gains: Floats,
    residual: Floats,
    centred: bool,
    along: Floats,
    out: Floats,
) -> None:
    (d, K), lanes, number = residual.shape, lanes_of(residual), residual.dtype.type
    zero, one = splat(number(0)), splat(number(1))
    for k in range(0, K, lanes):
        sums = zero
        for at in range(k, d * K, K):
            sums = fma(load(leans, at, K - k), load(residual, at, K - k), sums)
        store(along, k, K - k, fma(fma(splat(number(-1)), load(gains, k, K - k), zero), sums, zero))
    for j in range(d):
        sums = zero
        for final in range(2):
            mean = splat(-total(sums) * number(centred / K))
            for k in range(0, K, lanes):
                at, count = j * K + k, K - k
                value = fma(load(inverse, at, count), load(residual, at, count), mean)
                value = fma(load(leans, at, count), load(along, k, count), value)
                sums = fma(one, value, sums)
                if final:
                    store(out, at, count, value)


@bare_kernel
def _sample(X: Floats, leverage: Floats, curvature: Floats, grain: Floats, sample: Floats) -> None:
    """A row worth less than a grain earns credit, and in its turn stands for a whole one."""
    K, size, d = sample.shape
    for k in range(K):
        credit, count = 0.5 * grain[k], 0
        for i in range(len(X)):
            worth = curvature[i, k] * leverage[i]
            credit += min(worth, grain[k])
            if credit > grain[k] and count < size:
                root = np.sqrt(max(worth, grain[k]) / leverage[i])
                for j in range(d):
                    sample[k, count, j] = root * X[i, j]
                credit, count = credit - grain[k], count + 1
