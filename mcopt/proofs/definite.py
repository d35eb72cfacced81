"""A proof that a sparse matrix is positive definite, from one factorisation in doubles.

Source: Rump, "Verification of positive definiteness", 2006.
"""

from typing import Any

import numpy as np
import qdldl
from scipy import sparse

from ..arrays import Floats, Ints
from .rounding import TINY, UNIT, gamma, gammas, up

FIRST_SHIFT = 64 * UNIT  # of a diagonal entry, for each entry in its row


def exceeds(F: Any, P: Any, gains: Floats, needs: Floats, among: Ints) -> bool:
    """Whether `F' F + P + diag(gains - needs)` is positive definite `among` these variables.

    The computed factors are exact for a matrix within `gamma |L| D |L'|` of the computed one, and
    that is within `gamma |F'| |F|` of the truth. By Gershgorin's theorem those errors lie below a
    diagonal, which is taken off beforehand.
    """
    M = F.T.tocsr() @ F + P
    diagonal = M.diagonal() + gains
    among = among[(diagonal[among] > 0) | (needs[among] > 0)]  # the rest are in no term
    if not (diagonal[among] > needs[among]).all():
        return False
    scale, F = np.zeros(len(needs)), abs(F)
    scale[among] = diagonal[among] ** -0.5
    roots = np.sqrt(gammas(np.bincount(F.indices, minlength=len(needs)) + 4))
    formed = roots * (F.T @ (F @ (roots * scale))) + gamma(4) * (abs(P) @ scale)
    # A symmetric matrix's rows up to the diagonal are also its columns down to it. Turning it
    # sorts them.
    M = (M + sparse.eye_array(len(needs), format="csr"))[among].T.tocsr()[among]
    counts, scale = np.diff(M.indptr), scale[among]
    upper = weighted(
        M, np.ones(len(among)), M.indices <= np.repeat(np.arange(len(among)), counts)
    ).T
    formed = formed[among] / scale + gamma(8) * diagonal[among] + TINY
    shift = 2 * formed + FIRST_SHIFT * counts * diagonal[among]
    for _ in range(2):  # the first shift is a guess
        upper.data[upper.indptr[1:] - 1] = (diagonal - needs)[among] - shift
        try:
            L, pivots, order = qdldl.Solver(upper, upper=True).factors()
        except RuntimeError:  # a pivot is zero
            return False
        if not (pivots > 0).all():
            return False
        L, errors = abs(sparse.csc_array(L)), formed.copy()
        roots = np.sqrt(gammas(np.bincount(L.indices, minlength=len(pivots)) + 4))
        half = pivots * ((x := roots * scale[order]) + x @ L)
        errors[order] += roots * (half + L @ half) / scale[order]
        if (up(errors, 4 * len(errors)) <= shift).all():
            return True
        shift = np.maximum(shift, 2 * errors)
    return False


def weighted(A: Any, weights: Floats, chosen: Any = True) -> Any:
    """The chosen entries of a CSR array, each times its row's weight."""
    result = A.copy()
    result.data *= np.repeat(weights, np.diff(A.indptr)) * chosen
    result.eliminate_zeros()
    return result
