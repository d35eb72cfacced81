"""One solver's trace on one problem: its objective against time, taken in a child process."""

import numbers
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Floats
from ..compiled.threads import limit_process
from ..problems import Problem
from ..proofs.bounds import relative_gap
from ..solvers import Solver, solve
from ..solvers.clock import Clock
from ..solvers.driver import Callback, reference
from ..solvers.generator import UserSolver
from ..solvers.protocol import Run, Step
from ..solvers.registry import suited
from .peers import Peer
from .watchdog import CallError, Watchdog, heartbeat

Point = dict[str, Any]  # a record of `Solution.history`; a peer's has fewer fields, and its tol
Trace = dict[str, Any]  # history, seconds, and perhaps dual, failure and note

EFFORTS = "seconds", "passes", "iterations"
BOUNDS = "primal", "dual", "gap", "last_primal", "last_dual"
RESERVED = {*EFFORTS, *BOUNDS, "duality_gap", "passes_assumed", "optimum", "solver", "tol"}


class Budget(NamedTuple):
    """The gaps to reach, loosest first, and the limits on each run."""

    accuracies: Sequence[float]
    max_time: float
    max_iter: int | None = None


@dataclass(frozen=True)
class Sampled(Solver):
    """A first-order solver's checkpoints, which a callback then has judged off the clock.

    Judging every step would take far longer than the steps. And a user's solver does not choose
    its checkpoints, so it is not charged for them.
    """

    solver: Solver

    @property
    def name(self) -> str:
        """The solver's own."""
        return self.solver.name

    @property
    def is_builtin(self) -> bool:
        """The solver's own."""
        return self.solver.is_builtin

    def refusal(self, problem: Problem) -> str | None:
        """The solver's own."""
        return self.solver.refusal(problem)

    def default_max_iter(self, problem: Problem) -> int:
        """The solver's own."""
        return self.solver.default_max_iter(problem)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """The steps that are due, and the last."""
        unseen = None
        for step in self.solver.steps(problem, run._replace(watched=False)):
            unseen = step
            if step.due or step.iterations >= run.max_iter or run.seconds_left() <= 0:
                unseen = None
                yield step._replace(due=False)
        if unseen is not None:
            yield unseen


def gap_from(bound: float, primal: float) -> float:
    """How far `primal` can be above an optimum that is at least `bound`, relatively."""
    return relative_gap(primal, min(bound, primal))


def arrival(history: Sequence[Point], bound: float, accuracy: float) -> Point | None:
    """The first point within `accuracy` of the optimum."""
    return next((point for point in history if gap_from(bound, point["primal"]) <= accuracy), None)


def best_time(function: Callable[[], Any], repeats: int, budget: float = 0.3) -> tuple[float, Any]:
    """The least time, without compilation, of the calls that start within `budget`; a result."""
    times: list[float] = []
    while len(times) < repeats and sum(times) < budget:
        heartbeat()
        clock = Clock()
        result = function()
        times.append(clock.seconds())
    return min(times), result


def measure(
    problem: Problem,
    solver: Solver | Peer,
    bound: float,
    budget: Budget,
    seeds: Sequence[int],
    child: Watchdog,
    most_threads: int,
    callback: Callback | None,
) -> list[Trace]:
    """A trace for each seed, after a warm-up that is timed apart."""
    traces: list[Trace] = []
    patience = 1.5 * budget.max_time + 3  # the driver stops a solver that still takes steps
    warm_up = threads = None
    for seed in seeds:
        try:
            if warm_up is None:
                threads = child.call(limit_process, most_threads)
                if isinstance(solver, Peer):
                    child.hold(prepare_peer, problem, solver, 1, callback)
                    warm_up = child.run(solver.tolerances[0], 0, limit=budget.max_time)["seconds"]
                else:
                    child.hold(_prepare_solver, problem, solver, budget, callback)
                    warm_up = child.run(0, 3, limit=patience)["wall_seconds"]
            if isinstance(solver, Peer):
                trace = climb(child, solver, bound, budget, seed)
            else:
                trace = child.run(seed, budget.max_iter, limit=patience)
        except CallError as error:
            trace = {"history": [], "failure": error.status, "note": str(error)}
            if warm_up is None:  # every seed would fail the same way
                return traces + [trace] * (len(seeds) - len(traces))
        traces.append(trace | {"warm_up": warm_up, "threads": threads})
        if "failure" in trace:
            warm_up = None
    return traces


def climb(child: Watchdog, peer: Peer, bound: float, budget: Budget, seed: int = 0) -> Trace:
    """Run the peer that `child` holds at ever tighter tolerances, until it meets every accuracy.

    The first run within an accuracy has the loosest tolerance that, in hindsight, suffices. If
    none is, `seconds` is the longest run, and a lower bound on the time that the peer needs.
    """
    history: list[Point] = []
    loosest, tightest = peer.tolerances
    decades, ending = 0.0, {"note": "reached its tightest tolerance"}
    while (tol := loosest / 10**decades) >= 0.99 * tightest:
        try:
            point = child.run(tol, seed, limit=budget.max_time)
        except CallError as error:
            spent = budget.max_time if error.status == "timeout" else None
            note = f"at tolerance {tol:.0e}, {error}"
            return {"history": history, "seconds": spent, "failure": error.status, "note": note}
        history.append(point)
        gap = gap_from(bound, point["primal"])
        if not (unmet := [accuracy for accuracy in budget.accuracies if accuracy < gap]):
            return {"history": history, "seconds": point["seconds"]}
        if point["seconds"] > budget.max_time / 2:
            ending = {"note": "a tighter tolerance would be likely to pass max_time"}
            break
        if len(history) > 3 and len({earlier["primal"] for earlier in history[-4:]}) == 1:
            ending = {"note": "tighter tolerances no longer change its answer"}
            break
        decades += 0.5 if gap < 30 * max(unmet) else 1  # small steps where they may arrive
    return {"history": history, "seconds": max(point["seconds"] for point in history), **ending}


def prepare_peer(
    problem: Problem, peer: Peer, repeats: int = 1, callback: Callback | None = None
) -> Callable[[float, int], Point]:
    """In the child: a function that times the peer, and has the problem score its answer."""
    fit = peer.prepare(problem)

    def run(tol: float, seed: int) -> Point:
        with warnings.catch_warnings(action="ignore"):
            seconds, model = best_time(lambda: fit(tol, seed), repeats)
        heartbeat()
        coef, intercept, passes = peer.read(model, problem)
        primal = problem.objective(coef, intercept)
        effort = {"seconds": seconds, "passes": passes, "iterations": passes}
        values = _observed(callback, *problem.point(coef, intercept))
        return {**effort, "primal": primal, "tol": tol, **values}

    return run


def _observed(callback: Callback | None, coef: Floats, intercept: Floats) -> dict[str, float]:
    """A callback's values, as numbers to save and to plot."""
    heartbeat()
    values = None if callback is None else callback(coef, intercept)
    if not isinstance(values, Mapping | None):
        raise ValueError(f"callback must return a dict or None, not {type(values).__name__}")
    observed = {str(name): np.asarray(value)[()] for name, value in (values or {}).items()}
    for name, value in observed.items():
        if name in RESERVED:
            raise ValueError(f"history has its own {name!r}: rename the callback's value")
        if not isinstance(value, numbers.Real | np.bool_):
            raise ValueError(f"the callback's {name!r} must be one number, to be plotted")
    return {name: float(value) for name, value in observed.items()}


def _prepare_solver(
    problem: Problem, solver: Solver, budget: Budget, callback: Callback | None
) -> Callable[[int, int | None], Trace]:
    if isinstance(solver, UserSolver):
        reference(problem)  # the driver will want it, and it must not look like a hang
    if suited(solver, problem).default_tol(problem) >= 1e-2:
        solver = Sampled(suited(solver, problem))
    tol = min(budget.accuracies)

    def run(seed: int, max_iter: int | None) -> Trace:
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            solution = solve(
                problem,
                solver,
                tol=tol,
                max_time=budget.max_time,
                max_iter=max_iter,
                seed=seed,
                callback=partial(_observed, callback),
                progress=False,
            )
        notes = {"max_time": "hit max_time", "max_iter": "hit max_iter", "finished": "ended"}
        return {
            "history": [
                {name: np.asarray(value).item() for name, value in point.items()}
                | {"solver": solution.solver}
                for point in solution.history
            ],
            "seconds": solution.seconds,
            "wall_seconds": time.perf_counter() - start,
            "dual": solution.dual,
            "note": notes.get(solution.stopped),
        }

    return run
