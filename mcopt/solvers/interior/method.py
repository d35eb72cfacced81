"""One run of the interior-point solver: when to settle an iterate, and when to give up."""

import math
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from ...arrays import TINY
from ...conic.method import InteriorPoint
from ...problems import Features, Problem
from ..certifying.weights import uncentred
from ..outliers import OUTLYING, row_lengths
from ..protocol import Iterate, Priced, Run, Step, trace
from .bordered import system_for
from .joined import ConeProof, Joined
from .settling import finely_settled

FINEST = 1e-15  # a relative gap below this is rounding
# A failed proof is settled finely, at the price of many steps, once the relative gap is below the
# first of these, or below the second if there are no more steps to take.
LATE, LAST = 1e-6, 1e-3
PATIENCE = 6  # steps past the goal, in case the checker needs a smaller gap
UNSETTLED = 1e-2  # with more of its first residuals than this, a point's gap means little


def steps(problem: Problem, run: Run) -> Iterator[Step]:
    """A step for each factorisation. Only an iterate that is asked for is settled."""
    K, d = problem.shape
    start = run.start or Iterate(np.zeros((K, d)), np.zeros(K))
    yield Step(0, 0.0, lambda: Iterate(*start[:2]), due=False)
    joined, count = Joined(problem), 0
    for scale in _scales(problem.features):
        count = yield from _run(joined, InteriorPoint(system_for(joined, scale)), run.tol, count)


def _scales(features: Features) -> list[float]:
    """How wide to make each start. One narrower than the solution makes the steps collapse.

    But a wide one rounds more. An outlier's scores are usually as large as it is, whereas a whole
    column of large values usually gets a small weight.
    """
    longest = float(features.norms.max())
    if row_lengths(features).max() > 1:
        return [longest, 1.0]
    return [1.0, longest] if longest > OUTLYING else [1.0]


def _run(
    joined: Joined, method: InteriorPoint, tol: float, count: int
) -> Generator[Step, None, int]:
    """Steps from one start. They count on from `count`, which is returned."""
    risk, times_met = joined.problem.risk, 0
    baseline = getattr(risk, "baseline", 0.0) / joined.unit
    for _ in method.steps():
        count += 1
        value = method.value
        size = min(abs(value), value - baseline if baseline < value else math.inf)
        gap = method.gap / max(size, risk.resolution / joined.unit, FINEST * method.gap, TINY)
        met = gap <= max(tol, FINEST) and method.left < UNSETTLED
        trace("interior", count, gap=gap, residuals=method.left, step=method.length)
        iterate = partial(_iterate, joined, method, LATE)
        yield Step(count, count, iterate, due=met or gap < math.sqrt(tol) / 1e3, converged=met)
        if (times_met := times_met + met) > PATIENCE:
            break
    if LATE * abs(method.value) <= method.gap < LAST * abs(method.value):
        yield Step(count, count, partial(_iterate, joined, method, LAST), due=True)
    return count


def _iterate(joined: Joined, method: InteriorPoint, late: float) -> Iterate:
    """The point for the driver. Multipliers go in the risk's own form where that is a proof."""
    problem, point = joined.problem, method.settled()
    proof, named = ConeProof(joined, point.v, [point], method.gap), hasattr(problem.risk, "table")
    W, b = uncentred(*joined.split(point.v)[1:], joined.centre)
    if problem.is_plain and named:
        return Iterate(W, b, proof.multipliers)
    if proof.bound == -np.inf and method.gap < late * abs(method.value):
        finer = (
            ConeProof(joined, point.v, parts, method.gap)
            for parts in finely_settled(joined, method)
        )
        proof = next((other for other in finer if other.bound > -np.inf), proof)
        with suppress(np.linalg.LinAlgError):
            method.factor()
    if proof.bound == -np.inf and problem.certifiable and named:
        return Iterate(W, b, Priced(proof.multipliers, proof.row_prices))
    return Iterate(W, b, proof)
