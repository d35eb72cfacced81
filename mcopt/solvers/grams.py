"""`sum_i kron(B_i, x_i x_i')`, the Hessian in the weights of a loss whose row i has Hessian B_i.

It is symmetric in the classes and in the features, and each symmetry halves the work. It is a
product of two tall matrices, with a column for each pair of classes and for each pair of features.
The second is worth making only if there are many pairs of classes to share it.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import EPSILON, Floats, Ints
from ..compiled import costs
from ..compiled.compiler import bare_kernel
from ..compiled.threads import split, total_of

CACHED = 40_000  # products of features that are made at a time


def weighted_grams(X: Any, B: Floats, noise: Any = 0.0) -> Floats:
    """The K D x K D matrix, for n symmetric K x K matrices whose lines have this much `noise`."""
    K, D = B.shape[1], X.shape[1]
    k, j = np.tril_indices(K)
    # Off the diagonal B is -w_kj (e_k - e_j)(e_k - e_j)' summed over pairs. What that leaves on
    # the diagonal is each line's sum, which is only rounding if the loss sees no common shift.
    weights, sums = -B[:, k, j], B @ np.ones(K)
    weights[:, k == j] = sums * (np.abs(sums) > noise + K * EPSILON * np.einsum("ikk->ik", B))
    used = np.flatnonzero(weights.any(axis=0))
    shares_products = not sparse.issparse(X) and len(used) * 8 > D
    grams = (_together if shares_products else _one_by_one)(X, weights[:, used])
    H = np.zeros((K * D, K * D))
    _scatter(np.ascontiguousarray(grams), k[used], j[used], H)
    return H


@bare_kernel
def _scatter(grams: Floats, first: Ints, second: Ints, H: Floats) -> None:
    """Add each pair's Gram matrix to its classes' own blocks, and take it from those between."""
    D = grams.shape[1]
    for p in range(len(grams)):
        k, j = first[p] * D, second[p] * D
        for a in range(D):
            line, own, other = grams[p, a], H[k + a], H[j + a]
            for b in range(D):
                own[k + b] += line[b]
            for b in range(D if k != j else 0):
                other[j + b] += line[b]
                own[j + b] = other[k + b] = -line[b]


def _together(X: Floats, weights: Floats) -> Floats:
    (n, D), (a, b) = X.shape, np.tril_indices(X.shape[1])
    length = CACHED // len(a) + 1

    def part(rows: slice) -> Floats:
        total, products = np.zeros((weights.shape[1], len(a))), np.empty((length, len(a)))
        for first in range(rows.start, rows.stop, length):
            some = slice(first, min(first + length, rows.stop))
            _products(X[some], products)
            total += weights[some].T @ products[: some.stop - first]
        return total

    place = np.empty((D, D), np.int64)
    place[a, b] = place[b, a] = range(len(a))
    return total_of(part, split(n, n * len(a) * weights.shape[1] * costs.PRODUCT))[:, place]


@bare_kernel
def _products(X: Floats, products: Floats) -> None:
    for i in range(len(X)):
        x, first = X[i], 0
        for a in range(len(x)):
            line = products[i, first:]
            for b in range(a + 1):
                line[b] = x[a] * x[b]
            first += a + 1


def _one_by_one(X: Any, weights: Floats) -> Floats:
    (n, D), pairs = X.shape, weights.shape[1]

    def part(rows: slice) -> Floats:
        grams = np.zeros((pairs, D, D))
        for total, w in zip(grams, weights[rows].T, strict=True):
            for sign, accumulate in ((1, np.add), (-1, np.subtract)):
                if len(some := np.flatnonzero(sign * w > 0)):
                    Z = X[rows.start + some] * np.sqrt(sign * w[some, None])
                    accumulate(total, (Z.T @ Z).toarray() if sparse.issparse(Z) else Z.T @ Z, total)
        return grams

    # Each part has sums of its own to fill and add, so there are no more than Ctrl-C needs.
    count = 2 * math.ceil(np.count_nonzero(weights) * costs.gram(D, 1) / costs.UNINTERRUPTED) or 1
    return total_of(part, [slice(n * k // count, n * (k + 1) // count) for k in range(count)])
