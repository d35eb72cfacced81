"""What a problem is, as plain values. Its risk and its statements are each made from these."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Ints

Intercept = Literal["free", "none", "penalized"]


class NoOptimumError(ValueError):
    """The problem is infeasible, or unbounded below."""


class UnboundedError(NoOptimumError):
    """It is unbounded below."""


@dataclass(frozen=True, eq=False, repr=False)
class Description:
    """`features`, `labels` and `weights` cover the rows with positive weight.

    `rows` holds their numbers among the `n_given` that the user passed. A label is a class's
    number, a line of K soft targets, or a K x K table of preferences.
    """

    features: Any
    rows: Ints
    n_given: int
    classes: Any
    labels: Ints
    weights: Floats
    loss: Any
    penalty: Any
    C: float
    intercept: Intercept
    cost: Floats | None
    constraints: Any
    outputs: int | None = None

    @property
    def X(self) -> Any:
        """The rows with positive weight, as a read-only array or CSR array."""
        if self.kernel is not None:
            raise ValueError(
                "this needs a matrix of features, which a kernel problem does not have; "
                "KernelMap makes one"
            )
        return self.features.matrix

    @property
    def kernel(self) -> Any:
        """The kernel with its numbers, if the map is a Gram matrix."""
        return getattr(self.features, "kernel", None)

    @property
    def binary(self) -> bool:
        """Whether two classes share one score."""
        return getattr(self.loss, "margin", None) == "binary"

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the weights."""
        return 1 if self.binary else self.outputs or len(self.classes), self.features.shape[1]

    @property
    def hard(self) -> bool:
        """Whether the margins are constraints."""
        return math.inf == self.C

    @property
    def penalized(self) -> bool:
        """Whether the intercept is inside the penalty."""
        return self.intercept == "penalized"

    @property
    def relative(self) -> bool:
        """Whether the loss is made of differences between two scores."""
        return getattr(self.loss, "margin", None) == "relative"

    @property
    def shift_invariant(self) -> bool:
        """Whether the loss is known to be blind to a common shift of the scores."""
        return self.relative or getattr(self.loss, "sum_to_zero", False)

    @property
    def certifiable(self) -> bool:
        """Whether the risk's multipliers prove a bound in closed form, with any linear prices."""
        linear = self.constraints is None or self.constraints.rows is not None
        return hasattr(self.penalty, "conjugate") and linear and not hasattr(self.loss, "minimum")

    @property
    def is_plain(self) -> bool:
        """Whether they do so alone."""
        return self.certifiable and self.constraints is None

    def inside_penalty(self, W: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
        """What the penalty applies to: W, with b as a last column if it is penalised."""
        if not self.penalized:
            return W
        joined = np.empty_like(W, shape=(len(W), W.shape[1] + 1))
        joined[:, :-1], joined[:, -1] = W, b
        return joined

    def shown(self, W: Floats) -> Floats:
        """Weights in the shape in which users get them."""
        return W

    def by_given_row(self, values: NDArray[Any], fill: float = 0) -> NDArray[Any]:
        """Spread values over the user's own row numbers, with `fill` for removed rows."""
        return spread(values, self.rows, self.n_given, fill)


def spread(values: NDArray[Any], rows: Ints, length: int, fill: float = 0) -> NDArray[Any]:
    """An array of this length, with `values` at `rows` and `fill` elsewhere."""
    if len(rows) == length:
        return values
    whole = np.full((length, *values.shape[1:]), fill, values.dtype)
    whole[rows] = values
    return whole
