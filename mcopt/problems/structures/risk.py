"""What the three structures' risks share.

An output's *violation* is its cost, plus its score `w . phi` less the right output's.
"""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...arrays import TINY, Floats, Ints
from ...proofs.parts import Risk
from ...proofs.rounding import UNIT, Enclosure

CLEARANCES = 1e-13, 1e-11, 1e-9, 1e-7  # shares by which to overshoot a margin, until that proves it
RESCALINGS = 20  # each meets the margins of the outputs that were worst, and three or four suffice


class Weighted(NamedTuple):
    """An output of an example, and its multiplier."""

    example: int
    output: Any
    weight: float


@dataclass(frozen=True, eq=False)
class Multipliers:
    """Weights on a few wrong outputs of each example. A structure's subclass says on which."""

    n_examples: int
    weights: Floats

    def __mul__(self, factor: float) -> Self:
        return replace(self, weights=factor * self.weights)

    def sum(self) -> float:
        """The total weight."""
        return float(self.weights.sum())

    @property
    def carried(self) -> Any:
        """Whether each example has any weight."""
        raise NotImplementedError

    def each(self) -> Iterator[Weighted]:
        """The outputs that carry weight."""
        raise NotImplementedError

    def listed(self, rows: Ints, n_given: int) -> list[Any]:
        """For users: a list of `(output, weight)` for each example, by their own numbers."""
        entries: list[Any] = [[] for _ in range(n_given)]
        for i, output, weight in self.each():
            entries[rows[i]].append((output, weight))
        return entries


class StructuredRisk(Risk):
    """`sum_i caps[i] * loss_i`, where a loss is the max or the log-sum-exp of the violations."""

    floor = 0.0
    called = "structured outputs"  # by a solver that cannot take them
    features: Any  # the map whose scores it takes
    caps: Floats
    logistic: bool
    at_zero: Floats  # each example's loss at w = 0, or less

    def at(self, caps: Floats) -> Self:
        """The same examples with other weights."""
        risk = copy.copy(self)
        risk.caps = caps
        risk.resolution = TINY
        if caps[0] < math.inf:
            risk.resolution += float(caps @ (2 * UNIT * self.at_zero + TINY))
        return risk

    @abstractmethod
    def take(self, batch: Ints) -> Self:
        """Some examples, with repeats, still to be given weights by `at`."""

    @abstractmethod
    def worst(self, scores: Floats) -> tuple[list[Any], Floats, Floats]:
        """Each example's most violated output, its violation and its cost."""

    @abstractmethod
    def gradient(self, scores: Floats) -> Floats:
        """A subgradient of the whole risk in the scores."""

    @abstractmethod
    def difference(self, i: int, output: Any) -> tuple[Ints, Floats]:
        """The right output's features less this one's, as places in w and values."""

    @abstractmethod
    def read(self, entries: list[Any], W: Floats) -> Multipliers:
        """Multipliers as users give them, with an entry for each example, at the weights W."""

    def accepts(self, multipliers: Any) -> bool:
        """Whether these, from another problem's solution, could be this one's."""
        return False

    def slopes(self, scores: Floats, rows: Ints | None = None) -> Floats:
        """An example has no row of its own, so see `gradient`."""
        raise NotImplementedError

    def reported(self, multipliers: Any) -> Any:
        """They are frozen, and so need no copy."""
        return multipliers

    def margin_factor(self, scores: Enclosure) -> float:
        """About the least multiple of a point that is sure to meet the hard margin, or else 1."""
        factor = 1.0
        for _ in range(RESCALINGS):
            shortfall = self.shortfall(*self.worst(factor * scores.value)[1:])
            if shortfall >= 1:
                return 1.0
            factor /= 1 - shortfall
            if shortfall < CLEARANCES[0]:
                break
        for extra in CLEARANCES:
            t = factor * (1 + extra)
            if not self.upper(Enclosure(t * scores.value, 4 * t * scores.error)):
                break
        return t

    @staticmethod
    def shortfall(violations: Floats, costs: Floats) -> float:
        """The greatest share of its cost by which one of these outputs misses its margin."""
        return float(np.max(violations[costs > 0] / costs[costs > 0], initial=0.0))

    def _pairs(self, entries: list[Any]) -> Iterator[Weighted]:
        """Users' outputs with positive weight."""
        for i, entry in enumerate(entries):
            try:
                pairs = entry.items() if isinstance(entry, Mapping) else entry
                listed = [(output, float(weight)) for output, weight in pairs]
            except (TypeError, ValueError):
                raise ValueError(
                    "each example's multipliers must be a list of (output, weight), or a dict"
                ) from None
            yield from (Weighted(i, *pair) for pair in listed if 0 < pair[1] < math.inf)

    def _within_caps(self, examples: Ints, weights: Floats) -> Floats:
        """These weights, scaled down in any example where they sum to more than its cap."""
        spent = np.bincount(examples, weights, len(self.caps))
        return np.asarray(weights / np.maximum(spent / self.caps, 1.0)[examples])


def spans(starts: Ints, batch: Ints) -> tuple[Ints, Ints]:
    """The rows of some examples, and where each example starts among those."""
    lengths = starts[batch + 1] - starts[batch]
    own = np.concatenate([[0], np.cumsum(lengths)])
    return np.repeat(starts[batch] - own[:-1], lengths) + np.arange(own[-1]), own
