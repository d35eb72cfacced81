"""Planes of a custom loss at distant scores, whose shares cancel what rounding leaves of a pull."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from ...arrays import Floats
from ...proofs.balance import Spares
from ...proofs.rounding import gamma
from .blocks import Planes

RADII = (30.0, 30.0, 1e4)  # of the scores, in turn: beyond the kinks, but short of overflow


def within_reach(minimisers: Floats) -> Floats:
    """Scores to move from, shrunk so that the first radius still crosses the kinks.

    Near a loss's minimum it has no slope, so all of a spare's pull is the part that was asked for.
    From zero, a sum of hinges pulls on every class, and needs shares thousands of times larger.
    """
    sizes = np.abs(minimisers := np.nan_to_num(minimisers)).max(axis=1, keepdims=True)
    return np.asarray(minimisers / np.maximum(sizes / (RADII[0] / 3), 1.0))


def surrounding(
    planes_at: Callable[[Iterator[Floats]], Iterable[Planes]],
    costs: Floats,
    basis: Floats,
    pull: Floats,
    doubts: Floats,
    terms: int,
) -> Spares:
    """Spares for the nets `(P - pull)' basis`, in as many of the first classes as `pull` has.

    `planes_at` maps a series of scores for those classes to planes. Row i of `pull` is within
    `doubts[i]` of the one meant, and a sum over the rows rounds as if it had so many `terms`.
    """
    shape, lengths = (pull.shape[1], basis.shape[1]), np.abs(basis).sum(axis=1)
    size, slop = shape[0] * shape[1], gamma(terms + sum(shape))
    doubts = doubts + slop * np.abs(pull).sum(axis=1)
    found: list[tuple[Any, ...]] = []
    directions = np.vstack([np.eye(size), -np.eye(size)])
    for turn in range(2 * size + 10):
        moves = RADII[turn % len(RADII)] * directions.reshape(-1, *shape)
        for slopes, offsets, errors in planes_at(basis @ move.T for move in moves):
            masses = np.abs(slopes).sum(axis=1) + errors
            if np.isfinite(masses + offsets).all():
                net = -(costs[:, None] * slopes[:, : shape[0]] + pull).T @ basis
                error = (costs * (errors + slop * masses) + doubts) @ lengths * (1 + slop)
                offset = costs @ offsets - slop * (costs @ np.abs(offsets))
                found.append((net.ravel(), error, offset, costs @ masses * (1 + slop)))
        spares = Spares(
            *map(np.array, zip(*found or [(np.zeros(size), 0.0, 0.0, 0.0)], strict=True))
        )
        if spares.shares is not None:
            break
        directions = spares.bias[None] / (np.abs(spares.bias).max() or 1.0)
    return spares
