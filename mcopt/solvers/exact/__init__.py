"""The exact solver: the textbook statement, handed to a general solver through cvxpy.

The solver's status is never believed. Each answer goes to the certificate, and the solver runs
again with tighter tolerances until the certified gap is met. `rescaled` is the statement in good
units, and `attempts` the calls.

General solvers are foreign code that ignores Ctrl-C and looks at the clock only between iterations.
So only a quick job stays in this process, and any other goes to a child, which can be killed.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

import cvxpy as cp
import numpy as np

from ... import deadline
from ...child import Child
from ...problems import Problem
from ...problems.custom.forms import compiling
from ...problems.statements import programs, structured
from ..protocol import ROWS, Iterate, Run, Solver, Step, trace
from .attempts import DIALECTS, Attempts, TooLong
from .rescaled import Answer, entries, likely_seconds, no_answer

__all__ = ["Answer", "Exact", "likely_seconds"]

DEFAULT_WORK = 10**10  # iterations times non-zeros
DEFAULT_ITERATIONS = 100_000, 2_000_000


@dataclass(frozen=True)
class Exact(Solver):
    """An installed cvxpy solver, by name.

    `max_iter` counts the iterations of Clarabel, OSQP and SCS, and the solves of any other.
    None of them starts from a given point, so a warm start is only the answer to beat.
    """

    solver: str = "clarabel"
    needs = (ROWS,)
    takes_constraints = True

    def __post_init__(self) -> None:
        if self.name not in DIALECTS and self.name not in _installed():
            raise ValueError(
                f"{self.solver!r} is not an installed cvxpy solver ({', '.join(_installed())})"
            )

    @property
    def name(self) -> str:
        """The cvxpy solver's name, in lower case."""
        return str(self.solver).lower()

    def default_max_iter(self, problem: Problem) -> int:
        """OSQP and SCS can need very many iterations, which are cheap on a small problem."""
        return int(np.clip(DEFAULT_WORK // entries(problem), *DEFAULT_ITERATIONS))

    def refusal(self, problem: Problem) -> str | None:
        """OSQP takes quadratic programs only. Other solvers' limits show when cvxpy compiles."""
        if hasattr(problem, "structure"):
            smooth = self.name == "osqp" and problem.risk.logistic
            return (
                "this loss, which does not make a quadratic program"
                if smooth
                else structured.unstated(problem)
            )
        if refused := super().refusal(problem) or programs.unstated(problem):
            return refused
        if self.name != "osqp":
            return None
        with compiling:
            W, b = cp.Variable(problem.shape), cp.Variable(problem.shape[0])
            scores = cp.Variable((len(problem.rows), problem.shape[0]))
            parts = {
                "constraint": (0, programs.side_constraints(problem, W, b)),
                "penalty": (
                    programs.penalty_of(problem.penalty, W, b if problem.penalized else None),
                    [],
                ),
                "loss": programs.conic_loss(problem, scores, W),
            }
            for part, (objective, constraints) in parts.items():
                if not cp.Problem(cp.Minimize(objective), constraints).is_qp():
                    return f"this {part}, which does not make a quadratic program"
        return None

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """A step for each answer, and one now and then while the solver works."""
        coef, intercept, _, multipliers, iterations = no_answer(problem)
        if run.start is not None:
            coef, intercept, given = run.start
            multipliers = multipliers if given is None else given
        iterate = partial(Iterate, coef, intercept, multipliers)
        yield Step(
            0,
            0.0,
            iterate,
            run.start is not None or getattr(problem.risk, "is_least_at_zero", False),
        )
        for answer in self.answers(problem, run):
            if answer is not None:
                iterate = partial(Iterate, answer.coef, answer.intercept, answer.multipliers)
                iterations = answer.iterations
                trace(self.name, iterations, objective=answer.value)
            yield Step(iterations, iterations, iterate, answer is not None, answer is not None)

    def answers(self, problem: Problem, run: Run) -> Iterator[Answer | None]:
        """Answers from ever more careful solves, and None now and then while the solver works."""
        left = run.seconds_left()  # the solver stops a little early, to hand over its last iterate
        end = time.time() + left - min(2 * deadline.GRACE, left / 10)
        attempts = Attempts(problem, self.name, run.max_iter, end)
        try:
            yield from attempts.answers(quick=True)
        except TooLong:
            with Child() as child:
                child.start(attempts.answers)
                yield from _received(child)


def _received(child: Child) -> Iterator[Answer | None]:
    while True:
        try:
            yield child.receive() if child.poll(deadline.GRACE) else None
        except StopIteration:
            return


@cache
def _installed() -> list[str]:
    return [name.lower() for name in cp.installed_solvers()]
