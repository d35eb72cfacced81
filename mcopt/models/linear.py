"""Predictors whose scores are `X @ coef.T + intercept`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .base import Array, Classifier, Matrix, as_matrix, in_blocks, log_softmax


@dataclass(frozen=True, eq=False)
class LinearScores:
    """One affine score for each row of `coef`."""

    coef: Array
    intercept: Array

    def __post_init__(self) -> None:
        self._check_weights()

    def _check_weights(self) -> None:
        # A sparse product would copy weights in any other order, at every call.
        object.__setattr__(self, "coef", np.asfortranarray(self.coef, dtype=float))
        if self.coef.ndim != 2 or np.shape(self.intercept) != self.coef.shape[:1]:
            raise ValueError("coef must be a matrix with one row for each intercept")

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return int(self.coef.shape[1])

    def _scores(self, block: Matrix) -> Array:
        scores: Array = block @ self.coef.T
        scores += self.intercept
        return scores


@dataclass(frozen=True, eq=False)
class LinearPredictor(LinearScores, Classifier):
    """The argmax of K linear scores, or the sign of one.

    `logistic` says that the scores are logits, so that they give probabilities.
    """

    logistic: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(len(self.intercept), 2) != len(self.classes):
            raise ValueError(f"{len(self.intercept)} scores do not fit {len(self.classes)} classes")

    def _decide(self, block: Matrix) -> Array:
        return self._scores(block)

    def predict_log_proba(self, X: Any) -> Array:
        """Return the n x K logarithms of the class probabilities."""
        if not self.logistic:
            raise ValueError("only a model trained with a logistic loss gives probabilities")
        return log_softmax(self.decision_function(X))

    def predict_proba(self, X: Any) -> Array:
        """Return the n x K class probabilities."""
        return np.asarray(np.exp(self.predict_log_proba(X)))


@dataclass(frozen=True, eq=False)
class RankPredictor(LinearScores):
    """Labels in order of their linear scores; a tie goes to the first."""

    def decision_function(self, X: Any) -> Array:
        """Return the n x K label scores."""
        return in_blocks(self._scores, as_matrix(X, self.n_features), len(self.intercept))

    def predict(self, X: Any) -> Array:
        """Return the n x K ranks of the labels, 1 for the best."""
        return in_blocks(self._ranks, as_matrix(X, self.n_features), len(self.intercept))

    def _ranks(self, block: Matrix) -> Array:
        return np.argsort(-self._scores(block), axis=1, kind="stable").argsort(axis=1) + 1
