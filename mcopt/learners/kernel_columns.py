"""Columns that share a kernel's values. They give solutions, and estimators only on request."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from joblib import effective_n_jobs

from ..models.base import Array, in_blocks
from ..problems import validation
from ..solvers import Solution, path
from ..solvers.kernel.hinges import hinge_path
from ..solvers.protocol import DEFAULT_TOL
from .binary import one_score
from .columns import Columns
from .linear import BinarySVM
from .support import Support

SMALL = 500, 5000  # rows of a column. With fewer Python is most of its time; more fill the cores
UNSET = "lam", "constraints", "class_weight", "max_iter", "max_time", "callback"


@dataclass(frozen=True, eq=False)
class KernelColumns(Columns):
    """The features of `examples` are a `Gram`."""

    @cached_property
    def blank(self) -> Any:
        """A column's estimator, which lacks only a solution. Making it checks the options."""
        model = copy.copy(self.template)
        model._form = model._predictor(model._problem(self[0]))
        model.n_features_in_ = self.examples.features.source.data.shape[1]
        return model

    @cached_property
    def _hinge_tol(self) -> float:
        """The tolerance, if each column is LIBSVM's problem with no other options; or else 0."""
        model = self.template
        if not (
            type(model) is BinarySVM
            and (model.loss, model.intercept, model.warm_start) == ("hinge", "free", False)
            and model.solver in ("auto", "kernel")
            and all(getattr(model, name) is None for name in UNSET)
        ):
            return 0.0
        return validation.positive(
            DEFAULT_TOL if model.tol is None else model.tol, "tol", zero=True
        )

    @cached_property
    def _members(self) -> list[Array]:
        """Each class's rows."""
        labels = np.where(self.examples.weights > 0, self.examples.y, -1)
        return [np.flatnonzero(labels == k) for k in range(len(self.code))]

    def fit(self, s: int, start: Solution | None) -> Solution:
        """Return column s's solution."""
        if start is None and self._hinge_tol:
            return self.fit_path(s, [1.0 if self.blank.C is None else self.blank.C])[0]
        return super().fit(s, start).solution_  # type: ignore[no-any-return]

    def fit_path(self, s: int, Cs: list[float]) -> list[Solution]:
        """Return column s's solutions along a path of C."""
        costs, examples = [validation.positive(C, "C") for C in Cs], self.examples
        rising, options, found = sorted(set(costs)), {}, []
        if self._hinge_tol and (finite := [C for C in rising if math.inf > C]):
            rows = np.concatenate([self._members[k] for k in self.code[:, s].nonzero()[0]])
            rows.sort()
            signs = self.code[:, s].astype(float).take(examples.y.take(rows))
            data = examples.features.among(rows), signs, examples.weights.take(rows)
            found = hinge_path(*data, np.array(finite), self._hinge_tol)
        if found and found[-1].status != "optimal":
            last = found.pop()
            options = {"warm_start": last} if math.isfinite(last.gap) else {}
        if rest := rising[len(found) :]:
            problem = self.template._problem(self[s])
            found += path(problem, rest, **self.template._solve_options() | options)
        return [found[rising.index(C)] for C in costs]

    def _are_small(self) -> bool:
        if self.template.callback is not None or effective_n_jobs(None) > 1:
            return False
        sizes = np.array([len(rows) for rows in self._members]) @ (self.code != 0)
        return bool(SMALL[0] <= sizes.mean() and sizes.max() <= SMALL[1])

    def training_errors(
        self, decoder: Any, solutions: list[Any], support: Support
    ) -> tuple[float, float]:
        """`error_and_bound`, from each row's scores in the columns that learnt from it.

        A row that wins all those wins any vote. Any other needs its kernel values.
        """
        examples, rule, values = (
            self.examples,
            decoder.decoding,
            self.examples.features.cache.values,
        )
        doubted, verdicts = np.flatnonzero(examples.weights), np.zeros((len(examples.y), 2))
        own = [(one.kept.rows, one_score(one.kept.scores.T)) for one in solutions]
        if self.code.all():
            scores = np.column_stack([scores for _, scores in own])
            verdicts[doubted] = self._verdicts(decoder, scores, doubted)
            return self._averages(verdicts)
        if rule in ("majority", "tournament"):
            lost = [
                rows[signs.take(examples.y.take(rows)) * scores <= 0]
                for signs, (rows, scores) in zip(self.code.T, own, strict=True)
            ]
            doubted = np.unique(np.concatenate(lost))
            verdicts[:, 1] = decoder.codebook.error_bounds(self.code[:1], np.zeros(1, int), rule)

        def judge(rows: Array) -> Array:  # the compiled kernel needs no setting up, for a few rows
            scores = (decoder.coef @ values.block(support.rows, rows)).T + decoder.intercept
            return self._verdicts(decoder, scores, rows)

        if len(doubted):
            verdicts[doubted] = in_blocks(judge, doubted, decoder._width + len(support.rows))
        return self._averages(verdicts)


def fitted(blank: Any, solution: Solution, support: Support | None) -> Any:
    """The estimator of one column."""
    model = copy.copy(blank)
    model.solution_, model.solutions_ = solution, [solution]
    model.support_, model.n_iter_ = solution.support, solution.iterations
    model._take_weights(support)
    return model
