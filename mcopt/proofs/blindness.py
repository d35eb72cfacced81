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

MOST_STEPS = 2000  # of least squares; a chain of differences takes one for each link


def is_blind(rows: Any, moved: Ints, shift: Floats) -> bool:
    """Whether the other variables can follow a shift of these, so that only rounding is in `rows`.

    The shift's entries are about 1. If they are random, the same holds for every shift of its kind.
    """
    return bool(np.abs(unfollowed(rows, moved, shift)).max(initial=0.0) <= 2 * ROUNDING)


def unfollowed(rows: Any, moved: Ints, shift: Floats) -> Floats:
    """The least that the others can leave of such a shift, in each row and relative to its size."""
    terms = abs(rows).sum(axis=1)
    rows = sparse.csr_array(sparse.diags_array(1 / np.where(terms > 0, terms, np.inf)) @ rows)
    miss, free = rows[:, moved] @ shift, rows[:, np.delete(np.arange(rows.shape[1]), moved)]
    if free.nnz and np.abs(miss).max() > ROUNDING:
        free.data /= np.sqrt(np.bincount(free.indices, free.data**2))[free.indices]
        miss -= free @ lsqr(free, miss, atol=UNIT, btol=4 * UNIT, iter_lim=MOST_STEPS)[0]
    return np.asarray(miss)


def are_redundant(X: Any, columns: Ints, shares: Floats) -> NDArray[np.bool_]:
    """Whether each of these columns of X is exactly the others and a constant, in these shares."""
    null = shares.copy()
    null[columns] = -np.eye(len(columns))
    value, error = rounding.product(X, [null])
    return np.asarray((np.abs(value) + error <= TINY).all(axis=0))
