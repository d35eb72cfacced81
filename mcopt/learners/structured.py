"""The structured SVM and the conditional random field."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from ..arrays import Floats
from ..models.structured import CandidatePredictor, ChainPredictor, OwnPredictor, entries
from ..problems import Problem, structured, validation
from ..solvers import Solution, path, solve
from .base import only_if
from .convex import Solved


@dataclass(eq=False, repr=False)
class StructuredClassifier(Solved):
    """A model of structured outputs. X and y have an entry for each example.

    structure, loss, C, lam: as in `mcopt.structured`.
    solver, tol, max_iter, max_time, callback: as in `mcopt.solve`.
    warm_start: True starts from the last fit; or a `Solution`.
    random_state: the seed.

    After `fit`: `coef_` is w, and `solution_` its proof. A chain also has `classes_`.
    """

    structure: Any = "chain"
    loss: str = "hinge"
    C: float | None = 1.0

    def __sklearn_tags__(self) -> Tags:
        return structured_tags(super().__sklearn_tags__())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, cost: Any = None) -> Self:
        """Fit to the examples. `cost` is as in `mcopt.structured`."""
        options = self._solve_options(self._last_fit())
        self._forget()
        problem = self._problem(X, y, sample_weight, cost)
        return self._adopt(problem, solve(problem, **options))

    def fit_path(
        self, X: Any, y: Any, Cs: Iterable[float], sample_weight: Any = None, cost: Any = None
    ) -> list[Self]:
        """Return a fitted copy of this estimator for each C, warm-started along the path."""
        problem, Cs = self._problem(X, y, sample_weight, cost), list(Cs)
        pairs = zip(Cs, path(problem, Cs, **self._solve_options(self._last_fit())), strict=True)
        return [copy.copy(self).set_params(C=C, lam=None)._adopt(problem, one) for C, one in pairs]

    def problems(
        self, X: Any, y: Any, sample_weight: Any = None, cost: Any = None
    ) -> dict[str, Problem]:
        """Return the problem that `fit` would solve, by title."""
        return {"all examples": self._problem(X, y, sample_weight, cost)}

    @property
    def coef_(self) -> Floats:
        """The vector w."""
        return self.predictor_.coef  # type: ignore[no-any-return]

    def predict(self, X: Any) -> Any:
        """Return each example's best output: a candidate's number, an array of labels, or yours."""
        return self._fitted().predict(X)

    @only_if(lambda self: isinstance(self.structure, str))
    def decision_function(self, X: Any) -> Any:
        """Return each example's scores: of its candidates, or of its positions by classes."""
        return self._fitted().decision_function(X)

    @only_if(lambda self: isinstance(self.structure, str) and self.loss == "logistic")
    def predict_proba(self, X: Any) -> Any:
        """Return each example's probabilities: of its candidates, or of its positions' classes."""
        return self._fitted().predict_proba(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of positions that are right. An output that is no sequence is one."""
        return score(self._fitted(), X, y, sample_weight)

    def _fitted(self) -> Any:
        check_is_fitted(self)
        return self.predictor_

    def _problem(self, X: Any, y: Any, sample_weight: Any, cost: Any) -> Problem:
        options = self._C_or_lam(self.C) | {"cost": cost, "sample_weight": sample_weight}
        return structured(X, y, self.structure, self.loss, **options)

    def _adopt(self, problem: Problem, solution: Solution) -> Self:
        self._keep(solution)
        take_weights(self, problem, solution.coef)
        return self


def structured_tags(tags: Tags) -> Tags:
    """Not those of a classifier, whose folds and scorers would read y as one label to a row."""
    tags.estimator_type, tags.classifier_tags, tags.target_tags.required = None, None, True
    tags.input_tags.two_d_array = False
    return tags


def take_weights(model: Any, problem: Any, w: Floats) -> None:
    """Give an estimator the predictor of a structured problem at these weights."""
    if not isinstance(problem.structure, str):
        model.predictor_ = OwnPredictor(w, problem.logistic, problem.structure)
    elif problem.structure == "chain":
        model.predictor_ = ChainPredictor(w, problem.logistic, problem.classes)
        model.classes_ = problem.classes
    else:
        model.predictor_ = CandidatePredictor(w, problem.logistic)
    model.n_features_in_ = model.predictor_.n_features


def score(predictor: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The share of positions that are right, each with its example's weight."""
    y = entries(y, "y")
    return float(predictor.score(X, y, validation.as_weights(sample_weight, len(y))))
