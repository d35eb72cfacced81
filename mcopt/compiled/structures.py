"""Inference in one example, among a list of candidates or along a chain.

An example is some rows of X, and its *scores* are `X W'` on them. A list has one column of scores.
A chain has one for each class, and the transitions `A[from, to]` besides.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .compiler import inline
from .lanes import LANES, fma, load, maximum, peak, splat, store, total, where
from .rows import Rows, row_prefetch
from .scores import row_scores

LEAST_FACTOR = 1e-100  # of a transition, beside the likeliest, so that no sum is ever zero
LEAST_EXPONENT = -300.0  # of a score: below any such factor, and far from subnormal numbers
SQUARINGS, TAYLOR = 8, tuple(1 / math.factorial(k) for k in range(10, -1, -1))


class Examples(NamedTuple):
    """Example i is rows `starts[i] : starts[i + 1]`.

    In a chain, `labels` has each row's class and `cost` is `[right, other]`. In a list, `labels`
    has each example's right row, and `cost` is a column with each row's cost.
    """

    starts: Ints
    labels: Ints
    cost: Floats
    chain: bool


class Room(NamedTuple):
    """Scratch space for the longest example."""

    classes: Ints
    scores: Floats
    forward: Floats
    sums: Floats
    vectors: Floats  # the first stays all ones

    @classmethod
    def of(cls, examples: Examples) -> "Room":
        """Room for any of these."""
        K, longest = examples.cost.shape[1], np.diff(examples.starts).max()
        scores, forward = np.empty((2, longest, K))
        return cls(
            np.arange(K, dtype=np.uint32), scores, forward, np.empty(longest), np.ones((3, K))
        )


def factors(A: Floats) -> Floats:
    """`exp(A - max A)` and its transpose, for `forward_pass`."""
    M = np.maximum(np.exp(A - A.max(initial=-math.inf)), LEAST_FACTOR)
    return np.array([M, M.T])


@inline
def fill_scores(X: Rows, examples: Examples, i: int, W: Floats, scale: float, room: Room) -> None:
    """Set `room.scores` to example i's scores at `scale * W`."""
    first = examples.starts[i]
    for t in range(examples.starts[i + 1] - first):
        row_prefetch(X, min(first + t + 1, len(X.rows) - 1))
        row_scores(X, first + t, W, room.classes, room.scores[t])
        for k in range(len(W) if scale != 1.0 else 0):
            room.scores[t, k] *= scale


@inline
def _add_cost(examples: Examples, i: int, A: Floats, scores: Floats) -> float:
    """Add each row's costs to its scores. Returns the right output's score."""
    first, y, K = examples.starts[i], examples.labels, scores.shape[1]
    right = 0.0 if examples.chain else scores[y[i] - first, 0]
    for t in range(examples.starts[i + 1] - first):
        line = y[first + t] if examples.chain else first + t
        if examples.chain:
            right += scores[t, line] + (A[y[first + t - 1], line] if t else 0.0)
        for k in range(0, K, LANES):
            own, cost = load(scores, t * K + k, K - k), load(examples.cost, line * K + k, K - k)
            store(scores, t * K + k, K - k, fma(splat(1.0), cost, own))
    return right


@inline
def decode(examples: Examples, i: int, A: Floats, room: Room, outputs: Ints) -> tuple[float, bool]:
    """Write the output with the greatest score plus cost in `outputs`, which is like `labels`.

    Returns its lead over the right one, and whether it is another. A tie goes to another.
    """
    first, scores, y = examples.starts[i], room.scores, examples.labels
    length, K = examples.starts[i + 1] - first, scores.shape[1]
    right = _add_cost(examples, i, A, scores)
    if not examples.chain:
        best, most = y[i], -math.inf
        for t in range(length):
            if scores[t, 0] > most and first + t != y[i]:
                best, most = first + t, scores[t, 0]
        outputs[i] = best if most >= right else y[i]
        return max(most - right, 0.0), most >= right
    for t in range(1, length):  # Viterbi's recursion, in place
        for k in range(0, K, 4 * LANES):
            _best_step(scores, t, A, k)
    lead, wrong = 0.0, False
    for t in range(length - 1, -1, -1):
        last = t == length - 1
        best, most, own, following = 0, -math.inf, y[first + t], outputs[first + t + (not last)]
        for k in range(K):
            value = scores[t, k] + (0.0 if last else A[k, following])
            better = (value > most) | ((value == most) & (best == own))
            best, most = k if better else best, value if better else most
        outputs[first + t], wrong, lead = best, wrong | (best != own), most if last else lead
    return max(lead - right, 0.0) * wrong, wrong


@inline
def _best_step(scores: Floats, t: int, A: Floats, k: int) -> None:
    """`scores[t] += max_j (scores[t - 1, j] + A[j])`, for four vectors of classes from k on."""
    K, one = len(A), splat(1.0)
    a = b = c = d = splat(-math.inf)
    for j in range(K):
        before, at = splat(scores[t - 1, j]), j * K + k
        a = maximum(fma(one, before, load(A, at, K - k)), a)
        b = maximum(fma(one, before, load(A, at + LANES, K - k - LANES)), b)
        c = maximum(fma(one, before, load(A, at + 2 * LANES, K - k - 2 * LANES)), c)
        d = maximum(fma(one, before, load(A, at + 3 * LANES, K - k - 3 * LANES)), d)
    for lanes in (a, b, c, d):
        store(scores, t * K + k, K - k, fma(one, lanes, load(scores, t * K + k, K - k)))
        k += LANES


@inline
def _times(vector: Floats, M: Floats, result: Floats) -> None:
    """`result = vector @ M`."""
    K = len(M)
    for k in range(0, K, 4 * LANES):
        a = b = c = d = splat(0.0)
        for j in range(K):
            share, at = splat(vector[j]), j * K + k
            a = fma(share, load(M, at, K - k), a)
            b = fma(share, load(M, at + LANES, K - k - LANES), b)
            c = fma(share, load(M, at + 2 * LANES, K - k - 2 * LANES), c)
            d = fma(share, load(M, at + 3 * LANES, K - k - 3 * LANES), d)
        place = k
        for lanes in (a, b, c, d):
            store(result, place, K - place, lanes)
            place += LANES


@inline
def _product(left: Any, right: Any) -> Any:
    return fma(left, right, splat(-0.0))


@inline
def _exponentiate(values: Floats, first: int, count: int) -> float:
    """Replace some values, by their flat places, with `exp(value - peak)`. Returns the peak.

    It squares a short series. That is good to 1e-13, and the proofs have their own exponentials.
    """
    top = splat(-math.inf)
    for k in range(0, count, LANES):
        inside = (1 << min(count - k, LANES)) - 1
        top = maximum(where(inside, load(values, first + k, count - k), top), top)
    most = peak(top)
    for k in range(0, count, LANES):
        x = fma(splat(-1.0), splat(most), load(values, first + k, count - k))
        x, series = _product(maximum(x, splat(LEAST_EXPONENT)), splat(0.5**SQUARINGS)), splat(0.0)
        for coefficient in TAYLOR:
            series = fma(series, x, splat(coefficient))
        for _ in range(SQUARINGS):
            series = _product(series, series)
        store(values, first + k, count - k, series)
    return most  # type: ignore[no-any-return]


@inline
def _multiply(left: Floats, right: Floats, factor: float, out: Floats) -> float:
    """`out = factor * left * right`. Returns its sum."""
    sums, K = splat(0.0), len(out)
    for k in range(0, K, LANES):
        part = _product(_product(load(left, k, K - k), splat(factor)), load(right, k, K - k))
        store(out, k, K - k, part)
        sums = fma(splat(1.0), part, sums)
    return total(sums)  # type: ignore[no-any-return]


@inline
def forward_pass(examples: Examples, i: int, A: Floats, top: float, M: Floats, room: Room) -> float:
    """The logistic loss of `room.scores`, where `top` is `max A` and M is `factors(A)`."""
    length, scores, K = examples.starts[i + 1] - examples.starts[i], room.scores, len(A)
    loss, whole = -_add_cost(examples, i, A, scores), 0.0
    if not examples.chain:
        loss += _exponentiate(scores, 0, length)
        for t in range(length):
            whole += scores[t, 0]
        room.sums[0] = whole
        return loss + math.log(whole)
    for t in range(length):  # `forward[t] / sums[t]` is the chance of each class, given the past
        loss += _exponentiate(scores, t * K, K) + (top if t else 0.0)
        if t:
            _times(room.forward[t - 1], M[0], room.forward[t])
        arriving, factor = (room.forward[t], 1 / whole) if t else (room.vectors[0], 1.0)
        whole = room.sums[t] = _multiply(arriving, scores[t], factor, room.forward[t])
        loss += math.log(whole)
    return loss


@inline
def backward_pass(
    examples: Examples, i: int, M: Floats, weight: float, room: Room, pairs: Floats
) -> None:
    """After `forward_pass`, set `room.scores` to `weight` times the loss's slopes.

    Those in the transitions are `M[0] * pairs[0] - pairs[1]`, and this adds to `pairs`.
    """
    first, y, scores, K = examples.starts[i], examples.labels, room.scores, room.scores.shape[1]
    length, backward, ahead = examples.starts[i + 1] - first, room.vectors[0], room.vectors[2]
    if not examples.chain:
        for t in range(length):
            scores[t, 0] *= weight / room.sums[0]
        scores[y[i] - first, 0] -= weight
        return
    for t in range(length - 1, -1, -1):
        share = 1 / room.sums[t]
        _multiply(scores[t], backward, share, ahead)
        _multiply(room.forward[t], backward, weight * share, scores[t])
        if t:
            backward = room.vectors[1]
            _times(ahead, M[1], backward)
            for k in range(0, K, LANES):
                part = _product(splat(weight / room.sums[t - 1]), load(ahead, k, K - k))
                for j in range(K):
                    old = load(pairs, j * K + k, K - k)
                    store(pairs, j * K + k, K - k, fma(splat(room.forward[t - 1, j]), part, old))
    for t in range(first, first + length):
        scores[t - first, y[t]] -= weight
        if t > first:
            pairs[1, y[t - 1], y[t]] += weight
