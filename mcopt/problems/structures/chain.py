"""A label for each position, scored by its own row and by the label before it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ...arrays import Floats, Ints
from ...proofs import chains as proofs
from ...proofs.chains import Chains, Stretches
from ...proofs.parts import Minorant
from ...proofs.rounding import Enclosure
from ..features import Features
from ..memory import require_memory
from .risk import Multipliers, Weighted, spans
from .stacked import Joint, StackedRisk, packed

LABEL_BYTES = 32  # in arrays, a list and a tuple


@dataclass(frozen=True, eq=False)
class OnStretches(Multipliers):
    """Weights on labellings of stretches. If `apart`, no cap makes a chain's stretches share."""

    places: Stretches
    chains: Chains
    classes: Any
    apart: bool

    @property
    def stretches(self) -> Stretches:
        """In the checker's form."""
        return self.places._replace(weights=self.weights)

    @property
    def carried(self) -> Any:
        """Whether each example has any weight."""
        examples = np.repeat(self.places.examples, np.diff(self.places.starts))
        return np.bincount(examples, self.weights, self.n_examples) > 0

    def each(self) -> Iterator[Weighted]:
        """Whole labellings. Each stretch lays its weights along a line, which all then cut up."""
        a, starts = self.places, self.chains.starts
        positions = np.diff(a.starts) @ np.diff(starts)[a.examples]
        require_memory(LABEL_BYTES * float(positions), "listing these chains' whole labellings")
        cuts = np.flatnonzero(np.diff(a.examples) | self.apart) + 1
        for group in np.split(np.arange(len(a.firsts)), cuts) if len(a.firsts) else []:
            i = a.examples[group[0]]
            ends = [np.cumsum(self.weights[a.starts[s] : a.starts[s + 1]]) for s in group]
            marks = np.unique(np.concatenate([[0.0], *ends]))
            labels = np.tile(self.chains.labels[starts[i] : starts[i + 1]], (len(marks) - 1, 1))
            for s, own in zip(group, ends, strict=True):
                chosen, first = own.searchsorted(marks[1:]), a.firsts[s] - starts[i]
                rivals = a.labels[a.offsets[s] : a.offsets[s + 1]].reshape(len(own), -1)
                within = chosen < len(own)
                labels[within, first : first + a.lengths[s]] = rivals[chosen[within]]
            for output, weight in zip(
                self.classes[labels].tolist(), np.diff(marks).tolist(), strict=True
            ):
                yield Weighted(int(i), tuple(output), weight)


@dataclass(frozen=True, eq=False)
class Gibbs(Multipliers):
    """Chain i spreads `weights[i]` over all its labellings, in proportion to exp(score + cost)."""

    scores: Floats
    chains: Chains

    @property
    def carried(self) -> Any:
        """All of them."""
        return self.weights > 0

    def listed(self, rows: Ints, n_given: int) -> list[Any]:
        """For users: the weight on each wrong class at each position, as there are too many."""
        starts, y, cost = self.chains
        slopes = proofs.slopes(self.chains, self.weights, self.scores)[0].value[: len(y)]
        kept = dict(
            zip(rows.tolist(), np.split(np.maximum(slopes, 0.0), starts[1:-1]), strict=True)
        )
        return [kept.get(i, np.zeros((0, len(cost)))) for i in range(n_given)]


class Chain(StackedRisk):
    """`labels` are places in `classes`, and `cost[right, other]` is charged at each position."""

    def __init__(
        self, rows: Features, starts: Ints, labels: Ints, cost: Floats, logistic: bool, classes: Any
    ) -> None:
        self.features, self.logistic, self.classes = Joint(rows, len(cost), True), logistic, classes
        self.examples = packed(starts, labels, cost, True)
        self.chains = Chains(*self.examples[:3])
        each = np.logaddexp.reduce(cost, axis=1) if logistic else cost.max(axis=1)
        self.at_zero = np.add.reduceat(each[labels], starts[:-1])

    def take(self, batch: Ints) -> Self:
        """Some chains."""
        (rows, starts), (_, y, cost) = spans(self.chains.starts, batch), self.chains
        own = self.features.rows.take(rows)
        return type(self)(own, starts, y[rows], cost, self.logistic, self.classes)

    def losses(self, scores: Floats) -> Floats:
        """Each chain's loss."""
        exact = Enclosure(scores, np.zeros((len(scores), 1)))
        return proofs.losses(self.chains, self.logistic, exact, 0)

    def worst(self, scores: Floats) -> tuple[list[Any], Floats, Floats]:
        """Each chain's most violated labelling, its violation and its cost."""
        (z, violations), (starts, y, cost) = self.decoded(scores), self.chains
        outputs = [tuple(own.tolist()) for own in np.split(self.classes[z], starts[1:-1])]
        return outputs, violations, np.add.reduceat(cost[y, z], starts[:-1])

    def touching(self, W: Floats) -> Gibbs:
        """The multipliers whose plane touches the logistic risk at these weights."""
        return Gibbs(len(self.caps), self.caps, self.features.apply(W), self.chains)

    def gradient(self, scores: Floats) -> Floats:
        """A subgradient of the whole risk in the scores."""
        if self.logistic:
            return proofs.slopes(self.chains, self.caps, np.ascontiguousarray(scores))[0].value  # type: ignore[no-any-return]
        starts, y, _ = self.chains
        counts = self._counts(starts, self.caps, self.decoded(scores)[0])
        return counts - self._counts(starts, self.caps, y)

    def _counts(self, starts: Ints, weights: Floats, z: Ints) -> Floats:
        """The weight with which these labellings use each score."""
        (T, K), weights = (len(z), len(self.classes)), np.repeat(weights, np.diff(starts))
        counts = np.zeros((T + K, K))
        counts[np.arange(T), z] = weights
        weights[starts[:-1]] = 0.0
        np.add.at(counts, (T + z[:-1], z[1:]), weights[1:])
        return counts

    def difference(self, i: int, output: Any) -> tuple[Ints, Floats]:
        """The right labelling's features less this one's."""
        (first, end), z, one = self.chains.starts[i : i + 2], self._numbered(i, output), np.ones(1)
        own = np.array([0, len(z)])
        pull = self._counts(own, one, self.chains.labels[first:end]) - self._counts(own, one, z)
        places, values = self._entries(np.arange(first, end), pull[: len(z)])
        moves = np.flatnonzero(pull[len(z) :])
        return np.r_[places, self.features.cut + moves], np.r_[values, pull[len(z) :].flat[moves]]

    def _numbered(self, i: int, output: Any) -> Ints:
        numbers = {label: k for k, label in enumerate(self.classes.tolist())}
        z = np.array([numbers.get(label, -1) for label in output], np.int64)
        if len(z) != self.chains.starts[i + 1] - self.chains.starts[i] or z.min() < 0:
            raise ValueError(f"{output!r:.80} is not a labelling of its example")
        return z

    def upper(self, scores: Enclosure) -> float:
        """A number above the risk of all the enclosed scores."""
        return proofs.upper(self.chains, self.logistic, self.caps, scores)

    def minorant(self, multipliers: Any, precise: bool = False) -> Minorant | None:
        """The plane that these multipliers give."""
        if self.logistic:
            return proofs.tangent(self.chains, self.caps, multipliers.scores)
        return proofs.mixture(self.chains, self.caps, multipliers.stretches)

    def on_stretches(self, a: Stretches) -> OnStretches:
        """Multipliers from labellings of stretches, scaled down where they are above a cap."""
        n, stretch = len(self.caps), np.repeat(np.arange(len(a.firsts)), np.diff(a.starts))
        excess = np.bincount(stretch, a.weights, len(a.firsts)) / self.caps[a.examples]
        weights, hard = a.weights / np.maximum(excess, 1.0)[stretch], bool(self.caps[0] == np.inf)
        return OnStretches(n, weights, a, self.chains, self.classes, hard)

    def on_labellings(self, examples: Ints, labellings: list[Ints], weights: Floats) -> OnStretches:
        """Multipliers from whole labellings, in order of their examples. Right ones are dropped."""
        starts, y, _ = self.chains
        pairs = zip(examples, labellings, strict=True)
        kept = np.flatnonzero([(z != y[starts[i] : starts[i + 1]]).any() for i, z in pairs])
        own, counts = np.unique(examples[kept].astype(np.int64), return_counts=True)
        lengths = np.diff(starts)[own]
        labels = np.concatenate([y[:0], *(labellings[r] for r in kept)])
        ends = (np.cumsum(np.r_[0, sizes]) for sizes in (counts, counts * lengths))
        return self.on_stretches(Stretches(own, starts[own], lengths, *ends, labels, weights[kept]))  # type: ignore[call-arg]

    def read(self, entries: list[Any], W: Floats) -> Multipliers:
        """From `(labelling, weight)` pairs. The logistic loss takes its tangent at W instead."""
        if self.logistic:
            return self.touching(W)
        pairs = list(self._pairs(entries))
        examples = np.array([p.example for p in pairs])
        weights = np.array([p.weight for p in pairs])
        return self.on_labellings(examples, [self._numbered(*p[:2]) for p in pairs], weights)

    def accepts(self, multipliers: Any) -> bool:
        """Whether these, from another problem's solution, could be this one's."""
        return isinstance(multipliers, OnStretches) and all(
            map(np.array_equal, multipliers.chains[:2], self.chains[:2])
        )
