"""The one loop that runs every solver: stopping rule, limits, history and certificate."""

import math
from collections.abc import Callable, Generator, Mapping
from contextlib import nullcontext, suppress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .. import deadline
from ..arrays import Floats
from ..compiled import costs
from ..compiled.threads import blas_threads, own_threads
from ..problems import Problem
from ..problems.memory import TooLargeError
from .certifying.certificate import Certificate, Proof
from .certifying.monitor import SeparabilityMonitor
from .certifying.steering import CUT_SHORT, LAST_CHANCE
from .clock import QUIET, Clock, ProgressBar
from .newton import Newton
from .outliers import blame
from .protocol import Iterate, Priced, Run, Solver, Spacing, Step, trace
from .registry import Auto
from .solution import Solution, Stop, checkpoint
from .stopping import StoppingRule

LANDMARKS = 3, 100  # checkpoints in case a solver misjudges its gap: their ratio, and first pass
REFERENCE_DIGITS = 4, 2  # beyond its default tol: for a named loss, and for a slower custom one

Callback = Callable[[Floats, Floats], Mapping[str, Any] | None]


class Driver:
    """One run of a solver on a problem. A reference run is one that grades or backs up another."""

    def __init__(
        self,
        problem: Problem,
        solver: Solver,
        callback: Callback | None = None,
        progress: bool | None = None,
        is_reference: bool = False,
    ) -> None:
        self.problem, self.solver, self.callback = problem, solver, callback
        self.is_reference, self.clock = is_reference, Clock()
        self.bar, self.certificate = ProgressBar(solver.name, progress), Certificate(problem)
        self.multipliers: Any = None  # the solver's latest, before any repair
        self.history: list[dict[str, Any]] = []
        self.judged: Step | None = None

    @own_threads()
    def run(
        self,
        tol: float,
        max_time: float,
        max_iter: int,
        rng: np.random.Generator,
        start: Iterate | None = None,
    ) -> Solution:
        """Take steps until the gap is met, a limit is hit or the solver ends."""
        problem, clock, certificate = self.problem, self.clock, self.certificate
        last = costs.certificate(problem.features, problem.shape[0])  # leave time for a long one
        max_time -= max(last - costs.UNINTERRUPTED / 2, 0.0) / 1e9
        run = Run(
            tol, max_iter, lambda: max_time - clock.seconds(), rng, start, bool(self.callback)
        )
        constraints = problem.constraints
        if constraints is not None and constraints.rows is not None:
            constraints.require_feasible(problem.intercept != "none")  # for others it takes a solve
        origin = start or Iterate(certificate.coef, certificate.intercept)
        self.step = first = Step(0, 0.0, lambda: origin)
        name = "auto" if self.is_reference else self.solver.name
        monitor = SeparabilityMonitor(certificate, name, self._second_opinion(run))
        rule = StoppingRule(certificate, tol)
        stopped: Stop = "max_time"
        threads = nullcontext() if self.solver.is_builtin else blas_threads()
        with suppress(deadline.OutOfTime), deadline.within(run.seconds_left), threads:
            stopped = self._follow(run, rule, monitor)
        if self.judged is not self.step:
            self._checkpoint(self.step, graded=self.step is not first)
        with suppress(deadline.OutOfTime), deadline.within(run.seconds_left):
            if constraints is not None and certificate.primal == math.inf:
                constraints.require_feasible(problem.intercept != "none")
            if stopped == "finished":
                certificate.tighten(tol)
            if not certificate.meets(tol) and stopped != "max_time":
                certificate.refine(tol, CUT_SHORT if stopped == "max_iter" else LAST_CHANCE)
            if run.seconds_left() > 0:
                monitor.follow(self.step, self.multipliers, clock.seconds(), stopped == "finished")
        certificate.settle_intercept(self.multipliers, tol)
        self.history[-1] |= self._bounds()
        met, note = certificate.gap <= tol, ""
        if not met and run.seconds_left() > 0:
            note = rule.obstacle(certificate.allowed(tol))
            note = note or (blame(problem) if stopped == "finished" and tol else "")
        return Solution.of(
            certificate,
            tol,
            solver=self.step.solver or self.solver.name,
            stopped="tol" if met else stopped,
            iterations=self.step.iterations,
            history=self.history,
            last=self.last,
            note=note,
            seconds=clock.seconds(),
        )

    def _follow(self, run: Run, rule: StoppingRule, monitor: SeparabilityMonitor) -> Stop:
        """The main loop. Returns what ended it."""
        clock, landmarks = self.clock, Spacing(*LANDMARKS)
        steps = self.solver.steps(self.problem, run)
        try:
            for step in steps:
                self.step, seconds = step, clock.seconds()
                is_landmark = not step.polishing and landmarks.due(int(step.passes))
                if is_landmark or step.due or monitor.due(step, seconds):
                    self._checkpoint(step)
                elif self.callback is not None:
                    with clock.paused():
                        self._checkpoint(step)
                if rule.is_met(step):
                    return "finished"
                if run.seconds_left() > 0:
                    monitor.follow(step, self.multipliers, seconds)
                if step.iterations >= run.max_iter:
                    return "max_iter"
                if run.seconds_left() <= 0:
                    return "max_time"
                if seconds >= QUIET:
                    self.bar.update(seconds, step.iterations, self.certificate.gap, step.estimate)
        finally:
            self.bar.close()
            if isinstance(steps, Generator):  # it may have a child process to stop
                steps.close()
        return "finished"

    def _second_opinion(self, run: Run) -> Callable[[], None] | None:
        """Under a hard margin, a call on the best solver, unless that is the one running."""
        problem = self.problem
        if not problem.hard or (
            problem.is_plain and self.solver in (Newton(), Auto().choose(problem))
        ):
            return None

        def second_opinion() -> None:  # only the margin matters, and any feasible point meets tol=1
            _best_effort(problem.replace(penalty="l2", constraints=None), 1.0, run.seconds_left())

        return second_opinion

    def _bounds(self) -> dict[str, float]:
        return {name: getattr(self.certificate, name) for name in ("primal", "dual", "gap")}

    @deadline.within(None)
    def _checkpoint(self, step: Step, graded: bool = True) -> None:
        """Have a step judged, and record the result.

        If `graded`, one without multipliers takes its bound from a reference solve.
        """
        certificate, self.judged = self.certificate, step
        coef, intercept, multipliers = step.iterate()
        coef_shown = self.problem.shown(coef)
        self.last = coef_shown.copy("K"), intercept.copy()
        usable = certificate.can_use(multipliers)
        own = multipliers.own if isinstance(multipliers, Priced) else multipliers
        self.multipliers = None if isinstance(own, Proof) else own
        certificate.offer_point(coef, intercept, multipliers)
        if usable:
            certificate.offer_multipliers(multipliers)
        elif graded and not self.is_reference:
            with self.clock.paused():
                certificate.borrow_bound(reference(self.problem))
                if not self.problem.is_plain:
                    certificate.approach(reference(self.problem))
        trace("certificate", step.iterations, **(bounds := self._bounds()))
        last, seconds = certificate.latest, self.clock.seconds()
        last = last if usable else (last[0], -math.inf)
        record = checkpoint(step.iterations, seconds, step.passes, bounds, last, step.assumed)
        if self.history and self.history[-1]["passes_assumed"] and not step.assumed:
            for earlier in self.history:  # the solver does count, and these came before any work
                earlier |= {"passes": 0.0, "passes_assumed": False}
        if self.callback is not None:
            with self.clock.paused():
                values = self.callback(coef_shown.copy(), intercept.copy())
            if not isinstance(values, Mapping | None):
                raise ValueError(
                    f"callback must return a dict or None, not {type(values).__name__}"
                )
            if taken := record.keys() & (values or {}).keys():
                raise ValueError(f"history has its own {min(taken)!r}: rename the callback's value")
            record.update(values or {})
        self.history.append(record)


_references: WeakKeyDictionary[Problem, Certificate] = WeakKeyDictionary()


def reference(problem: Problem) -> Certificate:
    """A tight certificate, solved for once, to grade answers that come without multipliers."""
    if problem not in _references:
        twin = problem.replace()  # the value must not keep the key alive
        _references[problem] = Certificate(twin)
        if Auto().choose(twin).refusal(twin) is None:
            digits = REFERENCE_DIGITS[not hasattr(twin.risk, "table")]
            tol = Auto().choose(twin).default_tol(twin) / 10**digits
            with suppress(TooLargeError):
                _references[problem] = _best_effort(twin, tol)
    return _references[problem]


def _best_effort(problem: Problem, tol: float, max_time: float = math.inf) -> Certificate:
    driver = Driver(problem, Auto().choose(problem), is_reference=True)
    driver.run(tol, max_time, driver.solver.default_max_iter(problem), np.random.default_rng(0))
    return driver.certificate
