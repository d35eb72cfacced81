"""Label ranking: constraint classification on any set of preferences."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags

from ..models import RankPredictor
from ..models.base import Array
from ..problems import Problem, label_ranking, validation
from .base import Examples
from .convex import ConvexModel
from .preferences import kendall_tau, read_preferences


@dataclass(eq=False, repr=False, kw_only=True)
class LabelRanker(ConvexModel):
    """An SVM with one slack for each preference "label j above label k".

    `y` is an n x K matrix of ranks (1 best, equal for no preference, NaN for unknown) or of 0 and 1
    (relevant above irrelevant); or for each row a set of relevant labels, or a list of
    (better, worse) pairs. `predict` gives n x K ranks, in the order of `classes_`.

    labels: every label, in column order; by default a table's columns, or those in y, sorted.
    The other options are `MulticlassSVM`'s, without `class_weight` and `cost`.
    """

    labels: Any = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Kendall's tau over the pairs that y orders, averaged over the rows with any."""
        ranks = self.predict(X)
        _, above = read_preferences(y, self.classes_)
        if len(above) != len(ranks):
            raise ValueError(f"X has {len(ranks)} rows, but y has {len(above)}")
        taus = kendall_tau(above, ranks)
        weights = validation.as_weights(sample_weight, len(taus)) * ~np.isnan(taus)
        if not weights.any():
            raise ValueError("no row with positive weight has a preference to score")
        return float(np.average(np.nan_to_num(taus), weights=weights))

    def _read_y(self, y: Any, n_rows: int) -> Array:
        self.classes_, above = read_preferences(y, self.labels)
        return above

    def _problem(self, examples: Examples) -> Problem:
        return label_ranking(examples.features, examples.y, **self._problem_options(examples))

    def _predictor(self, problem: Problem) -> tuple[type, dict[str, Any]]:
        return RankPredictor, {}
