"""Constraint classification: one binary classifier on Kesler's rows."""

from dataclasses import KW_ONLY, dataclass
from itertools import combinations
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from .. import models
from ..models.base import Array, Matrix
from ..problems import Features, Problem, constraint_classification, kesler, validation
from ..problems.memory import require_memory
from ..solvers import Solution
from . import binary, foreign
from .base import Examples, seed_of
from .convex import SVM_OPTIONS
from .linear import ConvexClassifier


@dataclass(eq=False, repr=False)
class ConstraintClassifier(ConvexClassifier):
    """One binary classifier for the rows `phi(x, y) - phi(x, k)`, which say that y outscores k.

    Without `estimator`, our SVM pays C for each row's slack and never builds the rows; the options
    are `MulticlassSVM`'s. With one, it is fitted on the rows and their negatives, kept as
    `estimator_`, and a hinge-loss SVM at C / 2 then gives our answer at C.

    intercept: by default "free" for our SVM, and "penalized" (a constant feature) for an
        estimator, which cannot have a free one.
    """

    estimator: Any = None
    _: KW_ONLY
    intercept: str | None = None
    cost: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = foreign.input_tags(self.estimator).sparse
        return tags

    def _is_convex(self) -> bool:
        return self.estimator is None

    def _problem(self, examples: Examples) -> Problem:
        options = self._problem_options(examples)
        return constraint_classification(examples.features, examples.y, cost=self.cost, **options)

    def _shortfall(self) -> str | None:
        return super()._shortfall() if self.estimator is None else None

    def _fit(self, examples: Examples, last: list[Solution] | None = None) -> Self:
        if self.estimator is None:
            return super()._fit(examples, last)
        self._refuse_options([*(name for name in SVM_OPTIONS if name != "intercept"), "cost"])
        mode = "penalized" if self.intercept is None else self.intercept
        validation.one_of(mode, "with estimator=, intercept", ("penalized", "none"))
        classes, examples = examples.encoded(self.class_weight)
        foreign.check_classifier(self.estimator, examples.weights)
        if foreign.input_tags(self.estimator).pairwise:
            raise ValueError(
                "Kesler's rows are made from features, not from a precomputed kernel; use a "
                "decomposition, or put KernelMap in front"
            )

        rows, (K, d) = np.flatnonzero(examples.weights), (len(classes), examples.features.shape[1])
        constant = mode == "penalized"
        Z = kesler(_extended(examples.features.take(rows).matrix, constant), examples.y[rows])
        both = Examples(
            Features.of(
                _storage_for(self.estimator, sparse.vstack([Z, -Z], format="csr")), borrow=True
            ),
            np.repeat([1, -1], Z.shape[0]),
            np.tile(np.repeat(examples.weights[rows], K - 1), 2),
        )
        fitted = binary.fit_binary(binary.seeded(self.estimator, seed_of(self.random_state)), both)

        # On these symmetric rows its own intercept has no meaning.
        if hasattr(fitted, "coef_") and not hasattr(getattr(fitted, "predictor_", None), "basis"):
            W = binary.one_score(fitted.coef_).reshape(K, -1)
            intercept = W[:, d].copy() if constant else np.zeros(K)
            self.predictor_ = models.LinearPredictor(classes, W[:, :d], intercept)
        else:
            self.predictor_ = PairwiseKesler(classes, fitted, d, constant)
        self.classes_, self.n_features_in_ = classes, d
        self.estimator_, self.n_iter_ = fitted, binary.iterations(fitted)
        return self


@dataclass(frozen=True, eq=False)
class PairwiseKesler(models.Classifier):
    """Score a class by its mean lead over all classes, as judged by a non-linear classifier.

    For a linear one this would be `w_k . x`, less the mean score. It cannot be saved.
    """

    estimator: Any
    width: int
    constant: bool

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return self.width

    @property
    def estimators(self) -> list[Any]:
        """The foreign code that this predictor needs."""
        return [self.estimator]

    def _decide(self, block: Matrix) -> Array:
        X, K = _extended(block, self.constant), len(self.classes)
        scores, unit = np.zeros((X.shape[0], K)), np.eye(K)
        for j, k in combinations(range(K), 2):
            Z = _storage_for(self.estimator, sparse.kron([unit[j] - unit[k]], X, format="csr"))
            lead = binary.binary_scores(self.estimator, Z) - binary.binary_scores(
                self.estimator, -Z
            )
            scores[:, j] += lead
            scores[:, k] -= lead
        return scores / (2 * K)


def _extended(X: Matrix, constant: bool) -> Matrix:
    return sparse.hstack([sparse.csr_array(X), np.ones((X.shape[0], int(constant)))], format="csr")


def _storage_for(estimator: Any, Z: Matrix) -> Matrix:
    if foreign.input_tags(estimator).sparse:
        return Z
    job = f"Kesler's matrix, made dense for {type(estimator).__name__},"
    require_memory(16 * Z.shape[0] * Z.shape[1], job)
    return Z.toarray()
