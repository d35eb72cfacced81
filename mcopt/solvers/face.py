"""The loss's part of Newton's Hessian, `sigma Z' J Z`, in the three shapes that solve it.

J is the derivative of the multipliers' response: for each example, a diagonal less a rank-one
matrix. Only pairs on a kink have any.
"""

import math

import numpy as np

from ..kernels.compiler import bare_kernel, kernel
from ..kernels.pairs import Pairs, add_pull, contrast_scores
from ..kernels.rows import Floats, Ints, Rows, row_add
from .working_set import WorkingSet

NEGLIGIBLE = 1e-10  # what rounding leaves of a zero, relative to the terms that cancelled
CHUNK = 128  # rows per matrix product


class Face:
    """`J = diag(slope) - outer(share, share)` within each example, with sigma included."""

    def __init__(self, work: WorkingSet, slope: Floats, share: Floats) -> None:
        self.work, self.slope, self.share = work, slope, share
        active = np.empty(len(work.pairs.rows), np.int64)
        count, self.size, self.rank, self.n_edges = _measure(work.pairs, slope, share, active)
        self.active = active[:count]

    def times(self, W: Floats) -> Floats:
        """The product with weights."""
        work, out = self.work, np.zeros_like(W)
        _times(
            work.features.packed, work.pairs, self.active, self.slope, self.share, W, out,
            work.scratch, work.zeros, np.empty(len(work)),
        )  # fmt: skip
        return out

    def matrix(self, nodes: int) -> Floats:
        """The blocks on and below the diagonal, for the first `nodes` classes."""
        work, d = self.work, self.work.features.shape[1]
        K = work.n_classes
        rows, keys = np.empty((2, self.n_edges), np.int64)
        weights, H = np.empty(self.n_edges), np.zeros((nodes, d, nodes, d))
        count = _edges(
            work.pairs, self.active, self.slope, self.share, rows, keys, weights,
            np.zeros((K + 1, K + 1)), work.zeros, np.empty(K + 1, np.int64),
        )  # fmt: skip
        _add_grams(work.features.packed, rows, keys[:count], weights, K + 1, H)
        return H.reshape(nodes * d, nodes * d)

    def factor(self) -> tuple[Ints, Floats]:
        """Examples i and class vectors c, such that the rows `outer(c, x_i)` are a square root."""
        K = self.work.n_classes
        entries, vectors = np.empty(self.size, np.int64), np.zeros((self.size, K + 1))
        count = _factor(self.work.pairs, self.active, self.slope, self.share, entries, vectors)
        origin = vectors[:count, K:] / K if self.work.pairs.centred else 0.0
        return entries[:count], vectors[:count, :K] + origin


@bare_kernel
def _measure(pairs: Pairs, slope: Floats, share: Floats, active: Ints) -> tuple[int, int, int, int]:
    count = size = rank = edges = 0
    for r in range(len(pairs.rows)):
        live, shared, spent = 0, 0, 0.0
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            if slope[p] > 0:
                live, shared = live + 1, shared + (share[p] != 0)
                spent += share[p] ** 2 / slope[p]
        own_rank = live - (spent > 1 - NEGLIGIBLE)
        if own_rank > 0:
            active[count] = r
            count, size, rank = count + 1, size + live, rank + own_rank
            edges += live + shared * (shared - 1) // 2
    return count, size, rank, edges


@bare_kernel
def _times(
    X: Rows,
    pairs: Pairs,
    active: Ints,
    slope: Floats,
    share: Floats,
    W: Floats,
    out: Floats,
    s: Floats,
    pull: Floats,
    space: Floats,
) -> None:
    for r in active:
        first, common = pairs.starts[r], 0.0
        z = space[: pairs.starts[r + 1] - first]
        contrast_scores(X, pairs, r, W, s, z)
        for j in range(len(z)):
            common += share[first + j] * z[j]
        for j in range(len(z)):
            z[j] = slope[first + j] * z[j] - share[first + j] * common
        add_pull(X, pairs, r, z, pull, out)


@bare_kernel
def _edges(
    pairs: Pairs,
    active: Ints,
    slope: Floats,
    share: Floats,
    rows: Ints,
    keys: Ints,
    weights: Floats,
    direct: Floats,
    pooled: Floats,
    nodes: Ints,
) -> int:
    """Write `M' J M`, whose rows sum to zero, as a sum of `weight (e_k - e_l)(e_k - e_l)'`."""
    count, width = 0, len(pooled)
    for r in active:
        touched, scale = 0, 0.0
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            plus, minus = pairs.plus[p], pairs.minus[p]
            if share[p] != 0:
                for k in (plus, minus):
                    if pooled[k] == 0:
                        nodes[touched], touched = k, touched + 1
                pooled[plus] += share[p]
                pooled[minus] -= share[p]
                direct[max(plus, minus), min(plus, minus)] = slope[p]
                scale = max(scale, slope[p])
            elif slope[p] > 0:
                rows[count], weights[count] = pairs.rows[r], slope[p]
                keys[count], count = max(plus, minus) * width + min(plus, minus), count + 1
        for first in range(touched):
            for second in range(first):
                k, l = max(nodes[first], nodes[second]), min(nodes[first], nodes[second])  # noqa: E741
                weight, direct[k, l] = direct[k, l] + pooled[k] * pooled[l], 0.0
                if abs(weight) > NEGLIGIBLE * scale and count < len(rows):
                    rows[count], weights[count], keys[count] = pairs.rows[r], weight, k * width + l
                    count += 1
        for first in range(touched):
            pooled[nodes[first]] = 0.0
    return count


@kernel
def _add_grams(X: Rows, rows: Ints, keys: Ints, weights: Floats, width: int, H: Floats) -> None:
    """Add the Gram matrix of each pair of classes to its three blocks."""
    nodes, d = H.shape[0], H.shape[1]
    latest, earlier = np.empty(width * width, np.int64), np.empty(len(keys), np.int64)
    for key in range(len(latest)):
        latest[key] = -1
    for e in range(len(keys)):
        earlier[e], latest[keys[e]] = latest[keys[e]], e
    plain, weighted, gram = np.empty((CHUNK, d)), np.empty((CHUNK, d)), np.empty((d, d))
    for key in range(len(latest)):
        k, l, e = key // width, key % width, latest[key]  # noqa: E741
        while e >= 0:
            size = 0
            while e >= 0 and size < CHUNK:
                for j in range(d):
                    plain[size, j] = 0.0
                row_add(X, rows[e], plain, size, 1.0)
                for j in range(d):
                    weighted[size, j] = weights[e] * plain[size, j]
                size, e = size + 1, earlier[e]
            np.dot(plain[:size].T, weighted[:size], gram)
            for row, column, sign in ((l, l, 1.0), (k, k, 1.0), (k, l, -1.0)):
                if row < nodes:
                    for i in range(d):
                        for j in range(d):
                            H[row, i, column, j] += sign * gram[i, j]


@bare_kernel
def _factor(
    pairs: Pairs, active: Ints, slope: Floats, share: Floats, entries: Ints, vectors: Floats
) -> int:
    """Cholesky's method on each J: eliminating an entry only rescales the rank-one part."""
    count = 0
    for place in range(len(active)):
        r, scale = active[place], 1.0
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            pivot = slope[p] - scale * share[p] ** 2
            if pivot <= NEGLIGIBLE * slope[p]:
                continue
            root = math.sqrt(pivot)
            for q in range(p, pairs.starts[r + 1]):
                entry = root if q == p else -scale * share[p] * share[q] / root
                vectors[count, pairs.plus[q]] += entry
                vectors[count, pairs.minus[q]] -= entry
            entries[count], count, scale = place, count + 1, scale * slope[p] / pivot
    return count
