"""Turn dense data to their principal axes, where a diagonal matrix preconditions well.

There are two ways, and the cost model chooses: all the axes, from the columns' Gram matrix; or
only the leading ones, from a sketch. Those bring most of the gain, so the time does not jump where
one way gives way to the other. Wide data first shrink to their span, by the rows' Gram matrix.

A hinge's passes need the fewest. They ask only that no direction hold much of a row's length.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from ..arrays import EPSILON, Floats
from ..compiled import costs
from ..compiled.threads import in_parallel, split, total_of

LEADING = 400  # axes, which cost about as much as the passes that they save
FEW, FLAT = 64, 4.5  # so many will do, if the energy falls by less than this over as many again
FEWER, SLOPING = 24, 10.0  # the same for a hinge, if the columns' energies are also ALIKE:
ALIKE = 3.0  # their mean is within this factor of their median
EVEN = 2.0  # energies whose mean square is within this factor of their squared mean
SKETCH = 24  # rows for each axis, from which the axes are estimated
WORTH = 1.5  # all the axes are worth this many times the cost of the leading ones
FAINT = 1e-6  # an axis with less than this share of the rows' energy is inaccurate
BLOCK = 512  # rows that are turned at a time, in the cache


def turned(matrix: Floats, free: bool, for_hinge: bool = False) -> tuple[Floats, Any]:
    """`matrix @ axes`, perhaps in place, and the orthonormal axes. A `free` last column stays."""
    n, d = len(matrix), matrix.shape[1] - free
    if d <= min(2 * n, FEW):
        return matrix, _turn_all(matrix, d)
    leading = 4 * n * d * LEADING * costs.PRODUCT + costs.eigenvectors(LEADING)
    by_rows = costs.gram(n, d) + 3 * costs.cholesky(n)
    by_columns = costs.gram(d, n) + costs.eigenvectors(d) + n * d * d * costs.PRODUCT
    affordable = min(WORTH * leading, costs.gram(n, d) + costs.UNINTERRUPTED)
    if 2 * n < d and by_rows <= affordable and (spanned := _span(matrix, d)):
        matrix, axes = turned(np.ascontiguousarray(spanned[0]), free, for_hinge)
        return matrix, spanned[1] @ aslinearoperator(axes)
    if for_hinge and _levels_off(matrix[:, :d], FEWER, SLOPING) and _are_alike(matrix[:, :d]):
        return matrix, _lead(matrix, d, FEWER)
    if _levels_off(matrix[:, :d], FEW, FLAT):
        return matrix, _lead(matrix, d, FEW)
    if d <= LEADING or by_columns <= WORTH * leading:
        return matrix, _turn_all(matrix, d)
    return matrix, _lead(matrix, d, min(LEADING, n))


def _turn_all(matrix: Floats, d: int) -> Floats:
    """Where the energy is about the same along all axes, the columns are as good as any."""
    axes, gram = np.eye(matrix.shape[1]), _gram(matrix, d)
    if d > FEW and np.linalg.norm(gram / (gram.trace() or 1.0)) ** 2 < EVEN / d:
        return axes
    axes[:d, :d] = _eigenvectors(gram)
    turn = axes.astype(matrix.dtype, copy=False)
    _each_block(matrix, d, lambda block: np.matmul(block, turn, out=block))
    return axes


def _levels_off(rows: Floats, few: int, fall: float) -> bool:
    """Whether there are many more axes than a `few`, and a sample's spectrum is flat past those."""
    if min(rows.shape) <= 4 * few:
        return False
    sample = _sample(rows, 2 * few)
    energy = np.linalg.eigvalsh(sample @ sample.T)
    return bool(energy[few] < fall * energy[few // 5])


def _are_alike(rows: Floats) -> bool:
    """Whether the columns have like units. If not, reflecting leaks the large into the small."""
    energy = np.square(_sample(rows, 2 * FEW)).sum(axis=0)
    return bool(energy.mean() < ALIKE * np.median(energy))


def _sample(matrix: Floats, size: int) -> Floats:
    return matrix[np.random.default_rng(0).choice(len(matrix), min(size, len(matrix)), False)]


def _gram(matrix: Floats, d: int) -> Floats:
    """That of the first d columns."""
    parts = split(len(matrix), costs.gram(d, len(matrix)))
    return total_of(lambda part: matrix[part, :d].T @ matrix[part, :d], parts)


def _eigenvectors(gram: Floats) -> Floats:
    return np.asarray(linalg.lapack.dsyevd(gram, lower=True)[1], gram.dtype)


def _each_block(matrix: Floats, rank: int, change: Callable[[Floats], Any]) -> None:
    def run(part: slice) -> None:
        for first in range(part.start, part.stop, BLOCK):
            change(matrix[first : min(first + BLOCK, part.stop)])

    in_parallel(run, split(len(matrix), matrix.size * rank * costs.PRODUCT))


def _span(matrix: Floats, d: int) -> tuple[Floats, Any] | None:
    """Wide data on axes that span them, if the rows' Gram matrix gives those accurately.

    With `L L'` that matrix, the rows are L on the axes `rows' L^-T`, which cost too much to form.
    """
    n, rows = len(matrix), matrix[:, :d].astype(np.float64, copy=False)
    gram = total_of(lambda part: rows[:, part] @ rows[:, part].T, split(d, costs.gram(n, d)))
    total, constant = float(gram.trace()), matrix.shape[1] - d
    factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, FAINT * total, lower=True)
    if not rank:
        return None
    L, places = np.tril(factor[:, :rank]), np.argsort(order)
    shares = np.zeros((n, rank))
    shares[order[:rank] - 1] = linalg.lapack.dtrtri(L[:rank], lower=True)[0].T
    lost = np.sum((rows[order[rank:] - 1] - L[rank:] @ shares.T @ rows) ** 2)
    if not lost <= n * total * (float(np.finfo(matrix.dtype).eps) ** 2 + EPSILON**2 / FAINT):
        return None
    axes = _operator(
        (d + constant, rank + constant),
        lambda U: np.vstack([rows.T @ (shares @ U[:rank]), U[rank:]]),
        lambda W: np.vstack([shares.T @ (rows @ W[:d]), W[d:]]),
    )
    return np.hstack([L[places], matrix[:, d:]], dtype=matrix.dtype), axes


def _lead(matrix: Floats, d: int, rank: int) -> Any:
    """Reflect a sketch of the leading axes on to the first columns, and then turn those."""
    rows = _sample(matrix, SKETCH * rank)
    rows[:, d:] = 0.0
    parts = split(len(rows), 2 * rows.size * rank * costs.PRODUCT)
    sketch = total_of(lambda part: rows[part].T @ (rows[part] @ rows[:rank].T), parts)
    Y = np.zeros(sketch.shape)
    Y[:d] = linalg.qr(sketch[:d], mode="economic")[0]
    Y[:rank] += linalg.polar(Y[:rank])[0]  # which keeps Y'Y well conditioned
    Z = 2 * linalg.solve(Y.T @ Y, Y.T, assume_a="pos")
    thin, flat = Y.astype(matrix.dtype, copy=False), Z.astype(matrix.dtype, copy=False)
    _each_block(matrix, 2 * rank, lambda block: np.subtract(block, block @ thin @ flat, out=block))
    turn = _eigenvectors(_gram(matrix, rank))
    _each_block(matrix[:, :rank], rank, lambda block: np.matmul(block, turn, out=block))

    def outward(U: Floats) -> Floats:
        W = np.vstack([turn @ U[:rank], U[rank:]])
        return np.asarray(W - Y @ (Z @ W))

    def inward(W: Floats) -> Floats:
        U = W - Y @ (Z @ W)
        return np.vstack([turn.T @ U[:rank], U[rank:]])

    return _operator((len(Y), len(Y)), outward, inward)


def _operator(shape: tuple[int, int], times: Any, transposed: Any) -> Any:
    return LinearOperator(shape, times, transposed, times, float, transposed)
