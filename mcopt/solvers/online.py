"""Steps on structured examples in turn, for the subgradient method and the perceptron."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..compiled.compiler import bare_kernel, inline
from ..compiled.rows import Rows, row_add
from ..compiled.structures import (
    LEAST_FACTOR,
    Examples,
    Room,
    backward_pass,
    decode,
    fill_scores,
    forward_pass,
)


class Visits(NamedTuple):
    """Batch b visits `order[ends[b] : ends[b + 1]]`, all at the weights `scales[b] * total`.

    A visit's slopes have some *mass*, the weight on wrong outputs, which is written to `masses`.
    It takes them from `total` times `min(caps, limits / mass)`, and from `lag` times `dates[b]`
    as much again.
    """

    order: Ints
    ends: Ints
    scales: Floats
    dates: Floats
    caps: Floats
    limits: Floats
    masses: Floats


class Sums:
    """The sums `total` and `lag` of a run. Without `with_cost` the outputs are plain argmaxes."""

    def __init__(self, risk: Any, start: Floats, with_cost: bool = True) -> None:
        self.risk, self.with_cost, self.compiled = risk, with_cost, hasattr(risk, "examples")
        self.total = risk.features.state(start) if self.compiled else start.ravel().copy()
        self.lag = np.zeros_like(self.total)
        if self.compiled:
            self.examples = risk.examples._replace(cost=risk.examples.cost * with_cost)
            self.room = Room.of(self.examples)
        # Each example's last output. A user's next argmax is held against it.
        self.outputs: Any = risk.examples.labels.copy() if self.compiled else [None] * len(risk.y)

    def weights(self, state: Floats) -> Floats:
        """A combination of the sums, as a problem's weights."""
        return self.risk.features.weights(state) if self.compiled else state[None]

    def visit(self, visits: Visits) -> None:
        """Take these steps."""
        if not self.compiled:
            return self._ask(visits)
        joint, lengths = self.risk.features, np.diff(self.examples.starts)[visits.order]
        pulls = np.empty((np.add.reduceat(lengths, visits.ends[:-1]).max(), joint.K))
        (W, A), (W_lag, A_lag) = joint.views(self.total), joint.views(self.lag)
        return _visit(
            joint.rows.packed, self.examples, self.risk.logistic, visits, W, A, W_lag, A_lag,
            self.room, self.outputs, pulls, np.empty((5, *A.shape)),
        )  # fmt: skip

    def _ask(self, visits: Visits) -> None:
        """`_visit`, through a user's methods."""
        for b, (first, end) in enumerate(zip(visits.ends, visits.ends[1:], strict=False)):
            w, found = visits.scales[b] * self.total, []
            for i in visits.order[first:end]:
                seen = [self.outputs[i]] if self.outputs[i] else []
                found.append(self.risk.best(i, w, seen, self.with_cost))
                self.outputs[i] = found[-1]
            for v, (_, cost, places, values) in enumerate(found, first):
                visits.masses[v] = bool(cost or len(places))
                step = min(visits.caps[v], visits.limits[v]) * values
                self.total[places] += step
                self.lag[places] += visits.dates[b] * step


@bare_kernel
def _visit(
    X: Rows, examples: Examples, logistic: bool, visits: Visits, W: Floats, A: Floats,
    W_lag: Floats, A_lag: Floats, room: Room, outputs: Ints, pulls: Floats, tables: Floats,
) -> None:  # fmt: skip
    """A batch's slopes wait in `pulls` and `pairs` until all of it has been scored."""
    K, now, M, pairs = len(A), tables[0], tables[1:3], tables[3:]
    for b in range(len(visits.scales)):
        top, row = _prepare(A, visits.scales[b], logistic, now, M, pairs), 0
        for v in range(visits.ends[b], visits.ends[b + 1]):
            i = visits.order[v]
            fill_scores(X, examples, i, W, visits.scales[b], room)
            if logistic:
                mass = -math.expm1(-max(forward_pass(examples, i, now, top, M, room), 0.0))
            else:
                mass = 1.0 * decode(examples, i, now, room, outputs)[1]
            visits.masses[v] = mass
            if mass:
                weight = min(visits.caps[v], visits.limits[v] / mass)
                if logistic:
                    backward_pass(examples, i, M, weight, room, pairs)
                else:
                    _slopes(examples, i, outputs, weight, room.scores, pairs[1])
                for t in range(examples.starts[i + 1] - examples.starts[i]):
                    for k in range(len(W)):
                        pulls[row, k] = -room.scores[t, k]
                    row += 1
        date, row = visits.dates[b], 0
        for v in range(visits.ends[b], visits.ends[b + 1]):
            first, end = examples.starts[visits.order[v]], examples.starts[visits.order[v] + 1]
            for t in range(first, end if visits.masses[v] else first):
                for k in range(len(W)):
                    if pulls[row, k]:
                        row_add(X, t, W, k, pulls[row, k])
                        if date:
                            row_add(X, t, W_lag, k, date * pulls[row, k])
                row += 1
        for j in range(K if row else 0):
            for k in range(K):
                pull = pairs[1, j, k] - (M[0, j, k] * pairs[0, j, k] if logistic else 0.0)
                A[j, k] += pull
                A_lag[j, k] += date * pull


@inline
def _prepare(
    A: Floats, scale: float, logistic: bool, now: Floats, M: Floats, pairs: Floats
) -> float:
    """Set a batch's transitions, and their `factors` if it needs them. Returns the largest."""
    top = -math.inf
    for j in range(len(A)):
        for k in range(len(A)):
            now[j, k], pairs[0, j, k], pairs[1, j, k] = scale * A[j, k], 0.0, 0.0
    for j in range(len(A) * logistic):
        for k in range(len(A)):
            top = max(top, now[j, k])
    for j in range(len(A) * logistic):
        for k in range(len(A)):
            M[0, j, k] = M[1, k, j] = max(math.exp(now[j, k] - top), LEAST_FACTOR)
    return top


@inline
def _slopes(
    examples: Examples, i: int, z: Ints, weight: float, scores: Floats, pull: Floats
) -> None:
    """Set `scores` to the hinge's slopes at the output z, and add its `pull` on the transitions."""
    first, y = examples.starts[i], examples.labels
    for t in range(first, examples.starts[i + 1]):
        for k in range(scores.shape[1]):
            scores[t - first, k] = 0.0
        if examples.chain and z[t] != y[t]:
            scores[t - first, z[t]], scores[t - first, y[t]] = weight, -weight
        if examples.chain and t > first:
            pull[y[t - 1], y[t]] += weight
            pull[z[t - 1], z[t]] -= weight
    if not examples.chain:
        scores[z[i] - first, 0], scores[y[i] - first, 0] = weight, -weight
