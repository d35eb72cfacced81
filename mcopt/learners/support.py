"""From solutions in a kernel's feature space to predictors that keep only the support vectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from .. import models
from ..models.base import Array
from ..problems.kernels.gram import Source

WITH_KERNEL: dict[type, type] = {
    models.LinearPredictor: models.KernelPredictor,
    models.CodePredictor: models.KernelCodePredictor,
    models.RankPredictor: models.KernelRankPredictor,
}


@dataclass(frozen=True, eq=False)
class Support:
    """The rows that any of some solutions give weight to, and an `Expansion`'s fields for them."""

    rows: Array
    fields: dict[str, Any]

    @classmethod
    def of(cls, source: Source, solutions: Sequence[Any]) -> "Support":
        """Copy those rows, once each."""
        used = np.zeros(source.data.shape[0], bool)
        for solution in solutions:
            used[solution.kept.rows[solution.held.any(axis=0)]] = True
        rows = np.flatnonzero(used) if used.any() else np.zeros(1, np.int64)
        kinds = np.zeros_like(rows) if source.kinds is None else source.kinds[rows]
        return cls(rows, {"basis": source.basis(rows), "kinds": kinds, **vars(source.kernel)})

    def coef(self, solution: Any) -> Any:
        """A solution's coefficients on these rows, as a sparse matrix."""
        held = solution.held
        scores, places = held.nonzero()
        starts = np.searchsorted(scores, np.arange(len(held) + 1))
        parts = held[scores, places], np.searchsorted(self.rows, solution.kept.rows[places]), starts
        return sparse.csr_array(parts, (len(held), len(self.rows)))


def made(kind: type, support: Support | None, **fields: Any) -> Any:
    """The linear predictor of this kind or, given a support, its kernel form."""
    return kind(**fields) if support is None else WITH_KERNEL[kind](**fields, **support.fields)
