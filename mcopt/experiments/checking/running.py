"""Choose the solvers, share out the time, and collect a row for each."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...problems import Problem, validation
from ...solvers import Auto, Coordinate, Exact, LimitWarning, Newton, Solver, Subgradient, solve
from ...solvers.clock import Clock
from ...solvers.exact.attempts import Attempts
from ...solvers.exact.rescaled import Answer, likely_seconds
from ...solvers.registry import SolverLike, accept
from .report import Report
from .tallying import tally
from .verdicts import Outcome

FAST = (Newton(), Coordinate(), Subgradient())
# Seconds, unless `max_time` is given.
PATIENCE = 30.0  # for cvxpy, the leading fast solver, and any that the user names
GLANCE = 3.0  # for the other fast solvers
WORTH_TRYING = 10.0  # the longest that cvxpy may be expected to take
WIDE = 10_000  # weights, past which Newton alone is slow on sparse data

log = logging.getLogger("mcopt")


def check(
    problem: Problem | Mapping[str, Problem],
    solvers: SolverLike | Iterable[SolverLike] | Mapping[str, SolverLike] | None = None,
    *,
    tol: float | None = None,
    max_time: float | None = None,
    max_iter: int | None = None,
    seed: Any = 0,
    learner: str | None = None,
) -> Report:
    """Solve a problem exactly through cvxpy and with fast solvers, and compare the answers.

    problem: a `Problem`, or the columns of a decomposition, as `estimator.problems(X, y)` gives.
    solvers: names, settings or generator functions, in a list or a dict by name. By default,
        every fast solver that can take the problem.
    tol, max_iter, seed: for those solvers, as in `solve`.
    max_time: each solver's seconds, for all the columns together. By default 30, or 3 for the
        default solvers after the first. Where cvxpy is expected to need longer (by default, more
        than 10), Newton is the reference instead, or "auto" on wide sparse data.
    learner: a name for the report.
    """
    columns = dict(problem) if isinstance(problem, Mapping) else {"": problem}
    problems = list(columns.values())
    if not problems or not all(isinstance(each, Problem) for each in problems):
        raise ValueError(f"check needs a mcopt.Problem, not {type(problem).__name__}")
    options = {
        "tol": None if tol is None else validation.positive(tol, "tol", zero=True),
        "max_iter": None if max_iter is None else validation.count(max_iter, "max_iter"),
        "seed": seed,
    }
    np.random.default_rng(seed)  # a bad seed is the caller's fault, not a solver's
    if max_time is not None:
        max_time = validation.positive(max_time, "max_time")
    learner = learner or getattr(problems[0].loss, "name", "") or "custom"
    lead, patience = _lead(problems[0]), max_time or PATIENCE
    others = patience if solvers is not None else max_time or GLANCE
    entries = [
        Entry(name, solver, patience if solver == lead else others, options)
        for name, solver in _entrants(solvers, problems[0], lead).items()
    ]
    runs, findings = Runs(learner, problems), []

    needed = min(map(likely_seconds, problems))
    exact = Entry("clarabel", _Observed(), patience, {})
    if needed <= (max_time or WORTH_TRYING) or isinstance(lead, Exact):
        # With many columns, cvxpy does those that it has time for.
        many = len(problems) > 1 and max_time is None
        runs.add(exact._replace(seconds=WORTH_TRYING) if many else exact)
    else:
        about = f"{needed:.0f} s" if needed < 120 else "minutes or more"
        findings.append(
            f"cvxpy was not run, since it would take {about} (a max_time above that runs it). "
            f"The reference is the certificate of the solver {lead.name}."
        )
    if not runs.settled() and not isinstance(lead, Exact):
        tested = next((entry for entry in entries if entry.solver == lead), None)
        spare = lead.name + " (reference)" * any(entry.name == lead.name for entry in entries)
        runs.add(tested or Entry(spare, lead, patience, {}))
    references = list(runs.outcomes)
    if solvers is None:  # should those stop short, another of our own may have finished
        references += [entry.name for entry in entries if entry.name not in references]
    for entry in entries:
        if entry.name not in runs.outcomes:
            runs.add(entry)
    if not entries:
        findings.append("No fast solver can take this problem, so there is nothing to compare.")
    names = [entry.name for entry in entries]
    return Report([tally(learner, columns, runs.outcomes, references, names, findings)])


class Entry(NamedTuple):
    """A solver, with its time for all the columns and its options for `solve`."""

    name: str
    solver: Solver
    seconds: float
    options: dict[str, Any]


@dataclass(frozen=True)
class _Observed(Exact):
    """Clarabel, keeping cvxpy's own objective at each answer."""

    objectives: list[float] = field(default_factory=list, compare=False)

    def answers(self, problem: Problem, attempts: Attempts) -> Iterator[Answer | None]:
        for answer in super().answers(problem, attempts):
            if answer is not None and math.isfinite(answer.value):
                self.objectives.append(answer.value)
            yield answer


def _lead(problem: Problem) -> Solver:
    """The fast solver that gets the most time, and stands in for cvxpy."""
    if Newton().refusal(problem) is not None:
        return Auto().choose(problem)
    wide = problem.features.is_sparse and problem.shape[0] * min(problem.features.shape) > WIDE
    return Auto() if wide else Newton()


def _entrants(solvers: Any, problem: Problem, lead: Solver) -> dict[str, Solver]:
    """The solvers under test, by distinct names."""
    if solvers is None:
        fast = [] if isinstance(lead, Exact) else [lead]
        fast += [solver for solver in FAST if solver.name != lead.name]
        return {solver.name: solver for solver in fast if solver.refusal(problem) is None}
    if isinstance(solvers, Mapping):
        return {str(name): accept(solver, problem) for name, solver in solvers.items()}
    listed = [solvers] if isinstance(solvers, str | Solver) or callable(solvers) else list(solvers)
    if not listed:
        raise ValueError("solvers is empty; leave it out to check every fast solver")
    chosen = list(dict.fromkeys(accept(solver, problem) for solver in listed))
    names = [solver.name for solver in chosen]
    return {
        name + f" #{names[:place].count(name) + 1}" * (name in names[:place]): solver
        for place, (name, solver) in enumerate(zip(names, chosen, strict=True))
    }


class Runs:
    """Each solver's outcome on each column that it had time for."""

    def __init__(self, learner: str, problems: list[Problem]) -> None:
        self.learner, self.problems = learner, problems
        self.outcomes: dict[str, list[Outcome]] = {}
        self.long = sum(map(likely_seconds, problems)) > 2

    def add(self, entry: Entry) -> None:
        """Run a solver on the columns in turn, until its time is spent."""
        if self.long:
            log.info("%s: running %s, for up to %g s", self.learner, entry.name, entry.seconds)
        outcomes, left = self.outcomes.setdefault(entry.name, []), entry.seconds
        for problem in self.problems:
            outcomes.append(_attempt(problem, entry, left))
            left -= outcomes[-1].seconds
            if left <= 0:
                break

    def settled(self) -> bool:
        """Whether some solver has been conclusive on every column."""
        counts = (sum(outcome.conclusive for outcome in run) for run in self.outcomes.values())
        return len(self.problems) in counts


def _attempt(problem: Problem, entry: Entry, seconds: float) -> Outcome:
    observed = isinstance(entry.solver, _Observed)
    solver = _Observed() if observed else entry.solver
    options: dict[str, Any] = entry.options | {"max_time": seconds}
    if options.get("max_iter") is None and not isinstance(solver, Exact):
        options["max_iter"] = solver.default_max_iter(problem)
    clock = Clock()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", LimitWarning)  # the verdict says so
            solution = solve(problem, solver, **options)
    except (ValueError, MemoryError, ChildProcessError) as error:
        if observed and type(error) is ValueError:  # the problem has no optimum
            raise
        return Outcome(error, clock.seconds())
    return Outcome(solution, solution.seconds, tuple(getattr(solver, "objectives", ())))
