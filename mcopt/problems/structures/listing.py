"""A user's structure that can list its outputs: as candidates, and as a test of its `argmax`."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats
from ...models.structured import same
from ..features import Features
from ..memory import TooLargeError, require_memory
from .candidates import Candidates, OnRows
from .own import ArgmaxError, OnOutputs, Own, Rival

MOST_OUTPUTS = 10**5  # of one example. Each takes a few calls of Python
BYTES = 40, 500  # for a stored feature and for an output, through all their copies
TESTED = 2 * 10**4  # outputs, after which a test of `argmax` takes no more examples
PROBES = 4  # random weights at which to test it, at each of two sizes


def outputs_of(structure: Any, x: Any, y: Any, number: int) -> tuple[list[Any], int]:
    """An example's outputs, and the place of the right one."""
    outputs = list(itertools.islice(structure.outputs(x), MOST_OUTPUTS + 1))
    if len(outputs) > MOST_OUTPUTS:
        raise TooLargeError(f"example {number} has over {MOST_OUTPUTS:,} outputs, too many to list")
    for place, output in enumerate(outputs):
        if same(output, y):
            return outputs, place
    raise ValueError(f"`outputs` does not list example {number}'s right output, {y!r:.200}")


def table(rivals: list[Rival], size: int) -> Features:
    """A row for each output: its features less the right one's."""
    pointers = np.cumsum([0, *(len(one.places) for one in rivals)])
    places = np.concatenate([one.places for one in rivals])
    values = -np.concatenate([one.values for one in rivals])
    return Features(sparse.csr_array((values, places, pointers), (len(rivals), size)))


class Enumerated(Candidates):
    """The logistic loss of a user's structure, with each output as a candidate."""

    def __init__(self, own: Own, with_cost: bool) -> None:
        self.outputs: list[Any] = []
        rows, costs, right, starts, stored = [], [], [], [0], 0
        for i, (x, y) in enumerate(zip(own.X, own.y, strict=True)):
            outputs, place = outputs_of(own.structure, x, y, own.numbers[i])
            rows += (listed := [Rival(z, 0.0, *own.vector(i, z)) for z in outputs])
            costs += [own.cost(i, z) if with_cost else 0.0 for z in outputs]
            self.outputs += outputs
            right.append(place)
            starts.append(len(rows))
            stored += sum(len(one.places) for one in listed)
            require_memory(BYTES[0] * stored + BYTES[1] * len(rows), "listing every output")
        matrix = -table(rows, own.size).source
        if 3 * matrix.nnz > matrix.shape[0] * own.size:  # dense rows can be turned to their axes
            matrix = matrix.toarray()
        given = np.array(starts), np.array(right), np.array(costs)
        super().__init__(Features(matrix), *given, True, np.diff(starts))

    def named(self, i: int, place: int) -> Any:
        """An example's output, by its number."""
        return self.outputs[self.starts[i] + place]

    def reported(self, multipliers: OnRows) -> Any:
        """With outputs in place of their numbers."""
        examples = np.repeat(np.arange(len(self.caps)), np.diff(self.starts))
        return OnOutputs(len(self.caps), multipliers.weights, examples, self.outputs, 0)

    def read(self, entries: list[Any], W: Floats) -> OnRows:
        """The tangent at W stands in for weights on every output."""
        return self.touching(W)


def argmax_test(own: Own, points: Iterable[Floats], with_cost: bool) -> tuple[bool, str]:
    """Whether no listed output beats `argmax`, at these weights and random ones; and a report."""
    rng, count, tested = np.random.default_rng(0), 0, 0
    points = [np.ravel(w) for w in points]
    points += [size * rng.normal(size=own.size) for size in (0.1, 10) for _ in range(PROBES)]
    for i in rng.permutation(len(own.X)):
        try:
            outputs, _ = outputs_of(own.structure, own.X[i], own.y[i], own.numbers[i])
        except TooLargeError:
            count += MOST_OUTPUTS // 100
        else:
            count, tested = count + len(outputs), tested + 1
            if fault := _fault(own, i, outputs, points, with_cost):
                return False, fault
        if count > TESTED:
            break
    where = f"{tested:,} of the {len(own.X):,} examples, at {len(points)} weight vectors"
    return True, f"`argmax` was held against every output of {where}, and none beat it."


def _fault(own: Own, i: int, outputs: list[Any], points: list[Floats], with_cost: bool) -> str:
    rivals = [own.rival(i, output, with_cost) for output in outputs]
    rows, costs = table(rivals, own.size).source, np.array([one.cost for one in rivals])
    for w, costed in itertools.product(points, {with_cost, False}):
        best = rivals[int((rows @ w + costed * costs).argmax())]
        try:
            own.best(i, w, [best._replace(cost=costed * best.cost)], costed)
        except ArgmaxError as error:
            return f"{error}."
    return ""
