"""Features whose inner products are a kernel's values, which give any learner its kernel form."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from scipy import linalg, sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ..models import KernelFeatures
from ..models.base import Array, Matrix
from ..problems import validation
from ..problems.memory import require_memory
from .base import Estimator


@dataclass(eq=False, repr=False)
class KernelMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Factor the Gram matrix of the training rows, to rounding error.

    Under the L2 penalty the optimal weights lie in the span of those rows, so a linear learner on
    these features is its kernel form exactly, on new rows too. Memory grows as rows squared.

    kernel: "rbf", "poly", "linear", or a function of two matrices that returns their Gram matrix.
    gamma ("scale", "auto" or a number), degree, coef0: as in scikit-learn's `SVC`.

    After `fit`, `basis_rows_` numbers the training rows that span the rest: one for each feature.
    """

    kernel: Any = "rbf"
    _: KW_ONLY
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Factor the Gram matrix of X's rows. y is not used."""
        X = validation.as_matrix(self._matrix(X))
        n = X.shape[0]
        require_memory(32 * n * n, f"the exact kernel map of {n:,} rows")
        whole = KernelFeatures(X, np.empty((n, 0)), self.kernel, *self._parameters(X))
        with np.errstate(over="ignore", invalid="ignore"):
            gram = whole.gram(X)
        self.basis_rows_, triangle = _factor(gram, n)
        projection = linalg.lapack.dtrtri(triangle, lower=True)[0].T
        self.predictor_ = dataclasses.replace(
            whole, basis=X[self.basis_rows_], projection=projection
        )
        self._n_features_out = len(projection)
        return self

    def transform(self, X: Any) -> Array:
        """Return the features of any rows."""
        X = self._checked(X)
        return self.predictor_.transform(X)  # type: ignore[no-any-return]

    def _parameters(self, X: Matrix) -> tuple[float, int, float]:
        if isinstance(self.gamma, str):
            scaled = validation.one_of(self.gamma, "gamma", ("scale", "auto")) == "scale"
            variance = (X * X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
            spread = variance if scaled else 1.0
            gamma = 1 / (X.shape[1] * float(spread)) if spread > 0 else 1.0
        else:
            gamma = validation.positive(self.gamma, "gamma", finite=True)
        coef0 = validation.as_floats(self.coef0, "coef0").item()
        return gamma, validation.count(self.degree, "degree"), coef0


def _factor(gram: Array, n: int) -> tuple[Array, Array]:
    """Return rows that span the others, and the Cholesky factor of their own Gram matrix."""
    if gram.shape != (n, n):
        raise ValueError(f"the kernel must return an {n} x {n} Gram matrix, not shape {gram.shape}")
    size = np.abs(gram).max()
    if not 0 < size < np.inf:
        raise ValueError("the kernel's values are all zero, or not finite: scale the features")
    factor, pivots, rank, _ = linalg.lapack.dpstrf(gram, lower=True)
    rest, tail = pivots[rank:] - 1, factor[rank:, :rank]
    unexplained = np.abs(gram[np.ix_(rest, rest)] - tail @ tail.T).max(initial=0)
    if max(unexplained, np.abs(gram - gram.T).max()) > 1e-6 * size:
        raise ValueError(
            "the kernel is not symmetric and positive semidefinite on these rows, so no features "
            "have it as their inner product"
        )
    return pivots[:rank] - 1, np.tril(factor[:rank, :rank])
