"""The data in the coordinates that solvers work in, with a map there and a map back.

The intercept becomes the weight of a last, constant feature. A free intercept absorbs a shift of
the data, so they are centred. The L2 penalty is blind to rotation, so dense data may be turned to
their principal axes, where a diagonal matrix preconditions perfectly.
"""

import copy
import threading
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import TINY, Floats, Ints
from ..compiled.compiler import bare_kernel
from ..compiled.threads import in_parallel, split
from ..problems import Features, Problem
from .certifying.weights import uncentred
from .outliers import row_lengths
from .principal_axes import turned

DENSE_ENOUGH = 2 / 3  # the share of non-zeros from which an array is smaller than its CSR form
_building = threading.Lock()


class Design:
    """`features` has the scores `features.scores(U)`, for weights `U = self.inward(coef, b)`.

    ridge: each column's weight in `|W|^2`: 1, or 0 for a free intercept.
    lengths: 1, or for an outlier about how many times longer than the other rows it is.
    energy: each column's mean square, with rows divided by their lengths.
    """

    def __init__(self, features: Features, intercept: str, rotate: bool, whole: bool) -> None:
        self.whole = whole
        X, self.lengths = features.matrix, row_lengths(features)
        self.intercept, self.width = intercept, X.shape[1]
        self.free = intercept == "free"
        self.centre = np.zeros(self.width)
        self.axes: Any = None  # orthonormal columns that span the rows
        self.principal = False
        if sparse.issparse(X) and X.nnz >= DENSE_ENOUGH * X.shape[0] * X.shape[1]:
            X = X.toarray()
        matrix = (self._from_sparse if sparse.issparse(X) else self._from_dense)(X, rotate)
        self.features = Features(matrix)
        self.ridge = np.ones(matrix.shape[1])
        self.ridge[-1] = not self.free

    @classmethod
    def of(cls, problem: Problem, rotate: bool = False, whole: bool = False) -> "Design":
        """The problem's design. Problems that share their `Features` share the work and memory.

        If `whole`, even a feature that no row uses keeps its weights.
        """
        own, key = problem.features, (cls, problem.intercept, rotate, whole)
        if not hasattr(own, "derived"):  # a map of the user's
            return cls(Features.of(own.matrix, borrow=True), *key[1:])
        pool = own.pool or own
        with _building:
            if key not in pool.derived:
                pool.derived[key] = cls(pool, *key[1:])
        design: Design = copy.copy(pool.derived[key])
        if own is not pool and own.rows is not None:
            rows = own.rows if pool.rows is None else np.searchsorted(pool.rows, own.rows)
            design.features, design.lengths = design.features.take(rows), design.lengths[rows]
        return design

    def _from_dense(self, X: Floats, rotate: bool) -> Floats:
        (n, d), shares = X.shape, self.lengths**-2
        if self.free:
            self.centre = shares @ X / shares.sum()
        matrix = np.empty((n, d + (self.intercept != "none")))

        def centre(part: slice) -> None:
            np.subtract(X[part], self.centre, out=matrix[part, :d])
            matrix[part, d:] = 1.0

        in_parallel(centre, split(n, n * d))
        outliers = np.flatnonzero(self.lengths > 1)
        matrix[outliers, : d + (not self.free)] /= self.lengths[outliers, None]
        if rotate:
            matrix, self.axes = turned(matrix, self.free)
            self.principal = self.axes is not None
        self.energy: Floats = np.einsum("ij,ij->j", matrix, matrix) / n
        matrix[outliers, : matrix.shape[1] - self.free] *= self.lengths[outliers, None]
        return matrix

    def _from_sparse(self, X: Any, rotate: bool) -> Any:
        (n, d), constant = X.shape, int(self.intercept != "none")
        (uses, owner), value = np.zeros((2, d), np.int64), np.zeros(d)
        _survey(Features(X).packed, uses, owner, value)
        if self.free and uses.max() == n:  # columns without zeros can be centred as they are
            shares = self.lengths**-2
            self.centre = np.where(uses == n, shares @ X / shares.sum(), 0.0)
            X = sparse.csr_array((X.data - self.centre[X.indices], X.indices, X.indptr), X.shape)
            value -= n * self.centre
        # Unused features get no axis. The commonest go first, where they share cache lines.
        order = np.argsort(
            -np.minimum(uses, np.iinfo(np.int16).max).astype(np.int16), kind="stable"
        )
        shared = order if self.whole else order[: max(np.count_nonzero(uses > rotate), 1)]
        axis, entry = np.full(d + constant, -1), np.ones(d + constant)
        axis[shared] = np.arange(len(shared))
        # Features of one row alone, half of a text's, need one axis between them.
        alone = np.flatnonzero((axis[:d] < 0) & (value**2 > TINY))
        lengths = np.sqrt(np.bincount(owner[alone], value[alone] ** 2, n))
        axis[alone] = len(shared) - 1 + np.cumsum(lengths > 0)[owner[alone]]
        entry[alone] = value[alone] / lengths[owner[alone]]
        width = len(shared) + np.count_nonzero(lengths) + constant
        axis[d:] = width - 1
        kept = axis >= 0
        starts = np.concatenate([[0], np.cumsum(kept)])
        self.axes = sparse.csr_array((entry[kept], axis[kept], starts), (d + constant, width))

        size, self.energy = X.nnz + constant * n, np.zeros(width)
        data, columns, starts = np.empty(size), np.empty(size, np.int32), np.zeros(n + 1, np.int64)
        packed = Features(X).packed
        _project(packed, axis, len(shared), lengths, constant, data, columns, starts, self.energy)
        stored = (
            data[: starts[-1]],
            columns[: starts[-1]],
            starts.astype(sparse.get_index_dtype(maxval=size)),
        )
        matrix = sparse.csr_array(stored, (n, width))
        if self.lengths.max() > 1:
            self.energy = self.lengths**-2 @ matrix.power(2) / n
        return matrix

    def inward(self, coef: Floats, intercept: Floats) -> Floats:
        """The weights that give the same scores here."""
        U = coef
        if self.intercept != "none":
            U = np.concatenate([coef, (intercept + coef @ self.centre)[:, None]], axis=1)
        return self.features.laid_out(U.copy() if self.axes is None else (self.axes.T @ U.T).T)

    def outward(self, U: Floats) -> tuple[Floats, Floats]:
        """`coef` and `intercept` in the user's units, as new arrays."""
        W = U.copy() if self.axes is None else (self.axes @ U.T).T
        coef = W[:, : self.width]
        if self.intercept == "none":
            return coef, np.zeros(len(U))
        return uncentred(coef, W[:, -1], self.centre) if self.free else (coef, W[:, -1])

    def outward_map(self, K: int) -> Any:
        """`outward` as a sparse matrix: from U row by row, to `coef` row by row and `intercept`."""
        d, size = self.width, self.width + (self.intercept != "none")
        axes = sparse.csr_array(sparse.eye_array(size) if self.axes is None else self.axes)
        to_intercept = sparse.csr_array(np.r_[-self.centre, 1.0][None, :size]) @ axes
        return sparse.vstack(
            [sparse.kron(sparse.eye_array(K), part, "csr") for part in (axes[:d], to_intercept)],
            "csr",
        )


@bare_kernel
def _survey(X: Any, uses: Ints, owner: Ints, sums: Floats) -> None:
    """For each feature: how many rows use it, the last of them, and the sum of its values."""
    for i in range(len(X.rows)):
        for p in range(X.starts[i], X.starts[i + 1]):
            j = X.columns[p]
            uses[j], owner[j], sums[j] = uses[j] + 1, i, sums[j] + X.values[p]


@bare_kernel
def _project(
    X: Any,
    axis: Ints,
    n_shared: int,
    lengths: Floats,
    constant: int,
    data: Floats,
    columns: Ints,
    starts: Ints,
    energy: Floats,
) -> None:
    """Each row's shared features, then its length along its own axis, then the constant."""
    q, own = 0, n_shared
    for i in range(len(lengths)):
        for p in range(X.starts[i], X.starts[i + 1]):
            data[q], columns[q] = X.values[p], axis[X.columns[p]]
            q += 0 <= columns[q] < n_shared
        if lengths[i]:
            data[q], columns[q], q, own = lengths[i], own, q + 1, own + 1
        if constant:
            data[q], columns[q], q = 1.0, len(energy) - 1, q + 1
        starts[i + 1] = q
    for p in range(q):
        energy[columns[p]] += data[p] ** 2 / len(lengths)
