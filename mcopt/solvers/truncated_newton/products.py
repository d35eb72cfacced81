"""Products with the design in its own precision, a block of rows at a time. Weights are d x K."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel, inline
from ...compiled.lanes import fma, lanes_of, load, splat, store
from ...compiled.rows import Dense, Rows, Sparse
from ...compiled.threads import in_parallel, split, total_of
from ...problems.validation import frozen

Curve = Callable[[slice, Floats, Floats], Floats]

CACHED = 2**17  # values in a block, so that its second product finds it in the cache
LEAST_ROWS = 512  # in a block, since BLAS copies the weights for each
THIN = 16  # doubles in a row of scores, up to which BLAS spends most of its time copying X
DEPTH = 256  # terms of a thin product that are summed in registers
LINE = 4  # entries of a sparse line that cost as much as starting it


class Products:
    """X is an array or a CSR array, of singles or of doubles."""

    def __init__(self, X: Any, K: int) -> None:
        self.X, self.K, self.is_sparse, n = X, K, sparse.issparse(X), X.shape[0]
        if self.is_sparse:
            self.by_row, self.by_column = Lines(X, K), Lines(X.tocsc(), K)
            return
        self.parts = split(n, costs.PRODUCT * (2 + K / 2) * X.size + n * K)
        self.step = max(CACHED // (X.shape[1] + K), LEAST_ROWS)
        self.is_thin = K > 1 and K * X.itemsize <= 8 * THIN

    def apply(self, W: Floats) -> Floats:
        """`X W`."""
        if self.is_sparse:
            return self.by_row.times(W)
        scores = np.empty((len(self.X), self.K), W.dtype)
        in_parallel(lambda part: self._scores(part, W, scores[part]), self.parts)
        return scores

    def adjoint(self, pull: Floats, squared: bool = False) -> Floats:
        """`X' pull`, or the same with the squares of X's entries."""
        if self.is_sparse:
            return self.by_column.times(pull, squared=squared)
        return self._total(pull.__getitem__, self.squares if squared else self.X)

    def through(self, curve: Curve, W: Floats) -> Floats:
        """`X' curve(X W)`."""
        if self.is_sparse:
            return self.adjoint(self.by_row.times(W, curve))

        def pull(rows: slice) -> Floats:
            change = np.empty((rows.stop - rows.start, self.K), W.dtype)
            return curve(rows, self._scores(rows, W, change), np.empty_like(change))

        return self._total(pull, self.X)

    @cached_property
    def columns(self) -> Rows:
        """Those of X, as rows for compiled loops."""
        everyone = frozen(np.arange(self.X.shape[1]))
        if not self.is_sparse:
            return Dense(frozen(self.X.T.copy()), everyone)
        return Sparse(self.by_column.values, self.by_column.places, self.by_column.starts, everyone)

    @cached_property
    def squares(self) -> Floats:
        """Those of a dense X's entries."""
        return np.asarray(np.square(self.X))

    def _scores(self, rows: slice, W: Floats, out: Floats) -> Floats:
        if not self.is_thin:
            return np.matmul(self.X[rows], W, out=out)
        _thin(frozen(self.X[rows].ravel()), len(W), 1, W, out)
        return out

    def _total(self, pull: Callable[[slice], Floats], X: Floats) -> Floats:
        def run(part: slice) -> Floats:
            V, product = np.zeros((2, X.shape[1], self.K), X.dtype)
            for first in range(part.start, part.stop, self.step):
                rows = slice(first, min(first + self.step, part.stop))
                if self.is_thin:
                    _thin(frozen(X[rows].ravel()), 1, len(V), pull(rows), product)
                else:
                    np.matmul(X[rows].T, pull(rows), out=product)
                V += product
            return V

        return total_of(run, self.parts)


class Lines:
    """The rows of a CSR array or the columns of a CSC one. Gathering beats scattering."""

    def __init__(self, X: Any, K: int) -> None:
        self.values, self.starts = frozen(X.data.view()), X.indptr.astype(np.uint64)
        self.places = frozen(X.indices.astype(np.int32, copy=False).view(np.uint32))
        work = X.indptr + LINE * np.arange(len(X.indptr))
        shares = split(int(work[-1]), costs.SPARSE_ROW * (1 + K / 16) * work[-1])
        ends = np.searchsorted(work, [0, *(share.stop for share in shares)])
        self.parts = [slice(*pair) for pair in pairwise(ends.tolist())]

    def times(self, B: Floats, curve: Curve | None = None, squared: bool = False) -> Floats:
        """The product with a dense matrix."""
        out = np.empty((len(self.starts) - 1, B.shape[1]), B.dtype)
        values = frozen(np.square(self.values)) if squared else self.values

        def run(part: slice) -> None:
            step = CACHED // B.shape[1] + 1
            for first in range(part.start, part.stop, step):
                lines = slice(first, min(first + step, part.stop))
                product = np.empty_like(out[lines]) if curve else out[lines]
                _gather(values, self.places, self.starts[first:], B, product)
                if curve:
                    curve(lines, product, out[lines])

        in_parallel(run, self.parts)
        return out


@bare_kernel
def _gather(values: Floats, places: Ints, starts: Ints, B: Floats, out: Floats) -> None:
    (n, K), lanes, zero = out.shape, lanes_of(B), splat(B.dtype.type(0))
    for i in range(n):
        if K == 1:
            score = B.dtype.type(0)
            for p in range(starts[i], starts[i + 1]):
                score += values[p] * B[places[p], 0]
            out[i, 0] = score
            continue
        for k in range(0, K, 2 * lanes):
            low = high = zero
            for p in range(starts[i], starts[i + 1]):
                x, at = splat(values[p]), places[p] * K + k
                low = fma(x, load(B, at, K - k), low)
                if k + lanes < K:
                    high = fma(x, load(B, at + lanes, K - k - lanes), high)
            store(out, i * K + k, K - k, low)
            store(out, i * K + k + lanes, K - k - lanes, high)


@inline
def _term(A: Floats, at: int, b: Any, sums: Any) -> Any:
    return fma(splat(A[np.uint64(at)]), b, sums)


@bare_kernel
def _thin(A: Floats, down: int, across: int, B: Floats, out: Floats) -> None:
    """`out = A B`, where A is flat with these strides. Eight rows at a time hide the latency."""
    (n, K), lanes = out.shape, lanes_of(B)
    for first in range(0, len(B), DEPTH):
        for i in range(0, n, 8):
            last = (n - 1) * down
            a0, a1, a2, a3 = (
                i * down,
                min((i + 1) * down, last),
                min((i + 2) * down, last),
                min((i + 3) * down, last),
            )
            a4, a5, a6, a7 = (
                min(a0 + 4 * down, last),
                min(a1 + 4 * down, last),
                min(a2 + 4 * down, last),
                min(a3 + 4 * down, last),
            )
            for k in range(0, K, lanes):
                at, count = i * K + k, K - k
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(B.dtype.type(0))
                for t in range(first, min(first + DEPTH, len(B))):
                    b, j = load(B, t * K + k, count), t * across
                    s0, s1 = _term(A, a0 + j, b, s0), _term(A, a1 + j, b, s1)
                    s2, s3 = _term(A, a2 + j, b, s2), _term(A, a3 + j, b, s3)
                    s4, s5 = _term(A, a4 + j, b, s4), _term(A, a5 + j, b, s5)
                    s6, s7 = _term(A, a6 + j, b, s6), _term(A, a7 + j, b, s7)
                sums, one = (s0, s1, s2, s3, s4, s5, s6, s7), splat(B.dtype.type(1))
                for r in range(min(8, n - i)):
                    if first:
                        store(
                            out, at + r * K, count, fma(one, load(out, at + r * K, count), sums[r])
                        )
                    else:
                        store(out, at + r * K, count, sums[r])
