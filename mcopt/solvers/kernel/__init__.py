"""Dual ascent on working sets of rows, for a named loss in a kernel's feature space.

    maximise  a . targets - conjugate(a) - trace(P' G P) / 2,   where P_i = M_i' a_i

with `sum_i P_i = 0` under a free intercept. Each round solves for some rows with the others held,
and then corrects every row's scores by one product with G. Within a round, coordinate ascent
(`ascent`) finds which multipliers are at their bounds, and Newton's method (`face`) solves for the
rest. docs/kernels.md has the method.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ...problems import Problem
from ..protocol import TABLE, Need, Run, Solver, Step
from . import method


@dataclass(frozen=True)
class WorkingSets(Solver):
    """The solver "kernel". An iteration is one working set."""

    needs = (Need("features", "kernel", "a problem without a kernel"), TABLE)

    @property
    def name(self) -> str:
        """What a solution's `solver` field says."""
        return "kernel"

    def default_max_iter(self, problem: Problem) -> int:
        """Tens of rounds are usual."""
        return 10_000

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """A step for each round."""
        return method.steps(problem, run)
