"""Probabilities from any classifier's scores by one temperature, which keeps its predictions."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from scipy import optimize, special
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted

from ..arrays import TINY
from ..models.base import Array, log_softmax
from .base import Classifier, Examples
from .foreign import Given, Wrapper, check_classifier

LOG_RANGE = 16  # the temperature is within a factor exp(16) of the scores' typical spread


@dataclass(eq=False, repr=False)
class Calibrated(Wrapper, Classifier):
    """A classifier with the probabilities `softmax(scores / T)`, and the same predictions.

    T minimises the log-loss of cross-validated scores. `estimator` is then fitted on all the rows.

    estimator: any classifier with a `decision_function`. One that is already fitted goes inside
        scikit-learn's `FrozenEstimator`, and `fit` then takes rows that it has not seen.
    cv: the number of stratified folds, or any of scikit-learn's splitters.
    n_jobs: fits to run at once, through joblib; on threads unless a backend is configured.

    After `fit`: `estimator_` and `temperature_`.
    """

    estimator: Any
    _: KW_ONLY
    cv: Any = 5
    n_jobs: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = get_tags(self.estimator).classifier_tags
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "temperature_" in vars(self)

    def _passes_rows_on(self) -> bool:
        return True

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Fit to X and y. `groups` go to `cv`, and `params` to the `fit` of `estimator`."""
        self._forget()
        given = Given.to_fit(self, X, params)
        y, weights = self._targets(y, sample_weight, len(given))
        check_classifier(self.estimator, weights)
        if not hasattr(self.estimator, "decision_function"):
            raise ValueError(f"{type(self.estimator).__name__} has no decision_function to scale")
        Examples(given, y, weights).encoded()  # It refuses a single class.
        splits = check_cv(self.cv, y, classifier=True).split(given.X, y, groups)
        weighed = ([rows[weights[rows] > 0] for rows in map(np.asarray, fold)] for fold in splits)
        # The only row of one of two classes leaves a fold with nothing to learn.
        folds = [(train, held) for train, held in weighed if len(held) and len(set(y[train])) > 1]
        self._rows = np.flatnonzero(weights)
        fitted, *models = Parallel(self.n_jobs, prefer="threads")(
            delayed(given.fit)(self.estimator, y, weights, rows)
            for rows in [self._rows, *(train for train, _ in folds)]
        )
        parts = [
            _held_out(model, given.rows(held, train), y[held], weights[held])
            for model, (train, held) in zip(models, folds, strict=True)
        ]
        self._describe_input(fitted, given)
        self._kernel_width = len(given) * given.kernel
        self.estimator_, self.classes_ = fitted, fitted.classes_
        self.temperature_ = _temperature([part for part in parts if len(part.y)])
        return self

    def decision_function(self, X: Any) -> Array:
        """Return the scores of `estimator_`, divided by the temperature."""
        X = self._for_estimator(X)
        return np.asarray(self.estimator_.decision_function(X) / self.temperature_)

    def predict(self, X: Any) -> Array:
        """Return the labels that `estimator_` predicts."""
        X = self._for_estimator(X)
        return np.asarray(self.estimator_.predict(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of the class probabilities."""
        return log_softmax(self.decision_function(X))

    def predict_proba(self, X: Any) -> Array:
        """Return the n x K class probabilities."""
        return np.asarray(np.exp(self.predict_log_proba(X)))

    def _for_estimator(self, X: Any) -> Any:
        check_is_fitted(self)
        given = Given.of(X, self._kernel_width)
        return given.X[:, self._rows] if given.kernel else given.X


def _held_out(model: Any, X: Any, y: Array, weights: Array) -> Examples:
    """Return the scores of the rows whose class the model knows, with the class's number."""
    scores = np.asarray(model.decision_function(X), dtype=float)
    scores = np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores
    if scores.shape[1] != len(model.classes_):
        raise ValueError(f"{type(model).__name__} must give one score for each class")
    number = {label: k for k, label in enumerate(np.asarray(model.classes_).tolist())}
    labels = np.array([number.get(label, -1) for label in y.tolist()])
    return Examples(scores[labels >= 0], labels[labels >= 0], weights[labels >= 0])


def _temperature(folds: list[Examples]) -> float:
    """Minimise the log-loss, which is convex in 1 / T, by finding where its slope is 0.

    If every held-out row were right, T would fall to 0 and claim certainty. So one more row is
    imagined, with a label at random: each target spreads 1 / (n + 1) evenly over the classes.
    """
    if not folds:
        raise ValueError("no held-out row has a class that the classifier was trained on")
    weights = np.concatenate([fold.weights for fold in folds])
    doubt = 1 / (1 + max(len(weights), weights.sum()))  # small weights are shares, not copies
    spread = max(float(np.mean([np.ptp(fold.features, axis=1).mean() for fold in folds])), TINY)

    def slope(log_ratio: float) -> float:
        """The score that the probabilities expect, less the score that the targets do."""
        total = 0.0
        for fold in folds:
            scores = fold.features / spread
            expected = (special.softmax(scores / np.exp(log_ratio), axis=1) * scores).sum(axis=1)
            own = scores[np.arange(len(scores)), fold.y]
            total += fold.weights @ (expected - (1 - doubt) * own - doubt * scores.mean(axis=1))
        return total

    if slope(LOG_RANGE) >= 0:  # no better than chance, so the probabilities are nearly equal
        return float(spread * np.exp(LOG_RANGE))
    if slope(-LOG_RANGE) <= 0:
        return float(spread * np.exp(-LOG_RANGE))
    return float(spread * np.exp(optimize.brentq(slope, -LOG_RANGE, LOG_RANGE)))
