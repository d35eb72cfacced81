"""A row's scores for many classes at once, and its pull on their weights, which may be `lined`."""

from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from .compiler import inline
from .lanes import LANES, fma, load, splat, store, total, totals
from .rows import (
    or_sparse,
    push,
    row_dot,
    row_dots,
    row_move,
    row_moves,
    row_part,
    stored,
    whole,
    width_of,
)

LANES_PER_SCALAR = 6  # classes that a vector loop scores in the time that a scalar loop scores one


@inline
def _worth_sweeping(W: Floats, wanted: int) -> bool:
    """Whether vectors over all classes beat scalars over the wanted ones."""
    return wanted > 1 and len(W) <= LANES_PER_SCALAR * wanted + 2 * LANES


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
        for p in stored(X, i):
            x, w = splat(X.values[p]), X.columns[p] * K + k
            first = fma(x, load(W, w, K - k), first)
            second = fma(x, load(W, w + LANES, K - k - LANES), second)
            third = fma(x, load(W, w + 2 * LANES, K - k - 2 * LANES), third)
        store(scores, k, room - k, first)
        store(scores, k + LANES, room - k - LANES, second)
        store(scores, k + 2 * LANES, room - k - 2 * LANES, third)


@or_sparse(_sparse_scores)
def row_scores(X: Any, i: int, W: Floats, classes: Ints, scores: Floats) -> None:
    """`scores[k] = W[k] . x_i` for k in `classes`, and perhaps for other classes too."""
    d, x, c, end = width_of(X), X.rows[i] * X.values.shape[1], 0, W.shape[1]
    while c + 4 <= len(classes):  # four classes share each load of the row
        k0, k1, k2, k3 = classes[c], classes[c + 1], classes[c + 2], classes[c + 3]
        s0 = s1 = s2 = s3 = splat(0.0)
        for j in range(0, d, LANES):
            part = row_part(X, x, j, d - j)
            s0 = fma(part, load(W, k0 * end + j, d - j), s0)
            s1 = fma(part, load(W, k1 * end + j, d - j), s1)
            s2 = fma(part, load(W, k2 * end + j, d - j), s2)
            s3 = fma(part, load(W, k3 * end + j, d - j), s3)
        scores[k0], scores[k1], scores[k2], scores[k3] = total(s0), total(s1), total(s2), total(s3)
        c += 4
    _few_scores(X, i, W, classes[c:], scores)


def _sparse_block_scores(X: Any, rows: Ints, W: Floats, everyone: Ints, out: Floats) -> None:
    for b in range(len(rows)):
        row_scores(X, whole(rows[b]), W, everyone, out[b])


@or_sparse(_sparse_block_scores)
def block_scores(X: Any, rows: Ints, W: Floats, everyone: Ints, out: Floats) -> None:
    """`out[b, k] = W[k] . x_rows[b]` for every class. Two rows and four classes share each load."""
    d, K, end, zero = width_of(X), len(everyone), W.shape[1], splat(0.0)
    for k in range(0, K, 4):
        w = k * end, min(k + 1, K - 1) * end, min(k + 2, K - 1) * end, min(k + 3, K - 1) * end
        for b in range(0, len(rows), 2):
            other = min(b + 1, len(rows) - 1)
            x, y = X.rows[rows[b]] * X.values.shape[1], X.rows[rows[other]] * X.values.shape[1]
            s, t, j = (zero, zero, zero, zero), (zero, zero, zero, zero), 0
            while j + LANES < d:
                s = _four_dots(row_part(X, x, j, LANES), W, w, j, LANES, s)
                t = _four_dots(row_part(X, y, j, LANES), W, w, j, LANES, t)
                j += LANES
            s = _four_dots(row_part(X, x, j, d - j), W, w, j, d - j, s)
            t = _four_dots(row_part(X, y, j, d - j), W, w, j, d - j, t)
            store(out, b * out.shape[1] + k, min(K - k, 4), totals(s[0], s[1], s[2], s[3]))
            store(out, other * out.shape[1] + k, min(K - k, 4), totals(t[0], t[1], t[2], t[3]))


@inline
def _four_dots(part: Any, W: Floats, starts: Any, j: int, count: int, sums: Any) -> Any:
    return (
        fma(part, load(W, starts[0] + j, count), sums[0]),
        fma(part, load(W, starts[1] + j, count), sums[1]),
        fma(part, load(W, starts[2] + j, count), sums[2]),
        fma(part, load(W, starts[3] + j, count), sums[3]),
    )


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
        for p in stored(X, i):
            x, w = X.values[p] * metric[X.columns[p]], X.columns[p] * K + c
            push(W, w, K - c, x, f0)
            if c + LANES < K:
                push(W, w + LANES, K - c - LANES, x, f1)
            if c + 2 * LANES < K:
                push(W, w + 2 * LANES, K - c - 2 * LANES, x, f2)


@or_sparse(_sparse_update)
def row_update(X: Any, i: int, W: Floats, classes: Ints, factors: Floats, metric: Floats) -> None:
    """`W[k] += factors[k] * metric * x_i` for k in `classes`. The other factors must be zero."""
    _few_moves(X, i, W, classes, factors, metric)


def _sparse_block_add(X: Any, first: int, end: int, W: Floats, factors: Floats) -> None:
    K = len(W)
    for i in range(first, end):
        for k in range(0, K, LANES):
            own = load(factors, (i - first) * K + k, K - k)
            for p in stored(X, i):
                w = X.columns[p] * K + k
                store(W, w, K - k, fma(splat(X.values[p]), own, load(W, w, K - k)))


@or_sparse(_sparse_block_add)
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
