"""Products with the design in its own precision, a block of rows at a time. Weights are d x K."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.lanes import fma, lanes_of, load, splat, store
from ...compiled.threads import in_parallel, split, total_of

CACHED = 2**17  # values in a block, so that its second product finds it in the cache
LEAST_ROWS = 512  # in a block, since BLAS copies the weights for each


class Products:
    """X is an array or a CSR array, of singles or of doubles."""

    def __init__(self, X: Any, K: int) -> None:
        self.X, self.K, self.is_sparse, n = X, K, sparse.issparse(X), X.shape[0]
        if self.is_sparse:
            self.columns = X.indices.astype(np.int32, copy=False).view(np.uint32)
            self.starts = X.indptr.astype(np.uint64)
        each = costs.SPARSE_ROW * (2 + K / 8) if self.is_sparse else costs.PRODUCT * (4 + K / 2)
        self.parts = split(n, each * X.size + n * K)
        if self.is_sparse and len(self.parts) > 2 and each * X.size < costs.UNINTERRUPTED:
            self.parts = [slice(0, n // 2), slice(n // 2, n)]  # each part has weights of its own
        self.step = max(CACHED * n // (X.size + n * K), LEAST_ROWS)

    @cached_property
    def squared(self) -> "Products":
        """Those with the squares of X's entries."""
        X = self.X
        squares = (
            sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape) if self.is_sparse else X**2
        )
        return Products(squares, self.K)

    def _blocks(self, part: slice) -> list[slice]:
        firsts = range(part.start, part.stop, self.step)
        return [slice(first, min(first + self.step, part.stop)) for first in firsts]

    def _scores(self, rows: slice, W: Floats, out: Floats) -> Floats:
        if not self.is_sparse:
            return np.matmul(self.X[rows], W, out=out)
        _scores(self.X.data, self.columns, self.starts[rows.start :], W, out)
        return out

    def _total(self, pull: Callable[[slice], Floats]) -> Floats:
        def run(part: slice) -> Floats:
            V = np.zeros((self.X.shape[1], self.K), self.X.dtype)
            for rows in self._blocks(part):
                if self.is_sparse:
                    _add_pull(self.X.data, self.columns, self.starts[rows.start :], pull(rows), V)
                else:
                    V += self.X[rows].T @ pull(rows)
            return V

        return total_of(run, self.parts)

    def apply(self, W: Floats) -> Floats:
        """`X W`."""
        scores = np.empty((self.X.shape[0], self.K), W.dtype)

        def run(part: slice) -> None:
            for rows in self._blocks(part):
                self._scores(rows, W, scores[rows])

        in_parallel(run, self.parts)
        return scores

    def adjoint(self, pull: Floats) -> Floats:
        """`X' pull`."""
        return self._total(pull.__getitem__)

    def through(self, curve: Callable[[slice, Floats], None], W: Floats) -> Floats:
        """`X' curve(X W)`."""

        def pull(rows: slice) -> Floats:
            curve(
                rows,
                change := self._scores(
                    rows, W, np.empty((rows.stop - rows.start, self.K), W.dtype)
                ),
            )
            return change

        return self._total(pull)


@bare_kernel
def _scores(values: Floats, columns: Ints, starts: Ints, W: Floats, out: Floats) -> None:
    (n, K), lanes, zero = out.shape, lanes_of(W), splat(W.dtype.type(0))
    for i in range(n):
        if K == 1:
            score = W.dtype.type(0)
            for p in range(starts[i], starts[i + 1]):
                score += values[p] * W[columns[p], 0]
            out[i, 0] = score
            continue
        for k in range(0, K, 2 * lanes):
            low = high = zero
            for p in range(starts[i], starts[i + 1]):
                x, w = splat(values[p]), columns[p] * K + k
                low = fma(x, load(W, w, K - k), low)
                if k + lanes < K:
                    high = fma(x, load(W, w + lanes, K - k - lanes), high)
            store(out, i * K + k, K - k, low)
            store(out, i * K + k + lanes, K - k - lanes, high)


@bare_kernel
def _add_pull(values: Floats, columns: Ints, starts: Ints, pull: Floats, V: Floats) -> None:
    (n, K), lanes = pull.shape, lanes_of(V)
    for i in range(n):
        if K == 1:
            factor = pull[i, 0]
            for p in range(starts[i], starts[i + 1]):
                V[columns[p], 0] += values[p] * factor
            continue
        for k in range(0, K, 2 * lanes):
            low, high = load(pull, i * K + k, K - k), load(pull, i * K + k + lanes, K - k - lanes)
            for p in range(starts[i], starts[i + 1]):
                x, w, rest = splat(values[p]), columns[p] * K + k, K - k - lanes
                changed = fma(x, low, load(V, w, K - k))
                if rest > 0:
                    store(V, w + lanes, rest, fma(x, high, load(V, w + lanes, rest)))
                store(V, w, K - k, changed)
