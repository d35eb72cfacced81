"""Predictors of structured outputs: the z that makes `w . phi(x, z)` greatest."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from .base import BLOCK_SIZE, Array, Matrix


class Structure(ABC):
    """A set of outputs of your own, given by three methods. An x and a y may be anything.

    Add `outputs(x)`, which lists every output, to get the logistic loss and the cvxpy statement,
    and to have `check` test your `argmax`.
    """

    @abstractmethod
    def features(self, x: Any, y: Any) -> Any:
        """`phi(x, y)`: a vector, dense or sparse, always of one length."""

    @abstractmethod
    def cost(self, y: Any, other: Any) -> float:
        """The cost of answering `other` when `y` is right; 0 for `y` itself."""

    @abstractmethod
    def argmax(self, x: Any, w: Array, y: Any = None) -> Any:
        """The output z with the greatest `w . phi(x, z)`, plus `cost(y, z)` if `y` is given."""


def entries(values: Any, name: str) -> list[Any]:
    """`values` as a list with an entry for each example."""
    if hasattr(values, "columns"):  # a data frame iterates over its columns' names
        values = np.asarray(values)
    if isinstance(values, str | Mapping | Set) or not np.iterable(values):
        raise ValueError(f"{name} must have an entry for each example, not be {values!r:.60}")
    if not (listed := list(values)):
        raise ValueError(f"{name} has no examples")
    return listed


def stacked(X: Any, unit: str, width: int | None = None) -> tuple[Matrix, Array]:
    """All the examples' rows in one new matrix, and the row at which each example starts."""
    blocks = [_block(x, i, unit) for i, x in enumerate(entries(X, "X"))]
    for i, block in enumerate(blocks):
        if block.shape[1] != (width or blocks[0].shape[1]):
            others = f"the model takes {width}" if width else f"example 0 has {blocks[0].shape[1]}"
            raise ValueError(f"example {i} has {block.shape[1]} features, but {others}")
    starts = np.cumsum([0, *(block.shape[0] for block in blocks)])
    if all(isinstance(block, np.ndarray) for block in blocks):
        matrix: Matrix = np.concatenate(blocks, dtype=float)
    else:
        matrix = _joined([sparse.csr_array(b) if type(b) is np.ndarray else b for b in blocks])
    values = matrix.data if sparse.issparse(matrix) else matrix.ravel()
    if not (finite := np.isfinite(values)).all():
        place = finite.argmin()
        row = (
            matrix.indptr.searchsorted(place, "right") - 1
            if sparse.issparse(matrix)
            else place // matrix.shape[1]
        )
        raise ValueError(
            f"example {starts.searchsorted(row, 'right') - 1} has NaN or infinity in X"
        )
    return matrix, starts


def _block(x: Any, i: int, unit: str) -> Matrix:
    try:
        block = x.tocsr() if sparse.issparse(x) else np.asarray(x)
        if block.dtype.kind in "cmM" or np.ma.is_masked(x):
            raise TypeError("some are complex, times or masked")
        block = block if block.dtype.kind in "biuf" else block.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"example {i} must be rows of numbers, of one length: {error}") from None
    if 0 in block.shape:
        raise ValueError(f"example {i} is empty: its X has shape {block.shape}")
    if block.ndim != 2:
        raise ValueError(
            f"example {i} must be a matrix with a row for each {unit}, but has shape {block.shape}"
        )
    return block


def _joined(blocks: list[Any]) -> Matrix:
    """`sparse.vstack`, without its checks on each of thousands of small blocks."""
    ends = np.cumsum([0, *(block.nnz for block in blocks)])
    pointers = np.concatenate([[0], *(block.indptr[1:] for block in blocks)])
    pointers[1:] += np.repeat(ends[:-1], [len(block.indptr) - 1 for block in blocks])
    data = np.concatenate([block.data[: block.nnz] for block in blocks], dtype=float)
    indices = np.concatenate([block.indices[: block.nnz] for block in blocks])
    matrix = sparse.csr_array((data, indices, pointers), (len(pointers) - 1, blocks[0].shape[1]))
    matrix.check_format()
    return matrix


def same(one: Any, other: Any) -> bool:
    """Whether two outputs are equal, be they plain values, arrays or collections of them."""
    if isinstance(one, Mapping) and isinstance(other, Mapping):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if sparse.issparse(one) or sparse.issparse(other):
        return one.shape == other.shape and not (one != other).sum()
    if _is_sequence(one) and _is_sequence(other):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(np.all(one == other)) and _is_sequence(one) == _is_sequence(other)


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or np.ndim(value) > 0


@dataclass(frozen=True, eq=False)
class StructuredPredictor(ABC):
    """`coef` is w. `logistic` says that the scores are logarithms of probabilities."""

    coef: Array
    logistic: bool

    def __post_init__(self) -> None:
        if np.ndim(self.coef) != 1:
            raise ValueError("coef must be a vector")

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return len(self.coef)

    @abstractmethod
    def predict(self, X: Any) -> Any:
        """Return each example's best output."""

    def score(self, X: Any, y: Any, weights: Array | None = None) -> float:
        """Return the share of positions that are right. Each has its example's weight."""
        predicted, y = self.predict(X), entries(y, "y")
        if len(y) != len(predicted):
            raise ValueError(f"X has {len(predicted)} examples, but y has {len(y)}")
        hits = [self._hits(i, *pair) for i, pair in enumerate(zip(predicted, y, strict=True))]
        right, positions = np.average([(sum(h), len(h)) for h in hits], 0, weights)
        return float(right / positions)

    def _hits(self, i: int, predicted: Any, right: Any) -> list[bool]:
        return [same(predicted, right)]

    def _require_logistic(self) -> None:
        if not self.logistic:
            raise ValueError("only a model trained with a logistic loss gives probabilities")


@dataclass(frozen=True, eq=False)
class CandidatePredictor(StructuredPredictor):
    """The best of each example's rows; a tie goes to the first."""

    def decision_function(self, X: Any) -> list[Array]:
        """Return a vector of the candidates' scores for each example."""
        matrix, starts = stacked(X, "candidate", self.n_features)
        return np.split(matrix @ self.coef, starts[1:-1])

    def predict(self, X: Any) -> Array:
        """Return the number of each example's best row."""
        return np.array([scores.argmax() for scores in self.decision_function(X)])

    def predict_proba(self, X: Any) -> list[Array]:
        """Return a vector of the candidates' probabilities for each example."""
        self._require_logistic()
        return [special.softmax(scores) for scores in self.decision_function(X)]


@dataclass(frozen=True, eq=False)
class ChainPredictor(StructuredPredictor):
    """Viterbi's labelling. `coef` is the K x d class weights, and then the K x K transitions."""

    classes: Array

    def __post_init__(self) -> None:
        super().__post_init__()
        K = len(self.classes)
        if not K or len(self.coef) % K or self.n_features < 1:
            raise ValueError(f"{len(self.coef)} weights do not fit a chain of {K} classes")

    @property
    def n_features(self) -> int:
        """The number of features at a position."""
        return len(self.coef) // len(self.classes) - len(self.classes)

    @property
    def transitions(self) -> Array:
        """The K x K scores `[from, to]`."""
        K = len(self.classes)
        return self.coef[-K * K :].reshape(K, K)

    def decision_function(self, X: Any) -> list[Array]:
        """Return each example's scores, positions by classes, before any transition."""
        scores, starts = self._scores(X)
        return np.split(scores, starts[1:-1])

    def predict(self, X: Any) -> list[Array]:
        """Return an array of labels for each example."""
        (best, starts), A = self._scores(X), self.transitions
        steps = list(self._steps(starts))
        for rows in steps:
            best[rows] += (best[rows - 1, :, None] + A).max(axis=1)
        labels = best.argmax(axis=1)  # which is right at the end of each chain
        for rows in reversed(steps):
            labels[rows - 1] = (best[rows - 1] + A.T[labels[rows]]).argmax(axis=1)
        return np.split(self.classes.take(labels), starts[1:-1])

    def predict_proba(self, X: Any) -> list[Array]:
        """Return each example's marginal probabilities, positions by classes."""
        self._require_logistic()
        (scores, starts), A = self._scores(X), self.transitions
        steps, forward, backward = list(self._steps(starts)), scores.copy(), np.zeros_like(scores)
        for rows in steps:
            forward[rows] += special.logsumexp(forward[rows - 1, :, None] + A, axis=1)
        for rows in reversed(steps):
            backward[rows - 1] = special.logsumexp((scores[rows] + backward[rows])[:, None] + A, 2)
        return np.split(special.softmax(forward + backward, axis=1), starts[1:-1])

    def _scores(self, X: Any) -> tuple[Array, Array]:
        (matrix, starts), K = stacked(X, "position", self.n_features), len(self.classes)
        W = self.coef[: -K * K].reshape(K, -1)
        if sparse.issparse(matrix) and matrix.nnz < W.shape[1]:  # the product copies its weights
            used = np.unique(matrix.indices)
            matrix, W = matrix[:, used], W[:, used]
        return matrix @ W.T, starts

    def _steps(self, starts: Array) -> Iterator[Array]:
        """The rows that follow another, in batches: many chains advance one position together."""
        lengths, batch = np.diff(starts), max(BLOCK_SIZE // len(self.classes) ** 2, 1)
        for position in range(1, lengths.max()):
            starts = starts[: len(lengths)][lengths > position]
            lengths = lengths[lengths > position]
            for first in range(0, len(starts), batch):
                yield starts[first : first + batch] + position

    def _hits(self, i: int, predicted: Any, right: Any) -> list[bool]:
        if (count := len(right) if hasattr(right, "__len__") else "no list of") != len(predicted):
            raise ValueError(f"example {i} has {len(predicted)} positions, but {count} labels")
        return [one == other for one, other in zip(predicted.tolist(), right, strict=True)]


@dataclass(frozen=True, eq=False)
class OwnPredictor(StructuredPredictor):
    """A user's `argmax`."""

    structure: Structure

    def predict(self, X: Any) -> list[Any]:
        """Return each example's best output."""
        w = self.coef.view()
        w.flags.writeable = False
        return [self.structure.argmax(x, w) for x in entries(X, "X")]

    def _hits(self, i: int, predicted: Any, right: Any) -> list[bool]:
        """A sequence is scored by position, and anything else as a whole."""
        if not (_is_sequence(predicted) and _is_sequence(right) and len(right)):
            return [same(predicted, right)]
        hits = list(map(same, predicted, right))
        return hits + [False] * (max(len(predicted), len(right)) - len(hits))
