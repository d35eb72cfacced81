"""The loss's part of Newton's Hessian, `sigma Z' J Z`, in the three shapes that solve it.

J is the Jacobian of the proximal map: for each example, a diagonal less a rank-one
matrix. Only pairs on a kink have any.
"""

import math

import numpy as np

from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ...compiled.blas import add_gram
from ...compiled.compiler import bare_kernel, inline, kernel
from ...compiled.pairs import Pairs, add_pull, contrast_scores
from ...compiled.rows import Rows, row_add, row_square
from ...compiled.threads import in_parallel, split, total_of
from .working_set import Part, WorkingSet

NEGLIGIBLE = 1e-10  # what rounding leaves of a zero, relative to the terms that cancelled
FAINT = 1e-3  # slopes below this are not worth their place in the Hessian
OVERSAMPLING = 3  # room for a sample of edges, over its expected size
CHUNK = 128  # rows per matrix product


class LossHessian:
    """`J = diag(slope) - outer(share, share)` within each example, with sigma included."""

    def __init__(self, work: WorkingSet, slope: Floats, share: Floats) -> None:
        self.work, self.slope, self.share = work, slope, share
        self.is_active = np.empty(len(work.pairs.rows), np.bool_)
        self.sizes = in_parallel(
            lambda part: _measure(part.pairs, slope, share, self.is_active[part.span]), work.parts
        )
        self.n_rows, self.size, self.rank, self.n_edges, self.trace = map(
            sum, zip(*self.sizes, strict=True)
        )

    def times(self, W: Floats, out: Floats) -> Floats:
        """Add the product with weights to `out`."""
        work = self.work

        def add(part: Part, out: Floats) -> None:
            _times(
                work.features.packed, part.pairs, self.is_active[part.span], self.slope, self.share,
                W, out, work.ones, part.scratch, part.zeros, part.space,
            )  # fmt: skip

        return work.accumulate(add, work.features.laid_out(out))

    def matrix(self, nodes: int, most_edges: float, energy: Floats) -> Floats:
        """The blocks on and above the diagonal, for the first `nodes` classes.

        Past `most_edges` it is an estimate, fit to precondition: edges are sampled evenly, in
        proportion to their weight times their row's leverage.
        """
        work, X = self.work, self.work.features.packed
        K, d = work.n_classes, work.features.shape[1]
        grain = self.trace * d / most_edges if self.n_edges > most_edges else 0.0
        whitening = 1 / (energy + NEGLIGIBLE * energy.max() + TINY) if grain else energy

        def edges(number: int) -> tuple[Ints, Ints, Floats]:
            part, room = (
                work.parts[number],
                int(min(self.sizes[number][3], OVERSAMPLING * most_edges)),
            )
            (rows, keys), weights = np.empty((2, room), np.int64), np.empty(room)
            direct, credit = np.zeros((2, K + 1, K + 1))
            count = _edges(
                X, part.pairs, self.is_active[part.span], self.slope, self.share, whitening, grain,
                rows, keys, weights, direct, credit, part.zeros, np.empty(K + 1, np.uint32),
            )  # fmt: skip
            return rows[:count], keys[:count], weights[:count]

        lists = in_parallel(edges, range(len(work.parts)))
        rows, keys, weights = (
            lists[0] if len(lists) == 1 else map(np.concatenate, zip(*lists, strict=True))
        )

        def grams(part: slice) -> Floats:
            H = np.zeros((nodes, d, nodes, d))
            _add_grams(X, rows[part], keys[part], weights[part], K + 1, H)
            return H

        cost = costs.outer_products(len(keys), d) - costs.SUM * (nodes * d) ** 2
        return total_of(grams, split(len(keys), cost)).reshape(nodes * d, -1)

    def factor(self) -> tuple[Ints, Floats]:
        """Examples i and class vectors c, such that the rows `outer(c, x_i)` are a square root."""
        K = self.work.n_classes
        entries, vectors = np.empty(self.size, np.int64), np.zeros((self.size, K + 1))
        count = _factor(
            self.work.pairs,
            np.flatnonzero(self.is_active),
            self.slope,
            self.share,
            entries,
            vectors,
        )
        origin = vectors[:count, K:] / K if self.work.pairs.centred else 0.0
        return entries[:count], vectors[:count, :K] + origin


@bare_kernel
def _measure(
    pairs: Pairs, slope: Floats, share: Floats, active: Ints
) -> tuple[int, int, int, int, float]:
    count, size, rank, edges, trace = 0, 0, 0, 0, 0.0
    for r in range(len(pairs.rows)):
        live, shared, spent = 0, 0, 0.0
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            if slope[p] > 0:
                live, shared = live + 1, shared + (share[p] != 0)
                spent, trace = spent + share[p] ** 2 / slope[p], trace + slope[p] - share[p] ** 2
        own_rank = live - (spent > 1 - NEGLIGIBLE)
        active[r] = own_rank > 0
        if active[r]:
            count, size, rank = count + 1, size + live, rank + own_rank
            edges += live + shared * (shared - 1) // 2
    return count, size, rank, edges, trace


@bare_kernel
def _times(
    X: Rows,
    pairs: Pairs,
    active: Ints,
    slope: Floats,
    share: Floats,
    W: Floats,
    out: Floats,
    ones: Floats,
    s: Floats,
    pull: Floats,
    space: Floats,
) -> None:
    for r in range(len(active)):
        if not active[r]:
            continue
        first, common = pairs.starts[r], 0.0
        z = space[: pairs.starts[r + 1] - first]
        contrast_scores(X, pairs, r, W, s, z)
        for j in range(len(z)):
            common += share[first + j] * z[j]
        for j in range(len(z)):
            z[j] = slope[first + j] * z[j] - share[first + j] * common
        add_pull(X, pairs, r, z, ones, pull, out)


@bare_kernel
def _edges(
    X: Rows,
    pairs: Pairs,
    active: Ints,
    slope: Floats,
    share: Floats,
    whitening: Floats,
    grain: float,
    rows: Ints,
    keys: Ints,
    weights: Floats,
    direct: Floats,
    credit: Floats,
    pooled: Floats,
    nodes: Ints,
) -> int:
    """Write `M' J M`, whose rows sum to zero, as a sum of `weight (e_j - e_k)(e_j - e_k)'`."""
    count = 0
    for r in range(len(active)):
        if not active[r]:
            continue
        i, touched, scale = pairs.rows[r], 0, 0.0
        unit = grain / row_square(X, i, whitening) if grain else 0.0  # the least weight kept
        for p in range(pairs.starts[r], pairs.starts[r + 1]):
            if slope[p] <= FAINT * unit:
                continue
            j, k = max(pairs.plus[p], pairs.minus[p]), min(pairs.plus[p], pairs.minus[p])
            if share[p] == 0:
                count = _sample(i, j, k, slope[p], unit, credit, rows, keys, weights, count)
                continue
            direct[j, k], scale = slope[p], max(scale, slope[p])
            for node, signed in ((pairs.plus[p], share[p]), (pairs.minus[p], -share[p])):
                if direct[node, node] == 0:  # the diagonal marks the nodes already listed
                    nodes[touched], touched, direct[node, node] = node, touched + 1, 1.0
                pooled[node] += signed
        for first in range(touched):
            for second in range(first):
                j, k = max(nodes[first], nodes[second]), min(nodes[first], nodes[second])
                weight, direct[j, k] = direct[j, k] + pooled[j] * pooled[k], 0.0
                if abs(weight) > NEGLIGIBLE * scale:
                    count = _sample(i, j, k, weight, unit, credit, rows, keys, weights, count)
        for node in nodes[:touched]:
            pooled[node] = direct[node, node] = 0.0
    return count


@inline
def _sample(
    i: int,
    j: int,
    k: int,
    weight: float,
    unit: float,
    credit: Floats,
    rows: Ints,
    keys: Ints,
    weights: Floats,
    count: int,
) -> int:
    """List an edge. One lighter than `unit` earns credit, and is listed at that weight in turn."""
    if 0 < weight < unit:
        credit[j, k] += weight / unit
        if credit[j, k] < 0.5:
            return count
        weight, credit[j, k] = unit, credit[j, k] - 1
    if count == len(rows):
        return count
    rows[count], keys[count], weights[count] = i, j * len(credit) + k, weight
    return count + 1


@kernel
def _add_grams(X: Rows, rows: Ints, keys: Ints, weights: Floats, width: int, H: Floats) -> None:
    """Add the Gram matrix of each pair of classes to its three blocks."""
    nodes, d = H.shape[0], H.shape[1]
    latest, earlier = np.empty(width * width, np.int64), np.empty(len(keys), np.int64)
    for key in range(len(latest)):
        latest[key] = -1
    for e in range(len(keys)):
        earlier[e], latest[keys[e]] = latest[keys[e]], e
    Z, gram = np.empty((CHUNK, d)), np.empty((d, d))
    for key in range(len(latest)):
        c, k, e = key // width, key % width, latest[key]
        if e < 0:
            continue
        gram.fill(0.0)
        while e >= 0:
            size, sign = 0, math.copysign(1.0, weights[e])
            while e >= 0 and size < CHUNK and math.copysign(1.0, weights[e]) == sign:
                for j in range(d):
                    Z[size, j] = 0.0
                row_add(X, rows[e], Z, size, math.sqrt(abs(weights[e])))
                size, e = size + 1, earlier[e]
            add_gram(Z[:size], sign, gram)
        for i in range(d):
            for j in range(i):
                gram[j, i] = gram[i, j]
        for row, column, sign in ((k, k, 1.0), (c, c, 1.0), (k, c, -1.0)):
            if column < nodes:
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
