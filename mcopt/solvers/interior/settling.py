"""Multipliers that meet their equations more finely, for when a plain settling proves nothing.

Three things can be in the way.

- Late in a run H is so large that the factor has lost its smallest eigenvalues. But any H serves to
  correct y, so this takes that of larger slacks.
- If optima run off to infinity, the constraints that they leave behind must have no multiplier at
  all. Those show by how far a correction moves them.
- A huge column magnifies the last digit of y. So y is refined as a sum of two doubles.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats
from ...conic.method import InteriorPoint, Point
from .joined import Joined

BLUNT = 1e-3  # of the mean slack
STEADY = 0.05  # the share by which a correction may move a multiplier that is needed
VANISHED = 1e-30  # the share of one that is not, which keeps H inside its cones
DROPPINGS, ROUNDS = 8, 4  # each round gains as many digits as one linear solve has


def finely_settled(joined: Joined, method: InteriorPoint) -> Iterator[list[Point]]:
    """Points in two parts, with ever fewer multipliers. The method's own factor is lost."""
    (v, s, y), system = method.point, method.system
    blunt = s + BLUNT * np.abs(s).sum() / method.degree * method.centre
    kept, places, tried = np.ones(len(y), bool), np.arange(len(y)), -1

    def corrected() -> Point:
        held = joined.spare((kept * y)[: len(joined.program.h)])
        with np.errstate(all="ignore"):
            system.factor(blunt, np.where(kept, y, VANISHED * y), 1.0, held)
        return method.dual_corrected(Point(v, s, kept * y), method.program.c)

    with suppress(np.linalg.LinAlgError):
        point = corrected()
        for first in len(y), joined.rows["risk"].stop, 0:  # the loss's own rows are the last to go
            for _ in range(DROPPINGS):
                swing = (point.y - y) / STEADY
                loose = (_outside(method, y + swing) | _outside(method, y - swing)) & (
                    places >= first
                )
                if not (lost := kept & (loose | _outside(method, point.y))).any():
                    break
                kept &= ~lost
                point = corrected()
            if tried != (tried := int(kept.sum())):
                yield _refined(joined, method, point, kept)


def _refined(
    joined: Joined, method: InteriorPoint, high: Point, kept: NDArray[np.bool_]
) -> list[Point]:
    zero = low = high.moved(high, -1.0)
    high = high._replace(y=kept * high.y)
    for _ in range(ROUNDS):
        step = method.dual_corrected(zero, _residual(joined, [high, low]))
        low = low.moved(step._replace(y=kept * step.y))
        whole = high.moved(low)
        high, low = whole, low.moved(high.moved(whole, -1.0))
    return [high, low]


def _residual(joined: Joined, parts: list[Point]) -> Floats:
    """The checker's. The system passes no common shift from scores to weights, so that stays."""
    dual = joined.dual_point(parts)
    if joined.is_relative:
        (S, W, b), means = dual.split(dual.r), dual.row_sums / dual.K
        S += means[:, None]
        W -= means @ dual.X
        b -= means.sum() * (joined.problem.intercept != "none")
    return np.asarray(dual.r)


def _outside(method: InteriorPoint, y: Floats) -> NDArray[np.bool_]:
    """For each row, whether y is outside its cone."""
    outside = np.zeros(len(y), bool)
    for cones in method.program.cones:
        outside[cones.rows] = ~cones.contain(y[cones.rows], dual=True)[:, None]
    return outside
