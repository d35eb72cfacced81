"""The names of array types, the limits of doubles, and the index type of sparse arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats = NDArray[np.float64]
Ints = NDArray[Any]

EPSILON = 2.0**-52  # the spacing of doubles at 1
TINY, HUGE = 1e-300, 1e100  # in place of zero and infinity, where a quotient must stay finite


def with_narrow_indices(X: Any) -> Any:
    """A CSR array with 32-bit indices if they fit, as LIBLINEAR, LIBSVM and trees insist on."""
    if not sparse.issparse(X) or max(X.nnz, *X.shape) >= 2**31:
        return X
    X = sparse.csr_array(X)
    return sparse.csr_array((X.data, *sparse.safely_cast_index_arrays(X)), shape=X.shape)


def column_peaks(X: Any) -> Floats:
    """The size of the largest entry in each column of an array or a sparse array."""
    if not sparse.issparse(X):
        return np.asarray(np.maximum(X.max(axis=0), -X.min(axis=0)))
    X, peaks = X.tocsr(), np.zeros(X.shape[1])
    np.maximum.at(peaks, X.indices, np.abs(X.data))
    return peaks
