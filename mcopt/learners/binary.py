"""Any binary classifier, ours or scikit-learn's, as the building block of a reduction."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from ..arrays import with_narrow_indices
from ..models import Decoder, LinearPredictor
from ..models.base import Array, Matrix, in_blocks
from .base import Classifier, Examples
from .foreign import Given


def seeded(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy, with `seed` for each `random_state` that the user left as None."""
    params = estimator.get_params()
    unseeded = [k for k, v in params.items() if k.split("__")[-1] == "random_state" and v is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def fit_binary(estimator: Any, examples: Examples) -> Any:
    """Fit a copy of the estimator to the labels -1 and +1. Ours read the rows where they lie."""
    X, rows = examples.features, np.flatnonzero(examples.weights)
    if not isinstance(X, Given):
        if isinstance(estimator, Classifier) and not estimator._passes_rows_on():
            return copy.copy(estimator)._fit(examples)
        X = Given.of(X.matrix)
    return X.fit(estimator, examples.y, examples.weights, rows)


def binary_scores(estimator: Any, X: Matrix) -> Array:
    """Return scores that are positive for the label +1: margins, else `2 p - 1`, else labels."""
    X = with_narrow_indices(X)
    if hasattr(estimator, "decision_function"):
        return np.ravel(estimator.decision_function(X))
    if hasattr(estimator, "predict_proba"):
        return np.asarray(2 * _probability(estimator, X) - 1)
    return np.asarray(estimator.predict(X), dtype=float)


def iterations(estimator: Any) -> int:
    """Return the steps that a fit took, or 1 if the estimator does not count them."""
    steps = getattr(estimator, "n_iter_", None)
    return 1 if steps is None else int(np.max(steps))


def is_own_linear(estimator: Any) -> bool:
    """Whether a fitted estimator is known to score by its weights and intercept alone."""
    return type(getattr(estimator, "predictor_", None)) is LinearPredictor


def one_score(values: Any) -> Array:
    """Reduce a binary model's weights or intercept, given for one score or for two, to one's."""
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
    return np.asarray(values[0] if len(values) == 1 else values[1] - values[0])


@dataclass(frozen=True, eq=False)
class ForeignColumns(Decoder):
    """A decoder of other classifiers' scores. It needs their code, so it cannot be saved.

    `width` is X's, or 0 if it has none. With a precomputed kernel, `seen` lists the training rows
    of each classifier.
    """

    estimators: list[Any]
    width: int
    seen: Sequence[Array] = ()

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return self.width

    def predict_proba(self, X: Any) -> Array:
        """Return the n x K probabilities of one-vs-all's columns, scaled to sum to 1."""
        own = self._by_blocks(lambda block: self._each(_probability, block), X)
        own = np.column_stack([1 - own, own]) if own.shape[1] == 1 else own
        own[~own.any(axis=1)] = 1  # no column claims the row
        return np.asarray(own / own.sum(axis=1, keepdims=True))

    @property
    def _width(self) -> int:
        return super()._width // 32  # each estimator's call has a cost, so blocks are long

    def _by_blocks(self, function: Callable[[Matrix], Array], X: Any) -> Array:
        given = Given.of(X, self.width if self.seen else 0)
        return in_blocks(
            lambda rows: function(given.rows(rows)), np.arange(len(given)), self._width
        )

    def _scores(self, block: Matrix) -> Array:
        return self._each(binary_scores, block)

    def _each(self, score: Callable[[Any, Matrix], Array], block: Matrix) -> Array:
        return np.column_stack(
            [
                score(one, block[:, self.seen[s]] if self.seen else block)
                for s, one in enumerate(self.estimators)
            ]
        )


def _probability(estimator: Any, X: Matrix) -> Array:
    return np.asarray(estimator.predict_proba(X)[:, 1], dtype=float)
