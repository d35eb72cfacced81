"""Estimators that state convex problems and hand them to our solvers."""

import copy
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from ..models.kernel import is_precomputed
from ..problems import Features, Problem
from ..problems.kernels.gram import Gram
from ..problems.kernels.reading import CACHE_SIZE, DEFAULTS
from ..solvers import Solution, path, solve
from .base import Estimator, Examples, Model, only_if, seed_of
from .support import Support, made


@dataclass(eq=False, repr=False, kw_only=True)
class Solved(Estimator):
    """An estimator that hands a problem to `solve`, and keeps the solution."""

    lam: float | None = None
    solver: Any = "auto"
    tol: float | None = None
    max_iter: int | None = None
    max_time: float | None = None
    callback: Any = None
    warm_start: Any = False
    random_state: Any = 0

    def _C_or_lam(self, C: float | None) -> dict[str, Any]:
        """`lam` stands in for a C that was left at its default."""
        return {"C": None if self.lam is not None and C == 1 else C, "lam": self.lam}

    def _solve_options(self, last: list[Solution] | None = None) -> dict[str, Any]:
        given = None if isinstance(self.warm_start, bool) else self.warm_start
        names = "solver", "tol", "max_iter", "max_time", "callback"
        return {name: getattr(self, name) for name in names} | {
            "warn": self._warns,
            "seed": seed_of(self.random_state),
            "warm_start": last[0] if last else given,
        }

    def _last_fit(self) -> list[Solution] | None:
        return getattr(self, "solutions_", None) if self.warm_start is True else None

    def _keep(self, solution: Solution) -> None:
        self.solution_, self.solutions_ = solution, [solution]
        self.support_, self.n_iter_ = solution.support, solution.iterations


@dataclass(eq=False, repr=False, kw_only=True)
class ConvexModel(Model, Solved):
    """The options that every estimator on our solvers takes.

    C: the weight of the loss, 1 if None; infinite for a hard margin.
    lam: in place of C, for `C = 1 / (lam * total weight)`.
    intercept: "free", "none" or "penalized".
    constraints: a function `(W, b)` that returns cvxpy constraints, for each problem.
    solver, tol, max_iter, max_time, callback: as in `mcopt.solve`, for each problem.
    warm_start: True starts from the last fit. A single model also takes a `Solution`.
    random_state: the seed.
    kernel, gamma, degree, coef0, cache_size: as in `mcopt.Problem`. With a kernel, `coef_` has a
        column for each of the `support_vectors_`, which are the rows `support_`.
    """

    C: float | None = 1.0
    intercept: str | None = "free"
    constraints: Any = None
    kernel: Any = None
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    cache_size: float = CACHE_SIZE

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags

    @property
    def support_vectors_(self) -> Any:
        """The rows that a kernel model keeps."""
        return self.predictor_.basis

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X and y. A row's weight acts as that many copies of it."""
        return self._fit_data(X, y, sample_weight)

    def _is_convex(self) -> bool:
        """Whether our solvers do the work, with these options."""
        return True

    @only_if(lambda self: self._is_convex())
    def problems(
        self, X: Any, y: Any, sample_weight: Any = None, **data: Any
    ) -> dict[str, Problem]:
        """Return the problems that `fit` would solve, by title, in the order of `solutions_`."""
        model = copy.copy(self)
        examples = model._examples(X, y, sample_weight, **data)
        own = Features.of(examples.features.matrix)  # the problems outlive this call
        return model._problems(dataclasses.replace(examples, features=own))

    @only_if(lambda self: self._is_convex())
    def fit_path(
        self, X: Any, y: Any, Cs: Iterable[float], sample_weight: Any = None, **data: Any
    ) -> list[Self]:
        """Return a fitted copy of this estimator for each C, warm-started along the path."""
        model = copy.copy(self)
        return model._fit_path(model._examples(X, y, sample_weight, **data), list(Cs))

    def _fit_data(self, X: Any, y: Any, sample_weight: Any, **data: Any) -> Self:
        last = self._last_fit()
        return self._fit(self._examples(X, y, sample_weight, **data), last)

    def _problem(self, examples: Examples) -> Problem:
        raise NotImplementedError

    def _problems(self, examples: Examples) -> dict[str, Problem]:
        return {"all classes": self._problem(examples)}

    def _fit(self, examples: Examples, last: list[Solution] | None = None) -> Self:
        problem = self._problem(examples)
        if last and (problem.kernel or hasattr(last[0], "held")):  # its weights belong to its rows
            kept = last[0].kept
            same = kept.n_given == problem.n_given and np.array_equal(kept.rows, problem.rows)
            last = last if same and problem.kernel and hasattr(last[0], "held") else None
        return self._adopt(problem, solve(problem, **self._solve_options(last)))

    def _fit_path(self, examples: Examples, Cs: list[float]) -> list[Self]:
        problem = self._problem(examples)
        solutions = path(problem, Cs, **self._solve_options())
        return [self._at(C)._adopt(problem, one) for C, one in zip(Cs, solutions, strict=True)]

    def _at(self, C: float) -> Self:
        model = copy.copy(self)
        model.C, model.lam = C, None
        return model

    def _problem_options(self, examples: Examples) -> dict[str, Any]:
        own_kernel = {} if isinstance(examples.features, Gram) else self._kernel_options()
        options = {
            "intercept": "free" if self.intercept is None else self.intercept,
            "constraints": self.constraints,
            "sample_weight": examples.weights,
        }
        return options | own_kernel | self._C_or_lam(self.C)

    def _kernel_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("kernel", *DEFAULTS)}

    def _adopt(self, problem: Problem, solution: Solution) -> Self:
        source = problem.kernel and problem.features.source
        self.n_features_in_ = (source.data if source else problem).shape[1]
        self._keep(solution)
        self._form = self._predictor(problem)
        if source is None:
            self._take_weights(None)
        elif self._warns:  # a decomposition gives its columns one support for all
            self._take_weights(support := Support.of(source, [solution]))
            self.support_ = support.rows
        return self

    def _take_weights(self, support: Support | None) -> None:
        (kind, fields), solution = self.__dict__.pop("_form"), self.solution_
        coef = solution.coef if support is None else support.coef(solution)
        self.predictor_ = made(kind, support, coef=coef, intercept=solution.intercept, **fields)

    def _predictor(self, problem: Problem) -> tuple[type, dict[str, Any]]:
        """The kind of linear predictor, and its fields but for the weights."""
        raise NotImplementedError

    def _shortfall(self) -> str | None:
        short = self.solution_.status == "limit" and self.solution_.tol > 0
        return (
            f"a gap of {self.solution_.gap:.2g}, above tol={self.solution_.tol:g}"
            + f" ({self.solution_.note})" * bool(self.solution_.note)
            if short
            else None
        )

    def _refuse_options(self, names: Iterable[str]) -> None:
        """With `estimator=`, refuse the options that are meant for our own SVM."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        for name in names:
            value, default = getattr(self, name), defaults[name]
            if value is not default and (default is None or value != default):
                raise ValueError(
                    f"{name} belongs to the built-in SVM, and would be ignored with estimator=; "
                    "set it on that estimator"
                )


SVM_OPTIONS = tuple(f.name for f in dataclasses.fields(ConvexModel) if f.name != "random_state")
