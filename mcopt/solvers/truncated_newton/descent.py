"""The choice, at each of Newton's steps under L1, of how to minimise its model.

A sweep by columns costs far less than a Gram matrix, but alike columns need very many. So sweeps go
first, and stop at about the Gram matrix's cost. How many they took foretells the next step's.
"""

import math

import numpy as np

from ...arrays import Floats
from ...compiled import costs
from ..linear_algebra import LARGEST_FACTOR
from .by_columns import ByColumns
from .by_gram import ByGram
from .losses import Risk
from .model import Model
from .products import Products

FIRST_SWEEPS, MOST_SWEEPS = 5, 240  # an inexact step is still a descent
UNFINISHED = 4  # sweeps that were cut short are taken to need this many times more
FACTORS = 2  # that a Gram matrix typically takes


class Descent:
    """`lengths` counts the values in each column."""

    def __init__(self, X: Products) -> None:
        n, d = X.X.shape
        self.X, self.needed, self.passes = X, FIRST_SWEEPS, 0.0
        self.lengths = np.diff(X.by_column.starts).astype(int) if X.is_sparse else np.full(d, n)

    def minimise(self, model: Model, risk: Risk, reduction: float) -> tuple[Floats, Floats]:
        """The new weights, and the change in the scores."""
        X, size = self.X, len(model.weights)
        if (affordable := self._gram_in_sweeps(size, risk)) <= self.needed:
            self.passes += 1
            return ByGram(X).minimise(model, risk, reduction)
        most = int(min(affordable, MOST_SWEEPS))
        by_columns = ByColumns(X.columns, self.lengths)
        weights, change, sweeps = by_columns.minimise(model, risk, reduction, most)
        self.needed = sweeps if sweeps < most else UNFINISHED * most
        self.passes += sweeps * size / len(self.lengths) / X.K
        return weights, change

    def _gram_in_sweeps(self, size: int, risk: Risk) -> float:
        if self.X.is_sparse or size > LARGEST_FACTOR:
            return math.inf
        n = len(self.X.X)
        gram = costs.gram(size, n) / 2 + n * size + FACTORS * costs.cholesky(size)  # on two cores
        return gram / (costs.DENSE_COLUMN * n * size + risk.scores.size + costs.CALL)
