"""What all predictors share: checked input, work in blocks of rows, and the argmax rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from .. import frames

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a dense array or a SciPy CSR matrix

# Numbers in a block's widest temporary: few enough for the cache, and enough that waking BLAS's
# threads for each block costs little.
BLOCK_SIZE = 2**18


def as_matrix(X: Any, n_features: int) -> Matrix:
    """Return X as a dense or CSR matrix of finite numbers with the given width."""
    X = X.tocsr() if sparse.issparse(X) else np.asarray(frames.as_numbers(X, "X"))
    if X.dtype.kind == "c":
        raise ValueError("X contains complex numbers")
    if X.dtype.kind not in "biuf":
        X = X.astype(float)
    if X.ndim != 2 or X.shape[1] != n_features:
        raise ValueError(f"X has shape {X.shape}, but the model takes {n_features} features a row")
    values = X.data if sparse.issparse(X) else X
    with np.errstate(over="ignore", invalid="ignore"):
        suspect = not np.isfinite(values.sum())  # needs no array of X's size
    if suspect and not np.isfinite(values).all():
        raise ValueError("X contains NaN or infinity")
    return X


def in_blocks(function: Callable[[Matrix], Array], X: Matrix, width: int) -> Array:
    """Apply `function`, which needs `width` numbers a row, to X's rows in bounded memory."""
    # Slicing a sparse matrix copies it, so its blocks may need a fraction of its own size.
    size = max(BLOCK_SIZE, X.nnz // 4) if sparse.issparse(X) else BLOCK_SIZE
    n, step = X.shape[0], max(size // max(width, 1), 64)
    if n <= step:
        return function(X)
    first = function(X[:step])
    result = np.empty((n, *first.shape[1:]), first.dtype)
    result[:step] = first
    for start in range(step, n, step):
        result[start : start + step] = function(X[start : start + step])
    return result


def best_class(scores: Array) -> Array:
    """Return each row's argmax or, from a single score, whether the second class wins."""
    return np.asarray(scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1))


def log_softmax(scores: Array) -> Array:
    """Return n x K log-probabilities from a decision function that gives logits."""
    if scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    return np.asarray(special.log_softmax(scores, axis=1))


@dataclass(frozen=True, eq=False)
class Classifier(ABC):
    """A rule that scores each of `classes` and predicts the best; a tie goes to the first."""

    classes: Array

    @property
    @abstractmethod
    def n_features(self) -> int:
        """The number of features in a row."""

    @property
    def _width(self) -> int:
        """The numbers that scoring one row needs."""
        return len(self.classes)

    @abstractmethod
    def _decide(self, block: Matrix) -> Array:
        """Score checked rows: n x K, or n x 1 for the second of two classes against the first."""

    def _by_blocks(self, function: Callable[[Matrix], Array], X: Any) -> Array:
        """Check the rows, and apply `function` to a block of them at a time."""
        return in_blocks(function, as_matrix(X, self.n_features), self._width)

    def decision_function(self, X: Any) -> Array:
        """Return n x K class scores or, for two classes, n scores that favour the second if > 0."""
        scores = self._by_blocks(self._decide, X)
        if len(self.classes) > 2:
            return scores
        return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]

    def predict(self, X: Any) -> Array:
        """Return the label with the best score for each row."""
        return self.classes.take(self._by_blocks(lambda block: best_class(self._decide(block)), X))
