"""One interface to the rows of dense and sparse data, so that each kernel is written once.

Weights are K x d, laid out to suit the data: class by class (C order) for dense rows, and
feature by feature (Fortran order) for sparse ones. `Features.zeros` makes such an array.
Dots and moves also take `lined` weights, whose lines have zeros added to fill whole vectors.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from ..arrays import Floats, Ints
from .compiler import INLINE_OPTIONS, Function, inline
from .lanes import LANES, fma, load, load_widened, prefetch, splat, store, total

whole: Any = np.int64  # one type of index, or each helper would be compiled twice

AHEAD = 3  # rows between a prefetch and its use
HEAD = 80 * LANES  # values of a dense row that are prefetched; more would flood the nearest cache


class Dense(NamedTuple):
    """Row i is `values[rows[i]]`."""

    values: Floats
    rows: Ints


class Narrow(NamedTuple):
    """Row i is `values[rows[i]] - shift`, for single-precision values that stay where they are.

    `shift` may be the longer: a last entry of -1 makes a constant feature.
    """

    values: Any
    shift: Floats
    rows: Ints


class Sparse(NamedTuple):
    """Row i is row `rows[i]` of a CSR matrix."""

    values: Floats
    columns: Ints
    starts: Ints
    rows: Ints


Rows = Dense | Narrow | Sparse


def lined(W: Floats) -> Floats:
    """A copy whose lines start on a vector's boundary, since a store across one is slow."""
    if not W.flags.c_contiguous:
        return lined(W.T).T
    lines, width = W.shape
    stride = -(-width // LANES) * LANES if width > LANES else 1 << (width - 1).bit_length()
    memory = np.zeros(lines * stride + LANES)
    first = -memory.ctypes.data // memory.itemsize % LANES
    copy = memory[first : first + lines * stride].reshape(lines, stride)
    copy[:, :width] = W
    return copy


def _unless(kind: type, special: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make the decorated function callable in kernels, with `special` run for rows of one kind."""

    def register(usual: Function) -> Function:
        def choose(*kinds: Any) -> Any:
            return special if kinds[0].instance_class is kind else usual

        overload(usual, strict=False, jit_options=INLINE_OPTIONS)(choose)
        return usual

    return register


or_sparse = partial(_unless, Sparse)


@_unless(Narrow, lambda X: len(X.shift))
def width_of(X: Any) -> int:
    """The number of features in a dense row."""
    return X.values.shape[1]  # type: ignore[no-any-return]


def _narrow_part(X: Any, x: int, j: int, count: int) -> Any:
    values = load_widened(X.values, x + j, X.values.shape[1] - j)
    return fma(splat(-1.0), load(X.shift, j, count), values)


@_unless(Narrow, _narrow_part)
def row_part(X: Any, x: int, j: int, count: int) -> Any:
    """`count` features from the j-th on, of the dense row that starts at x."""
    return load(X.values, x + j, count)


@inline
def stored(X: Any, i: int) -> range:
    """The places of a sparse row's values."""
    return range(X.starts[X.rows[i]], X.starts[X.rows[i] + 1])


def _sparse_dot(X: Any, i: int, W: Floats, k: int) -> float:
    p, end, own = X.starts[X.rows[i]], X.starts[X.rows[i] + 1], np.uint64(k)
    even, odd, one = 0.0, 0.0, np.uint64(1)
    while p + one < end:  # two sums hide the latency of each
        even += X.values[p] * W[own, X.columns[p]]
        odd += X.values[p + one] * W[own, X.columns[p + one]]
        p += one + one
    if p < end:
        even += X.values[p] * W[own, X.columns[p]]
    return even + odd


@or_sparse(_sparse_dot)
def row_dot(X: Any, i: int, W: Floats, k: int) -> float:
    """`W[k] . x_i`."""
    d, x, w, j = width_of(X), X.rows[i] * X.values.shape[1], k * W.shape[1], 0
    even, odd = splat(0.0), splat(0.0)
    while j + LANES < d:
        odd, even = even, fma(row_part(X, x, j, LANES), load(W, w + j, LANES), odd)
        j += LANES
    odd = fma(row_part(X, x, j, d - j), load(W, w + j, W.shape[1] - j), odd)
    return total(fma(splat(1.0), even, odd))  # type: ignore[no-any-return]


def _sparse_dots(X: Any, i: int, W: Floats, k: int, other: int) -> tuple[float, float]:
    first = second = 0.0
    for p in stored(X, i):
        first += X.values[p] * W[np.uint64(k), X.columns[p]]
        second += X.values[p] * W[np.uint64(other), X.columns[p]]
    return first, second


@or_sparse(_sparse_dots)
def row_dots(X: Any, i: int, W: Floats, k: int, other: int) -> tuple[float, float]:
    """`row_dot` for two classes, which share each load of the row."""
    d, x, j, end = width_of(X), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    first = second = splat(0.0)
    while j + LANES < d:
        part = row_part(X, x, j, LANES)
        first = fma(part, load(W, k * end + j, LANES), first)
        second = fma(part, load(W, other * end + j, LANES), second)
        j += LANES
    part = row_part(X, x, j, d - j)
    first = fma(part, load(W, k * end + j, end - j), first)
    return total(first), total(fma(part, load(W, other * end + j, end - j), second))


def _sparse_add(X: Any, i: int, W: Floats, k: int, factor: float) -> None:
    for p in stored(X, i):
        W[np.uint64(k), X.columns[p]] += factor * X.values[p]


@or_sparse(_sparse_add)
def row_add(X: Any, i: int, W: Floats, k: int, factor: float) -> None:
    """`W[k] += factor * x_i`."""
    d = W.shape[1]
    x, w, j = X.rows[i] * X.values.shape[1], k * d, 0
    while j + LANES < d:
        push(W, w + j, LANES, factor, row_part(X, x, j, LANES))
        j += LANES
    push(W, w + j, d - j, factor, row_part(X, x, j, d - j))


def _sparse_move(X: Any, i: int, W: Floats, k: int, factor: float, metric: Floats) -> None:
    for p in stored(X, i):
        column = X.columns[p]
        W[np.uint64(k), column] += factor * X.values[p] * metric[column]


@or_sparse(_sparse_move)
def row_move(X: Any, i: int, W: Floats, k: int, factor: float, metric: Floats) -> None:
    """`W[k] += factor * metric * x_i`."""
    d, x, j, end = len(metric), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    while j + LANES < d:
        push(W, k * end + j, LANES, factor, _scaled(X, x, j, LANES, metric))
        j += LANES
    push(W, k * end + j, end - j, factor, _scaled(X, x, j, d - j, metric))


def _sparse_moves(X: Any, i: int, W: Floats, first: Any, second: Any, metric: Floats) -> None:
    for p in stored(X, i):
        column = X.columns[p]
        x = X.values[p] * metric[column]
        W[np.uint64(first[0]), column] += first[1] * x
        W[np.uint64(second[0]), column] += second[1] * x


@or_sparse(_sparse_moves)
def row_moves(X: Any, i: int, W: Floats, first: Any, second: Any, metric: Floats) -> None:
    """`row_move` for two classes, each given with its factor."""
    d, x, j, end = len(metric), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    while j + LANES < d:
        part = _scaled(X, x, j, LANES, metric)
        push(W, first[0] * end + j, LANES, first[1], part)
        push(W, second[0] * end + j, LANES, second[1], part)
        j += LANES
    part = _scaled(X, x, j, d - j, metric)
    push(W, first[0] * end + j, end - j, first[1], part)
    push(W, second[0] * end + j, end - j, second[1], part)


@inline
def _scaled(X: Any, x: int, j: int, count: int, metric: Floats) -> Any:
    return fma(row_part(X, x, j, count), load(metric, j, count), splat(-0.0))


@inline
def push(W: Floats, at: int, count: int, factor: float, part: Any) -> None:
    """Add `factor * part` to the `count` weights from `at` on."""
    store(W, at, count, fma(splat(factor), part, load(W, at, count)))


def _sparse_square(X: Any, i: int, metric: Floats) -> float:
    result = 0.0
    for p in stored(X, i):
        result += metric[X.columns[p]] * X.values[p] ** 2
    return result


@or_sparse(_sparse_square)
def row_square(X: Any, i: int, metric: Floats) -> float:
    """`sum_j metric[j] * x_ij ** 2`."""
    d, result = len(metric), splat(0.0)
    for j in range(0, d, LANES):
        x = row_part(X, X.rows[i] * X.values.shape[1], j, d - j)
        result = fma(x, fma(x, load(metric, j, d - j), splat(-0.0)), result)
    return total(result)  # type: ignore[no-any-return]


def _sparse_inner(X: Any, i: int, other: int, metric: Floats) -> float:
    p, end = X.starts[X.rows[i]], X.starts[X.rows[i] + 1]
    q, last, result = X.starts[X.rows[other]], X.starts[X.rows[other] + 1], 0.0
    while (p < end) & (q < last):  # a merge, without branches to mispredict
        j, k = X.columns[p], X.columns[q]
        result += (j == k) * metric[j] * X.values[p] * X.values[q]
        p, q = p + np.uint64(j <= k), q + np.uint64(k <= j)
    return result


@or_sparse(_sparse_inner)
def row_inner(X: Any, i: int, other: int, metric: Floats) -> float:
    """`sum_j metric[j] * x_ij * x_other,j`. Sparse rows must be in the order of their columns."""
    d, result = len(metric), splat(0.0)
    for j in range(0, d, LANES):
        x = fma(load(X.values, X.rows[i] * d + j, d - j), load(metric, j, d - j), splat(-0.0))
        result = fma(x, load(X.values, X.rows[other] * d + j, d - j), result)
    return total(result)  # type: ignore[no-any-return]


def _sparse_prefetch(X: Any, i: int) -> None:
    for p in range(whole(X.starts[X.rows[i]]), whole(X.starts[X.rows[i] + 1]), 2 * LANES):
        prefetch(X.values, p)
        prefetch(X.values, p + LANES)
        prefetch(X.columns, p)


@or_sparse(_sparse_prefetch)
def row_prefetch(X: Any, i: int) -> None:
    """Start to bring the head of row i into the cache."""
    d = X.values.shape[1]
    for j in range(0, min(d + LANES - 1, HEAD), LANES):
        prefetch(X.values, X.rows[i] * X.values.shape[1] + j)
