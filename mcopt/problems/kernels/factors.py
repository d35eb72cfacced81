"""Explicit features, whose inner products are a Gram matrix's values to within rounding."""

import numpy as np
from scipy import linalg

from ...arrays import EPSILON, Floats, Ints
from ...proofs.kernels import INDEFINITE, not_a_kernel

WELL_POSED = 1e-8  # the least share of the diagonal that a pivot may keep, without pivoting


def cholesky(G: Floats) -> tuple[Ints, Floats]:
    """Rows that span the others, and the features F, of which `F[rows]` is a lower triangle.

    G is overwritten. Pivoting is several times slower, so it is left for a singular G.
    """
    n, diagonal = len(G), G.diagonal().copy()
    if not 0 < diagonal.max() < np.inf:
        raise ValueError("the kernel's values are all zero, or not finite: scale the features")
    failed = linalg.lapack.dpotrf(G.T, clean=False, overwrite_a=True)[1]
    if not failed and G.diagonal().min() ** 2 > WELL_POSED * diagonal.max():
        for i in range(n):
            G[i, i + 1 :] = 0.0
        return np.arange(n), G
    np.fill_diagonal(G, diagonal)  # the upper triangle is as it was
    factor, pivots, rank, _ = linalg.lapack.dpstrf(G.T, lower=True, overwrite_a=True)
    features = np.empty((n, rank))
    features[pivots - 1] = np.tril(factor[:, :rank])
    if (
        np.abs(diagonal - np.einsum("ij,ij->i", features, features)).max()
        > INDEFINITE * diagonal.max()
    ):
        raise not_a_kernel("its Gram matrix has a negative eigenvalue")
    return pivots[:rank].astype(np.int64) - 1, features


def principal(G: Floats) -> Floats:
    """Features along G's eigenvectors. Rows that repeat get exactly the same ones."""
    _, first, copies = np.unique(G, axis=0, return_index=True, return_inverse=True)
    values, vectors = linalg.eigh(G[np.ix_(first, first)])
    kept = values > 4 * EPSILON * values[-1]
    kept[-1] = True
    return np.asarray((vectors[:, kept] * np.sqrt(np.abs(values[kept])))[copies.ravel()])
