"""Shift and scale each feature."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# A shift fills in the zeros of sparse data. This many cells take 2 GiB.
MAX_DENSE_CELLS = 2**28


@dataclass(frozen=True, eq=False)
class Scaling:
    """The map `x -> (x - centre) / spread`, feature by feature."""

    centre: NDArray[np.float64]
    spread: NDArray[np.float64]

    def __post_init__(self) -> None:
        if self.centre.shape != self.spread.shape or not (self.spread > 0).all():
            raise ValueError("a scaling needs a centre and a positive spread for each feature")

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return len(self.spread)

    @classmethod
    def fit(cls, X: Any, method: str, weights: Any = None) -> Self:
        """Measure the columns of X. A row's weight counts as that many copies of it.

        `"minmax"` maps each onto [-1, 1] and `"standard"` to mean 0 and variance 1; both map a
        constant column to 0. `"maxabs"` divides by the largest magnitude, so zeros stay zeros.
        """
        if weights is not None and not weights.all():
            X, weights = X[weights > 0], weights[weights > 0]
        if method == "maxabs":
            largest = abs(X if sparse.issparse(X) else _dense(X)).max(axis=0)
            spread = _dense(largest).ravel()
            return cls(np.zeros_like(spread), np.where(spread > 0, spread, 1.0))
        if method not in ("minmax", "standard"):
            raise ValueError(f"unknown scale {method!r}: use 'minmax', 'standard' or 'maxabs'")
        X = _dense(X)
        low, high = X.min(axis=0), X.max(axis=0)
        varies = high > low
        centre = np.where(varies, low / 2 + high / 2, low)
        spread = np.where(varies, np.maximum(high - centre, centre - low), 1.0)
        if method == "standard":
            unit = (X - centre) / spread  # Squares taken in [-1, 1] cannot overflow.
            mean = np.average(unit, 0, weights)
            deviation = np.sqrt(np.average((unit - mean) ** 2, 0, weights))
            centre, spread = centre + spread * mean, np.where(varies, spread * deviation, 1.0)
        return cls(centre, spread)

    def transform(self, X: Any) -> Any:
        """Return a scaled copy of X, sparse if X is and nothing is shifted."""
        if sparse.issparse(X) and not self.centre.any():
            X = sparse.csr_array(X, dtype=np.float64, copy=True)
            X.data /= self.spread[X.indices]
            return X
        return (_dense(X) - self.centre) / self.spread


def _dense(X: Any) -> NDArray[np.float64]:
    if sparse.issparse(X):
        if X.shape[0] * X.shape[-1] > max(MAX_DENSE_CELLS, 4 * X.nnz):
            raise ValueError(
                f"this scaling would fill in the zeros of {X.shape[0]:,} x {X.shape[1]:,} sparse "
                "data; --scale maxabs keeps them"
            )
        X = X.toarray()
    return np.asarray(X, dtype=np.float64)
