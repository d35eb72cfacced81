"""Directions in which a programme does not change. A bound loses nothing by holding them fixed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import lsqr

from ..arrays import Floats, Ints
from . import rounding
from .cones import ROUNDING
from .rounding import TINY, UNIT

STILL = 1e-10  # a variable that follows by less than this has only been moved by rounding
MOST_STEPS = 2000  # of least squares; a chain of differences takes one for each link


def is_blind(rows: Any, moved: Ints, shift: Floats) -> bool:
    """Whether the other variables can follow a shift of these, so that only rounding is in `rows`.

    The shift's entries are about 1. If they are random, the same holds for every shift of its kind.
    """
    miss, terms = unfollowed(rows, moved, shift)
    return bool((np.abs(miss) <= 2 * ROUNDING * terms).all())


def unfollowed(rows: Any, moved: Ints, shift: Floats) -> tuple[Floats, Floats]:
    """The least that the others can leave of such a shift in each row, and the terms that moved.

    Both are relative to the row's coefficients.
    """
    lengths, others = abs(rows).sum(axis=1), np.delete(np.arange(rows.shape[1]), moved)
    rows = sparse.csr_array(sparse.diags_array(1 / np.where(lengths > 0, lengths, np.inf)) @ rows)
    move, moving = np.zeros((2, rows.shape[1]))
    move[moved], moving[moved] = shift, 1.0
    if len(others) and (np.abs(miss := rows @ move) > ROUNDING * (abs(rows) @ moving)).any():
        free = rows[:, others]
        scales = np.sqrt(np.bincount(free.indices, free.data**2, len(others)) + TINY)
        free.data /= scales[free.indices]
        follow = lsqr(free, -miss, atol=UNIT, btol=4 * UNIT, iter_lim=MOST_STEPS)[0] / scales
        moving[others] = np.abs(follow) > STILL
        move[others] = follow * moving[others]
    return rows @ move, abs(rows) @ moving


def are_redundant(X: Any, columns: Ints, shares: Floats) -> NDArray[np.bool_]:
    """Whether each of these columns of X is exactly the others and a constant, in these shares."""
    null = shares.copy()
    null[columns] = -np.eye(len(columns))
    value, error = rounding.product(X, [null])
    return np.asarray((np.abs(value) + error <= TINY).all(axis=0))
