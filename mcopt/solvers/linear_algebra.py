"""What the second-order methods share: symmetric systems, and a line search."""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
from scipy.linalg import blas, lapack

from .. import deadline
from ..arrays import Floats

Solve = Callable[[Floats], Floats]
Method = Literal["weights", "pairs", "iterative"]

LARGEST_FACTOR = 6000  # 288 MB, and under a second, so that Ctrl-C is prompt
DAMPINGS = (0.0, 1e-13, 1e-10, 1e-6, 1.0)  # added to the diagonal, relatively, until it factors
MOST_PRODUCTS = 400  # in one run of conjugate gradients; an inexact step is still a descent
FLAT = 0.2  # the line search ends where the slope has fallen to this share: the Wolfe condition
SAFEGUARD = 0.2, 0.9  # a secant step keeps within these shares of its bracket
MOST_TRIALS = 60  # halvings that would exhaust a double


def dot(A: Floats, B: Floats) -> float:
    """The inner product of two arrays of one shape."""
    if A.strides == B.strides:
        return float(np.vdot(A.ravel("K"), B.ravel("K")))
    return float(np.einsum("ij,ij->", A, B))


def column_dots(A: Floats, B: Floats) -> Floats:
    """The inner product of each column with its fellow, as a double."""
    return np.einsum("ik,ik->k", A, B).astype(np.float64)  # type: ignore[no-any-return]


def method_costs(
    iterative: float, weights: tuple[float, float] | None, pairs: tuple[float, float] | None = None
) -> dict[Method, float]:
    """The ways to solve a Newton system, with their costs. A factor is given as `(size, cost)`."""
    factors: dict[Method, tuple[float, float] | None] = {"weights": weights, "pairs": pairs}
    fitting = {name: way[1] for name, way in factors.items() if way and way[0] <= LARGEST_FACTOR}
    return {"iterative": iterative, **fitting}


def cholesky(build: Callable[[], Floats]) -> Solve:
    """Factor a matrix given by its upper triangle, with more damping if rounding demands it."""
    for damping in DAMPINGS:
        H = build()
        deadline.check()
        if damping:
            H.ravel()[:: len(H) + 1] *= 1 + damping
        factor, failed = lapack.dpotrf(H.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            break
    halfway = partial(blas.dtrsv, factor, lower=True)  # dpotrs is for matrices
    return lambda b: halfway(halfway(b), trans=1)


def conjugate_gradients(times: Solve, b: Floats, precondition: Solve, reduction: float) -> Floats:
    """Solve `times(x) = b`, until the residual's preconditioned square falls by `reduction`."""
    x, r = np.zeros_like(b), b.copy("K")
    p, size, enough = x.copy("K"), math.inf, 0.0
    for _ in range(MOST_PRODUCTS):
        deadline.check()
        z = precondition(r)
        last, size = size, dot(r, z)
        if size <= enough:
            break
        p *= size / last
        p += z
        enough = enough or reduction * size
        product = times(p)
        if not (curvature := dot(p, product)) > 0:  # only rounding is left
            break
        x += size / curvature * p
        product *= size / curvature
        r -= product
    return x


def line_search(derivative: Callable[[float], float], decrease: float) -> float:
    """A step of at most 1 where the derivative, which rises from `-decrease`, is near zero."""
    low, at_low, high, at_high, t = 0.0, -decrease, math.inf, 0.0, 1.0
    least, most = SAFEGUARD
    for trial in range(MOST_TRIALS):
        deadline.check()
        value = derivative(t)
        if abs(value) <= FLAT * decrease or (value < 0 and high == math.inf):
            return t
        if value < 0:
            low, at_low = t, value
        else:
            high, at_high = t, value
        if low > most * high:
            break
        # After two secant steps the derivative is far from straight, so at least halve.
        share = min(max(at_low / (at_low - at_high), least), most if trial < 2 else 0.5)
        t = low + (high - low) * share
    return low
