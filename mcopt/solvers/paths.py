"""Solutions along a path of C."""

import math
from collections.abc import Iterable
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

from ..compiled import costs
from ..compiled.threads import in_parallel, own_threads
from ..problems import Features, Problem
from .registry import SolverLike
from .solution import Solution
from .solving import solve

# The cost of a pass. Below this Python is most of a solve, and above it Ctrl-C would wait too long.
PAIRED = 2 * costs.CALL, costs.UNINTERRUPTED / 50


def path(
    problem: Problem, Cs: Iterable[float], solver: SolverLike = "auto", **options: Any
) -> list[Solution]:
    """One solution per C, in the order given. Each starts from those of the smaller Cs.

    The options are `solve`'s, and apply to each C. A hinge's Cs are solved two at a time.
    """
    if not isinstance(Cs, Iterable):
        raise ValueError(f"Cs must be a list of values of C, not {Cs!r}")
    problems = [problem.with_C(C) for C in Cs]
    order = sorted(range(len(problems)), key=lambda place: problems[place].C)
    solved: list[tuple[float, Solution]] = []
    first = options.pop("warm_start", None)

    def next_solution(place: int) -> tuple[float, Solution]:
        C = problems[place].C
        start = _predict(solved[-2:], C) if solved else first
        return C, solve(problems[place], solver, warm_start=start, **options)

    paired = solver == "auto" and not options.get("callback") and _fills_one_core(problem)
    with own_threads() if paired else nullcontext():
        while rest := order[len(solved) :]:
            solved += in_parallel(next_solution, rest[: 1 + (paired and len(solved) > 1)])
    return [solved[order.index(place)][1] for place in range(len(problems))]


def _fills_one_core(problem: Problem) -> bool:
    """Whether a solve is mostly coordinate ascent, which leaves a core for the next C."""
    X, risk = problem.features, problem.risk
    is_hinge = hasattr(problem.loss, "power") and hasattr(risk, "table")
    if not (is_hinge and problem.is_plain and isinstance(X, Features)):
        return False
    return PAIRED[0] <= costs.subgradient_pass(X, problem.shape[0]) <= PAIRED[1]


def _predict(solved: list[tuple[float, Solution]], C: float) -> Solution:
    """Extend the last two solutions: the weights along log C, the multipliers by their growth."""
    (C0, older), (C1, last) = solved[0], solved[-1]
    a0, a1 = older.kept.multipliers, last.kept.multipliers
    if a0 is None or a1 is None or not a0.sum() or not C0 < C1 < C < math.inf:
        return last
    steps = math.log(C / C1) / math.log(C1 / C0)
    growth = math.exp(min(steps * math.log(max(a1.sum() / a0.sum(), 1.0)), math.log(C / C1)))
    return replace(
        last,
        coef=last.coef + min(steps, 1.0) * (last.coef - older.coef),
        intercept=last.intercept + min(steps, 1.0) * (last.intercept - older.intercept),
        kept=last.kept._replace(multipliers=a1 * growth),
    )
