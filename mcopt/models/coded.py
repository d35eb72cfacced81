"""Predictors that decode one binary score for each column of a coding matrix."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .base import Array, Classifier, Matrix, log_softmax
from .codes import check_code
from .decoding import Codebook, Decoding, check_rule
from .linear import LinearScores


@dataclass(frozen=True, eq=False)
class Decoder(Classifier):
    """Class scores from the columns of the K x L `code`, whatever scores those.

    `decoding` is a loss of the margin, or a name in `DECODINGS` or `VOTINGS`.
    """

    code: Array
    decoding: Decoding

    def __post_init__(self) -> None:
        object.__setattr__(self, "code", check_code(self.code, len(self.classes)))
        check_rule(self.code, self.decoding)

    @abstractmethod
    def _scores(self, block: Matrix) -> Array:
        """Return the n x L binary scores of checked rows."""

    def column_scores(self, X: Any) -> Array:
        """Return the n x L scores of the binary classifiers, before decoding."""
        return self._by_blocks(self._scores, X)

    @cached_property
    def codebook(self) -> Codebook:
        """The code, arranged for decoding."""
        return Codebook(self.code)

    @property
    def _width(self) -> int:
        return int(max(self.code.shape))

    def _decide(self, block: Matrix) -> Array:
        return self.codebook.class_scores(self._scores(block), self.decoding)


@dataclass(frozen=True, eq=False)
class CodePredictor(LinearScores, Decoder):
    """A decoder of linear scores: row s of `coef` belongs to column s of `code`.

    `logistic` says that each score is the logit of one class against the rest.
    """

    logistic: bool = False

    def __post_init__(self) -> None:
        LinearScores.__post_init__(self)
        Decoder.__post_init__(self)
        if (count := len(self.intercept)) != self.code.shape[1]:
            raise ValueError(f"{count} scores do not fit {self.code.shape[1]} columns")

    def _scores(self, block: Matrix) -> Array:
        # Column by column in memory, which is how decoding reads them.
        columns: Array = self.coef @ block.T
        columns += self.intercept[:, None]
        return columns.T

    def predict_proba(self, X: Any) -> Array:
        """Return the n x K probabilities of the classes' own columns, scaled to sum to 1."""
        if not self.logistic:
            raise ValueError(
                "of the decompositions, only a logistic one-vs-all gives probabilities"
            )
        scores = self.decision_function(X)
        return np.exp(log_softmax(scores if scores.ndim == 1 else special.log_expit(scores)))
