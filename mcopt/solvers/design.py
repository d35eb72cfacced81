"""The data in the coordinates that solvers work in, with a map there and a map back.

The intercept becomes the weight of a last, constant feature. A free intercept absorbs a shift of
the data, so they are centred. The L2 penalty is blind to rotation, so dense data may be turned to
their principal axes, where a diagonal matrix preconditions perfectly. The mostly full columns of
sparse data, such as a table's numbers beside its categories, are treated as dense.
"""

import copy
import math
import threading
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

from ..arrays import EPSILON, TINY, Floats, Ints
from ..compiled.compiler import bare_kernel, kernel
from ..compiled.rows import Narrow
from ..compiled.threads import in_parallel, split
from ..problems import Features, Problem
from ..problems.validation import frozen
from .certifying.weights import uncentred
from .outliers import has_lone_outliers, row_lengths
from .principal_axes import LEADING, turned

# The shares of non-zeros from which an array is smaller than its CSR form, and from which it is
# faster. The second decides for up to FEW_CELLS, whose memory does not matter.
DENSE_ENOUGH, FEW_CELLS = (2 / 3, 1 / 4), 2**22
ROUNDING = 1e-24  # of all the energy: about the most that turning leaves on an axis with none
FULL = 1 / 2  # the share from which a column is filled in, to be centred and turned
_building = threading.Lock()


class Design:
    """`features` has the scores `features.scores(U)`, for weights `U = self.inward(coef, b)`.

    ridge: each column's weight in `|W|^2`: 1, or 0 for a free intercept.
    lengths: 1, or for an outlier about how many times longer than the other rows it is.
    scattered: how many of the first columns are mostly zeros.
    energy: each column's mean square, with rows divided by their lengths.
    """

    def __init__(
        self,
        features: Features,
        intercept: str,
        rotate: bool,
        whole: bool,
        number: Any,
        for_hinge: bool,
        has_outliers: bool,
    ) -> None:
        self.whole, self.number, self.for_hinge = whole, number or np.float64, for_hinge
        n, d = features.shape
        self.lengths = row_lengths(features) if has_outliers else np.ones(n)
        self.intercept, self.width, self.free = intercept, d, intercept == "free"
        self.centre = np.zeros(d)
        self.axes: Any = None  # orthonormal columns that span the rows
        self.principal, self.scattered = False, 0
        if features.is_narrow and number is None:
            self.features: Features = self._in_place(features)
        elif features.is_sparse and features.matrix.nnz < DENSE_ENOUGH[n * d <= FEW_CELLS] * n * d:
            self.features = Features(self._from_sparse(features.matrix, rotate))
        else:
            X = Features(features.matrix.toarray()) if features.is_sparse else features
            self.features = Features(self._from_dense(X, rotate, self.number))
            self.principal = self.axes is not None
            if self.principal and not whole:
                self._drop_empty_axes()
        self.ridge = np.ones(self.features.shape[1])
        self.ridge[-1] = not self.free

    @classmethod
    def of(
        cls, problem: Problem, rotate: bool = False, whole: bool = False, number: Any = None
    ) -> "Design":
        """The problem's design. Problems that share their `Features` share the work and memory.

        If `whole`, even a feature that no row uses keeps its weights. Given a type of `number`,
        it is a matrix of that type.
        """
        for_hinge = rotate and hasattr(problem.risk, "table") and problem.risk.table.power == 1
        own, has_outliers = problem.features, has_lone_outliers(problem)
        key = cls, problem.intercept, rotate, whole, number, for_hinge, has_outliers
        if not hasattr(own, "derived"):  # a map of the user's
            return cls(Features.of(own.matrix, borrow=True), *key[1:])
        pool = own.pool or own
        with _building:
            if key not in pool.derived:
                pool.derived[key] = cls(pool, *key[1:])
        design: Design = pool.derived[key]
        if own is not pool and own.rows is not None:
            rows = own.rows if pool.rows is None else np.searchsorted(pool.rows, own.rows)
            design = copy.copy(design)
            design.features, design.lengths = design.features.take(rows), design.lengths[rows]
        return design

    def _in_place(self, features: Features) -> Features:
        """Single-precision rows, which are centred as they are read. Turning them would round."""
        (n, d), shares = features.shape, self.lengths**-2
        if self.free:
            self.centre = features.adjoint(shares[:, None])[0] / shares.sum()
        shift = np.append(self.centre, -1.0)[: d + (self.intercept != "none")]
        shifted = Shifted(features.held, features.rows, shift)
        squares = [shares[rows] @ X**2 for rows, X in shifted.blocks(slice(0, n))]
        self.energy: Floats = np.sum(squares, axis=0) / n
        return shifted

    def _from_dense(self, X: Features, rotate: bool, number: Any) -> Floats:
        (n, d), shares = X.shape, self.lengths**-2
        self.centre = X.adjoint(shares[:, None])[0] / shares.sum() if self.free else np.zeros(d)
        matrix = np.empty((n, d + (self.intercept != "none")), number)

        def centre(part: slice) -> None:
            for rows, block in X.blocks(part):
                _subtract(frozen(block.view()), self.centre, matrix[rows])

        in_parallel(centre, split(n, n * d))
        if len(outliers := (self.lengths > 1).nonzero()[0]):
            matrix[outliers, : d + (not self.free)] /= self.lengths[outliers, None]
        if rotate:
            matrix, self.axes = turned(matrix, self.free, self.for_hinge)
        self.energy = np.divide(np.einsum("ij,ij->j", matrix, matrix), n, dtype=np.float64)
        if len(outliers):
            matrix[outliers, : matrix.shape[1] - self.free] *= self.lengths[outliers, None]
        return matrix

    def _drop_empty_axes(self) -> None:
        """Data of low rank have many, which hold only rounding and would cost like the others."""
        kept = self.energy >= min(ROUNDING * self.energy.sum(), EPSILON)
        if 4 * np.count_nonzero(kept) <= 3 * len(kept):  # fewer are not worth a copy
            self.features = Features(self.features.held.compress(kept, axis=1))
            chosen = sparse.eye_array(len(kept), format="csc")[:, np.flatnonzero(kept)]
            self.axes = aslinearoperator(self.axes) @ aslinearoperator(chosen)
            self.energy = self.energy[kept]

    def _from_sparse(self, X: Any, rotate: bool) -> Any:
        """The columns are: shared features, an axis for each row's own, and the dense block."""
        (n, d), constant, packed = X.shape, self.intercept != "none", Features(X).packed
        uses = np.zeros(d, np.int32)
        _count_uses(packed, uses)
        full = np.flatnonzero(uses >= max(FULL * n, 2)) if self.free or rotate else uses[:0]
        block, turn = np.ones((n, int(constant))), np.eye(len(full) + constant)
        energy, centre = np.ones(int(constant)), np.zeros(d)
        if len(full):
            block = np.zeros((n, len(full)))
            _fill(packed, _places(full, d), block)
            block = self._from_dense(
                Features(block), rotate and len(full) <= min(LEADING, n), float
            )
            centre[full], energy, uses[full] = self.centre, self.energy, -1
            turn = turn if self.axes is None else self.axes @ turn
        # Unused features get no axis. The commonest go first, where they share cache lines.
        shared = np.flatnonzero(uses > (-1 if self.whole else rotate))
        shared = shared[
            np.argsort(-np.minimum(uses[shared], 2**15 - 1).astype(np.int16), kind="stable")
        ]
        # Features of one row alone, half of a text's, need one axis between them.
        axis, entry = _places(shared, d), np.ones(d)
        axis[full] = -2
        size = X.nnz + block.size + 1
        data, columns, starts = np.empty(size), np.empty(size, np.int32), np.zeros(n + 1, np.int64)
        squares = np.zeros(len(shared) + n + block.shape[1])
        first = _project(packed, axis, entry, len(shared), block, data, columns, starts, squares)
        width = max(first + block.shape[1], 1)
        self.scattered = first
        self.centre, self.energy = centre, squares[:width] / n
        self.energy[first : first + len(energy)] = energy
        turned_features = np.append(full, d)[: len(turn)]
        self.axes = _sparse_axes(axis, entry, turned_features, turn, (d + constant, width))
        starts = starts.astype(sparse.get_index_dtype(maxval=size))
        matrix = sparse.csr_array(
            (data[: starts[-1]].astype(self.number, copy=False), columns[: starts[-1]], starts),
            (n, width),
        )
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


class Shifted(Features):
    """Single-precision rows less a `shift`, whose last entry may make a constant column."""

    def __init__(self, held: Any, rows: Ints | None, shift: Floats) -> None:
        super().__init__(held, rows)
        self.shift, self.shape = shift, (self.shape[0], len(shift))

    def __reduce__(self) -> tuple[Any, ...]:
        return Shifted, (self.held, self.rows, self.shift)

    def take(self, rows: Ints) -> "Shifted":
        """A view of some rows."""
        return Shifted(self.held, rows if self.rows is None else self.rows[rows], self.shift)

    def part(self, rows: slice) -> Floats:
        """A block of rows, in doubles."""
        values = self.held[rows if self.rows is None else self.rows[rows]]
        block = np.tile(-self.shift, (len(values), 1))
        block[:, : values.shape[1]] += values
        return block

    @cached_property
    def matrix(self) -> Floats:
        """All the rows, in doubles."""
        return self.part(slice(None))

    @cached_property
    def packed(self) -> Narrow:
        """These rows as compiled loops take them."""
        values = self.held.view()
        values.flags.writeable = False
        return Narrow(
            values, self.shift, np.arange(len(values)) if self.rows is None else self.rows
        )


def _places(chosen: Ints, d: int) -> Ints:
    """Each feature's place among the chosen, or -1."""
    places = np.full(d, -1, np.int32)
    places[chosen] = np.arange(len(chosen))
    return places


def _sparse_axes(axis: Ints, entry: Floats, block: Ints, turn: Floats, shape: Any) -> Any:
    """Feature j lies along `axis[j]`, if any. Those of the `block` are turned on to the last."""
    counts = np.zeros(shape[0] + 1, np.int64)
    counts[1 : len(axis) + 1], counts[block + 1] = axis >= 0, len(turn)
    starts, kept = np.cumsum(counts), np.flatnonzero(axis >= 0)
    data, columns = np.empty(starts[-1]), np.empty(starts[-1], np.int64)
    data[starts[kept]], columns[starts[kept]] = entry[kept], axis[kept]
    places = starts[block, None] + np.arange(len(turn))
    data[places], columns[places] = turn, np.arange(shape[1] - len(turn), shape[1])
    return sparse.csr_array((data, columns, starts), shape)


@kernel
def _subtract(X: Floats, centre: Floats, out: Floats) -> None:
    for i in range(len(X)):
        for j in range(len(centre)):
            out[i, j] = X[i, j] - centre[j]
        for j in range(len(centre), out.shape[1]):
            out[i, j] = 1.0


@bare_kernel
def _count_uses(X: Any, uses: Ints) -> None:
    for j in X.columns:
        uses[j] += 1


@bare_kernel
def _fill(X: Any, places: Ints, block: Floats) -> None:
    for i in range(len(block)):
        for p in range(X.starts[i], X.starts[i + 1]):
            if places[X.columns[p]] >= 0:
                block[i, places[X.columns[p]]] = X.values[p]


@bare_kernel
def _project(
    X: Any,
    axis: Ints,
    entry: Floats,
    n_shared: int,
    block: Floats,
    data: Floats,
    columns: Ints,
    starts: Ints,
    squares: Floats,
) -> int:
    """Write the rows, and give an axis to the features at -1. Returns the block's first column."""
    q, own, width = np.uint64(0), n_shared, block.shape[1]
    for i in range(len(block)):
        square = 0.0
        for p in range(X.starts[i], X.starts[i + 1]):
            value, column = X.values[p], axis[X.columns[p]]
            data[q], columns[q] = value, column
            q, square = q + np.uint64(column >= 0), square + value * value * (column == -1)
        if square > TINY:
            data[q], columns[q], length = math.sqrt(square), own, math.sqrt(square)
            for p in range(X.starts[i], X.starts[i + 1]):
                if axis[X.columns[p]] == -1:
                    axis[X.columns[p]], entry[X.columns[p]] = own, X.values[p] / length
            q, own = q + np.uint64(1), own + 1
        for j in range(width):
            data[q], columns[q], q = block[i, j], 0, q + np.uint64(1)
        starts[i + 1] = q
    for i in range(len(block)):
        for j in range(width):
            columns[starts[i + 1] - width + j] = own + j
    for p in range(q):
        squares[np.uint32(columns[p])] += data[p] * data[p]
    return own
