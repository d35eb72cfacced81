"""Columns of the built-in SVM with no special options, which are solved a block at a time."""

import copy
import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from ..compiled.threads import own_threads
from ..problems import Features, Problem, validation
from ..solvers import Solution
from ..solvers.columns import share_steps, solve_columns
from ..solvers.design import Design
from ..solvers.protocol import DEFAULT_TOL
from ..solvers.solving import stand_in
from .columns import SMALL, Columns
from .kernel_columns import UNSET
from .linear import BinarySVM

BLOCK = 8  # columns at most: enough to share a product, and few enough to keep the cores even
SHARED_BLOCK = 16  # for those that share their steps: a vector of singles


@dataclass(frozen=True, eq=False)
class PlainColumns(Columns):
    """They give solutions, and estimators only on request."""

    @staticmethod
    def takes(columns: Columns) -> bool:
        """Whether these are such columns, and small enough to gain."""
        model, X = columns.template, columns.examples.features
        return (
            type(model) is BinarySVM
            and (model.solver, model.warm_start, model.kernel) == ("auto", False, None)
            and all(getattr(model, name) is None for name in UNSET)
            and (model.C is None or validation.positive(model.C, "C") < math.inf)
            and (model.tol is None or validation.positive(model.tol, "tol", zero=True) > 0)
            and isinstance(X, Features)
            and X.stored <= SMALL[1]
            and stand_in.get() is None
        )

    @cached_property
    def shared(self) -> Problem:
        """The problem on all the rows, with any labels. Making it checks the options."""
        examples = replace(self.examples, y=np.where(self.examples.y, 1, -1))
        return self.template._problem(examples)  # type: ignore[no-any-return]

    @cached_property
    def blank(self) -> Any:
        """A column's estimator, which lacks only a solution."""
        model = copy.copy(self.template)
        model._form, model.n_features_in_ = model._predictor(self.shared), self.shared.shape[1]
        return model

    @cached_property
    def together(self) -> bool:
        """Whether they share their Newton steps."""
        return share_steps(self.shared, self.code)

    def solutions(self, n_jobs: int | None) -> list[Solution]:
        """Each column's."""
        count = min(2 * math.ceil(len(self) / BLOCK / 2), len(self))
        if self.together:
            count = math.ceil(len(self) / SHARED_BLOCK)
        blocks = [
            range(*ends) for ends in pairwise(len(self) * k // count for k in range(count + 1))
        ]
        with own_threads():
            Design.of(self.shared, rotate=True)  # on all the cores, not while one waits
        return [one for block in self.each(type(self)._solve, blocks, n_jobs) for one in block]

    def _solve(self, _: int, block: range) -> list[Solution]:
        model, shared = self.template, self.shared
        signs = self.code.T[block].astype(np.int8).take(self.examples.y[shared.rows], axis=1)
        tol = DEFAULT_TOL if model.tol is None else float(model.tol)
        return solve_columns(
            shared,
            signs,
            lambda s: model._problem(self[block[s]]),
            self.together,
            tol,
            model.random_state,
        )
