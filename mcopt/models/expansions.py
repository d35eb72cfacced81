"""Predictors with scores `k(X, basis) @ coef.T + intercept`: the linear ones' kernel forms."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .base import Array, Matrix
from .coded import CodePredictor
from .kernel import Kernel
from .linear import LinearPredictor, RankPredictor

VALUES = 2**19  # of the kernel, made at once: few enough for the processor's cache
FEWEST_ROWS = 128  # in a block, or else reading the basis would be most of its product


@dataclass(frozen=True, eq=False, kw_only=True)
class Expansion:
    """`coef` is sparse, with a column for each support vector in `basis`. The rest is a `Kernel`.

    For a precomputed kernel, a row of `basis` is 1 at its training row's column.
    The support vectors of one kind serve the same few scores, as a class's do in all-vs-all.
    """

    basis: Matrix
    kinds: Array
    kernel: str | Callable[[Matrix, Matrix], Array]
    gamma: float
    degree: int
    coef0: float

    def _check_weights(self: Any) -> None:
        Kernel(self.kernel, self.gamma, self.degree, self.coef0)
        shape = np.shape(self.intercept) + self.basis.shape[:1]
        fits = self.basis.ndim == 2 and self.coef.shape == shape and self.kinds.shape == shape[1:]
        if not (fits and sparse.issparse(self.coef)):
            raise ValueError("coef must be sparse, a row for each intercept by the basis's rows")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    @property
    def n_features(self) -> int:
        """The number of features in a row."""
        return int(self.basis.shape[1])

    @cached_property
    def _plan(self: Any) -> tuple[Callable[[Matrix], Array], list[tuple[slice, Array, Array]], int]:
        """The kernel on the rows in use, sorted by kind; each kind's scores and dense weights."""
        used = np.unique(self.coef.indices)
        used = used[np.argsort(self.kinds[used], kind="stable")]
        ends = np.append(np.flatnonzero(np.diff(self.kinds[used])) + 1, len(used))
        coef, parts = self.coef.tocsc()[:, used], []
        for first, end in zip([0, *ends], ends if len(used) else [], strict=False):
            span = slice(coef.indptr[first], coef.indptr[end])
            scores, places = np.unique(coef.indices[span], return_inverse=True)
            weights = np.zeros((len(scores), end - first))
            columns = np.repeat(np.arange(end - first), np.diff(coef.indptr[first : end + 1]))
            weights[places, columns] = coef.data[span]
            parts.append((slice(first, end), scores, weights))
        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0)
        return kernel.against(self.basis[used] if parts else self.basis), parts, len(used)

    def _scores(self: Any, block: Matrix) -> Array:
        kernel, parts, width = self._plan
        columns = np.repeat(self.intercept[:, None], block.shape[0], axis=1)
        step = max(VALUES // max(width, 1), FEWEST_ROWS)
        for first in range(0, block.shape[0] if parts else 0, step):
            values, out = kernel(block[first : first + step]), columns[:, first : first + step]
            for support, scores, weights in parts:
                out[scores] += weights @ values[:, support].T
        return columns.T


@dataclass(frozen=True, eq=False)
class KernelPredictor(Expansion, LinearPredictor):
    """The argmax of K scores, or the sign of one."""


@dataclass(frozen=True, eq=False)
class KernelCodePredictor(Expansion, CodePredictor):
    """A decoder whose columns share their support vectors, and so their kernel values."""


@dataclass(frozen=True, eq=False)
class KernelRankPredictor(Expansion, RankPredictor):
    """Labels in order of their scores."""
