"""The boundary that all estimators share: data is checked once, and a predictor answers.

Estimators are dataclasses, so that each option is declared once and inherited.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from .. import frames
from ..margins import margins
from ..models.base import Array, Matrix
from ..problems import Features, validation
from ..solvers import LimitWarning

# `Features` and the predictors look for NaN themselves, in any sparse format.
_UNCONVERTED: dict[str, Any] = {"accept_sparse": True, "ensure_all_finite": False}

Method = TypeVar("Method")


class ShortfallWarning(LimitWarning, ConvergenceWarning):
    """Training stopped at a limit. A filter for either base class catches this."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Checked training data. Rows of weight 0 are left out by index, so `features` is shared.

    `features` is a `Features` or, for another library's classifier, the rows as `Given`.
    """

    features: Any
    y: Array
    weights: Array
    row_data: Any = None

    def encoded(self, class_weight: Any = None) -> tuple[Array, "Examples"]:
        """Return the classes with positive weight, and these examples labelled by class number."""
        kept = validation.read_targets(self.y, self.weights, class_weight)
        labels, weights = np.zeros(len(self.y), np.int64), np.zeros(len(self.y))
        labels[kept.rows], weights[kept.rows] = kept.labels, kept.weights
        rows = self.features
        rows = rows.pooled(kept.rows) if isinstance(rows, Features) else rows
        return kept.classes, Examples(rows, labels, weights)


def only_if(condition: Callable[[Any], bool]) -> Callable[[Method], Method]:
    """Hide a method from an estimator that fails the condition, and keep the method's type."""
    return available_if(condition)  # type: ignore[no-any-return]


def seed_of(random_state: Any) -> int:
    """Return the seed that a scikit-learn `random_state` stands for."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    return validation.count(random_state, "random_state", least=0)


class Estimator(BaseEstimator):
    """An estimator whose fitted state is the plain value `predictor_`."""

    predictor_: Any
    _warns = True  # False in a decomposition's columns, which it reports together

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in vars(self)

    def _forget(self) -> None:
        for fitted in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, fitted)

    def _checked(self, X: Any) -> Matrix:
        """Check rows to predict. scikit-learn's check would be most of the time for a few rows."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        if (
            type(X) in (np.ndarray, sparse.csr_array, sparse.csr_matrix)
            and X.dtype.kind == "f"
            and X.shape[1:] == (self.predictor_.n_features,)
            and X.shape[0]
            and not hasattr(self, "feature_names_in_")
        ):
            return X
        return self._matrix(X, reset=False)

    def _matrix(self, X: Any, reset: bool = True) -> Matrix:
        """Return X as numbers. Record its width and names or, without `reset`, check them."""
        if reset and type(X) is np.ndarray and X.dtype == float and X.ndim == 2 and X.size:
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
            return X  # as scikit-learn would, in longer than a small fit takes
        X = frames.collected(X)
        # scikit-learn keeps a pandas frame of sparse columns sparse.
        if frames.frame_of(X) is None or hasattr(X, "sparse"):
            return validate_data(self, X, reset=reset, **_UNCONVERTED)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return check_array(frames.as_numbers(X, "X"), **_UNCONVERTED)


class Model(Estimator):
    """An estimator that learns from targets."""

    classes_: Array

    @property
    def coef_(self) -> Array:
        """The weights, a row for each score."""
        coef = self.predictor_.coef
        return coef.toarray() if sparse.issparse(coef) else coef  # type: ignore[no-any-return]

    @property
    def intercept_(self) -> Array:
        """The intercept of each score."""
        return self.predictor_.intercept  # type: ignore[no-any-return]

    def decision_function(self, X: Any) -> Array:
        """Return n x K scores. A classifier of two classes gives n, positive for `classes_[1]`."""
        X = self._checked(X)
        return self.predictor_.decision_function(X)  # type: ignore[no-any-return]

    def predict(self, X: Any) -> Array:
        """Return each row's best-scoring label or, from a ranker, the ranks of all labels."""
        X = self._checked(X)
        return self.predictor_.predict(X)  # type: ignore[no-any-return]

    def _examples(self, X: Any, y: Any, sample_weight: Any = None) -> Examples:
        """Check training data, and forget any earlier fit."""
        self._forget()
        features = Features.of(self._matrix(X), borrow=True)
        return Examples(features, *self._targets(y, sample_weight, features.shape[0]))

    def _targets(self, y: Any, sample_weight: Any, n_rows: int) -> tuple[Array, Array]:
        """Return the checked targets and weights."""
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        return self._read_y(y, n_rows), validation.as_weights(sample_weight, n_rows)

    def _read_y(self, y: Any, n_rows: int) -> Array:
        is_plain = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuU"
        if is_plain and 2 * len(validation.encode_labels(y, n_rows)[0]) <= n_rows:
            return y  # type: ignore[no-any-return]  # scikit-learn would not even warn
        y = frames.as_labels(y)
        labels = column_or_1d(y, warn=True)
        # A list is checked as it is: among text, NaN has by now become the class "nan".
        validation.encode_labels(y if isinstance(y, list | tuple) else labels, n_rows)
        check_classification_targets(labels)
        return labels  # type: ignore[no-any-return]

    def _fit(self, examples: Examples) -> Self:
        """Fit on checked data. A decomposition calls this for each of its columns."""
        raise NotImplementedError

    def _shortfall(self) -> str | None:
        """Say how training stopped short, if it did."""
        return None


class Classifier(ClassifierMixin, Model):
    """A model that predicts one label for each row."""

    def _passes_rows_on(self) -> bool:
        """Whether X goes as it is to another classifier, which then checks it."""
        return False

    def _checked(self, X: Any) -> Matrix:
        as_given = self._passes_rows_on() and self.__sklearn_is_fitted__()
        return X if as_given else super()._checked(X)

    def margins(self, X: Any, y: Any) -> Array:
        """Return each example's multiclass margin: its true label's score less the best other."""
        scores = self.decision_function(X)
        seen, labels = validation.encode_labels(y, len(scores))
        number = {label: k for k, label in enumerate(self.classes_.tolist())}
        if unknown := [label for label in seen.tolist() if label not in number]:
            raise ValueError(f"y has the label {unknown[0]!r}, which is not among classes_")
        return margins(scores, np.array([number[label] for label in seen.tolist()])[labels])
