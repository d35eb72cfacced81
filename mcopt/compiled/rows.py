"""One interface to the rows of dense and sparse data, so that each kernel is written once.

Weights are K x d, laid out to suit the data: class by class (C order) for dense rows, and
feature by feature (Fortran order) for sparse ones. `Features.zeros` makes such an array.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from ..arrays import Floats, Ints
from .compiler import INLINE_OPTIONS, Function, inline
from .lanes import LANES, fma, load, load_widened, prefetch, splat, store, total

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


def _unless(kind: type, special: Callable[..., Any]) -> Callable[[Function], Function]:
    """Make the decorated function callable in kernels, with `special` run for rows of one kind."""

    def register(usual: Function) -> Function:
        def choose(*kinds: Any) -> Any:
            return special if kinds[0].instance_class is kind else usual

        overload(usual, strict=False, jit_options=INLINE_OPTIONS)(choose)
        return usual

    return register


_or_sparse = partial(_unless, Sparse)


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
    d = W.shape[1]
    x, w, j = X.rows[i] * X.values.shape[1], k * d, 0
    even, odd = splat(0.0), splat(0.0)
    while j + LANES < d:
        odd, even = even, fma(_part(X, x, j, LANES), load(W, w + j, LANES), odd)
        j += LANES
    odd = fma(_part(X, x, j, d - j), load(W, w + j, d - j), odd)
    return total(fma(splat(1.0), even, odd))  # type: ignore[no-any-return]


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
    d = W.shape[1]
    x, w, f = X.rows[i] * X.values.shape[1], k * d, splat(factor)
    for j in range(0, d, LANES):
        part = fma(_part(X, x, j, d - j), load(metric, j, d - j), splat(-0.0))
        store(W, w + j, d - j, fma(f, part, load(W, w + j, d - j)))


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


def _sparse_scores(X: Any, i: int, W: Floats, classes: Ints, scores: Floats) -> None:
    K = len(W)
    if not _worth_sweeping(W, len(classes)):
        for k in classes:
            scores[k] = row_dot(X, i, W, k)
        return
    for k in range(0, K, 3 * LANES):
        first = second = third = splat(0.0)
        for p in _stored(X, i):
            x, w = splat(X.values[p]), X.columns[p] * K + k
            first = fma(x, load(W, w, K - k), first)
            second = fma(x, load(W, w + LANES, K - k - LANES), second)
            third = fma(x, load(W, w + 2 * LANES, K - k - 2 * LANES), third)
        store(scores, k, K - k, first)
        store(scores, k + LANES, K - k - LANES, second)
        store(scores, k + 2 * LANES, K - k - 2 * LANES, third)


@_or_sparse(_sparse_scores)
def row_scores(X: Any, i: int, W: Floats, classes: Ints, scores: Floats) -> None:
    """`scores[k] = W[k] . x_i` for k in `classes`, and perhaps for other classes too."""
    d, c = W.shape[1], 0
    x = X.rows[i] * X.values.shape[1]
    while c + 3 <= len(classes):  # three classes share each load of the row
        k0, k1, k2 = classes[c], classes[c + 1], classes[c + 2]
        first = second = third = splat(0.0)
        for j in range(0, d, LANES):
            part = _part(X, x, j, d - j)
            first = fma(part, load(W, k0 * d + j, d - j), first)
            second = fma(part, load(W, k1 * d + j, d - j), second)
            third = fma(part, load(W, k2 * d + j, d - j), third)
        scores[k0], scores[k1], scores[k2], c = total(first), total(second), total(third), c + 3
    for k in classes[c:]:
        scores[k] = row_dot(X, i, W, k)


def _sparse_update(
    X: Any, i: int, W: Floats, classes: Ints, factors: Floats, metric: Floats
) -> None:
    K = len(W)
    if not _worth_sweeping(W, len(classes)):
        for k in classes:
            if factors[k] != 0.0:
                row_move(X, i, W, k, factors[k], metric)
        return
    for c in range(0, K, 3 * LANES):
        n0, n1, n2 = K - c, K - c - LANES, K - c - 2 * LANES
        f0, f1 = load(factors, c, n0), load(factors, c + LANES, n1)
        f2 = load(factors, c + 2 * LANES, n2)
        for p in _stored(X, i):
            x, w = splat(X.values[p] * metric[X.columns[p]]), X.columns[p] * K + c
            w0, w1, w2 = load(W, w, n0), load(W, w + LANES, n1), load(W, w + 2 * LANES, n2)
            store(W, w, n0, fma(x, f0, w0))
            store(W, w + LANES, n1, fma(x, f1, w1))
            store(W, w + 2 * LANES, n2, fma(x, f2, w2))


@_or_sparse(_sparse_update)
def row_update(X: Any, i: int, W: Floats, classes: Ints, factors: Floats, metric: Floats) -> None:
    """`W[k] += factors[k] * metric * x_i` for k in `classes`. The other factors must be zero."""
    for k in classes:
        if factors[k] != 0.0:
            row_move(X, i, W, k, factors[k], metric)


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
