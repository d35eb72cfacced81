"""One run of the interior-point solver: when to settle an iterate, and when to give up."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...arrays import TINY
from ...conic.method import InteriorPoint
from ...problems import Problem
from ..protocol import Iterate, Run, Step, trace
from .bordered import system_for
from .joined import Joined

FINEST = 1e-15  # a relative gap below this is rounding
PATIENCE = 6  # steps past the goal, in case the checker needs a smaller gap
UNSETTLED = 1e-2  # with more of its first residuals than this, a point's gap means little


def steps(problem: Problem, run: Run) -> Iterator[Step]:
    """A step for each factorisation. Only an iterate that is asked for is settled."""
    K, d = problem.shape
    start = run.start or Iterate(np.zeros((K, d)), np.zeros(K))
    yield Step(0, 0.0, lambda: Iterate(*start[:2]), due=False)
    joined = Joined(problem)
    method, late = InteriorPoint(system_for(joined)), 0
    baseline = getattr(problem.risk, "baseline", 0.0) / joined.unit
    for count, _ in enumerate(method.steps(), 1):
        value = method.value
        size = min(abs(value), value - baseline if baseline < value else math.inf)
        gap = method.gap / max(
            size, problem.risk.resolution / joined.unit, FINEST * method.gap, TINY
        )
        met = gap <= max(run.tol, FINEST) and method.left < UNSETTLED
        trace("interior", count, gap=gap, residuals=method.left, step=method.length)
        iterate = partial(joined.iterate, method)
        yield Step(count, count, iterate, due=met or gap < math.sqrt(run.tol) / 1e3, converged=met)
        if (late := late + met) > PATIENCE:
            return
