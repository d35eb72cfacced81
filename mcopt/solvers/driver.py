"""The one loop that runs every solver: stopping rule, limits, history and certificate."""

import math
import sys
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..kernels.rows import Floats
from ..problems import Problem, validation
from ..problems.certificate import Certificate
from ..problems.contrasts import Contrasts
from .clock import Clock, Progress
from .protocol import Iterate, Run, Solver, Spacing, Step
from .registry import Auto, SolverLike, accept
from .solution import Solution, Stop

Callback = Callable[[Floats, Floats], Mapping[str, Any] | None]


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
) -> Solution:
    """Solve `problem` until its certified gap is at most `tol`.

    solver: "auto", "newton", "coordinate", "subgradient", an installed cvxpy solver such as
        "clarabel", a settings object, or a generator function `(problem, rng)`.
    tol: 1e-6 by default; 1e-2 for the subgradient solver and users' own; 1e-3 for a custom loss
        on the fast path. 0 runs out the budget, without a warning.
    max_time: in seconds, not counting compilation. max_iter: in the solver's outer steps.
    warm_start: a `Solution`, or `(coef, intercept)`.
    callback: `(coef, intercept) -> dict`, called at every step, untimed; it adds to `history`.
    progress: whether a long solve reports on stderr; by default, if that is a terminal.
    """
    if not isinstance(problem, Problem):
        raise ValueError(f"solve needs a mcopt.Problem, not {type(problem).__name__}")
    chosen = accept(solver, problem)
    tol = chosen.default_tol(problem) if tol is None else validation.positive(tol, "tol", zero=True)
    if max_iter is not None:
        max_iter = validation.count(max_iter, "max_iter")
    elif max_time is None:
        max_iter = chosen.default_max_iter(problem)
    solution = Driver(problem, chosen, callback, progress).run(
        tol,
        math.inf if max_time is None else validation.positive(max_time, "max_time", zero=True),
        max_iter or sys.maxsize,
        np.random.default_rng(seed),
        _read_start(problem, warm_start),
    )
    if solution.status == "limit" and tol > 0:
        cause = (
            "could get no further" if solution.stopped == "finished" else f"hit {solution.stopped}"
        )
        message = f"{chosen.name} {cause} at a gap of {solution.gap:.2g}, short of tol={tol:g}"
        warnings.warn(message, LimitWarning, stacklevel=2)
    return solution


def _read_start(problem: Problem, start: Any) -> Iterate | None:
    if start is None:
        return None
    if not isinstance(start, Solution):
        return Iterate(
            *(problem.point(*start) if isinstance(start, tuple) else problem.point(start))
        )
    intercept, multipliers = None if problem.intercept == "none" else start.intercept, None
    if isinstance(problem.risk, Contrasts) and start.multipliers is not None:
        given = start.multipliers.reshape(len(start.multipliers), -1)
        if given.shape == (problem.n_given, problem.risk.shape[1]):
            multipliers = given[problem.rows]
    return Iterate(*problem.point(start.coef, intercept), multipliers)


_references: WeakKeyDictionary[Problem, Certificate] = WeakKeyDictionary()


def reference(problem: Problem) -> Certificate:
    """A tight certificate, solved for once, to grade answers that come without multipliers."""
    if problem not in _references:
        solver = Auto().choose(problem)
        driver = Driver(problem.with_C(problem.C), solver)  # a copy, so that the key can die
        if problem.certifiable:
            tol = 1e-10 if isinstance(problem.risk, Contrasts) else 1e-5
            driver.run(tol, math.inf, solver.default_max_iter(problem), np.random.default_rng(0))
        _references[problem] = driver.certificate
    return _references[problem]


def certify(problem: Problem, coef: Any, intercept: Any = None, *, tol: float = 1e-6) -> Solution:
    """Grade anyone's weights, as they are. The bound and multipliers are a reference solve's."""
    W, b = problem.point(coef, intercept)
    certificate, scores, best = Certificate(problem), problem.scores(W, b), reference(problem)
    certificate.keep(W, b, scores, problem.value(W, b, scores))
    certificate.offer_bound(
        best.bound, None if best.multipliers is None else best.multipliers.copy()
    )
    tol = validation.positive(tol, "tol", zero=True)
    return Solution.of(certificate, tol, solver="given", stopped="finished")


class Driver:
    """One run of a solver on a problem."""

    def __init__(
        self,
        problem: Problem,
        solver: Solver,
        callback: Callback | None = None,
        progress: bool | None = None,
    ) -> None:
        self.problem, self.solver, self.callback = problem, solver, callback
        self.clock, self.progress = Clock(), Progress(solver.name, progress)
        self.certificate = Certificate(problem)
        self.history: list[dict[str, Any]] = []

    def run(
        self,
        tol: float,
        max_time: float,
        max_iter: int,
        rng: np.random.Generator,
        start: Iterate | None = None,
    ) -> Solution:
        """Take steps until the gap is met, a limit is hit or the solver ends."""
        clock, certificate = self.clock, self.certificate
        run = Run(tol, max_iter, lambda: max_time - clock.seconds(), rng, start)
        origin = start or Iterate(certificate.coef, certificate.intercept)
        step, judged = Step(0, 0.0, lambda: origin, False), False
        landmarks = Spacing(8, first=4)  # so that every history shows the way there
        stopped: Stop = "finished"
        with closing(self.progress):
            for step in self.solver.steps(self.problem, run):
                judged = landmarks.due(step.iterations) or step.due
                if judged:
                    self.checkpoint(step)
                elif judged := self.callback is not None:
                    with clock.paused():
                        self.checkpoint(step)
                seconds = clock.seconds()
                if certificate.gap <= tol and not step.polishing:
                    break
                if step.iterations >= max_iter or seconds >= max_time:
                    stopped = "max_iter" if step.iterations >= max_iter else "max_time"
                    break
                self.progress.update(seconds, step.iterations, certificate.gap)
        if not judged:
            self.checkpoint(step)
        return Solution.of(
            certificate,
            tol,
            solver=self.solver.name,
            stopped="tol" if certificate.gap <= tol else stopped,
            iterations=step.iterations,
            seconds=clock.seconds(),
            history=self.history,
        )

    def checkpoint(self, step: Step) -> None:
        """Have the problem judge a step, and record the result."""
        certificate = self.certificate
        coef, intercept, multipliers = step.iterate()
        certificate.offer_point(coef, intercept)
        if multipliers is not None:
            certificate.offer_multipliers(multipliers)
        elif self.solver.name != Auto().choose(self.problem).name:
            with self.clock.paused():
                best = reference(self.problem)
            certificate.offer_bound(best.bound, best.multipliers)
        record = {
            "iterations": step.iterations,
            "seconds": self.clock.seconds(),
            "passes": step.passes,
            "primal": certificate.primal,
            "dual": certificate.dual,
            "gap": certificate.gap,
        }
        if self.callback is not None:
            with self.clock.paused():
                record = {**(self.callback(coef.copy(), intercept.copy()) or {}), **record}
        self.history.append(record)
