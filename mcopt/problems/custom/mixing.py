"""Mixtures of a loss's planes that have a wanted slope. Any mixture still lies below the loss."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import nnls

from ...arrays import Floats
from ...proofs.rounding import UNIT
from .blocks import Planes


def matched(
    shifted: Callable[[Any], Planes],
    scores: Floats,
    wanted: Floats,
    radius: float,
    tolerance: float = 1e-11,
) -> Planes:
    """For each row, the mixture of tangents within `radius` whose slope is nearest to `wanted`.

    This is Wolfe's method: the tangent that best makes up what is missing lies in its direction.
    """
    first = shifted(0.0)
    mixed, heights = np.column_stack(first), first.at(scores)
    (slopes, offsets, _), kept = Planes.of(mixed), list(mixed[:, None].copy())
    K, enough = scores.shape[1], tolerance * np.abs(wanted).max()
    working = np.isfinite(offsets)
    for _ in range(4 * K + 10):
        missing = np.where(working[:, None], wanted - slopes, 0.0)
        distance = np.linalg.norm(missing, axis=1)
        working &= distance > enough
        if not working.any():
            break
        new = shifted(radius * missing / np.where(working, distance, 1.0)[:, None])
        with np.errstate(invalid="ignore"):
            gain = np.einsum("ik,ik->i", new.slopes - slopes, missing)
            above = new.at(scores) - heights
        # A plane above the loss would be a fault in a gradient that cvxpy supplied.
        working &= np.isfinite(new.offsets) & (gain > 1e-6 * distance**2)
        working &= above <= 1e-9 * (1 + np.abs(heights))
        candidates = np.column_stack(new)
        for i in np.flatnonzero(working):
            planes = np.vstack([kept[i], candidates[i]])
            shares = _nearest_in_hull(planes[:, :K] - wanted[i])
            kept[i], mixed[i], working[i] = planes[shares > 0], shares @ planes, shares[-1] > 0
    return Planes.of(mixed)


def _nearest_in_hull(points: Floats) -> Floats:
    """The shares of the points in their mixture that is nearest to the origin."""
    if not points[-1].any():  # keep it exact
        return np.eye(1, len(points), len(points) - 1).ravel()
    system = np.ones((points.shape[1] + 1, len(points)))
    system[1:] = points.T / np.abs(points).max()
    goal = np.zeros(len(system))
    goal[0] = 1.0
    shares = nnls(system, goal, maxiter=30 * len(points))[0]
    return np.asarray(shares / shares.sum())


def steered(
    planes: Planes,
    shifted: Callable[..., Planes],
    radius: float,
    costs: Floats,
    basis: Floats,
    goal: Floats,
) -> Planes:
    """Mix in a little of the planes at other scores, until the K x q `pull' basis` is `goal`.

    Scores are shifted along the basis, against what is left: with a basis of ones, by an intercept.
    """

    def miss(planes: Planes) -> Floats:
        return np.ravel(planes.slopes.T @ (costs[:, None] * basis) + goal)

    excess = left = miss(planes)
    allowed = 8 * UNIT * float(costs @ np.abs(planes.slopes).sum(axis=1))
    shifts: list[Floats] = []
    misses: list[Floats] = []
    shares = np.empty(0)
    for _ in range(4 * len(excess) + 40):
        if np.abs(left).max() <= allowed:
            break
        shift = -radius * left.reshape(goal.shape).T / np.linalg.norm(left)
        other = shifted(basis @ shift, proven=False)
        if not np.isfinite(other.offsets).all():
            radius /= 3
            continue
        if not (missed := miss(other)).any():
            return shifted(basis @ shift)
        if missed @ left > -np.linalg.norm(left) * np.linalg.norm(excess):
            radius *= 4  # to keep their shares small, the others must pull back harder
        if missed @ left < 0:
            shifts, misses = [*shifts, shift], [*misses, missed]
            sizes, size = np.linalg.norm(misses, axis=1), np.linalg.norm(excess)
            directions = np.transpose(misses) / sizes
            shares = nnls(directions, -excess / size, maxiter=30 * len(misses))[0] * size / sizes
            before, left = left, excess + shares @ np.array(misses)
            if np.linalg.norm(left) >= np.linalg.norm(before):  # only rounding is left
                break
    mixed = np.column_stack(planes)
    for shift, share in zip(shifts, shares, strict=True):
        if share > 0:
            mixed += share * np.column_stack(shifted(basis @ shift))
    return Planes.of(mixed / (1 + shares.sum()))
