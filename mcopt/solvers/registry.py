"""Solvers by name, and the choice among them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ..problems import Problem
from ..problems.description import NoOptimumError, UnboundedError
from .ascent import Coordinate
from .generator import UserSolver
from .interior import Interior
from .kernel import WorkingSets
from .kernel.factored import Factored, linear_twin
from .newton import Newton
from .protocol import ROWS, Run, Solver, Step
from .smoothing import Smoothing
from .structured import Structured
from .subgradient import Subgradient

SolverLike = str | Solver | Callable[..., Any]
FALLBACK_TOL = 1e-9  # about the tightest gap that Clarabel reaches
FALLBACK_SECONDS = 30.0  # the longest that a fallback may be expected to take


@dataclass(frozen=True)
class Auto(Solver):
    """The fastest solver that can take the problem."""

    def choose(self, problem: Problem) -> Solver:
        """The first that does not refuse."""
        for solver in (Newton(handover=0.0), WorkingSets(), Smoothing(), Interior(), Structured()):
            if solver.refusal(problem) is None:
                return WithFallback(solver)
        if problem.kernel is not None:
            return Factored(self.choose(linear_twin(problem)))
        return resolve("clarabel")

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """The chosen solver's steps."""
        return self.choose(problem).steps(problem, run)


@dataclass(frozen=True)
class WithFallback(Solver):
    """`first`, and if that ends short on a problem that is not large, `Interior` or Clarabel.

    An interior-point method is slow, but indifferent to conditioning that defeats the others: a
    norm on columns with a common offset, or a nuclear norm on columns in very different units.
    """

    first: Solver

    @property
    def name(self) -> str:
        """The first solver's."""
        return self.first.name

    def default_tol(self, problem: Problem) -> float:
        """The first solver's."""
        return self.first.default_tol(problem)

    def default_max_iter(self, problem: Problem) -> int:
        """The first solver's."""
        return self.first.default_max_iter(problem)

    def refusal(self, problem: Problem) -> str | None:
        """The first solver's."""
        return self.first.refusal(problem)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """The steps of both, counted together."""
        last = None
        for last in self.first.steps(problem, run):
            yield last
        if last is None:
            return
        try:
            for second in self._fallbacks(problem, run.tol):
                yield (before := last)._replace(due=True)
                left = run._replace(max_iter=run.max_iter - before.iterations, start=None)
                for step in accept(second, problem).steps(problem, left):
                    if step.iterations:
                        counts = before.iterations + step.iterations, before.passes + step.passes
                        last = step._replace(iterations=counts[0], passes=counts[1])
                        last = last._replace(solver=second.name)
                    yield last if step.iterations else last._replace(due=False, converged=False)
        except ValueError as error:
            if _is_believed(error, problem):
                raise

    def _fallbacks(self, problem: Problem, tol: float) -> Iterator[Solver]:
        is_named, interior = problem.is_plain and hasattr(problem.risk, "table"), Interior()
        if (
            not (is_named or self.name == interior.name or interior.refusal(problem))
            and interior.likely_seconds(problem) <= FALLBACK_SECONDS
        ):
            yield interior
        if tol >= FALLBACK_TOL:
            from .exact import Exact, likely_seconds

            if likely_seconds(problem) <= FALLBACK_SECONDS:
                yield Exact()


def _is_believed(error: ValueError, problem: Problem) -> bool:
    """Whether a second solver's complaint ends the solve. If not, the bounds so far stand."""
    if isinstance(error, UnboundedError):  # a custom loss alone ends short, whichever solver runs
        return problem.constraints is not None or not hasattr(problem.penalty, "conjugate")
    return isinstance(error, NoOptimumError) and not problem.is_plain


NAMED: dict[str, type[Solver]] = {
    "auto": Auto,
    "newton": Newton,
    "coordinate": Coordinate,
    "kernel": WorkingSets,
    "smoothing": Smoothing,
    "interior": Interior,
    "structured": Structured,
    "subgradient": Subgradient,
}


def resolve(solver: SolverLike) -> Solver:
    """The settings that a name or a generator function stands for."""
    if isinstance(solver, type) and issubclass(solver, Solver):
        return solver()
    if isinstance(solver, Solver):
        return solver
    if callable(solver):
        return UserSolver(solver)
    if not isinstance(solver, str):
        raise ValueError(f"solver must be a name, settings or a generator function, not {solver!r}")
    if solver.lower() in NAMED:
        return NAMED[solver.lower()]()
    from .exact import Exact

    try:
        return Exact(solver)
    except ValueError as error:
        raise ValueError(f"{error}; mcopt's own solvers are {', '.join(NAMED)}") from None


def suited(solver: Solver, problem: Problem) -> Solver:
    """The solver that would run: on a kernel's explicit features, if it needs rows."""
    chosen = solver.choose(problem)
    return Factored(chosen) if problem.kernel is not None and ROWS in chosen.needs else chosen


def accept(solver: SolverLike, problem: Problem) -> Solver:
    """The solver that will run, or an error that names one that could."""
    chosen = suited(resolve(solver), problem)
    if (part := chosen.refusal(problem)) is not None:
        best = Auto().choose(problem)
        advice = (
            "pass a solver of your own" if best.refusal(problem) else f"solver={best.name!r} can"
        )
        raise ValueError(f"the {chosen.name} solver cannot take {part}; {advice}")
    return chosen
