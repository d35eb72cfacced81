"""Calls to a cvxpy solver, at ever tighter tolerances and within one run's limits."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...problems import Problem
from ...problems.losses import Hinge, Logistic
from ..protocol import Run
from .rescaled import Answer, Rescaled
from .worker import Job

AT_HOME = 0.5  # the seconds for which a solver may keep this process from hearing Ctrl-C
GRACE = 0.5  # the seconds past max_time to wait for a solver's last iterate
compiling = threading.Lock()  # cvxpy numbers its expressions with an unguarded counter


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
        options |= dict.fromkeys(self.infeasibility, 1e-30 if has_optimum else level)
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
    """The solves of one run. They share its limits."""

    def __init__(self, name: str, run: Run) -> None:
        self.name, self.run, self.dialect = name, run, DIALECTS.get(name, Dialect())
        self.iterations, self.status = 0, ""
        self.settled = False  # whether the solver itself is content, at a tight tolerance
        self.untidy: list[Answer] = []  # to fall back on, if what looked like dust was not

    def solve(self, rescaled: Rescaled) -> Iterator[Answer | None]:
        """Solve at each of the dialect's tolerances in turn."""
        problem, dialect = rescaled.problem, self.dialect
        data, chain, inverses = self._compile(rescaled.program)
        has_optimum = is_named(problem) and not problem.hard
        for level in dialect.levels:
            options = dialect.options(level, self.run.max_iter - self.iterations, has_optimum)
            if getattr(problem.penalty, "l2", None) == 0:
                options.update(dialect.if_linear)
            job = Job(chain.solver, data, inverses[-1], options, dialect.max_time, math.inf)
            for solution in _run(job, self.run, _is_small(problem, data)):
                if solution is None:
                    yield None
            self.iterations += (dialect.max_iter and solution.attr["num_iters"]) or 1
            self.status = solution.status
            self.settled = self.status == cp.OPTIMAL and level <= 1e-9
            if self.status in cp.settings.ERROR:
                yield None
                continue
            with compiling, np.errstate(all="ignore"):
                for reduction, inverse in reversed(
                    list(zip(chain.reductions, inverses, strict=True))[:-1]
                ):
                    solution = reduction.invert(solution, inverse)
                rescaled.program.unpack(solution)
                self.untidy.append(rescaled.read(tidy=False))
                answer = rescaled.read(tidy=problem.certifiable)
            yield answer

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


def is_named(problem: Problem) -> bool:
    """Whether the objective has no part that the user wrote."""
    return isinstance(problem.loss, Hinge | Logistic) and problem.certifiable


def _run(job: Job, run: Run, small: bool) -> Iterator[Any]:
    """None while the solver works, then its solution. Only a quick job stays in this process."""
    rough = None
    if small:
        left = run.seconds_left()
        deadline = time.time() + min(left, AT_HOME)
        solution = job._replace(deadline=deadline).run()
        if left <= AT_HOME or time.time() < deadline or solution.status == cp.OPTIMAL:
            yield solution
            return
        rough = solution
    # The solver's own limit comes a little early, so that it can hand over its last iterate.
    left = run.seconds_left()
    deadline = time.time() + left - min(GRACE, left / 10)
    with closing(job._replace(deadline=deadline).run_apart()) as wait:
        for solution in wait:
            if solution is not None or run.seconds_left() > 0:
                yield solution
            elif run.seconds_left() < -GRACE:
                yield rough
                if rough is not None:
                    return


def _is_small(problem: Problem, data: dict[str, Any]) -> bool:
    """Whether one factorisation is sure to be quick."""
    matrices = [data[key] for key in "AFG" if data.get(key) is not None]
    largest_cone = max(getattr(data.get("dims"), "psd", None) or [0])
    stored = sum(matrix.size for matrix in matrices)
    dense_block = problem.shape[0] * min(problem.features.shape)
    return stored <= 150_000 and dense_block <= 1000 and largest_cone <= 40
