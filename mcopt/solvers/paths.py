"""Solutions along a path of C."""

import math
from collections.abc import Iterable
from dataclasses import replace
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
    start, solved = options.pop("warm_start", None), []
    for place in sorted(range(len(problems)), key=lambda place: problems[place].C):
        if solved:
            start = _predict(solved[-2:], problems[place].C)
        solutions[place] = solve(problems[place], solver, warm_start=start, **options)
        solved.append((problems[place].C, solutions[place]))
    return [solutions[place] for place in range(len(problems))]


P = dict(mode=2, u=1.0)


def _predict(solved: list[tuple[float, Solution]], C: float) -> Solution:
    """Extend the last two solutions. Multipliers are piecewise linear in C."""
    (C0, older), (C1, last) = solved[0], solved[-1]
    a0, a1 = older.kept.multipliers, last.kept.multipliers
    if a0 is None or a1 is None or not C0 < C1 < C < math.inf or not P["mode"]:
        return last
    ahead = min(math.log(C / C1) / math.log(C1 / C0), 1.0) * P["u"]
    if P["mode"] == 1:
        a = a1 + (a1 - a0) * ((C - C1) / (C1 - C0))
    else:
        a = a1 * min((a1.sum() / a0.sum()) ** (math.log(C / C1) / math.log(C1 / C0)), C / C1) if P["mode"]==2 else a1 * (C / C1)
    return replace(
        last,
        coef=last.coef + ahead * (last.coef - older.coef),
        intercept=last.intercept + ahead * (last.intercept - older.intercept),
        kept=last.kept._replace(multipliers=a),
    )
