"""What candidates and chains share: every example is some rows of one matrix."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.structures import Examples, Room, decode
from ...proofs.parts import Map
from ..features import Features
from .risk import StructuredRisk


class Joint(Map):
    """From w, a 1 x D array, to the K scores of each row and then, in a chain, the transitions.

    Compiled loops take w in another order, as a *state*: class weights laid out to suit the rows.
    """

    called = StructuredRisk.called

    def __init__(self, rows: Features, K: int, chain: bool) -> None:
        self.rows, self.K, self.extra, (T, d) = rows, K, K * chain, rows.shape
        self.shape = (T + self.extra, K * (d + self.extra))
        self.cut = K * d
        self.is_sparse = rows.is_sparse
        self.stored = K * rows.stored

    @cached_property
    def norms(self) -> Floats:  # type: ignore[override]
        """Upper bounds on the rows' norms. A transition's score is one weight."""
        return np.concatenate([self.rows.norms, np.ones(self.extra)])

    @cached_property
    def width(self) -> int:  # type: ignore[override]
        """The most terms in a score."""
        return self.rows.width

    def apply(self, W: Floats) -> Floats:
        """The scores."""
        scores = self.rows.apply(W[0, : self.cut].reshape(self.K, -1))
        return np.vstack([scores, W[0, self.cut :].reshape(-1, self.K)]) if self.extra else scores

    def adjoint(self, pull: Floats) -> Floats:
        """The pull on w."""
        T = self.rows.shape[0]
        return np.concatenate([self.rows.adjoint(pull[:T]), pull[T:]], axis=None)[None]

    def take(self, rows: Ints) -> "Joint":
        """The map of some rows."""
        return Joint(self.rows.take(rows), self.K, bool(self.extra))

    def views(self, state: Floats) -> tuple[Floats, Floats]:
        """A state's class weights and transitions."""
        W = state[: self.cut].reshape(self.K, -1, order="F" if self.is_sparse else "C")
        return W, state[self.cut :].reshape(self.extra, self.extra)

    def state(self, W: Floats) -> Floats:
        """The state of these weights."""
        state = W.ravel().copy()
        self.views(state)[0][:] = W[0, : self.cut].reshape(self.K, -1)
        return state

    def weights(self, state: Floats) -> Floats:
        """The weights of this state."""
        return np.concatenate(self.views(state), axis=None)[None]


class StackedRisk(StructuredRisk):
    """A risk whose `examples` compiled loops can decode."""

    features: Joint
    examples: Examples

    @property
    def work(self) -> float:
        """The cost of scoring and decoding every example."""
        joint = self.features
        per_class = costs.score(joint.rows) / 2 + joint.extra * costs.DENSE_ROW
        return joint.rows.shape[0] * (costs.ROW / 2 + joint.K * per_class)

    def decoded(self, scores: Floats) -> tuple[Ints, Floats]:
        """The most violated outputs, in the form of `examples.labels`, and their violations."""
        examples, scores = self.examples, np.ascontiguousarray(scores)
        outputs, violations = np.empty_like(examples.labels), np.empty(len(examples.starts) - 1)
        _decode_all(examples, scores, Room.of(examples), outputs, violations)
        return outputs, violations

    def _entries(self, rows: Ints, pull: Floats) -> tuple[Ints, Floats]:
        """The non-zeros of a pull on some rows, as places in w and values."""
        X = self.features.rows.source[rows]
        V = sparse.coo_array(sparse.csr_array(pull.T) @ X if sparse.issparse(X) else pull.T @ X)
        return V.row.astype(np.int64) * X.shape[1] + V.col, V.data


def packed(starts: Ints, labels: Ints, cost: Floats, chain: bool) -> Examples:
    """Examples in the one type for which loops are compiled."""
    arrays: Any = zip((starts, labels, cost), (np.int64, np.int64, np.float64), strict=True)
    return Examples._make([*(np.array(values, kind, order="C") for values, kind in arrays), chain])


@bare_kernel
def _decode_all(
    examples: Examples, scores: Floats, room: Room, outputs: Ints, violations: Floats
) -> None:
    A = scores[examples.starts[-1] :]
    for i in range(len(violations)):
        first = examples.starts[i]
        for t in range(examples.starts[i + 1] - first):
            for k in range(scores.shape[1]):
                room.scores[t, k] = scores[first + t, k]
        violations[i] = decode(examples, i, A, room, outputs)[0]
