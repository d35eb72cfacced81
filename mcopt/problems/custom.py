"""Losses, penalties and constraints that users write in cvxpy."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from ..kernels.rows import Floats, Ints
from .risk import Risk


class CustomLoss:
    """A function `(scores, onehot[, row_data])` that returns one value per row."""

    def __init__(
        self,
        function: Callable[..., Any],
        row_data: Any,
        sum_to_zero: bool,
        rows: Ints,
        n_given: int,
    ) -> None:
        self.function, self.sum_to_zero = function, sum_to_zero
        self.row_data = None if row_data is None else np.asarray(row_data)[rows]

    def expression(self, scores: Any, onehot: Floats, rows: Ints | None = None) -> Any:
        """The loss of each row (or of `rows`), for a cvxpy expression of their scores."""
        if self.sum_to_zero:
            scores = scores @ (np.eye(onehot.shape[1]) - 1 / onehot.shape[1])
        if self.row_data is None:
            return self.function(scores, onehot)
        return self.function(scores, onehot, self.row_data if rows is None else self.row_data[rows])

    def risk(self, labels: Ints, n_classes: int, costs: Floats) -> Risk:
        """This loss on rows with these labels, each at its cost `C * u_i`."""
        raise NotImplementedError


class CustomPenalty:
    """A function of W (with b as a last column, if it is penalised)."""

    def __init__(self, function: Callable[..., Any], shape: tuple[int, int]) -> None:
        self.function = function

    def value(self, W: Floats) -> float:
        """The penalty at `W`."""
        return float(self.function(cp.Constant(W)).value)

    def subgradient(self, W: Floats) -> Floats:
        """A subgradient at `W`."""
        raise NotImplementedError


class SideConstraints:
    """A function `(W, b)` that returns a list of constraints."""

    def __init__(self, function: Callable[..., Any], shape: tuple[int, int]) -> None:
        self.function = function

    def hold(self, W: Floats, b: Floats) -> bool:
        """Whether the point meets them all."""
        return all(c.value() for c in self.function(cp.Constant(W), cp.Constant(b)))
