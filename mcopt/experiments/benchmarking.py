"""Which solver gets there first?"""

import functools
import inspect
import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ..io.atomic import PathLike
from ..problems import NotSeparableError, Problem, validation
from ..problems.losses import Hinge, Logistic
from ..solvers import Solver, solve
from ..solvers.driver import Callback
from ..solvers.registry import NAMED, SolverLike, resolve, suited
from .cells import Cell, Runner
from .measuring import Budget, Trace, arrival, gap_from, measure
from .names import describe
from .peers import PEERS, Peer
from .results import Benchmark, accuracy_column
from .watchdog import Watchdog
from .workers import thread_share

log = logging.getLogger("mcopt")

Contender = SolverLike | Peer

_LEARNERS = {
    "crammer_singer": "multiclass_svm",
    "weston_watkins": "constraint_classification",
    "hinge": "binary_svm",
}


def bench(
    problems: Problem | Iterable[Problem] | Mapping[str, Problem],
    solvers: Contender | Iterable[Contender] | Mapping[str, Contender] | None = None,
    *,
    seeds: int | Iterable[int] = 3,
    tol: float = 1e-6,
    accuracies: Iterable[float] = (1e-2, 1e-4),
    max_time: float = 10.0,
    max_iter: int | None = 10_000,
    callback: Callable[..., Any] | Mapping[str, Callable[..., Any]] | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Benchmark:
    """Time solvers to each accuracy, on the same objective, measured from a certified optimum.

    problems: one, a list, or a dict by name.
    solvers: a list, or a dict by name, of what `solve` takes and of peers: "sklearn",
        "liblinear", "rehline" or a `Peer`. By default ours, Clarabel, OSQP and installed peers.
    seeds: one for each repeat, or how many.
    tol: the gap at which a run ends. accuracies: looser gaps to report as well.
    max_time, max_iter: limits on each run. Peers count in their own ways, so have only the first.
    callback: `(coef, intercept) -> dict` of numbers for `plot`, called untimed at each checkpoint.
        It gets `problem` too if it has that parameter. Or a dict of them, by the problems' names.
    threads: the most for each solver; by default the cores, divided among the jobs.
    out: a folder in which each solver's runs are saved as they end, for a later call to reuse.
    n_jobs: solvers to run at once, through joblib. Those that share a machine disturb each other.

    Solvers run in a child process. One that fails, hangs or refuses gets a row that says so.
    """
    named = _name_problems(problems)
    contenders = _name_solvers(usual_solvers(named) if solvers is None else solvers)
    seeds = range(validation.count(seeds, "seeds")) if not isinstance(seeds, Iterable) else seeds
    seeds = [validation.count(seed, "each seed", least=0) for seed in seeds]
    if not seeds:
        raise ValueError("seeds is empty")
    tol = validation.positive(tol, "tol", finite=True)
    looser = {validation.positive(gap, "each accuracy", finite=True) for gap in accuracies}
    budget = Budget(
        sorted({tol} | {gap for gap in looser if gap > tol}, reverse=True),
        validation.positive(max_time, "max_time", finite=True),
        None if max_iter is None else validation.count(max_iter, "max_iter"),
    )
    threads = thread_share(n_jobs) if threads is None else validation.count(threads, "threads")
    callbacks = _name_callbacks(callback, named)

    runner = Runner(out, n_jobs, progress)
    optima = runner.run([Cell(_optimum, problem, (tol,)) for problem in named.values()], "optima")
    optima = [{"primal": math.inf, "dual": -math.inf} | optimum for optimum in optima]
    with Watchdog() as child:
        cells = [
            Cell(
                _runs,
                problem,
                (solver, optimum, budget, seeds, child, threads, callbacks[name]),
                None,
                who,
            )
            for (name, problem), optimum in zip(named.items(), optima, strict=True)
            for who, solver in contenders.items()
        ]
        results = iter(runner.run(cells, "solvers"))

    records, histories = [], []
    for (name, problem), optimum in zip(named.items(), optima, strict=True):
        runs = {solver: next(results) for solver in contenders}
        for result in runs.values():
            if "crashed" in result:
                result |= _failed("crashed", result["crashed"], seeds)
        traces = [trace for result in runs.values() for trace in result["traces"]]
        dual, bound = _bounds(name, optimum, traces, tol)
        for solver, result in runs.items():
            for seed, trace in zip(seeds, result["traces"], strict=True):
                records.append(
                    {"problem": name, "learner": learner_of(problem), "solver": solver}
                    | {"seed": seed, **_outcome(trace, dual, bound, budget.accuracies)}
                    | {"objective": describe(problem)}
                    | {"machine": result["machine"], "versions": result["versions"]}
                )
                histories.append(
                    [
                        {**at, "gap": gap_from(bound, at["primal"]), "optimum": bound}
                        for at in trace["history"]
                    ]
                )
    if len(counts := {record["threads"] for record in records} - {None}) > 1:
        log.warning("workers differ in their threads; threads=%d gives all the same", min(counts))
    return Benchmark(records, histories, budget.accuracies)


def learner_of(problem: Problem) -> str:
    """The name of the learner that solves this problem, or else of its loss."""
    loss = getattr(problem.loss, "name", "") or "custom"
    return "hard_" * problem.hard + _LEARNERS.get(loss, loss)


def _name_problems(problems: Any) -> dict[str, Problem]:
    if not isinstance(problems, Iterable):
        problems = [problems]
    if not isinstance(problems, Mapping):
        problems = {f"problem {place}": one for place, one in enumerate(problems, 1)}
    if not problems or not all(isinstance(one, Problem) for one in problems.values()):
        raise ValueError("bench needs a mcopt.Problem, or a list or dict of them")
    return {str(name): problem for name, problem in problems.items()}


def _name_callbacks(callback: Any, problems: Mapping[str, Problem]) -> dict[str, Any]:
    if isinstance(callback, Mapping):
        callbacks = {str(name): one for name, one in callback.items()}
        if unknown := callbacks.keys() - problems.keys():
            raise ValueError(f"callback has the name {unknown.pop()!r}, which no problem has")
    else:
        callbacks = dict.fromkeys(problems, callback)
    for one in callbacks.values():
        if one is not None and not callable(one):
            raise ValueError(f"callback must be a function (coef, intercept), not {one!r}")
    return {name: callbacks.get(name) for name in problems}


def usual_solvers(problems: Mapping[str, Problem]) -> list[str]:
    """Those of ours that suit any of the problems, two of cvxpy's, and the installed peers."""
    ours = [
        name
        for name in NAMED
        if not all(resolve(name).choose(one).refusal(one) for one in problems.values())
    ]
    kinds = {one.kernel is not None for one in problems.values()}
    peers = [name for name in PEERS if PEERS[name].installed and (name == "libsvm") in kinds]
    return [*ours, "clarabel", "osqp", *peers]


def _name_solvers(solvers: Any) -> dict[str, Solver | Peer]:
    if isinstance(solvers, str) or not isinstance(solvers, Iterable):
        solvers = [solvers]
    if isinstance(solvers, Mapping):
        named = {str(name): _resolve(solver) for name, solver in solvers.items()}
    else:
        resolved = [_resolve(solver) for solver in solvers]
        named = {solver.name: solver for solver in resolved}
        if len(named) < len(resolved):
            raise ValueError("two solvers have the same name; give a dict that names each")
    if not named:
        raise ValueError("solvers is empty")
    return named


def _resolve(solver: Any) -> Solver | Peer:
    if isinstance(solver, str):
        solver = PEERS.get(solver.lower().replace("scikit-learn", "sklearn"), solver)
    try:
        return solver if isinstance(solver, Peer) else resolve(solver)
    except ValueError as error:
        raise ValueError(f"{error}; the peers are {', '.join(PEERS)}") from None


def _optimum(problem: Problem, tol: float) -> dict[str, Any]:
    """Bounds tight enough that their own gap hardly counts against `tol`."""
    factor = 1000 if isinstance(problem.loss, Hinge | Logistic) else 10  # a custom loss is slow
    tighter = max(tol / factor, min(tol, 1e-11))
    try:
        solution = solve(problem, tol=tighter, progress=False, warn=False)
    except NotSeparableError as error:
        return {"unsolvable": str(error)}
    return {"primal": solution.primal, "dual": solution.dual}


def _runs(
    problem: Problem,
    solver: Solver | Peer,
    optimum: Mapping[str, Any],
    budget: Budget,
    seeds: Sequence[int],
    child: Watchdog,
    threads: int,
    callback: Callback | None,
) -> dict[str, Any]:
    if note := optimum.get("unsolvable") or _refusal(solver, problem):
        return _failed("refused", note, seeds)
    if "crashed" in optimum:
        note = f"the solve for the optimum: {optimum['crashed']}"
        return _failed("crashed", note, seeds) | {"retry": True}
    if callback is not None and "problem" in inspect.signature(callback).parameters:
        callback = functools.partial(callback, problem=problem)  # type: ignore[call-arg]
    with child.lock:
        traces = measure(problem, solver, optimum["dual"], budget, seeds, child, threads, callback)
    failures = {trace.get("failure") for trace in traces}
    return {"traces": traces, "retry": bool(failures & {"error", "crashed"})}


def _failed(status: str, note: str, seeds: Sequence[int]) -> dict[str, Any]:
    return {"traces": [{"history": [], "failure": status, "note": note}] * len(seeds)}


def _refusal(solver: Solver | Peer, problem: Problem) -> str | None:
    if isinstance(solver, Peer) and not solver.installed:
        return "is not installed; it comes with the extra mcopt[peers]"
    part = (solver if isinstance(solver, Peer) else suited(solver, problem)).refusal(problem)
    return part and f"cannot take {part}"


def _bounds(
    name: str, optimum: Mapping[str, Any], traces: Sequence[Trace], tol: float
) -> tuple[float, float]:
    """The best lower bound that any run proved, and the value from which to measure gaps."""
    dual = max(trace.get("dual", -math.inf) for trace in [optimum, *traces])
    points = [optimum, *(point for trace in traces for point in trace["history"])]
    primal = min(point["primal"] for point in points)
    if math.isinf(dual):
        if math.isfinite(primal):
            log.warning("%s has no certified optimum, so times are to the best value found", name)
        return dual, primal
    if (gap := gap_from(dual, primal)) > tol:
        log.warning("the optimum of %s is certified only to %.1e, so no run meets tol", name, gap)
    return dual, dual


def _outcome(
    trace: Trace, dual: float, bound: float, accuracies: Sequence[float]
) -> dict[str, Any]:
    history = sorted(trace["history"], key=lambda point: point["seconds"])  # a peer's may not be
    best: Mapping[str, Any] = min(reversed(history), key=lambda point: point["primal"], default={})
    arrivals = {gap: arrival(history, bound, gap) or {} for gap in accuracies}
    if arrivals[min(accuracies)]:
        status, note = "optimal" if math.isfinite(dual) else "unverified", None
    else:
        status, note = trace.get("failure", "limit"), trace.get("note")
    return {
        "status": status,
        "primal": best.get("primal"),
        "dual": min(dual, best["primal"]) if best else None,
        "gap": gap_from(dual, best["primal"]) if best else None,
        "seconds": trace.get("seconds"),
        "passes": best.get("passes"),
        "passes_assumed": best.get("passes_assumed", False),
        "threads": trace.get("threads"),
        **{accuracy_column(gap): point.get("seconds") for gap, point in arrivals.items()},
        "warm_up": trace.get("warm_up"),
        "note": note,
    }
