"""Single models: one problem, one solution."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from ..models import LinearPredictor
from ..models.base import Array, best_class
from ..problems import Problem, binary_svm, losses, multiclass_svm, penalties, validation
from ..solvers import Solution
from .base import Classifier, Examples, only_if
from .convex import ConvexModel


@dataclass(eq=False, repr=False, kw_only=True)
class ConvexClassifier(Classifier, ConvexModel):
    """A classifier on our solvers. `class_weight`, a dict or "balanced", multiplies row weights."""

    class_weight: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = not self._is_binary()
        return tags

    def _is_binary(self) -> bool:
        """Whether these options allow two classes only."""
        return False

    def _examples(self, X: Any, y: Any, sample_weight: Any = None) -> Examples:
        examples = super()._examples(X, y, sample_weight)
        if self._is_binary() and (count := len(examples.encoded(self.class_weight)[0])) > 2:
            raise ValueError(
                "Only binary classification is supported. A binary loss needs two classes, but y "
                f"has {count}: use a multiclass loss, one-vs-all or all-vs-all"
            )
        return examples

    def _problem_options(self, examples: Examples) -> dict[str, Any]:
        return super()._problem_options(examples) | {"class_weight": self.class_weight}

    def _cost(self, cost: Any, examples: Examples) -> Any:
        if not isinstance(cost, Mapping):
            return cost
        return validation.cost_by_label(cost, examples.encoded(self.class_weight)[0])

    def _adopt(self, problem: Problem, solution: Solution) -> Self:
        if (scores := solution.kept.scores) is not None and problem.labels.ndim == 1:
            wrong = best_class(scores) != problem.labels
            self.training_error_ = float(np.average(wrong, weights=problem.weights))
        return super()._adopt(problem, solution)

    def _predictor(self, problem: Problem) -> tuple[type, dict[str, Any]]:
        self.classes_, logistic = problem.classes, isinstance(problem.loss, losses.Logistic)
        return LinearPredictor, {"classes": problem.classes, "logistic": logistic}


@dataclass(eq=False, repr=False, kw_only=True)
class MulticlassSVM(ConvexClassifier):
    """The multiclass SVM with one slack per example (Crammer and Singer).

    Takes `C` (infinite for a hard margin) or `lam`, `intercept`, `class_weight`, `cost` (required
    margins: K x K, or dicts `cost[true][other]`), `random_state`, and the options of `mcopt.solve`.
    After `fit`, `solution_` holds the certificate and `support_` the rows with a multiplier.
    """

    cost: Any = None

    def _problem(self, examples: Examples) -> Problem:
        cost, options = self._cost(self.cost, examples), self._problem_options(examples)
        return multiclass_svm(examples.features, examples.y, cost=cost, **options)


@dataclass(eq=False, repr=False, kw_only=True)
class BinarySVM(ConvexClassifier):
    """The SVM for two classes, of which `classes_[1]` is the positive one.

    `loss` is "hinge" or "squared_hinge". The other options are `MulticlassSVM`'s, without `cost`.
    """

    loss: str = "hinge"

    def _is_binary(self) -> bool:
        return True

    def _problem(self, examples: Examples) -> Problem:
        options = self._problem_options(examples)
        return binary_svm(examples.features, examples.y, loss=self.loss, **options)


class _NamedByPenalty:
    """Makes a `LinearClassifier` with the group lasso a `GroupLassoClassifier`, and no other."""

    def __new__(cls, *_: Any, **options: Any) -> Any:
        if cls not in (LinearClassifier, GroupLassoClassifier) or "penalty" not in options:
            return super().__new__(cls)
        penalty = options["penalty"]
        penalty = penalties.NAMED.get(penalty) if isinstance(penalty, str) else penalty
        if isinstance(penalty, penalties.Penalty) and penalty.over == "columns" and penalty.l1:
            return super().__new__(GroupLassoClassifier)
        return super().__new__(cls) if cls is LinearClassifier else LinearClassifier(**options)


@dataclass(eq=False, repr=False, kw_only=True)
class LinearClassifier(ConvexClassifier, _NamedByPenalty):
    """A linear classifier with any loss and penalty, named or written in cvxpy.

    `loss`, `penalty`, `cost`, `constraints` and `sum_to_zero` are `mcopt.Problem`'s, and the other
    options `MulticlassSVM`'s. The logistic losses give `predict_proba`.
    """

    loss: Any = "crammer_singer"
    penalty: Any = "l2"
    cost: Any = None
    sum_to_zero: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, row_data: Any = None) -> Self:
        """Fit to X and y. `row_data` reaches a custom loss as its third argument."""
        return self._fit_data(X, y, sample_weight, row_data=row_data)

    @property
    def _loss(self) -> Any:
        return losses.NAMED.get(self.loss) if isinstance(self.loss, str) else self.loss

    def _is_binary(self) -> bool:
        return getattr(self._loss, "margin", None) == "binary"

    def _is_logistic(self) -> bool:
        return isinstance(self._loss, losses.Logistic)

    @only_if(_is_logistic)
    def predict_proba(self, X: Any) -> Array:
        """Return the n x K class probabilities."""
        X = self._checked(X)
        return self.predictor_.predict_proba(X)  # type: ignore[no-any-return]

    @only_if(_is_logistic)
    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithms of the class probabilities."""
        X = self._checked(X)
        return self.predictor_.predict_log_proba(X)  # type: ignore[no-any-return]

    def _examples(
        self, X: Any, y: Any, sample_weight: Any = None, row_data: Any = None
    ) -> Examples:
        return dataclasses.replace(super()._examples(X, y, sample_weight), row_data=row_data)

    def _problem(self, examples: Examples) -> Problem:
        return Problem(
            examples.features,
            examples.y,
            self.loss,
            self.penalty,
            cost=self._cost(self.cost, examples),
            row_data=examples.row_data,
            sum_to_zero=self.sum_to_zero,
            **self._problem_options(examples),
        )


@dataclass(eq=False, repr=False, kw_only=True)
class GroupLassoClassifier(LinearClassifier):
    """What `LinearClassifier(penalty="group_lasso")` makes.

    `SelectFromModel` keeps the features with non-zero weights if `penalty` is "l1" or the class has
    "Lasso" in its name, and no tag asks for that. Otherwise it keeps those above the mean.
    """
