"""Calls to a cvxpy solver, at ever tighter tolerances and within one run's limits."""

import math
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...arrays import TINY
from ...compiled import costs
from ...problems import Problem
from ...problems.custom.forms import compiling
from ...problems.description import NoOptimumError, UnboundedError
from ...problems.losses import Hinge
from .outputs import RescaledStructure
from .rescaled import Answer, Rescaled, entries

QUICK = costs.UNINTERRUPTED / 1e9  # the seconds for which a solver may run in this process
QUICK_SIZES = 150_000, 1000, 40  # non-zeros, dense block and matrix cone, of a quick factorisation
NEARLY_HARD = 1e9  # the steepness of the loss past which a hard margin is tried first
RESCALINGS = 3  # of the objective, to about 1; two are enough unless a solve fails
TIME_LIMITS = 1e-6, 1e9  # solvers refuse 0 and infinity
NEVER = 1e-30  # a tolerance that no solver meets
SETTLED = 1e-9  # the tolerance at which a solver's word ends a run whose bound is not its own


class TooLong(Exception):
    """The job is not quick."""


class Dialect(NamedTuple):
    """What a solver calls its options, and the tolerances to try in turn."""

    accuracy: tuple[str, ...] = ()
    infeasibility: tuple[str, ...] = ()
    levels: tuple[float, ...] = (0.0,)
    max_iter: str | None = None
    max_time: str | None = None
    most_iterations: int = 2**31 - 1  # of one solve
    if_linear: tuple[tuple[str, Any], ...] = ()  # options for a penalty without a square

    def options(self, level: float, iterations: int, has_optimum: bool) -> dict[str, Any]:
        """The options of one solve. If there is an optimum, the solver is not to deny it."""
        options = dict.fromkeys(self.accuracy, level)
        options |= dict.fromkeys(self.infeasibility, NEVER if has_optimum else level)
        if self.max_iter:
            options[self.max_iter] = min(iterations, self.most_iterations)
        return options


DIALECTS = {
    "clarabel": Dialect(
        ("tol_gap_abs", "tol_gap_rel", "tol_feas"),
        ("tol_infeas_abs", "tol_infeas_rel"),
        (1e-10, 1e-14),
        "max_iter",
        "time_limit",
        most_iterations=200,
    ),
    "osqp": Dialect(
        ("eps_abs", "eps_rel"),
        ("eps_prim_inf", "eps_dual_inf"),
        (1e-5, 1e-7, 1e-9, 1e-12),
        "max_iter",
        "time_limit",
        if_linear=(("adaptive_rho_interval", 2000),),  # adapted sooner, its step never settles
    ),
    "scs": Dialect(
        ("eps_abs", "eps_rel"), ("eps_infeas",), (1e-7, 1e-9, 1e-12), "max_iters", "time_limit_secs"
    ),
}


class Attempts:
    """The solves of one run. They share `max_iter`, and `end`, which is a `time.time`."""

    def __init__(self, problem: Problem, name: str, max_iter: int, end: float) -> None:
        self.problem, self.name, self.max_iter, self.end = problem, name, max_iter, end
        self.dialect, self.iterations = DIALECTS.get(name, Dialect()), 0

    def answers(self, quick: bool = False) -> Iterator[Answer]:
        """Ever more careful answers. If `quick`, raise `TooLong` in place of a long call."""
        problem, self.quick = self.problem, quick
        dense = problem.shape[0] * min(problem.features.shape)
        if quick and (
            not self.dialect.max_time or entries(problem) > QUICK_SIZES[0] or dense > QUICK_SIZES[1]
        ):
            raise TooLong
        with compiling:
            rescaled = _rescaled(problem)
        if rescaled.steepness > NEARLY_HARD:
            yield from self._as_hard_margin(None)
        untidy, doubted = [], False  # to fall back on, if what looked negligible was not
        for _ in range(RESCALINGS):
            size = None
            for status, level in self._solves(rescaled):
                untidy.append(self._read(rescaled, tidy=False))
                yield (answer := self._read(rescaled, tidy=problem.is_plain))
                if status in cp.settings.INF_OR_UNB and not doubted:
                    doubted = True
                    self._refuse()
                if not problem.is_plain and status == cp.OPTIMAL and level <= SETTLED:
                    return
                if math.sqrt(TINY) < abs(answer.value) < math.inf:
                    size = abs(answer.value)
            if size is None or 1 / 2 < size / rescaled.size < 2:
                break
            with compiling:
                rescaled = _rescaled(problem, size)
        if problem.C * problem.weights.mean() > math.sqrt(NEARLY_HARD) * rescaled.size:
            yield from self._as_hard_margin(rescaled.size)
        yield from (answer._replace(iterations=self.iterations) for answer in untidy)

    def _as_hard_margin(self, size: float | None) -> Iterator[Answer]:
        """At a huge C, separable data have the hard margin's solution, which is well scaled."""
        if self.problem.hard or not _may_be_hard(self.problem):
            return
        with compiling:
            hard = Rescaled(self.problem.with_C(math.inf), size)
        for _ in self._solves(hard):
            if math.isnan((answer := self._read(hard, tidy=True)).value):
                return
            yield answer

    def _read(self, rescaled: Rescaled, tidy: bool) -> Answer:
        with compiling, np.errstate(all="ignore"):
            return rescaled.read(tidy)._replace(iterations=self.iterations)

    def _solves(self, rescaled: Rescaled) -> Iterator[tuple[str, float]]:
        """Solve at each of the dialect's tolerances in turn, and give the status at each."""
        problem, program, dialect = rescaled.problem, rescaled.program, self.dialect
        data, chain, inverses = self._compile(program)
        if self.quick and max(getattr(data.get("dims"), "psd", None) or [0]) > QUICK_SIZES[2]:
            raise TooLong
        has_optimum = _is_bounded(problem) and problem.is_plain and not problem.hard
        for level in dialect.levels:
            if self.iterations >= self.max_iter:
                return
            options = dialect.options(level, self.max_iter - self.iterations, has_optimum)
            if problem.is_plain and not problem.penalty.l2:
                options.update(dialect.if_linear)
            left, start = float(np.clip(self.end - time.time(), *TIME_LIMITS)), time.time()
            if dialect.max_time:
                options[dialect.max_time] = min(left, QUICK) if self.quick else left
            raw = chain.solve_via_data(program, dict(data), solver_opts=options)
            info = raw.get("info", {}) if isinstance(raw, dict) else getattr(raw, "info", None)
            if "interrupted" in str(
                info.get("status") if isinstance(info, dict) else getattr(info, "status", "")
            ):
                raise KeyboardInterrupt  # OSQP and SCS catch the signal themselves
            with suppress(cp.SolverError):
                with compiling, warnings.catch_warnings(action="ignore"):
                    program.unpack_results(raw, chain, inverses)
                self.iterations += (dialect.max_iter and program.solver_stats.num_iters) or 1
                yield program.status, level
            if self.quick and left > QUICK <= time.time() - start:
                raise TooLong

    def _compile(self, program: Any) -> Any:
        options = {"accept_unknown": True} if self.name == "clarabel" else {}
        try:
            with compiling:
                return program.get_problem_data(
                    self.name.upper(), canon_backend="SCIPY", solver_opts=options
                )
        except cp.SolverError as error:
            raise ValueError(
                f"the {self.name} solver cannot take this problem ({error}); solver='clarabel' can"
            ) from None

    def _refuse(self) -> None:
        """Raise if there is no optimum. Solvers confuse the reasons, so Clarabel tests each."""
        with compiling:
            problem, program = self.problem, _rescaled(self.problem).program
        if not (problem.is_plain or _has_a_point(problem)) and self._is(
            cp.INFEASIBLE, cp.Problem(cp.Minimize(0), program.constraints)
        ):
            also = " and the hard margin" if problem.hard else ""
            raise NoOptimumError(f"the problem is infeasible: no point meets its constraints{also}")
        if not _is_bounded(problem) and self._is(cp.UNBOUNDED, program):
            raise UnboundedError("this objective is unbounded below: it has no optimum")

    def _is(self, status: str, program: Any) -> bool:
        with compiling, warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
            program.solve("CLARABEL", canon_backend="SCIPY")
            return bool(program.status.startswith(status))
        return False


def _rescaled(problem: Problem, size: float | None = None) -> Any:
    return (RescaledStructure if hasattr(problem, "structure") else Rescaled)(problem, size)


def _has_a_point(problem: Problem) -> bool:
    """Whether the objective is finite at the side constraints' point nearest to zero."""
    return problem.objective(*problem.project(np.zeros(problem.shape))) < math.inf


def _is_bounded(problem: Problem) -> bool:
    return bool(problem.penalty.non_negative and problem.risk.floor > -math.inf)


def _may_be_hard(problem: Problem) -> bool:
    positive_costs = problem.cost is None or (problem.cost + np.eye(len(problem.cost))).all()
    return isinstance(problem.loss, Hinge) and problem.is_plain and bool(positive_costs)
