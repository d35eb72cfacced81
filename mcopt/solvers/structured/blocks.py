"""Sweeps of block coordinate ascent over a working set, for all three structures.

A *block* is a few rivals of the right output that share one cap. Their scores are sums of the same
few *terms*, each a row's score for one class or a transition. So a visit scores each term once,
solves the block's small programme on its Gram matrix, and moves each term's weights once.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import TINY, Floats, Ints
from ...compiled.compiler import bare_kernel, inline, kernel
from ...compiled.rows import Rows, row_dot, row_inner, row_prefetch, row_square
from ...compiled.scores import row_update
from ...compiled.structures import Examples
from ...proofs.chains import Stretches

MOST_TERMS = 32  # for each rival. The pairs of terms grow as their square, and probing does not
FULL = 1e-14  # a block that leaves less than this share of its cap has reached it
EXACTNESS = 0.1  # a visit ends once the steepest exchange has fallen to this share of the first


class Blocks(NamedTuple):
    """Block b has the rivals `starts[b] : starts[b + 1]`, and terms `terms[2 b] : terms[2 b + 2]`.

    Those before `terms[2 b + 1]` are `W[classes] . X[rows]`, and the rest are `A[rows, classes]`.
    A rival's violation is its cost plus its `signs` times the terms. Each block's signs, and its
    Gram matrix, are rows end to end from `places[b]`.
    """

    starts: Ints
    terms: Ints
    rows: Ints
    classes: Ints
    places: Ints
    signs: Floats
    grams: Floats
    cost: Floats
    caps: Floats
    alpha: Floats
    behind: Floats  # by how much each rival trailed the most violated output, when last scored
    known: Ints  # whether each block's Gram matrix is there yet


class Weights(NamedTuple):
    """Class weights and transitions, or a number for each feature and each transition."""

    W: Floats
    A: Floats


class Scratch(NamedTuple):
    """Room for the terms and rivals of any block, and a number for each class."""

    terms: Floats
    violations: Floats
    change: Floats
    factors: Floats
    products: Floats  # the signs times the terms' Gram matrix
    latest: Ints  # each class's last term so far
    earlier: Ints  # the term before each, of its class

    @classmethod
    def of(cls, blocks: Blocks, K: int) -> "Scratch":
        """Room for these blocks."""
        ends = blocks.terms[::2], blocks.starts, blocks.places[:, 0]
        terms, rivals, signs = (int(np.diff(own).max(initial=0)) for own in ends)
        numbers = np.empty(terms), np.empty(rivals), np.empty(rivals), np.zeros(K), np.empty(signs)
        return cls(*numbers, np.full(K, -1), np.empty(terms, np.int64))


class Listing(NamedTuple):
    """The terms so far, and a pair of `uses` for each position and transition of each rival.

    A pair is the rival's own term, and the right output's in its place. `slots[j, k]` is the latest
    term of that transition, and `slots[K, k]` of that class.
    """

    rows: Ints
    classes: Ints
    uses: Ints
    slots: Ints


@kernel
def expanded(examples: Examples, a: Stretches, caps: Floats) -> Blocks:
    """The blocks of a working set. In a list of candidates, a rival's one label is its row."""
    n, K, cost = len(a.firsts), examples.cost.shape[1], np.zeros(len(a.weights))
    most = 2 * (len(a.labels) + a.lengths.sum()) + len(cost) + n
    rows, classes = np.empty(most, np.int32), np.empty(most, np.uint32)
    uses = np.empty((2, 2 * len(a.labels) + len(cost)), np.int32)
    listing = Listing(rows, classes, uses, np.full((K + 1, K), -1))
    terms, places = np.zeros(2 * n + 1, np.int64), np.zeros((n + 1, 2), np.int64)
    used = np.zeros(n + 1, np.int64)
    for b in range(n):
        p, u = _list_rows(examples, a, b, listing, terms[2 * b], used[b], cost)
        terms[2 * b + 1] = p
        if examples.chain:
            p, u = _list_transitions(examples, a, b, listing, p, u)
        terms[2 * b + 2], used[b + 1], m = p, u, a.starts[b + 1] - a.starts[b]
        places[b + 1, 0] = places[b, 0] + m * (p - terms[2 * b])
        places[b + 1, 1] = places[b, 1] + m * m
    signs = np.zeros(places[n, 0], np.float32)
    for b in range(n):
        m, size = a.starts[b + 1] - a.starts[b], terms[2 * b + 2] - terms[2 * b]
        for u in range(used[b], used[b + 1], m):
            for r in range(m):
                at = places[b, 0] + r * size - terms[2 * b]
                signs[at + uses[0, u + r]] += 1
                signs[at + uses[1, u + r]] -= 1
    grams, behind, known = np.empty(places[n, 1]), np.zeros(len(cost)), np.zeros(n, np.bool_)
    return Blocks(
        a.starts, terms, rows, classes, places, signs, grams, cost, caps, a.weights, behind, known
    )


@inline
def _list_rows(
    examples: Examples, a: Stretches, b: int, listing: Listing, p: int, u: int, cost: Floats
) -> tuple[int, int]:
    """List block b's terms on rows from p on, and their uses from u on. Returns the two ends."""
    (rows, classes, uses, slots), y, chain = listing, examples.labels, examples.chain
    first, length, K = a.firsts[b], a.lengths[b], slots.shape[1]
    for t in range(length):
        rows[p], classes[p] = (first + t, y[first + t]) if chain else (y[a.examples[b]], 0)
        right = slots[K, classes[p]] = p
        p += 1
        for r in range(a.starts[b + 1] - a.starts[b]):
            label = a.labels[a.offsets[b] + r * length + t]
            row, k = (first + t, label) if chain else (label, 0)
            cost[a.starts[b] + r] += examples.cost[y[row] if chain else row, k]
            if slots[K, k] < right or not chain:
                rows[p], classes[p], slots[K, k], p = row, k, p, p + 1
            uses[0, u], uses[1, u], u = slots[K, k], right, u + 1
    return p, u


@inline
def _list_transitions(
    examples: Examples, a: Stretches, b: int, listing: Listing, p: int, u: int
) -> tuple[int, int]:
    """The same for its transitions, with those into the stretch and out of it."""
    (rows, classes, uses, slots), y, low = listing, examples.labels, p
    i, first, length = a.examples[b], a.firsts[b], a.lengths[b]
    opens, closes = first == examples.starts[i], first + length == examples.starts[i + 1]
    for t in range(1 * opens, length + 1 - closes):
        for r in range(a.starts[b + 1] - a.starts[b]):
            at = a.offsets[b] + r * length + t
            for side in range(2):
                j = a.labels[at - 1] if t > 0 and not side else y[first + t - 1]
                k = a.labels[at] if t < length and not side else y[first + t]
                if slots[j, k] < low:
                    rows[p], classes[p], slots[j, k], p = j, k, p, p + 1
                uses[side, u] = slots[j, k]
            u += 1
    return p, u


@inline
def _score(X: Rows, blocks: Blocks, b: int, weights: Weights, terms: Floats, out: Floats) -> None:
    """`out` gets each rival's score less the right output's."""
    first, middle, end = blocks.terms[2 * b], blocks.terms[2 * b + 1], blocks.terms[2 * b + 2]
    for p in range(first, middle):
        terms[p - first] = row_dot(X, blocks.rows[p], weights.W, blocks.classes[p])
    for p in range(middle, end):
        terms[p - first] = weights.A[blocks.rows[p], blocks.classes[p]]
    for r in range(blocks.starts[b + 1] - blocks.starts[b]):
        at, total = np.uint64(blocks.places[b, 0] + r * (end - first)), 0.0
        for q in range(np.uint64(end - first)):
            total += blocks.signs[at + q] * terms[q]
        out[r] = total


@inline
def _pull(
    X: Rows,
    blocks: Blocks,
    b: int,
    change: Floats,
    metric: Weights,
    room: Scratch,
    weights: Weights,
) -> None:
    """Move the weights by the metric times the pull of this change in a block's multipliers."""
    first, middle, end = blocks.terms[2 * b], blocks.terms[2 * b + 1], blocks.terms[2 * b + 2]
    for q in range(np.uint64(end - first)):
        room.terms[q] = 0.0
    for r in range(blocks.starts[b + 1] - blocks.starts[b]):
        at = np.uint64(blocks.places[b, 0] + r * (end - first))
        for q in range(np.uint64((end - first) * (change[r] != 0))):
            room.terms[q] -= change[r] * blocks.signs[at + q]
    for p in range(first, middle):
        room.factors[blocks.classes[p]] = room.terms[p - first]
        row_update(X, blocks.rows[p], weights.W, blocks.classes[p : p + 1], room.factors, metric.W)
    for p in range(middle, end):
        j, k = blocks.rows[p], blocks.classes[p]
        weights.A[j, k] += room.terms[p - first] * metric.A[j, k]


@inline
def _fill_gram(
    X: Rows, blocks: Blocks, b: int, metric: Weights, room: Scratch, zero: Weights
) -> None:
    """From the inner products of terms that share a class, unless there are too many of those."""
    first, middle, end = blocks.terms[2 * b], blocks.terms[2 * b + 1], blocks.terms[2 * b + 2]
    m, size, blocks.known[b] = blocks.starts[b + 1] - blocks.starts[b], end - first, True
    if middle - first > MOST_TERMS * m:
        return _probe_gram(X, blocks, b, metric, room, zero)
    signs = blocks.signs[blocks.places[b, 0] :]
    G = blocks.grams[blocks.places[b, 1] :]
    Y = room.products
    for p in range(first, end):
        row, k = blocks.rows[p], blocks.classes[p]
        room.terms[p - first] = row_square(X, row, metric.W) if p < middle else metric.A[row, k]
    for r in range(m):
        for q in range(np.uint64(size)):
            Y[np.uint64(r * size) + q] = signs[np.uint64(r * size) + q] * room.terms[q]
    for p in range(first, middle):
        q = room.earlier[p - first] = room.latest[blocks.classes[p]]
        room.latest[blocks.classes[p]] = p - first
        while q >= 0:
            inner = row_inner(X, blocks.rows[p], blocks.rows[first + q], metric.W)
            for r in range(m):
                Y[r * size + p - first] += inner * signs[r * size + q]
                Y[r * size + q] += inner * signs[r * size + p - first]
            q = room.earlier[q]
    for p in range(first, middle):
        room.latest[blocks.classes[p]] = -1
    for r in range(m):
        for other in range(r + 1):
            total = 0.0
            for q in range(np.uint64(size)):
                total += Y[np.uint64(r * size) + q] * signs[np.uint64(other * size) + q]
            G[r * m + other] = G[other * m + r] = total
    return None


@inline
def _probe_gram(
    X: Rows, blocks: Blocks, b: int, metric: Weights, room: Scratch, zero: Weights
) -> None:
    """Put each rival's pull in zero weights, score all the rivals there, and take it out again."""
    m = blocks.starts[b + 1] - blocks.starts[b]
    for r in range(m):
        for sign in (-1.0, 1.0):
            for other in range(m):
                room.change[other] = sign * (other == r)
            _pull(X, blocks, b, room.change, metric, room, zero)
            if sign < 0:
                _score(X, blocks, b, zero, room.terms, blocks.grams[blocks.places[b, 1] + r * m :])


@inline
def _steepest(v: Floats, alpha: Floats, spare: float) -> tuple[int, int, float]:
    """The rivals that should gain and lose weight, or -1 for the right output; and the slope."""
    gains, loses, most, least = -1, -1, 0.0, 0.0 if spare > 0 else math.inf
    for r in range(len(alpha)):
        gains, most = (r, v[r]) if v[r] > most else (gains, most)
        loses, least = (r, v[r]) if (v[r] < least) & (alpha[r] > 0) else (loses, least)
    return gains, loses, most - least


@inline
def _exchange(G: Floats, v: Floats, alpha: Floats, spare: float, change: Floats) -> None:
    """Move weight between the steepest pair, with an exact line search, a few times."""
    m, enough = len(alpha), 0.0
    for r in range(m):
        change[r] = 0.0
    for _ in range(2 * m):
        gains, loses, slope = _steepest(v, alpha, spare)
        if slope <= enough:
            return
        enough, up, down = enough or EXACTNESS * slope, max(gains, 0), max(loses, 0)
        plus, minus = 1.0 * (gains >= 0), 1.0 * (loses >= 0)
        curve = plus * G[up * m + up] + minus * (G[down * m + down] - 2 * plus * G[up * m + down])
        step = min(slope / max(curve, TINY), alpha[down] if loses >= 0 else spare)
        plus, minus = plus * step, minus * step
        alpha[up] += plus
        alpha[down] -= minus
        change[up] += plus
        change[down] -= minus
        spare += minus - plus
        for r in range(m):
            v[r] -= plus * G[up * m + r] - minus * G[down * m + r]


@bare_kernel
def sweep(
    X: Rows, blocks: Blocks, order: Ints, metric: Weights, weights: Weights, zero: Weights,
    room: Scratch, moved: Ints,
) -> float:  # fmt: skip
    """Visit these blocks, and mark those that move. Returns their gaps' sum, each when visited."""
    gap, v = 0.0, room.violations
    for place, b in enumerate(order):
        ahead = order[min(place + 1, len(order) - 1)]
        for p in range(blocks.terms[2 * ahead], blocks.terms[2 * ahead + 1]):
            row_prefetch(X, blocks.rows[p])
        low, alpha = blocks.starts[b], blocks.alpha[blocks.starts[b] : blocks.starts[b + 1]]
        _score(X, blocks, b, weights, room.terms, v)
        spent = mixed = most = 0.0
        for r in range(len(alpha)):
            v[r] += blocks.cost[low + r]
            spent, mixed, most = spent + alpha[r], mixed + alpha[r] * v[r], max(most, v[r])
        for r in range(len(alpha)):
            blocks.behind[low + r] = most - v[r]
        spare = blocks.caps[b] - spent
        spare = spare if spare > FULL * spent else 0.0
        if _steepest(v, alpha, spare)[2] > 0:
            # Without a cap, twice the multipliers stand in for one.
            gap += min(blocks.caps[b], 2 * spent) * most - mixed
            if not blocks.known[b]:
                _fill_gram(X, blocks, b, metric, room, zero)
            _exchange(blocks.grams[blocks.places[b, 1] :], v, alpha, spare, room.change)
            _pull(X, blocks, b, room.change, metric, room, weights)
            moved[b] = True
    return gap


@bare_kernel
def add_pulls(X: Rows, blocks: Blocks, metric: Weights, room: Scratch, weights: Weights) -> None:
    """Add the metric times the pull of all the multipliers."""
    for b in range(len(blocks.caps)):
        _pull(X, blocks, b, blocks.alpha[blocks.starts[b] :], metric, room, weights)


@bare_kernel
def travel(blocks: Blocks, change: Floats) -> float:
    """The sum over the blocks of the squared length of a change in their multipliers."""
    total = 0.0
    for b in range(len(blocks.caps)):
        low, m = blocks.starts[b], (blocks.starts[b + 1] - blocks.starts[b]) * blocks.known[b]
        for r in range(m):
            for other in range(m):
                entry = blocks.grams[blocks.places[b, 1] + r * m + other]
                total += change[low + r] * entry * change[low + other]
    return total
