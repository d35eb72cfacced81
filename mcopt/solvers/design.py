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

from ..kernels.rows import Floats
from ..kernels.threads import in_parallel, split
from ..problems import Features, Problem

MOST_AXES = (
    1500  # past this, or twice the rows, finding the principal axes costs more than it saves
)
BLOCK = 512  # rows
_building = threading.Lock()


class Design:
    """`features` has the scores `features.scores(U)`, for weights `U = self.inward(coef, b)`.

    ridge: each column's weight in `|W|^2`: 1, or 0 for a free intercept.
    energy: each column's mean square.
    """

    def __init__(self, X: Any, intercept: str, rotate: bool) -> None:
        self.intercept, self.width = intercept, X.shape[1]
        self.free = intercept == "free"
        self.centre = np.zeros(self.width)
        self.axes: Any = None  # orthonormal columns that span the rows, dense or sparse
        self.principal = False
        if sparse.issparse(X) and 3 * X.nnz >= 2 * X.shape[0] * X.shape[1]:
            X = X.toarray()  # so few zeros that the array is the smaller
        matrix = (self._from_sparse if sparse.issparse(X) else self._from_dense)(X, rotate)
        self.features = Features.trusted(matrix)
        self.ridge = np.ones(matrix.shape[1])
        self.ridge[-1] = not self.free

    @classmethod
    def of(cls, problem: Problem, rotate: bool = False) -> "Design":
        """The problem's design. Problems that share their `Features` share the work and memory."""
        shared, key = problem.features, (cls, problem.intercept, rotate)
        with _building:
            if key not in shared.derived:
                shared.derived[key] = cls(shared.source, problem.intercept, rotate)
        design: Design = copy.copy(shared.derived[key])
        if shared.rows is not None:
            design.features = design.features.take(shared.rows)
        return design

    def _from_dense(self, X: Floats, rotate: bool) -> Floats:
        n, d = X.shape
        if self.free:
            self.centre = np.ones(n) @ X / n
        matrix = np.empty((n, d + (self.intercept != "none")))
        parts = split(n, n * d * max(d / 40, 1))

        def centre(part: slice) -> None:
            np.subtract(X[part], self.centre, out=matrix[part, :d])
            matrix[part, d:] = 1.0

        in_parallel(centre, parts)
        if rotate and d <= min(MOST_AXES, 2 * n + 50):
            turned = d if self.free else matrix.shape[1]
            gram = sum(in_parallel(lambda part: matrix[part].T @ matrix[part], parts))
            self.axes, self.principal = np.eye(matrix.shape[1]), True
            self.axes[:turned, :turned] = np.linalg.eigh(np.asarray(gram)[:turned, :turned])[1]

            def turn(part: slice) -> None:  # in place, a block at a time
                for first in range(part.start, part.stop, BLOCK):
                    block = slice(first, min(first + BLOCK, part.stop))
                    matrix[block] = matrix[block] @ self.axes

            in_parallel(turn, parts)
        self.energy: Floats = np.einsum("ij,ij->j", matrix, matrix) / n
        return matrix

    def _from_sparse(self, X: Any, rotate: bool) -> Any:
        n, d = X.shape
        uses = np.bincount(X.indices, minlength=d)
        if self.free and uses.max() == n:  # columns without zeros can be centred as they are
            self.centre = np.where(uses == n, np.bincount(X.indices, X.data, d) / n, 0.0)
            X = sparse.csr_array((X.data - self.centre[X.indices], X.indices, X.indptr), X.shape)
        # Unused features get no axis. The commonest go first, where they share cache lines.
        shared = np.argsort(-uses, kind="stable")[: max(np.count_nonzero(uses > rotate), 1)]
        features, axis, entries = shared, np.arange(len(shared)), np.ones(len(shared))
        if rotate:  # features of one row alone, half of a text's, need one axis between them
            uses[shared] = 0
            alone = np.flatnonzero((uses == 1)[X.indices] & (np.abs(X.data) > 1e-150))
            owner = np.unique(np.searchsorted(X.indptr, alone, "right"), return_inverse=True)[1]
            lengths = np.sqrt(np.bincount(owner, X.data[alone] ** 2))
            features, axis = np.r_[features, X.indices[alone]], np.r_[axis, len(shared) + owner]
            entries = np.r_[entries, X.data[alone] / lengths[owner]]
        if self.intercept != "none":
            X = sparse.hstack([X, sparse.csr_array(np.ones((n, 1)))], format="csr")
            features, axis, entries = (
                np.r_[features, d],
                np.r_[axis, axis[-1] + 1],
                np.r_[entries, 1],
            )
        places = features.astype(X.indices.dtype), axis.astype(X.indices.dtype)
        self.axes = sparse.csr_array((entries, places), shape=(X.shape[1], axis[-1] + 1))
        matrix = X @ self.axes
        self.energy = np.bincount(matrix.indices, matrix.data**2, matrix.shape[1]) / n
        return matrix

    def inward(self, coef: Floats, intercept: Floats) -> Floats:
        """The weights that give the same scores here."""
        U = coef
        if self.intercept != "none":
            U = np.concatenate([coef, (intercept + coef @ self.centre)[:, None]], axis=1)
        return self.features.laid_out(U.copy() if self.axes is None else U @ self.axes)

    def outward(self, U: Floats) -> tuple[Floats, Floats]:
        """`coef` and `intercept` in the user's units, as new arrays."""
        W = U.copy() if self.axes is None else (self.axes @ U.T).T
        coef = W[:, : self.width]
        if self.intercept == "none":
            return coef, np.zeros(len(U))
        return coef, W[:, -1] - coef @ self.centre if self.free else W[:, -1]
