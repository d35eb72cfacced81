"""A user's own solver: a generator of `(coef, intercept)` or `(coef, intercept, multipliers)`."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..problems import Problem
from ..problems.validation import LARGEST_VALUE
from ..problems.work import count_rows as count_rows
from ..problems.work import with_rows_counted
from .protocol import Iterate, Run, Solver, Spacing, Step

CHECKPOINTS = 1.05  # a generator cannot say when it is done, so judge each 5% of its work


@dataclass(frozen=True)
class UserSolver(Solver):
    """Runs `generator(problem, rng)`. One that also takes `start` can be warm-started."""

    generator: Callable[..., Any]
    takes_constraints = True
    is_builtin = False

    @property
    def name(self) -> str:
        """The generator's own name."""
        function = getattr(self.generator, "func", self.generator)
        return getattr(function, "__name__", type(function).__name__)

    def default_tol(self, problem: Problem) -> float:
        """First-order methods, the usual kind, are slow to go further."""
        return 1e-2

    def default_max_iter(self, problem: Problem) -> int:
        """Generators seldom end by themselves."""
        return 10_000

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each yield is an iteration, and also a pass if the generator has counted no rows."""
        options = {} if run.start is None else {"start": _shown(problem, run.start)}
        if options and "start" not in inspect.signature(self.generator).parameters:
            raise ValueError(f"warm_start needs {self.name} to take a `start` argument")
        points, spacing = self.generator(problem, run.rng, **options), Spacing(CHECKPOINTS)
        if not isinstance(points, Iterable) or isinstance(points, tuple | np.ndarray):
            raise ValueError(f"{self.name} must be a generator that yields (coef, intercept)")
        for t, (point, rows) in enumerate(with_rows_counted(points), 1):
            passes, iterate = rows / len(problem.rows) or t, partial(self._read, problem, point)
            yield Step(t, passes, iterate, spacing.due(t), assumed=not rows)

    def _read(self, problem: Problem, point: Any) -> Iterate:
        if not isinstance(point, tuple | list) or len(point) not in (2, 3):
            raise ValueError(
                f"{self.name} must yield (coef, intercept) or (coef, intercept, multipliers)"
            )
        coef, intercept, multipliers = Iterate(*point)
        if not (np.abs(coef) <= LARGEST_VALUE).all():
            raise ValueError(f"{self.name} diverged: its weights are NaN or overflowing")
        if hasattr(problem.loss, "title"):
            multipliers = None  # slopes alone give no bound on a cvxpy loss, so the reference does
        elif multipliers is not None and hasattr(problem.risk, "read"):
            multipliers = problem.read_multipliers(multipliers, coef)  # type: ignore[attr-defined]
        elif multipliers is not None:
            multipliers = np.asarray(multipliers)
            if len(multipliers) == problem.n_given:
                multipliers = multipliers[problem.rows]
        return Iterate(*problem.point(coef, intercept), multipliers)


def _shown(problem: Problem, start: Iterate) -> Iterate:
    """A start in the form in which the generator would yield it."""
    coef, intercept, multipliers = start
    if hasattr(multipliers, "listed"):
        multipliers = multipliers.listed(problem.rows, problem.n_given)
    return Iterate(problem.shown(coef), intercept, multipliers)
