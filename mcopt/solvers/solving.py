"""`solve` and `certify`: users' options are checked here, and handed to the driver."""

import math
import sys
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from ..problems import Problem, validation
from .certifying.certificate import Certificate
from .driver import Callback, Driver, reference
from .protocol import Iterate
from .registry import SolverLike, accept
from .solution import Solution

# Answers in place of `solve`, given the problem and the run. `theory.falsify` sets it.
stand_in: ContextVar[Callable[[Problem, Callable[[], Solution]], Solution] | None]
stand_in = ContextVar("stand_in", default=None)


class LimitWarning(UserWarning):
    """A solver stopped before its gap met `tol`. The solution's bounds still hold."""


def solve(
    problem: Problem,
    solver: SolverLike = "auto",
    *,
    tol: float | None = None,
    max_time: float | None = None,
    max_iter: int | None = None,
    seed: Any = 0,
    warm_start: Any = None,
    callback: Callback | None = None,
    progress: bool | None = None,
    warn: bool = True,
) -> Solution:
    """Solve `problem` until its certified gap is at most `tol`.

    solver: "auto", "newton", "coordinate", "smoothing", "interior", "structured", "subgradient",
        an installed cvxpy solver such as "clarabel", settings, or a generator `(problem, rng)`.
    tol: 1e-6 by default; 1e-2 for the subgradient solver and users' own; 1e-3 for a custom loss
        on the fast path. 0 runs out the budget, without a warning.
    max_time: in seconds, not counting compilation. max_iter: in the solver's outer steps.
    seed: for `numpy.random.default_rng`.
    warm_start: a `Solution`, or `(coef, intercept)`.
    callback: `(coef, intercept) -> dict`, called at every step, untimed; it adds to `history`.
    progress: whether a long solve reports on stderr; by default, if that is a terminal.
    warn: whether a status of "limit" also gives a `LimitWarning`.

    A hard margin on inseparable data raises `NotSeparableError`.
    """
    _require_problem(problem)
    if callback is not None and not callable(callback):
        raise ValueError(f"callback must be a function (coef, intercept), not {callback!r}")
    chosen = accept(solver, problem)
    tol = chosen.default_tol(problem) if tol is None else validation.positive(tol, "tol", zero=True)
    seconds = math.inf if max_time is None else validation.positive(max_time, "max_time", zero=True)
    if max_iter is not None:
        max_iter = validation.count(max_iter, "max_iter")
    else:
        max_iter = chosen.default_max_iter(problem) if seconds == math.inf else sys.maxsize
    try:
        rng = np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(f"seed must be a non-negative whole number, not {seed!r}") from None
    start = _read_start(problem, warm_start)
    driver = Driver(problem, chosen, callback, progress)
    run = partial(driver.run, tol, seconds, max_iter, rng, start)
    solution = answer(problem, run) if (answer := stand_in.get()) else run()
    if solution.status == "limit" and tol > 0 and warn:
        cause = (
            "could get no further" if solution.stopped == "finished" else f"hit {solution.stopped}"
        )
        message = f"{solution.solver} {cause} at a gap of {solution.gap:.2g}, short of tol={tol:g}"
        warnings.warn(
            message + f": {solution.note}" * bool(solution.note), LimitWarning, stacklevel=2
        )
    return solution


def _require_problem(problem: Any) -> None:
    if not isinstance(problem, Problem):
        raise ValueError(f"expected a mcopt.Problem, not {type(problem).__name__}")


def _read_start(problem: Problem, start: Any) -> Iterate | None:
    if start is None:
        return None
    if not isinstance(start, Solution):
        return Iterate(
            *(problem.point(*start) if isinstance(start, tuple) else problem.point(start))
        )
    intercept, multipliers = None if problem.intercept == "none" else start.intercept, None
    if hasattr(kept := start.kept.multipliers, "listed"):  # weights on structured outputs
        suits = hasattr(problem.risk, "accepts") and problem.risk.accepts(kept)
        multipliers = kept if suits else None
    elif hasattr(problem.risk, "shape") and start.kept.multipliers is not None:
        shape = problem.n_given, problem.risk.shape[1]
        if start.kept.multipliers.shape == problem.risk.shape and np.array_equal(
            start.kept.rows, problem.rows
        ):
            multipliers = start.kept.multipliers
        elif (
            given := np.asarray(start.multipliers).reshape(start.kept.n_given, -1)
        ).shape == shape:
            multipliers = given[problem.rows]
    return Iterate(*problem.point(start.coef, intercept), multipliers)


def certify(problem: Problem, coef: Any, intercept: Any = None, *, tol: float = 1e-6) -> Solution:
    """Grade anyone's weights, as they are. The bound and multipliers are a reference solve's."""
    _require_problem(problem)
    tol = validation.positive(tol, "tol", zero=True)
    certificate = Certificate(problem)
    W, b = problem.point(coef, intercept)
    certificate.grade_point(W, b)
    certificate.borrow_bound(reference(problem))
    return Solution.of(
        certificate, tol, solver="given", stopped="finished", last=(problem.shown(W), b)
    )
