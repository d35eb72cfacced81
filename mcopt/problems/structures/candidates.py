"""A list of candidates for each example, with a row of joint features for each."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...arrays import Floats, Ints
from ...proofs import candidates as proofs
from ...proofs.parts import Minorant
from ...proofs.rounding import Enclosure
from .. import validation
from ..features import Features
from .risk import Multipliers, Weighted, spans
from .stacked import Joint, StackedRisk, packed


@dataclass(frozen=True, eq=False)
class OnRows(Multipliers):
    """A weight for each row, and 0 for the right ones."""

    starts: Ints
    counts: Ints  # of the candidates of every example that the user gave

    @property
    def carried(self) -> Any:
        """Whether each example has any weight."""
        return np.add.reduceat(self.weights, self.starts[:-1]) > 0

    def each(self) -> Iterator[Weighted]:
        """The candidates that carry weight."""
        rows = np.flatnonzero(self.weights)
        examples = self.starts.searchsorted(rows, "right") - 1
        found = examples, rows - self.starts[examples], self.weights[rows]
        return map(Weighted, *(values.tolist() for values in found))

    def listed(self, rows: Ints, n_given: int) -> list[Any]:
        """For users: a vector over each example's candidates."""
        kept = dict(
            zip(rows.tolist(), np.split(self.weights.copy(), self.starts[1:-1]), strict=True)
        )
        return [kept[i] if i in kept else np.zeros(self.counts[i]) for i in range(n_given)]


class Candidates(StackedRisk):
    """`right` numbers each example's right row from its own first, and `cost` is each row's."""

    def __init__(
        self, rows: Features, starts: Ints, right: Ints, cost: Floats, logistic: bool, counts: Ints
    ) -> None:
        self.features, self.logistic, self.counts = Joint(rows, 1, False), logistic, counts
        self.examples = packed(starts, starts[:-1] + right, cost[:, None], False)
        self.starts, self.right, self.cost = *self.examples[:2], self.examples.cost[:, 0]
        self.at_zero = proofs.losses(self.starts, self.right, self.cost, logistic)

    def take(self, batch: Ints) -> Self:
        """Some examples."""
        rows, starts = spans(self.starts, batch)
        right, own = self.right[batch] - self.starts[batch], self.features.rows.take(rows)
        return Candidates(own, starts, right, self.cost[rows], self.logistic, np.diff(starts))  # type: ignore[return-value]

    def losses(self, scores: Floats) -> Floats:
        """Each example's loss."""
        return proofs.losses(self.starts, self.right, self._violations(scores), self.logistic)

    def _violations(self, scores: Floats) -> Floats:
        return self.cost + (scores[:, 0] - self._spread(scores[self.right, 0]))

    def _spread(self, values: Floats) -> Floats:
        return np.repeat(values, np.diff(self.starts))

    def worst(self, scores: Floats) -> tuple[list[Any], Floats, Floats]:
        """Each example's most violated candidate, its violation and its cost."""
        rows, violations = self.decoded(scores)
        return (rows - self.starts[:-1]).tolist(), violations, self.cost[rows]

    def touching(self, W: Floats) -> OnRows:
        """The multipliers whose plane touches the risk at these weights."""
        return self.on_rows(self._shares(self.features.apply(W)))

    def _shares(self, scores: Floats) -> Floats:
        if self.logistic:
            shares = np.exp(self._violations(scores) - self._spread(self.losses(scores)))
        else:
            shares = np.zeros(len(scores))
            shares[self.decoded(scores)[0]] = 1.0
        shares[self.right] = 0.0
        return shares * self._spread(self.caps)

    def gradient(self, scores: Floats) -> Floats:
        """A subgradient of the whole risk in the scores."""
        slopes = self._shares(scores)
        slopes[self.right] = -np.add.reduceat(slopes, self.starts[:-1])
        return slopes[:, None]

    def difference(self, i: int, output: Any) -> tuple[Ints, Floats]:
        """The right row less this candidate's."""
        rows = np.array([self.right[i], self.starts[i] + output])
        return self._entries(rows, np.array([[1.0], [-1.0]]))

    def upper(self, scores: Enclosure) -> float:
        """A number above the risk of all the enclosed scores."""
        return proofs.upper(self.starts, self.right, self.cost, self.logistic, self.caps, scores)

    def minorant(self, multipliers: OnRows, precise: bool = False) -> Minorant | None:
        """The plane that these multipliers give."""
        given = self.starts, self.right, self.cost, self.logistic, self.caps
        return proofs.minorant(*given, multipliers.weights)

    def on_rows(self, weights: Floats) -> OnRows:
        """Multipliers from a weight for each row, made feasible."""
        weights = np.where((weights > 0) & (weights < np.inf), weights, 0.0)
        weights[self.right] = 0.0
        examples = self._spread(np.arange(len(self.caps)))  # type: ignore[arg-type]
        return OnRows(
            len(self.caps), self._within_caps(examples, weights), self.starts, self.counts
        )

    def read(self, entries: list[Any], W: Floats) -> OnRows:
        """From a vector over each example's candidates, or from `(number, weight)` pairs."""
        weights = np.zeros(len(self.cost))
        for own, entry in zip(np.split(weights, self.starts[1:-1]), entries, strict=True):
            given = validation.as_floats(
                [*entry.items()] if isinstance(entry, dict) else entry, "multipliers", None
            )
            if given.shape == own.shape:
                own[:] = given
            elif given.shape[1:] == (2,) and np.isin(given[:, 0], range(len(own))).all():
                np.add.at(own, given[:, 0].astype(int), given[:, 1])
            elif given.size:
                raise ValueError("each example's multipliers must be a vector over its candidates")
        return self.on_rows(weights)

    def accepts(self, multipliers: Any) -> bool:
        """Whether these, from another problem's solution, could be this one's."""
        return isinstance(multipliers, OnRows) and np.array_equal(multipliers.starts, self.starts)
