"""Each structure's search for violated outputs, and its working set of those found so far."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...compiled.compiler import bare_kernel
from ...compiled.rows import Rows
from ...compiled.structures import Examples, Room, decode, fill_scores
from ...compiled.threads import in_parallel, split
from ...problems.structures.listing import table
from ...problems.structures.own import Own, Rival
from ...problems.structures.risk import Multipliers, Weighted
from ...problems.structures.stacked import Joint, packed
from ...proofs.chains import Stretches
from .design import Design
from .stretches import merged, no_stretches


class Oracle(ABC):
    """`working` is the working set, on `examples` whose rows are those of `joint`."""

    risk: Any
    found: Any  # the last search's outputs
    joint: Joint
    examples: Examples
    working: Stretches
    energy: Floats
    transitions: Floats

    @abstractmethod
    def search(self, state: Floats) -> Floats:
        """Find each example's most violated output. Returns their violations."""

    @abstractmethod
    def costs(self) -> Floats:
        """Those of the outputs last found."""

    @abstractmethod
    def admit(self, kept: Ints) -> None:
        """Make the working set the `kept` rivals, and those last found."""

    @abstractmethod
    def multipliers(self) -> Multipliers:
        """Those of the working set, as a copy."""

    def seed(self, outputs: Any) -> None:
        """Start the working set from a first pass's outputs."""
        self.found = outputs
        self.admit(np.zeros(0, bool))

    def inward(self, W: Floats) -> Floats:
        """The state of the user's weights."""
        return W.ravel().copy()

    def outward(self, state: Floats) -> Floats:
        """The user's weights."""
        return state[None].copy()


class StackedOracle(Oracle):
    """A compiled search, shared among the cores."""

    def __init__(self, risk: Any) -> None:
        self.risk, self.examples = risk, risk.examples
        self.design = design = Design.of(risk)
        self.joint, self.energy, self.transitions = design.joint, design.energy, design.transitions
        self.found = self.examples.labels.copy()

    def search(self, state: Floats) -> Floats:
        """Find each example's most violated output."""
        n = len(self.risk.caps)
        X, (W, A), violations = self.joint.rows.packed, self.joint.views(state), np.empty(n)

        def run(part: slice) -> None:
            room = Room.of(self.examples)
            _search(X, self.examples, part.start, part.stop, W, A, room, self.found, violations)

        in_parallel(run, split(n, self.risk.work))
        return violations

    def costs(self) -> Floats:
        """Those of the outputs last found."""
        starts, y, cost, chain = self.examples
        return np.add.reduceat(cost[y, self.found], starts[:-1]) if chain else cost[self.found, 0]

    def inward(self, W: Floats) -> Floats:
        """The state of the user's weights."""
        return self.design.inward(W)

    def outward(self, state: Floats) -> Floats:
        """The user's weights."""
        return self.design.outward(state)


class ChainOracle(StackedOracle):
    """Viterbi's algorithm."""

    def __init__(self, risk: Any, start: Any) -> None:
        super().__init__(risk)
        self.working = (
            no_stretches() if start is None else risk.on_stretches(start.stretches).stretches
        )

    def admit(self, kept: Ints) -> None:
        """Cut the labellings into stretches afresh."""
        self.working = merged(self.examples, self.working, kept, self.found)

    def multipliers(self) -> Multipliers:
        """Those of the working set."""
        return self.risk.on_stretches(self.working)  # type: ignore[no-any-return]


class ListOracle(StackedOracle):
    """A scan of the candidates."""

    def __init__(self, risk: Any, start: Any) -> None:
        super().__init__(risk)
        weights = np.zeros(len(risk.cost)) if start is None else risk.on_rows(start.weights).weights
        self.working = _of_rows(self.examples, weights, weights > 0)

    def admit(self, kept: Ints) -> None:
        """Add the rows that were found."""
        chosen = np.zeros(len(self.risk.cost), bool)
        chosen[self.working.labels[kept]] = chosen[self.found] = True
        self.working = _of_rows(self.examples, self._weights(), chosen)

    def multipliers(self) -> Multipliers:
        """Those of the working set."""
        return self.risk.on_rows(self._weights())  # type: ignore[no-any-return]

    def _weights(self) -> Floats:
        weights = np.zeros(len(self.risk.cost))
        weights[self.working.labels] = self.working.weights
        return weights


class OwnOracle(Oracle):
    """A user's `argmax`. The rivals that are kept become the rows of a list of candidates."""

    def __init__(self, risk: Own, start: Any) -> None:
        self.risk, self.transitions = risk, np.zeros((0, 0))
        self.rivals: list[list[Rival]] = [[] for _ in risk.y]
        weights = []
        for i, output, weight in [] if start is None else risk.on_outputs(start.each()).each():
            self.rivals[i].append(risk.rival(i, output))
            weights.append(weight)
        self.energy = np.zeros(risk.size)
        self._tabulate(weights)

    def search(self, state: Floats) -> Floats:
        """Ask for each example's most violated output, and hold it against those seen."""
        self.found = [self.risk.best(i, state, seen) for i, seen in enumerate(self.rivals)]
        return np.array([one.violation(state) for one in self.found])

    def costs(self) -> Floats:
        """Those of the outputs last found."""
        return np.array([one.cost for one in self.found])

    def admit(self, kept: Ints) -> None:
        """Add the outputs that were found, unless they are right or already there."""
        weights, old = [], zip(kept.tolist(), self.working.weights.tolist(), strict=True)
        for i, new in enumerate(self.found):
            own = [
                (one, weight)
                for one, (keep, weight) in zip(self.rivals[i], old, strict=False)
                if keep
            ]
            if (new.cost or len(new.places)) and new.key not in [one.key for one, _ in own]:
                own.append((new, 0.0))
            self.rivals[i] = [one for one, _ in own]
            weights += [weight for _, weight in own]
        self._tabulate(weights)

    def _tabulate(self, weights: list[float]) -> None:
        right = Rival(None, 0.0, np.zeros(0, np.int64), np.zeros(0))
        rows = [one for own in self.rivals for one in (right, *own)]
        starts = np.cumsum([0, *(len(own) + 1 for own in self.rivals)])
        self.joint = Joint(table(rows, self.risk.size), 1, False)
        self.examples = packed(starts, starts[:-1], np.array([[one.cost] for one in rows]), False)
        X = self.joint.rows.source
        everywhere = np.insert(weights, starts[:-1] - np.arange(len(self.rivals)), 0.0)
        self.energy = np.maximum(self.energy, np.bincount(X.indices, X.data**2, X.shape[1]))
        self.working = _of_rows(self.examples, everywhere, np.ones(len(rows), bool))

    def multipliers(self) -> Multipliers:
        """Those of the working set."""
        outputs = [(i, one.output) for i, own in enumerate(self.rivals) for one in own]
        pairs = zip(outputs, self.working.weights.tolist(), strict=True)
        weighted = (Weighted(*output, weight) for output, weight in pairs if weight)
        return self.risk.on_outputs(weighted)  # type: ignore[no-any-return]


def oracle_for(risk: Any, start: Any) -> Oracle:
    """The oracle of a structure, with a working set from any multipliers."""
    if not hasattr(risk, "examples"):
        return OwnOracle(risk, start)
    return (ChainOracle if risk.examples.chain else ListOracle)(risk, start)


def _of_rows(examples: Examples, weights: Floats, chosen: Ints) -> Stretches:
    """The working set of some candidates: a stretch of length 1, whose labels are rows."""
    chosen[examples.labels] = False
    counts = np.add.reduceat(chosen, examples.starts[:-1], dtype=np.int64)
    rows = np.flatnonzero(chosen)
    own = np.flatnonzero(counts)
    starts = np.concatenate([[0], np.cumsum(counts[own])])
    return Stretches(
        own, examples.starts[own], np.ones_like(own), starts, starts, rows, weights[rows]
    )


@bare_kernel
def _search(
    X: Rows, examples: Examples, first: int, end: int, W: Floats, A: Floats, room: Room,
    found: Ints, violations: Floats,
) -> None:  # fmt: skip
    for i in range(first, end):
        fill_scores(X, examples, i, W, 1.0, room)
        violations[i] = decode(examples, i, A, room, found)[0]
