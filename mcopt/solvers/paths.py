"""Solutions along a path of C."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..problems import Problem
from .registry import SolverLike
from .solution import Solution
from .solving import solve


def path(
    problem: Problem, Cs: Iterable[float], solver: SolverLike = "auto", **options: Any
) -> list[Solution]:
    """One solution per C, in the order given. Each starts from those of the smaller Cs.

    The options are `solve`'s, and apply to each C.
    """
    if not isinstance(Cs, Iterable):
        raise ValueError(f"Cs must be a list of values of C, not {Cs!r}")
    problems = [problem.with_C(C) for C in Cs]
    solutions: dict[int, Solution] = {}
    solved: list[tuple[float, Solution]] = []
    start = options.pop("warm_start", None)
    for place in sorted(range(len(problems)), key=lambda place: problems[place].C):
        if solved:
            start = _predict(solved[-2:], problems[place].C)
        solutions[place] = solve(problems[place], solver, warm_start=start, **options)
        solved.append((problems[place].C, solutions[place]))
    return [solutions[place] for place in range(len(problems))]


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
