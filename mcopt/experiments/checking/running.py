"""Choose the solvers, share out the time, and collect a row for each."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...problems import Problem, validation
from ...solvers import Auto, Coordinate, Exact, Newton, Solver, Subgradient
from ...solvers.exact.rescaled import likely_seconds
from ...solvers.registry import SolverLike, accept
from .outcomes import Oracle, Outcome, attempt
from .report import Report, Section
from .tallying import tally

FAST = (Newton(), Coordinate(), Subgradient())
# Seconds, unless `max_time` is given.
PATIENCE = 30.0  # for cvxpy, the leading fast solver, and any that the user names
GLANCE = 3.0  # for the other fast solvers, and OSQP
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
        every fast solver that can take the problem, and OSQP if it can and the problem is small.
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
    options: dict[str, Any] = {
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
    tested = _entrants(solvers, problems[0], lead)
    oracle = "clarabel" + " (reference)" * (tested.get("clarabel", Exact()) != Exact())
    outcomes: dict[str, list[Outcome]] = {}
    findings, forecasts = [], list(map(likely_seconds, problems))

    def run(name: str, solver: Solver, seconds: float, **options: Any) -> None:
        """Run a solver on the columns in turn, until its time is spent."""
        if sum(forecasts) > 2:
            log.info("%s: running %s, for up to %g s", learner, name, seconds)
        outcomes[name] = []
        for column in problems:
            outcomes[name].append(outcome := attempt(column, solver, seconds, **options))
            if (seconds := seconds - outcome.seconds) <= 0:
                break

    small = (needed := min(forecasts)) <= (max_time or WORTH_TRYING)
    if small or isinstance(lead, Exact):
        # With many columns, cvxpy does those that it has time for.
        seconds = WORTH_TRYING if len(problems) > 1 and max_time is None else patience
        run(oracle, Oracle(), seconds)
    elif part := Exact().refusal(problems[0]):
        findings.append(
            f"cvxpy was not run, since it cannot take {part}. "
            f"The reference is the certificate of the solver {lead.name}."
        )
    else:
        about = f"{needed:.0f} s" if needed < 120 else "minutes or more"
        findings.append(
            f"cvxpy was not run, since it would take {about} (a max_time above that runs it). "
            f"The reference is the certificate of the solver {lead.name}."
        )
    settled = sum(outcome.conclusive for outcome in outcomes.get(oracle, [])) == len(problems)
    if not settled and not isinstance(lead, Exact):
        if name := next((name for name, solver in tested.items() if solver == lead), None):
            run(name, lead, patience, **options)
        else:
            run(lead.name + " (reference)" * (lead.name in tested), lead, patience)
    # Should those stop short, another of our own may have finished.
    references = [*outcomes, *(tested if solvers is None else [])]
    for name, solver in tested.items():
        if name not in outcomes:
            run(name, solver, patience if solver == lead else others, **options)
    if solvers is None and (osqp := Exact("osqp")).refusal(problems[0]) is None:
        if small:
            run("osqp", osqp, others, **options)
        else:
            findings.append("OSQP was not run on data this large; name it as a solver to run it.")
    if not tested:
        findings.append("No fast solver can take this problem, so there is nothing to compare.")
    section = tally(learner, columns, outcomes, references, list(tested), findings)
    return Report([_audited(section, problems[0]) if hasattr(problems[0], "audit") else section])


def _audited(section: Section, problem: Any) -> Section:
    """With the problem's own test of the code that it trusts, at the solvers' weights."""
    passed, findings = problem.audit(one.coef for row in section.rows for one in row.solutions)
    return replace(section, findings=section.findings + findings, passed=section.passed and passed)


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
