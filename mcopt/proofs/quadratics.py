"""The conjugate of a strongly convex quadratic, `q(x) = x' P x / 2 + c . x + constant`.

If no eigenvalue of P is below m, then q lies above a round bowl at any x, and so

    q*(g)  <=  g . x - q(x) + |g - P x - c|^2 / (2 m)

At the x that solves `P x = g - c` the last term is only rounding, so a rough m will do.
"""

from typing import Any

import numpy as np

from ..arrays import Floats
from .cones import ConeProgram
from .rounding import gamma, norm, total, up


def least_eigenvalue(P: Any, shift: float, pivots: Floats) -> float:
    """A number below it, from the computed pivots of `P - shift I`; or 0.

    Positive pivots are exact for a matrix that differs by rounding, in norm, of the trace.
    """
    rounding = 2 * gamma(len(pivots)) * float(P.diagonal().sum())
    return max(shift - rounding, 0.0) if (pivots > 0).all() else 0.0


def conjugate(q: ConeProgram, m: float, g: Floats, error: float, x: Floats) -> float:
    """A number above the conjugate at any point within `error` of g."""
    slop = gamma(int(np.diff(q.P.indptr).max()) + 8)
    bend, sizes = q.P @ x, np.abs(g) + np.abs(q.c) + abs(q.P) @ np.abs(x)
    value, lost = total(np.append(x * (g - q.c - bend / 2), -q.constant))
    missed = norm((g - q.c - bend)[None]) + slop * norm(sizes[None]) + error
    lost += slop * (sizes @ np.abs(x) + abs(q.constant)) + error * norm(x[None]) + missed**2 / 2 / m
    return float(up(value + up(lost, len(x))))
