"""A user's own structure, through its `features`, `cost` and `argmax`.

The map is the identity, so the risk's scores are w itself. Its minorant is a mixture of outputs,
which is valid whichever they are. Its upper bound takes `argmax` at its word.
"""

import copy
import math
import numbers
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from ... import deadline
from ...arrays import Floats, Ints
from ...compiled import costs
from ...proofs import candidates as proofs
from ...proofs.parts import Map, Minorant
from ...proofs.rounding import UNIT, Enclosure, gamma, total, up
from .. import validation
from .risk import Multipliers, StructuredRisk, Weighted

TIE = 1e-10  # of the sizes of its terms: what a user's own rounding may take from a score


class ArgmaxError(ValueError):
    """A structure's `argmax` returned an output that another is known to beat."""


class Rival(NamedTuple):
    """An output, its cost, and the right output's features less its own, by places in w."""

    output: Any
    cost: float
    places: Ints
    values: Floats

    def violation(self, w: Floats) -> float:
        """By how much it misses its margin."""
        return self.cost - float(self.values @ w[self.places])

    def size(self, w: Floats) -> float:
        """The sum of the sizes of that number's terms."""
        return abs(self.cost) + float(np.abs(self.values) @ np.abs(w[self.places]))

    @property
    def key(self) -> Any:
        """Equal for outputs that the objective cannot tell apart. They need not be hashable."""
        return self.cost, self.places.tobytes(), self.values.tobytes()


@dataclass(frozen=True, eq=False)
class OnOutputs(Multipliers):
    """Weights on outputs as the user's methods take them."""

    examples: Ints
    outputs: list[Any]
    owner: int  # stands for the examples whose outputs these are

    @property
    def carried(self) -> Any:
        """Whether each example has any weight."""
        return np.bincount(self.examples, self.weights, self.n_examples) > 0

    def each(self) -> Iterator[Weighted]:
        """The outputs that carry weight."""
        found = map(Weighted, self.examples.tolist(), self.outputs, self.weights.tolist())
        return (one for one in found if one.weight)


class Identity(Map):
    """The scores are the weights."""

    called = StructuredRisk.called

    def __init__(self, size: int) -> None:
        self.shape, self.width, self.norms = (1, size), 1, np.ones(1)

    def apply(self, W: Floats) -> Floats:
        """A copy."""
        return W.copy()

    def adjoint(self, pull: Floats) -> Floats:
        """A copy."""
        return pull.copy()

    def take(self, rows: Ints) -> "Identity":
        """It has one row."""
        return self


class Own(StructuredRisk):
    """The hinge. `numbers` are the user's own numbers of the examples, for messages."""

    logistic = False

    def __init__(self, structure: Any, X: list[Any], y: list[Any], numbers: Ints) -> None:
        self.structure, self.X, self.y, self.numbers, self.size = structure, X, y, numbers, 0
        self.right = [self.vector(i, output) for i, output in enumerate(y)]
        self.features, self.at_zero = Identity(self.size), np.zeros(len(y))
        self.owner = uuid.uuid4().int  # an output of one problem need not be one of another
        for i, output in enumerate(y):
            if cost := self.cost(i, output):
                raise ValueError(
                    f"the right output of example {numbers[i]} costs {cost:g}; "
                    "subtract that from all of its costs, so that it costs 0"
                )

    @property
    def work(self) -> float:
        """The cost of an `argmax` for every example, if each is a few calls of NumPy."""
        return 4 * costs.CALL * len(self.y)

    def vector(self, i: int, output: Any) -> tuple[Ints, Floats]:
        """An output's features, checked, as places in w and values."""
        phi = self.structure.features(self.X[i], output)
        try:
            stored = sparse.coo_array(phi.reshape(1, -1)) if sparse.issparse(phi) else None
            values = validation.as_floats(
                phi if stored is None else stored.data, "it", validation.LARGEST_FEATURE
            )
            shape = values.shape if stored is None else phi.shape
            size = self.size = self.size or math.prod(shape)
            if not 0 < size == math.prod(shape) == max(shape, default=0):
                raise ValueError(
                    f"it has shape {shape}"
                    + f", and not length {size}" * (len(shape) == 1 and size > 0)
                )
        except ValueError as error:
            raise ValueError(
                f"`features` must give a vector of numbers, always of one length, but for example "
                f"{self.numbers[i]} and the output {output!r:.200} {error}"
            ) from None
        if stored is None:
            return (places := np.flatnonzero(values)), values.ravel()[places]
        stored = sparse.coo_array((values, stored.coords), stored.shape, copy=True)
        stored.sum_duplicates()
        return stored.col.astype(np.int64), stored.data

    def cost(self, i: int, output: Any) -> float:
        """An output's cost, checked."""
        cost = self.structure.cost(self.y[i], output)
        if not (
            isinstance(cost, numbers.Real | np.bool_)
            and abs(float(cost)) <= validation.LARGEST_VALUE
        ):
            raise ValueError(
                f"`cost` must give a finite number, but gave {cost!r:.80} for example "
                f"{self.numbers[i]} and the output {output!r:.200}"
            )
        return float(cost)

    def rival(self, i: int, output: Any, with_cost: bool = True) -> Rival:
        """What the objective sees of an output. Each value is one subtraction."""
        (right, plus), (own, minus) = self.right[i], self.vector(i, output)
        places, where = np.unique(np.concatenate([right, own]), return_inverse=True)
        values = np.bincount(where, np.concatenate([plus, -minus]), len(places))
        cost = self.cost(i, output) if with_cost else 0.0
        return Rival(output, cost, places[values != 0], values[values != 0])

    def best(self, i: int, w: Floats, seen: Iterable[Rival] = (), with_cost: bool = True) -> Rival:
        """The user's argmax, unless the right output or another that has been seen beats it."""
        deadline.check()
        x, y, w = self.X[i], self.y[i], validation.frozen(w.view())
        output = self.structure.argmax(x, w, y) if with_cost else self.structure.argmax(x, w)
        found, (places, values) = self.rival(i, output, with_cost), self.right[i]
        other = max(
            [Rival(y, 0.0, places[:0], values[:0]), *seen], key=lambda one: one.violation(w)
        )
        if (lead := other.violation(w) - found.violation(w)) > 0:
            terms = found.size(w) + other.size(w) + np.abs(values) @ np.abs(w[places])
            if lead > TIE * terms:
                base, what = values @ w[places], "w . features" + " + cost" * with_cost
                raise ArgmaxError(
                    f"`argmax` is not exact: for example {self.numbers[i]} it returned "
                    f"{output!r:.200}, where {what} is {base + found.violation(w):.10g}, but the "
                    f"output {other.output!r:.200} has {base + other.violation(w):.10g}"
                )
            return other
        if with_cost and self.caps[0] == math.inf and found.cost <= 0 and len(found.places):
            raise ValueError(
                f"a hard margin needs a positive cost for every wrong output, but in example "
                f"{self.numbers[i]} the output {output!r:.200} costs {found.cost:g}"
            )
        return found

    def _all_best(self, scores: Floats) -> Iterator[Rival]:
        return (self.best(i, scores[0]) for i in range(len(self.X)))

    def take(self, batch: Ints) -> Self:
        """Some examples."""
        risk = copy.copy(self)
        risk.X, risk.y, risk.right = (
            [own[i] for i in batch] for own in (self.X, self.y, self.right)
        )
        risk.numbers, risk.at_zero = self.numbers[batch], self.at_zero[batch]
        return risk

    def worst(self, scores: Floats) -> tuple[list[Any], Floats, Floats]:
        """Each example's most violated output, its violation and its cost."""
        found = [(one.output, one.violation(scores[0]), one.cost) for one in self._all_best(scores)]
        outputs, violations, costs = zip(*found, strict=True)
        return list(outputs), np.array(violations), np.array(costs)

    def losses(self, scores: Floats) -> Floats:
        """Each example's loss."""
        return self.worst(scores)[1]

    def gradient(self, scores: Floats) -> Floats:
        """A subgradient of the whole risk."""
        slope = np.zeros(scores.shape)
        for cap, one in zip(self.caps, self._all_best(scores), strict=True):
            slope[0, one.places] -= cap * one.values
        return slope

    def difference(self, i: int, output: Any) -> tuple[Ints, Floats]:
        """The right output's features less this one's."""
        return self.rival(i, output)[2:]

    def upper(self, scores: Enclosure) -> float:
        """A number above the risk, if `argmax` is exact. The identity's scores have no error."""
        w = scores.value[0]
        losses = [
            one.violation(w) + gamma(len(one.places) + 2) * one.size(w)
            for one in self._all_best(scores.value)
        ]
        return proofs.weighted_sum(self.caps, np.maximum(losses, 0.0), 0)

    def minorant(self, multipliers: OnOutputs, precise: bool = False) -> Minorant | None:
        """The plane that these multipliers give, with each output's features asked for afresh."""
        (pull, sizes), count = np.zeros((2, self.size)), len(multipliers.weights)
        gains = [0.0]
        for i, output, weight in multipliers.each():
            if not 0 < weight < math.inf:
                return None
            _, cost, places, values = self.rival(i, output)
            pull[places] += weight * values
            sizes[places] += weight * np.abs(values)
            gains.append(weight * (cost - 4 * UNIT * abs(cost)))
        offset, doubt = total(np.array(gains))
        spent = np.bincount(multipliers.examples, multipliers.weights, len(self.caps))
        mass = np.array([up(sizes.sum(), count + self.size)])
        share = proofs.largest_share(self.caps, up(spent, count))
        return Minorant(-up(doubt - offset), pull[None], mass, gamma(count + 2) * mass, 0.0, share)

    def on_outputs(self, weighted: Iterable[Weighted]) -> OnOutputs:
        """Multipliers, scaled down where they are above a cap."""
        listed = list(weighted)
        examples = np.array([one.example for one in listed], np.int64)
        weights = self._within_caps(examples, np.array([one.weight for one in listed]))
        outputs = [one.output for one in listed]
        return OnOutputs(len(self.caps), weights, examples, outputs, self.owner)

    def read(self, entries: list[Any], W: Floats) -> OnOutputs:
        """From `(output, weight)` pairs."""
        return self.on_outputs(self._pairs(entries))

    def accepts(self, multipliers: Any) -> bool:
        """Whether these, from another problem's solution, could be this one's."""
        return isinstance(multipliers, OnOutputs) and multipliers.owner == self.owner
