"""The map of a data matrix, dense or sparse. Its products share no loop with a solver."""

from collections.abc import Iterator
from functools import cached_property, reduce
from operator import iadd
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, Ints
from ..compiled import costs
from ..compiled.compiler import kernel
from ..compiled.rows import Dense, Rows, Sparse
from ..compiled.threads import in_parallel, split, total_of
from ..proofs import rounding
from ..proofs.parts import Map
from . import validation

WIDENED = 2**20  # single-precision values, up to which a copy in doubles is small, and faster
BLOCK = 2**17  # of those values that are widened at a time, in the cache


class Features(Map):
    """The rows `rows` of a valid matrix, `held`. Many problems can share one.

    A large single-precision array is held as it is, and widened a `part` at a time.

    `derived` keeps what solvers compute from these rows. With a `pool`, which has these rows among
    others, they use the pool's instead.
    """

    def __init__(
        self, source: Any, rows: Ints | None = None, pool: "Features | None" = None
    ) -> None:
        self.held, self.rows, self.pool = source, rows, pool
        self.is_narrow = source.dtype == np.float32
        self.is_sparse = not isinstance(source, np.ndarray)
        self.shape = source.shape[0] if rows is None else len(rows), source.shape[1]
        self.stored = int(source.size * self.shape[0] // source.shape[0])  # about how many values
        self.derived: dict[Any, Any] = {}

    @classmethod
    def of(cls, X: Any, borrow: bool = False) -> "Features":
        """Validate X. Its memory is shared only if it is read-only, or to `borrow` for a call."""
        plain = type(X) in (np.ndarray, np.memmap)
        narrow = plain and X.dtype == np.float32 and X.size > WIDENED
        matrix = validation.as_matrix(X, check=False, narrow=narrow)
        if not borrow:
            fixed = isinstance(X, np.ndarray) and not (
                X.flags.writeable and np.may_share_memory(X, matrix)
            )
            matrix = validation.frozen(matrix, copy=not fixed)
        features = cls(matrix)
        with np.errstate(over="ignore", invalid="ignore"):
            if not features.norms.max() <= validation.LARGEST_FEATURE:
                validation.as_matrix(matrix)  # which says where
        return features

    def __reduce__(self) -> tuple[Any, ...]:
        return Features, (self.held, self.rows, self.pool)

    def take(self, rows: Ints) -> "Features":
        """A view of some rows."""
        view = Features(self.held, rows if self.rows is None else self.rows[rows], self.pool)
        if "norms" in vars(self):
            view.norms = self.norms[rows]
        return view

    def pooled(self, rows: Ints) -> "Features":
        """These features, for problems that use some of `rows` and share the solvers' set-up."""
        view = Features(
            self.held, self.rows, self if len(rows) == self.shape[0] else self.take(rows)
        )
        view.norms = self.norms
        return view

    @cached_property
    def source(self) -> Any:
        """All that is held, in doubles."""
        return validation.frozen(self.held.astype(np.float64)) if self.is_narrow else self.held

    @property
    def as_held(self) -> Any:
        """These rows, in the precision that they are held in."""
        X = self.held
        if self.rows is None:
            return X
        return validation.frozen(X[self.rows] if self.is_sparse else X.take(self.rows, axis=0))

    @cached_property
    def matrix(self) -> Any:
        """These rows as an array or a CSR array of doubles."""
        if self.rows is None:
            return self.source
        return validation.frozen(self.as_held.astype(np.float64, copy=False))

    def part(self, rows: slice) -> Any:
        """A block of `matrix`."""
        if self.is_narrow:
            return self.held[rows if self.rows is None else self.rows[rows]].astype(np.float64)
        X, (first, last, _) = self.matrix, rows.indices(self.shape[0])
        if last - first == self.shape[0]:
            return X
        if not self.is_sparse:
            return X[rows]
        block = sparse.csr_array((last - first, X.shape[1]))  # SciPy's own slices are copies
        starts = X.indptr[first : last + 1]
        block.data, block.indices = (a[starts[0] : starts[-1]] for a in (X.data, X.indices))
        block.indptr = starts - starts[0]
        return block

    def blocks(self, rows: slice) -> Iterator[tuple[slice, Any]]:
        """These rows in blocks that are small enough to widen, each with its `part`."""
        step = BLOCK // self.shape[1] + 1 if self.is_narrow else self.shape[0]
        for first in range(rows.start, rows.stop, step):
            block = slice(first, min(first + step, rows.stop))
            yield block, self.part(block)

    @cached_property
    def norms(self) -> Floats:  # type: ignore[override]
        """Upper bounds on the rows' norms."""
        if self.is_sparse:
            X = self.matrix
            squares = _row_squares(_read_only(X.data, np.float64), _read_only(X.indptr, np.int64))
            return np.sqrt(rounding.up(squares, self.width))  # type: ignore[no-any-return]
        if not self.is_narrow:
            return rounding.norms(self.matrix, axis=1)
        everyone = self.blocks(slice(0, self.shape[0]))
        return np.concatenate([rounding.norms(X, axis=1) for _, X in everyone])

    @cached_property
    def width(self) -> int:  # type: ignore[override]
        """The most values that a row stores."""
        return int(np.diff(self.matrix.indptr).max()) if self.is_sparse else self.shape[1]

    def apply(self, W: Floats) -> Floats:
        """`X W'`, n x K."""
        scores = np.empty((self.shape[0], len(W)))
        Wt = np.ascontiguousarray(W.T) if self.is_sparse else W.T

        def fill(part: slice) -> None:
            for rows, X in self.blocks(part):
                if self.is_sparse:
                    scores[rows] = X @ Wt
                else:
                    np.matmul(X, Wt, out=scores[rows])

        in_parallel(fill, self._parts(len(W)))
        return scores

    def adjoint(self, pull: Any) -> Floats:
        """`pull' X`, K x d. The pull may be a CSR array."""
        if self.is_sparse and not isinstance(pull, np.ndarray):
            V, X = np.zeros((self.shape[1], pull.shape[1])), self.packed
            _add_listed(X, pull.indptr, pull.indices, pull.data, V)
            return V.T

        def add(part: slice) -> Floats:
            blocks = self.blocks(part)
            each = ((X.T @ pull[at]).T if self.is_sparse else pull[at].T @ X for at, X in blocks)
            return np.asarray(reduce(iadd, each))

        return total_of(add, self._parts(pull.shape[1]))

    def _parts(self, n_classes: int) -> list[slice]:
        each = costs.SPARSE_ROW * max(n_classes, 2) if self.is_sparse else costs.PRODUCT * n_classes
        return split(self.shape[0], each * self.stored)

    @cached_property
    def packed(self) -> Rows:
        """These rows as compiled loops take them. Each other type or flag would compile again."""
        X = self.source
        rows = _read_only(np.arange(X.shape[0]) if self.rows is None else self.rows, np.int64)
        if not self.is_sparse:
            return Dense(_read_only(X, np.float64), rows)
        # Unsigned indices need no test for wrapping round.
        columns = _read_only(X.indices, np.int32).view(np.uint32)
        starts = _read_only(X.indptr, np.int64).view(np.uint64)
        return Sparse(_read_only(X.data, np.float64), columns, starts, rows)

    def zeros(self, n_classes: int) -> Floats:
        """Zero weights, in the layout that compiled loops need with this data."""
        return np.zeros((n_classes, self.shape[1]), order="F" if self.is_sparse else "C")

    def laid_out(self, W: Floats) -> Floats:
        """`W` in that layout."""
        order: Any = "F" if self.is_sparse else "C"
        return np.array(W, np.float64, order=order, copy=None if W.flags.writeable else True)


def _read_only(array: Any, dtype: Any) -> Any:
    return validation.frozen(np.ascontiguousarray(array, dtype).view())


@kernel
def _row_squares(values: Floats, starts: Ints) -> Floats:
    squares = np.empty(len(starts) - 1)
    for i in range(len(squares)):
        total = 0.0
        for p in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += values[p] * values[p]
        squares[i] = total
    return squares


@kernel
def _add_listed(X: Any, starts: Ints, classes: Ints, pull: Floats, V: Floats) -> None:
    """`V += X' pull`, both sparse. SciPy would make the result sparse, at five times the cost."""
    for i in range(len(X.rows)):
        for q in range(starts[i], starts[i + 1]):
            k, factor = np.uint64(classes[q]), pull[q]
            for p in range(X.starts[X.rows[i]], X.starts[X.rows[i] + 1]):
                V[X.columns[p], k] += factor * X.values[p]
