"""Kernel functions in NumPy, for prediction and for the cvxpy statements."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .base import Array, Matrix, as_matrix, in_blocks

KERNELS = ("rbf", "poly", "linear", "precomputed")
FAR = (
    1e5  # past this `gamma |x|^2`, the exponent `2 x.z - |x|^2 - |z|^2` cancels to under 10 digits
)
FEW = 128  # sparse rows that are multiplied at once
FILLED = 0.25  # the share of non-zeros past which dense rows are the faster


@dataclass(frozen=True, eq=False)
class Kernel:
    """`exp(-gamma |x - z|^2)`, `(gamma x.z + coef0)^degree`, `x.z`, or given values.

    `kernel` is a name in `KERNELS`, or a function of two matrices that returns their Gram matrix.
    """

    kernel: str | Callable[[Matrix, Matrix], Array]
    gamma: float
    degree: int
    coef0: float

    def __post_init__(self) -> None:
        if not callable(self.kernel) and not (
            isinstance(self.kernel, str) and self.kernel in KERNELS
        ):
            raise ValueError(
                f"unknown kernel {self.kernel!r}; choose from {', '.join(KERNELS)}, "
                "or pass a function"
            )

    @property
    def is_given(self) -> bool:
        """Whether the user supplies the values, in a matrix or by a function."""
        return callable(self.kernel) or is_precomputed(self.kernel)

    def against(self, basis: Matrix) -> Callable[[Matrix], Array]:
        """The function that gives m rows' values against the n rows of `basis`, as m x n."""
        if callable(function := self.kernel):
            return lambda X: _checked(function(X, basis), (X.shape[0], basis.shape[0]))
        basis = densified(basis)
        if self.kernel == "rbf":
            return _radial(basis, self.gamma)
        products = _products(basis)
        if self.kernel == "poly":
            return lambda X: _power(self.gamma * products(X) + self.coef0, self.degree)
        return products


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """The map `x -> k(x, basis) @ projection`; `basis` is dense or CSR. The rest is a `Kernel`.

    If it is `inverted`, the map is by the inverse of `projection`, an upper triangle.
    """

    basis: Matrix
    projection: Array
    kernel: str | Callable[[Matrix, Matrix], Array]
    gamma: float
    degree: int
    coef0: float
    inverted: bool = False

    def __post_init__(self) -> None:
        Kernel(self.kernel, self.gamma, self.degree, self.coef0)
        if self.basis.ndim != 2 or self.projection.shape[:-1] != self.basis.shape[:1]:
            raise ValueError("projection must be a matrix with one row for each row of the basis")

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return int(self.basis.shape[1])

    def transform(self, X: Any) -> Array:
        """Return features whose inner products with the basis rows' are the kernel's values."""
        X = as_matrix(X, self.n_features)
        gram = Kernel(self.kernel, self.gamma, self.degree, self.coef0).against(self.basis)

        def features(block: Matrix) -> Array:
            if not self.inverted:
                return np.asarray(gram(block) @ self.projection)
            from scipy.linalg import solve_triangular  # slow to import

            options = {"overwrite_b": True, "check_finite": False}
            return np.asarray(solve_triangular(self.projection, gram(block).T, "T", **options).T)

        # Blocks of several hundred rows keep the product with the projection efficient.
        return in_blocks(features, X, width=256)


def is_precomputed(kernel: Any) -> bool:
    """Whether this `kernel=` says that X holds the kernel's values."""
    return isinstance(kernel, str) and kernel == "precomputed"


def densified(X: Matrix) -> Matrix:
    """X as an array, unless it is sparse enough to be faster as it is."""
    return X.toarray() if sparse.issparse(X) and X.nnz >= FILLED * X.shape[0] * X.shape[1] else X


def dense(matrix: Matrix) -> Array:
    """Any matrix as an array of doubles."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, dtype=float)


def _checked(values: Any, shape: tuple[int, int]) -> Array:
    values = dense(values)
    if values.shape != shape:
        raise ValueError(
            f"the kernel must return a {shape[0]} x {shape[1]} Gram matrix, not {values.shape}"
        )
    if not np.isfinite(values).all():
        raise ValueError("the kernel's values are not finite")
    return values  # type: ignore[no-any-return]


def _products(basis: Matrix) -> Callable[[Matrix], Array]:
    """Two sparse factors are slow, so a few rows at a time are made dense where any has a value."""
    columns = sparse.csr_array(basis.T) if sparse.issparse(basis) else basis.T

    def of_few(X: Matrix) -> Array:
        used = np.unique(X.indices)
        return np.asarray(columns[used].T @ X[:, used].T.toarray(order="C")).T

    def products(X: Matrix) -> Array:
        if not (sparse.issparse(X) and sparse.issparse(columns)):
            return dense(X.astype(float, copy=False) @ columns)
        parts = [of_few(X[first : first + FEW]) for first in range(0, X.shape[0] or 1, FEW)]
        return parts[0] if len(parts) == 1 else np.vstack(parts)

    return products


def _power(values: Array, degree: int) -> Array:
    """By squaring, which is many times faster than NumPy's `pow`."""
    result = values
    for bit in f"{degree:b}"[1:]:
        result = result * result * values if bit == "1" else result * result
    return result


def _squares(X: Matrix) -> Array:
    return np.ravel(X.power(2).sum(axis=1) if sparse.issparse(X) else np.einsum("ij,ij->i", X, X))


def _radial(basis: Matrix, gamma: float) -> Callable[[Matrix], Array]:
    """The exponent is one product, of `[x, |x|^2, 1]` and `gamma [2 z, -1, -|z|^2]`."""
    is_sparse = sparse.issparse(basis)
    centre = 0.0 if is_sparse else np.median(basis[:: len(basis) // 16 + 1], axis=0)
    if is_sparse:
        sizes, products = gamma * _squares(basis), _products(2 * gamma * basis)
    else:
        right = np.full((len(basis), basis.shape[1] + 2), -gamma)
        sizes = gamma * _squares(near := np.subtract(basis, centre, out=right[:, :-2]))
        near *= 2 * gamma
        right[:, -1], products = -sizes, _products(right)

    def values(X: Matrix) -> Array:
        if is_sparse:
            X = sparse.csr_array(X, dtype=float)
            exponents, squares = products(X), _squares(X)
            exponents -= sizes
            exponents -= gamma * squares[:, None]
        else:
            joined = np.ones((X.shape[0], X.shape[1] + 2))
            joined[:, -2] = squares = _squares(np.subtract(dense(X), centre, out=joined[:, :-2]))
            exponents = products(joined)
        if len(far := np.flatnonzero(sizes > FAR)):  # only two far rows can be near each other
            for i in np.flatnonzero(gamma * squares > FAR / 2):
                exponents[i, far] = -gamma * _squares(basis[far] - X[np.full(len(far), i)])
        return np.exp(exponents, out=exponents)

    return values
