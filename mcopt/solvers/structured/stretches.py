"""A chain's working set: for each stretch where some kept labelling is wrong, those labellings.

Stretches with a right position between them share no term, so each has a mixture of its own, and m
stretches with two choices each stand for 2^m whole labellings.
"""

import math
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...compiled.compiler import inline, kernel
from ...compiled.structures import Examples
from ...proofs.chains import Stretches

SLIVER = 1e-13  # a share of a weight that only rounding has left over


def no_stretches() -> Stretches:
    """An empty working set."""
    none, zero = np.zeros(0, np.int64), np.zeros(1, np.int64)
    return Stretches(none, none, none, zero, zero, none, np.zeros(0))


@kernel
def merged(examples: Examples, old: Stretches, kept: Ints, found: Ints) -> Stretches:
    """The `kept` labellings, cut up afresh, and with no weight the pieces of those `found`.

    Where stretches join, their mixtures are laid side by side, and each run of weight over which
    none of them changes becomes one labelling. So the pull on w stays as it was.
    """
    y, wrong = examples.labels, found != examples.labels
    for s in range(len(old.firsts)):
        for r in range(old.starts[s], old.starts[s + 1]):
            for t in range(old.firsts[s], old.firsts[s] + old.lengths[s] * kept[r]):
                wrong[t] |= _label(old, s, r, t) != y[t]
    owners, firsts, lengths = _runs(examples.starts, wrong)
    starts, offsets = np.zeros(len(firsts) + 1, np.int64), np.zeros(len(firsts) + 1, np.int64)
    labels, weights = np.empty(len(old.labels), np.int64), np.empty(len(old.weights))
    current, left = np.empty(len(old.firsts), np.int64), np.empty(len(old.firsts))
    low = 0
    for b in range(len(firsts)):
        first, end, count = firsts[b], firsts[b] + lengths[b], 0
        while low < len(old.firsts) and old.firsts[low] + old.lengths[low] <= first:
            low += 1
        high, most = low, 1
        while high < len(old.firsts) and old.firsts[high] < end:
            most += old.starts[high + 1] - old.starts[high]
            _next(old, kept, y, first, end, high, old.starts[high], current, left)
            high += 1
        if offsets[b] + most * lengths[b] > len(labels):
            labels = _longer(labels, offsets[b] + most * lengths[b])
        if starts[b] + most > len(weights):
            weights = _longer(weights, starts[b] + most)
        weight = 0.0
        while weight < math.inf:
            weight, at = math.inf, offsets[b] + count * lengths[b] - first
            for s in range(low, high):
                weight = min(weight, left[s])
            for t in range(first, end):
                labels[at + t] = y[t] if weight < math.inf else found[t]
            for s in range(low, high):
                if left[s] < math.inf:
                    for t in range(
                        max(first, old.firsts[s]), min(end, old.firsts[s] + old.lengths[s])
                    ):
                        labels[at + t] = _label(old, s, current[s], t)
                    left[s] -= weight
                    if left[s] <= SLIVER * weight:
                        _next(old, kept, y, first, end, s, current[s] + 1, current, left)
            if not _equal(labels, at + first, y, first, lengths[b]):
                r = 0
                while not _equal(
                    labels, at + first, labels, offsets[b] + r * lengths[b], lengths[b]
                ):
                    r += 1
                if r == count:
                    weights[starts[b] + r], count = 0.0, count + 1
                weights[starts[b] + r] += weight if weight < math.inf else 0.0
        starts[b + 1], offsets[b + 1] = starts[b] + count, offsets[b] + count * lengths[b]
    labels, weights = labels[: offsets[-1]], weights[: starts[-1]]
    return Stretches(owners, firsts, lengths, starts, offsets, labels, weights)


@kernel
def _runs(starts: Ints, wrong: Ints) -> tuple[Ints, Ints, Ints]:
    """The example, first position and length of each run of wrong positions."""
    found, count = np.empty((3, len(wrong)), np.int64), 0
    for i in range(len(starts) - 1):
        for t in range(starts[i], starts[i + 1]):
            if wrong[t] and (t == starts[i] or not wrong[t - 1]):
                found[0, count], found[1, count], found[2, count], count = i, t, 0, count + 1
            if wrong[t]:
                found[2, count - 1] += 1
    return found[0, :count].copy(), found[1, :count].copy(), found[2, :count].copy()


@kernel
def _longer(values: Any, needed: int) -> Any:
    grown = np.empty(2 * needed, values.dtype)
    for place in range(len(values)):
        grown[place] = values[place]
    return grown


@inline
def _label(old: Stretches, s: int, r: int, t: int) -> int:
    return old.labels[old.offsets[s] + (r - old.starts[s]) * old.lengths[s] + t - old.firsts[s]]  # type: ignore[no-any-return]


@inline
def _equal(one: Ints, first: int, other: Ints, second: int, length: int) -> bool:
    place = 0
    while place < length and one[first + place] == other[second + place]:
        place += 1
    return place == length


@inline
def _next(
    old: Stretches, kept: Ints, y: Ints, first: int, end: int, s: int, r: int, current: Ints,
    left: Floats,
) -> None:  # fmt: skip
    """Move old stretch s on to its next kept labelling, from r, that is wrong in `first : end`."""
    low, high = max(first, old.firsts[s]), min(end, old.firsts[s] + old.lengths[s])
    while r < old.starts[s + 1]:
        at = old.offsets[s] + (r - old.starts[s]) * old.lengths[s] + low - old.firsts[s]
        if kept[r] and not _equal(old.labels, at, y, low, high - low):
            break
        r += 1
    current[s], left[s] = r, old.weights[r] if r < old.starts[s + 1] else math.inf
