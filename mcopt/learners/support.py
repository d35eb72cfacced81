"""From solutions in a kernel's feature space to predictors that keep only the support vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from .. import models
from ..models.base import Array
from ..models.expansions import Expansion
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
            for line in solution.held:
                used[solution.kept.rows[line != 0]] = True
        rows = np.flatnonzero(used) if used.any() else np.zeros(1, np.int64)
        kinds = np.zeros_like(rows) if source.kinds is None else source.kinds[rows]
        return cls(rows, {"basis": source.basis(rows), "kinds": kinds, **vars(source.kernel)})

    @classmethod
    def held_by(cls, predictor: Any, rows: Array) -> "Support":
        """That of a kernel predictor, whose basis is these rows."""
        return cls(rows, {one.name: getattr(predictor, one.name) for one in fields(Expansion)})

    def coef(self, solution: Any) -> Any:
        """A solution's coefficients on these rows, as a sparse matrix."""
        return self.stacked([(solution.kept.rows, line) for line in solution.held])

    def stacked(self, lines: Sequence[tuple[Array, Array]]) -> Any:
        """A sparse matrix on these rows, from each line's own rows and its coefficients on them."""
        rows, values = map(np.concatenate, zip(*lines, strict=True))
        places, ends = np.flatnonzero(values != 0), np.cumsum([0, *(len(own) for own, _ in lines)])
        ranks = np.zeros(self.rows[-1] + 1, np.int64)
        ranks[self.rows] = np.arange(len(self.rows))
        parts = values[places], ranks[rows[places]], places.searchsorted(ends)
        return sparse.csr_array(parts, (len(lines), len(self.rows)))


def made(kind: type, support: Support | None, **own: Any) -> Any:
    """The linear predictor of this kind or, given a support, its kernel form."""
    return kind(**own) if support is None else WITH_KERNEL[kind](**own, **support.fields)
