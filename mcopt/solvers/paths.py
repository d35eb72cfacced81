"""Solutions along a path of C."""

from collections.abc import Iterable
from typing import Any

from ..problems import Problem
from .driver import solve
from .registry import SolverLike
from .solution import Solution


def path(
    problem: Problem, Cs: Iterable[float], solver: SolverLike = "auto", **options: Any
) -> list[Solution]:
    """One solution per C, in the order given. Each starts from that of the next smaller C.

    The options are `solve`'s, and apply to each C.
    """
    problems = [problem.with_C(C) for C in Cs]
    solutions: dict[int, Solution] = {}
    start = options.pop("warm_start", None)
    for place in sorted(range(len(problems)), key=lambda place: problems[place].C):
        start = solutions[place] = solve(problems[place], solver, warm_start=start, **options)
    return [solutions[place] for place in range(len(problems))]
