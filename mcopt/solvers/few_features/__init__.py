"""Newton's method for a binary SVM with few features, in one compiled call.

It is the method of `solvers/newton`, for systems so small that a step takes less time than a call
from Python. At violations v the multipliers are

    a = clip(alpha + sigma cap v, 0, cap)     for the hinge, whose outer steps set alpha = a
    a = max(2 cap v, 0)                       for its square, which needs none

So the Hessian is `ridge + sigma G`, where G sums `cap x x'` over the rows that are not clipped.
From step to step, G and the pull need only the rows that have changed. It needs no ascent to start
it and no principal axes, and leaves awkward data to the general method.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Floats, Ints
from ...compiled.table import Table
from ...problems import Features, Problem
from ...problems.losses import Hinge
from ...problems.penalties import Penalty
from ..design import Design
from ..newton import Newton
from ..newton.method import FINEST_GAP, SMALL
from ..protocol import Iterate, Run, Step
from .loops import minimise

FEW = 64  # features, up to which this is about as fast as coordinate ascent, or faster
LARGEST = 2**21  # values in X, so that the call is short enough for Ctrl-C and `max_time`
AIM = 0.5  # of `tol`
MOST_STEPS = 200  # several times what ordinary data need


def suits(problem: Problem) -> bool:
    """Whether it is such an SVM."""
    X = problem.features
    return (
        problem.binary
        and isinstance(problem.loss, Hinge)
        and isinstance(X, Features)
        and X.shape[1] <= FEW
        and X.stored <= LARGEST
        and not (X.is_sparse or X.is_narrow or problem.hard)
        and isinstance(problem.penalty, Penalty)
        and not problem.penalty.l1
        and problem.cost is None
        and problem.constraints is None
    )


def improve(
    X: Any, signs: Ints, table: Table, ridge: Floats, tol: float, U: Floats, a: Floats, most: int
) -> tuple[int, float]:
    """`minimise`, to the last digit if the problem is small. Returns the steps and the passes."""
    n = int(np.count_nonzero(signs))
    aim = min(AIM * tol, FINEST_GAP if n * len(ridge) <= SMALL + n else 1.0)
    steps, visits = minimise(X, signs, table.cap, table.power, ridge, aim, most, U, a)
    return steps, visits / n


@dataclass(frozen=True)
class FewFeatures(Newton):
    """One step for all of that call; and if it is not enough, those of `Newton` from the start."""

    name = "newton"

    def refusal(self, problem: Problem) -> str | None:
        """Whatever does not suit it."""
        return None if suits(problem) else "anything but a binary SVM with few features"

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Only the general method can be watched step by step, or run out a budget."""
        iterations, passes = 0, 0.0
        if run.tol and not run.watched and run.seconds_left() > 0:
            design, table = Design.of(problem), problem.risk.table
            U, a = design.features.zeros(1), np.zeros(len(table.cap))
            if run.start is not None:
                U = design.inward(run.start.coef, run.start.intercept)
                if run.start.multipliers is not None:
                    a = problem.risk.feasible(run.start.multipliers)[0][:, 0]
            signs, ridge = 2 * table.line.astype(np.int8) - 1, problem.penalty.l2 * design.ridge
            most = min(run.max_iter, MOST_STEPS)
            iterations, passes = improve(
                design.features.packed, signs, table, ridge, run.tol, U, a, most
            )
            yield Step(iterations, passes, lambda: Iterate(*design.outward(U), a), converged=True)
        for step in super().steps(problem, run._replace(max_iter=run.max_iter - iterations)):
            yield step._replace(
                iterations=iterations + step.iterations, passes=passes + step.passes
            )
