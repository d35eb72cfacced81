"""Features whose inner products are a kernel's values, which give any learner its kernel form."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from ..compiled.threads import own_threads
from ..models import KernelFeatures
from ..models.base import Array
from ..models.kernel import is_precomputed
from ..problems import Features
from ..problems.kernels.factors import cholesky
from ..problems.kernels.reading import CACHE_SIZE, read_gram
from ..problems.memory import require_memory
from .base import Estimator


@dataclass(eq=False, repr=False)
class KernelMap(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Factor the Gram matrix of the training rows, to rounding error.

    Under the L2 penalty the optimal weights lie in the span of those rows, so a linear learner on
    these features is its kernel form exactly, on new rows too. Memory grows as rows squared,
    so for a named loss the learners' own `kernel=` is the better way.

    kernel: "rbf", "poly", "linear", "precomputed", or a function of two matrices.
    gamma ("scale", "auto" or a number), degree, coef0: as in scikit-learn's `SVC`.

    After `fit`, `basis_rows_` numbers the training rows that span the rest: one for each feature.
    """

    kernel: Any = "rbf"
    _: KW_ONLY
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        return tags

    def fit(self, X: Any, y: Any = None) -> Self:
        """Factor the Gram matrix of X's rows. y is not used."""
        self._factor(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the features of X's rows, which are the factor itself."""
        return np.array(self._factor(X))

    def transform(self, X: Any) -> Array:
        """Return the features of any rows."""
        X = self._checked(X)
        return self.predictor_.transform(X)  # type: ignore[no-any-return]

    def _factor(self, X: Any) -> Array:
        data = Features.of(self._matrix(X), borrow=True)
        n = data.shape[0]
        require_memory(32 * n * n, f"the exact kernel map of {n:,} rows")
        if self.kernel is None:
            raise ValueError("KernelMap needs a kernel")
        options = {name: getattr(self, name) for name in ("gamma", "degree", "coef0")}
        gram = read_gram(data, np.ones(n), self.kernel, cache_size=CACHE_SIZE, **options)
        with own_threads():
            values = gram.block(np.arange(n))
        rows, features = cholesky(values)
        triangle = features if np.array_equal(rows, np.arange(n)) else features[rows]
        self.predictor_ = KernelFeatures(
            gram.source.basis(rows), triangle.T, **vars(gram.kernel), inverted=True
        )
        self.basis_rows_, self._n_features_out = rows, len(rows)
        return features
