"""Explicit features, whose inner products are a Gram matrix's values to within rounding."""

import itertools
import math
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ...arrays import EPSILON, Floats, Ints
from ...models.kernel import dense
from ...proofs.kernels import INDEFINITE, not_a_kernel

WELL_POSED = 1e-8  # the least share of the diagonal that a pivot may keep, without pivoting
MOST_MONOMIALS = 2**22  # values, of all the rows that are searched for a witness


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


def spanning(gram: Any, rows: Ints) -> Any:
    """Features such that a mixture of these rows is zero in the kernel's space if it is in theirs.

    G holds only the square of a margin, and so half its digits. A named kernel has exact features.
    """
    kernel = gram.kernel
    if kernel.is_given:
        return principal(gram.block(rows))
    X = sparse.csr_array(gram.source.data.take(gram.rows[rows]).matrix, copy=True)
    if kernel.kernel == "linear":
        return X
    X.eliminate_zeros()
    used = np.unique(X.indices)
    size = len(rows) * math.comb(len(used) + kernel.degree, kernel.degree) * kernel.degree
    if kernel.kernel == "poly" and len(used) and size <= MOST_MONOMIALS:
        return _monomials(dense(X[:, used]), kernel.degree, kernel.coef0 != 0)
    return _identities(X)  # under the RBF kernel, distinct rows are independent


def _monomials(X: Floats, degree: int, lower_too: bool) -> Floats:
    """No scale of a column changes their span, and with the lower degrees no origin does."""
    X = np.column_stack([X - X[0], np.ones(len(X))]) if lower_too else X
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=0))[1])
    factors = list(itertools.combinations_with_replacement(range(X.shape[1]), degree))
    return np.asarray(X[:, factors].prod(axis=2))


def _identities(X: Any) -> Any:
    """A feature for each distinct row."""
    X.sort_indices()
    seen: dict[bytes, int] = {}
    kinds = [
        seen.setdefault(X.indices[a:b].tobytes() + X.data[a:b].tobytes(), len(seen))
        for a, b in itertools.pairwise(X.indptr)
    ]
    return sparse.eye_array(len(seen), format="csr")[kinds]


def principal(G: Floats) -> Floats:
    """Features along G's eigenvectors. Rows that repeat get exactly the same ones."""
    _, first, copies = np.unique(G, axis=0, return_index=True, return_inverse=True)
    values, vectors = linalg.eigh(G[np.ix_(first, first)])
    kept = values > 4 * EPSILON * values[-1]
    kept[-1] = True
    return np.asarray((vectors[:, kept] * np.sqrt(np.abs(values[kept])))[copies.ravel()])
