"""Upper bounds on `l1 sum(magnitudes) + l2 |W|^2 / 2`, and on its conjugate.

The magnitudes are those of W's entries, of its columns, or its singular values. The conjugate is
`|(magnitudes - l1)+|^2 / (2 l2)`, or with l2 = 0 the constraint that none exceeds l1. Moving V by r
in the Frobenius norm moves its vector of magnitudes by at most r.
"""

import math

import numpy as np

from ..arrays import Floats
from .rounding import Enclosure, gamma, norm, norms, total, up


def magnitudes(W: Floats, over: str) -> Floats:
    """Upper bounds on the magnitudes."""
    if over == "entries":
        return np.abs(W).ravel("K")
    if over == "columns":
        return up(norms(W, axis=0))  # type: ignore[no-any-return]
    # Nothing is assumed of the factors: they may be neither orthonormal nor exact.
    left, values, right = np.linalg.svd(W, full_matrices=False)
    residual = norm(W - (left * values) @ right)
    residual += gamma(len(values) + 1) * norm(left * values) * norm(right)
    stretch = _largest_stretch(left) * _largest_stretch(right.T)
    return up(stretch * np.abs(values) + residual, 4)  # type: ignore[no-any-return]


def _largest_stretch(Q: Floats) -> float:
    """A bound on the spectral norm of a matrix whose columns are nearly orthonormal."""
    defect = norm(Q.T @ Q - np.eye(Q.shape[1])) + gamma(len(Q)) * norm(Q) ** 2
    return float(up(math.sqrt(1 + up(defect))))


def penalty(W: Floats, l1: float, l2: float, over: str) -> float:
    """A number above the penalty."""
    linear = l1 * sum(total(magnitudes(W, over))) if l1 else 0.0
    return float(up(linear + (l2 * np.square(norm(W)) / 2 if l2 else 0.0), 4))


def radius(V: Enclosure) -> float:
    """Its error in the Frobenius norm."""
    return norm(V.error[None]) if isinstance(V.error, np.ndarray) else float(V.error)


def dual_norm(V: Enclosure, over: str) -> float:
    """A number above the largest magnitude of any enclosed V."""
    if not isinstance(V.error, np.ndarray):
        return float(up(magnitudes(V.value, over).max() + V.error))
    columns = np.abs(V.value).max(axis=0) if over == "entries" else norms(V.value, axis=0)
    if over != "spectrum":
        return float(up(columns + V.error).max())
    # The squared spectral norm is subadditive over columns, so small ones add only their squares.
    small = columns**2 < V.error * columns.max()
    rest = Enclosure(V.value * ~small, norm(V.error[None] * ~small))
    return float(up(math.hypot(dual_norm(rest, over), norm((columns + V.error)[None] * small))))


def conjugate(V: Enclosure, t: float, l1: float, l2: float, over: str) -> float:
    """A number above the conjugate at t times any enclosed V."""
    if not l2:
        return 0.0 if up(t * dual_norm(V, over)) <= l1 else math.inf
    if isinstance(V.error, np.ndarray) and not l1:  # a huge column has the error, and little pull
        distance = t * norm(up(norms(V.value, axis=0) + V.error)[None])
        return float(up(distance / l2 * distance / 2, 8))
    if l1:
        excess = norm(np.maximum(up(t * magnitudes(V.value, over)) - l1, 0.0)[None])
    else:
        excess = t * norm(V.value)
    distance = excess + t * radius(V)
    return float(up(distance / l2 * distance / 2, 8))
