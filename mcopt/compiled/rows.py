"""One interface to the rows of dense and sparse data, so that each kernel is written once.

Weights are K x d, laid out to suit the data: class by class (C order) for dense rows, and
feature by feature (Fortran order) for sparse ones. `Features.zeros` makes such an array.
Scores and updates also take `lined` weights, whose lines have zeros added to fill whole vectors.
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
LANES_PER_SCALAR = 6  # classes that a vector loop scores in the time that a scalar loop scores one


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


_or_sparse = partial(_unless, Sparse)


@_unless(Narrow, lambda X: len(X.shift))
def _width(X: Any) -> int:
    return X.values.shape[1]  # type: ignore[no-any-return]


def _narrow_part(X: Any, x: int, j: int, count: int) -> Any:
    stored = load_widened(X.values, x + j, X.values.shape[1] - j)
    return fma(splat(-1.0), load(X.shift, j, count), stored)


@_unless(Narrow, _narrow_part)
def _part(X: Any, x: int, j: int, count: int) -> Any:
    """`count` features from the j-th on, of the dense row that starts at x."""
    return load(X.values, x + j, count)


@inline
def _stored(X: Any, i: int) -> range:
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


@_or_sparse(_sparse_dot)
def row_dot(X: Any, i: int, W: Floats, k: int) -> float:
    """`W[k] . x_i`."""
    d, x, w, j = _width(X), X.rows[i] * X.values.shape[1], k * W.shape[1], 0
    even, odd = splat(0.0), splat(0.0)
    while j + LANES < d:
        odd, even = even, fma(_part(X, x, j, LANES), load(W, w + j, LANES), odd)
        j += LANES
    odd = fma(_part(X, x, j, d - j), load(W, w + j, W.shape[1] - j), odd)
    return total(fma(splat(1.0), even, odd))  # type: ignore[no-any-return]


def _sparse_dots(X: Any, i: int, W: Floats, k: int, other: int) -> tuple[float, float]:
    first = second = 0.0
    for p in _stored(X, i):
        first += X.values[p] * W[np.uint64(k), X.columns[p]]
        second += X.values[p] * W[np.uint64(other), X.columns[p]]
    return first, second


@_or_sparse(_sparse_dots)
def row_dots(X: Any, i: int, W: Floats, k: int, other: int) -> tuple[float, float]:
    """`row_dot` for two classes, which share each load of the row."""
    d, x, j, end = _width(X), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    first = second = splat(0.0)
    while j + LANES < d:
        part = _part(X, x, j, LANES)
        first = fma(part, load(W, k * end + j, LANES), first)
        second = fma(part, load(W, other * end + j, LANES), second)
        j += LANES
    part = _part(X, x, j, d - j)
    first = fma(part, load(W, k * end + j, end - j), first)
    return total(first), total(fma(part, load(W, other * end + j, end - j), second))


def _sparse_add(X: Any, i: int, W: Floats, k: int, factor: float) -> None:
    for p in _stored(X, i):
        W[np.uint64(k), X.columns[p]] += factor * X.values[p]


@_or_sparse(_sparse_add)
def row_add(X: Any, i: int, W: Floats, k: int, factor: float) -> None:
    """`W[k] += factor * x_i`."""
    d = W.shape[1]
    x, w, j, f = X.rows[i] * X.values.shape[1], k * d, 0, splat(factor)
    while j + LANES < d:
        store(W, w + j, LANES, fma(f, _part(X, x, j, LANES), load(W, w + j, LANES)))
        j += LANES
    store(W, w + j, d - j, fma(f, _part(X, x, j, d - j), load(W, w + j, d - j)))


def _sparse_move(X: Any, i: int, W: Floats, k: int, factor: float, metric: Floats) -> None:
    for p in _stored(X, i):
        column = X.columns[p]
        W[np.uint64(k), column] += factor * X.values[p] * metric[column]


@_or_sparse(_sparse_move)
def row_move(X: Any, i: int, W: Floats, k: int, factor: float, metric: Floats) -> None:
    """`W[k] += factor * metric * x_i`."""
    d, x, j, end = len(metric), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    while j + LANES < d:
        _push(W, k * end + j, LANES, factor, _scaled(X, x, j, LANES, metric))
        j += LANES
    _push(W, k * end + j, end - j, factor, _scaled(X, x, j, d - j, metric))


def _sparse_moves(X: Any, i: int, W: Floats, first: Any, second: Any, metric: Floats) -> None:
    for p in _stored(X, i):
        column = X.columns[p]
        x = X.values[p] * metric[column]
        W[np.uint64(first[0]), column] += first[1] * x
        W[np.uint64(second[0]), column] += second[1] * x


@_or_sparse(_sparse_moves)
def row_moves(X: Any, i: int, W: Floats, first: Any, second: Any, metric: Floats) -> None:
    """`row_move` for two classes, each given with its factor."""
    d, x, j, end = len(metric), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    while j + LANES < d:
        part = _scaled(X, x, j, LANES, metric)
        _push(W, first[0] * end + j, LANES, first[1], part)
        _push(W, second[0] * end + j, LANES, second[1], part)
        j += LANES
    part = _scaled(X, x, j, d - j, metric)
    _push(W, first[0] * end + j, end - j, first[1], part)
    _push(W, second[0] * end + j, end - j, second[1], part)


@inline
def _scaled(X: Any, x: int, j: int, count: int, metric: Floats) -> Any:
    return fma(_part(X, x, j, count), load(metric, j, count), splat(-0.0))


@inline
def _push(W: Floats, at: int, count: int, factor: float, part: Any) -> None:
    store(W, at, count, fma(splat(factor), part, load(W, at, count)))


def _sparse_square(X: Any, i: int, metric: Floats) -> float:
    result = 0.0
    for p in _stored(X, i):
        result += metric[X.columns[p]] * X.values[p] ** 2
    return result


@_or_sparse(_sparse_square)
def row_square(X: Any, i: int, metric: Floats) -> float:
    """`sum_j metric[j] * x_ij ** 2`."""
    d, result = len(metric), splat(0.0)
    for j in range(0, d, LANES):
        x = _part(X, X.rows[i] * X.values.shape[1], j, d - j)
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


@_or_sparse(_sparse_inner)
def row_inner(X: Any, i: int, other: int, metric: Floats) -> float:
    """`sum_j metric[j] * x_ij * x_other,j`. Sparse rows must be in the order of their columns."""
    d, result = len(metric), splat(0.0)
    for j in range(0, d, LANES):
        x = fma(load(X.values, X.rows[i] * d + j, d - j), load(metric, j, d - j), splat(-0.0))
        result = fma(x, load(X.values, X.rows[other] * d + j, d - j), result)
    return total(result)  # type: ignore[no-any-return]


@inline
def _worth_sweeping(W: Floats, wanted: int) -> bool:
    """Whether vectors over all classes beat scalars over the wanted ones."""
    return wanted > 1 and len(W) <= LANES_PER_SCALAR * wanted + LANES


@inline
def _few_scores(X: Any, i: int, W: Floats, classes: Ints, scores: Floats) -> None:
    for c in range(1, len(classes), 2):
        k, other = whole(classes[c - 1]), whole(classes[c])
        scores[k], scores[other] = row_dots(X, i, W, k, other)
    if len(classes) % 2:
        scores[classes[-1]] = row_dot(X, i, W, whole(classes[-1]))


@inline
def _few_moves(X: Any, i: int, W: Floats, classes: Ints, factors: Floats, metric: Floats) -> None:
    waiting = whole(-1)
    for k in classes:
        if factors[k] != 0.0 and waiting < 0:
            waiting = whole(k)
        elif factors[k] != 0.0:
            row_moves(X, i, W, (waiting, factors[waiting]), (whole(k), factors[k]), metric)
            waiting = whole(-1)
    if waiting >= 0:
        row_move(X, i, W, waiting, factors[waiting], metric)


def _sparse_scores(X: Any, i: int, W: Floats, classes: Ints, scores: Floats) -> None:
    K, room = len(W), min(len(W), len(scores))
    if not _worth_sweeping(W, len(classes)):
        _few_scores(X, i, W, classes, scores)
        return
    for k in range(0, K, 3 * LANES):
        first = second = third = splat(0.0)
        for p in _stored(X, i):
            x, w = splat(X.values[p]), X.columns[p] * K + k
            first = fma(x, load(W, w, K - k), first)
            second = fma(x, load(W, w + LANES, K - k - LANES), second)
            third = fma(x, load(W, w + 2 * LANES, K - k - 2 * LANES), third)
        store(scores, k, room - k, first)
        store(scores, k + LANES, room - k - LANES, second)
        store(scores, k + 2 * LANES, room - k - 2 * LANES, third)


@_or_sparse(_sparse_scores)
def row_scores(X: Any, i: int, W: Floats, classes: Ints, scores: Floats) -> None:
    """`scores[k] = W[k] . x_i` for k in `classes`, and perhaps for other classes too."""
    d, x, c, end = _width(X), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    while c + 4 <= len(classes):  # four classes share each load of the row
        k0, k1, k2, k3 = classes[c], classes[c + 1], classes[c + 2], classes[c + 3]
        s0 = s1 = s2 = s3 = splat(0.0)
        for j in range(0, d, LANES):
            part = _part(X, x, j, d - j)
            s0 = fma(part, load(W, k0 * end + j, d - j), s0)
            s1 = fma(part, load(W, k1 * end + j, d - j), s1)
            s2 = fma(part, load(W, k2 * end + j, d - j), s2)
            s3 = fma(part, load(W, k3 * end + j, d - j), s3)
        scores[k0], scores[k1], scores[k2], scores[k3] = total(s0), total(s1), total(s2), total(s3)
        c += 4
    _few_scores(X, i, W, classes[c:], scores)


def _sparse_update(
    X: Any, i: int, W: Floats, classes: Ints, factors: Floats, metric: Floats
) -> None:
    K, given = len(W), min(len(W), len(factors))
    if not _worth_sweeping(W, len(classes)):
        _few_moves(X, i, W, classes, factors, metric)
        return
    for c in range(0, K, 3 * LANES):
        f0, f1 = load(factors, c, given - c), load(factors, c + LANES, given - c - LANES)
        f2 = load(factors, c + 2 * LANES, given - c - 2 * LANES)
        for p in _stored(X, i):
            x, w = X.values[p] * metric[X.columns[p]], X.columns[p] * K + c
            _push(W, w, K - c, x, f0)
            if c + LANES < K:
                _push(W, w + LANES, K - c - LANES, x, f1)
            if c + 2 * LANES < K:
                _push(W, w + 2 * LANES, K - c - 2 * LANES, x, f2)


@_or_sparse(_sparse_update)
def row_update(X: Any, i: int, W: Floats, classes: Ints, factors: Floats, metric: Floats) -> None:
    """`W[k] += factors[k] * metric * x_i` for k in `classes`. The other factors must be zero."""
    _few_moves(X, i, W, classes, factors, metric)


def _sparse_block_add(X: Any, first: int, end: int, W: Floats, factors: Floats) -> None:
    K = len(W)
    for i in range(first, end):
        for k in range(0, K, LANES):
            own = load(factors, (i - first) * K + k, K - k)
            for p in _stored(X, i):
                w = X.columns[p] * K + k
                store(W, w, K - k, fma(splat(X.values[p]), own, load(W, w, K - k)))


@_or_sparse(_sparse_block_add)
def block_add(X: Any, first: int, end: int, W: Floats, factors: Floats) -> None:
    """`W += factors' X[first:end]`, from the leading rows of `factors`."""
    d = W.shape[1]
    for j in range(0, d, 4 * LANES):  # these columns of the rows stay in the cache for every class
        n0, n1, n2, n3 = d - j, d - j - LANES, d - j - 2 * LANES, d - j - 3 * LANES
        for k in range(len(W)):
            w = k * d + j
            a, b = load(W, w, n0), load(W, w + LANES, n1)
            c, e = load(W, w + 2 * LANES, n2), load(W, w + 3 * LANES, n3)
            for i in range(first, end):
                f, x = splat(factors[np.uint64(i - first), k]), X.rows[np.uint64(i)] * d + j
                a = fma(f, load(X.values, x, n0), a)
                b = fma(f, load(X.values, x + LANES, n1), b)
                c = fma(f, load(X.values, x + 2 * LANES, n2), c)
                e = fma(f, load(X.values, x + 3 * LANES, n3), e)
            for lanes in (a, b, c, e):
                store(W, w, (k + 1) * d - w, lanes)
                w += LANES


def _sparse_prefetch(X: Any, i: int) -> None:
    first = np.int64(X.starts[X.rows[i]])
    for p in (first, first + LANES):
        prefetch(X.values, p)
    prefetch(X.columns, first)


@_or_sparse(_sparse_prefetch)
def row_prefetch(X: Any, i: int) -> None:
    """Start to bring the head of row i into the cache."""
    d = X.values.shape[1]
    for j in range(0, min(d + LANES - 1, 8 * LANES), LANES):
        prefetch(X.values, X.rows[i] * X.values.shape[1] + j)
