"""Penalties that users write in cvxpy."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import cvxpy as cp

from ...arrays import Floats
from ...proofs.parts import Penalty
from ...proofs.rounding import up
from .minimum import Minimum
from .quadratic import Quadratic
from .stated import call, read_value, shown
from .tape import Expansion, Tape, obstacle


class CustomPenalty(Penalty):
    """A function of W (with b as a last column, if it is penalised).

    If it is a strongly convex quadratic, it has that as `quadratic`, and a `conjugate`.
    """

    def __init__(self, function: Callable[..., Any], shape: tuple[int, int]) -> None:
        self.title, self.shape = getattr(function, "__name__", ""), shape
        variable = cp.Variable(shape, name="W")
        result = call(function, f"penalty(W), with W of shape {shape}, {{}}", variable)
        self.stated = stated = read_value(result, "the penalty", [variable])
        if stated.value.size != 1:
            raise ValueError(
                f"the penalty must be a scalar, but {shown(stated.value)} has shape "
                f"{stated.value.shape}"
            )
        self.minimum, self.non_negative = Minimum(stated), stated.value.is_nonneg()
        self.quadratic = Quadratic.of(self.minimum.form) if stated.value.is_quadratic() else None
        if self.quadratic is not None:
            self.l2, self.conjugate = self.quadratic.convexity, self.quadratic.conjugate

    def __getstate__(self) -> dict[str, Any]:  # a tape holds closures, and is quick to make again
        return {name: value for name, value in vars(self).items() if name != "_tape"}

    @cached_property
    def _tape(self) -> Tape | None:
        return None if obstacle(self.stated) else Tape(self.stated.value, self.stated.inputs[0])

    def knowing(self, own: Any) -> Self:
        """The penalty with its other variables held here."""
        penalty = copy.copy(self)
        penalty.minimum, penalty._tape = self.minimum.knowing(own), self._tape
        return penalty

    def expression(self, W: Any) -> Any:
        """The penalty on a cvxpy expression."""
        return self.stated.expression(W)

    def value(self, W: Floats) -> float:
        """The penalty at `W`."""
        if self.quadratic:
            return self.quadratic.value(W)
        values = Expansion(self._tape, W).value if self._tape else self.minimum.evaluate(W)[0]
        return float(values.sum())

    def upper(self, W: Floats) -> float:
        """A number above the penalty at `W`."""
        if self.quadratic or not self._tape:
            return (self.quadratic or self.minimum).upper(W)
        near = Expansion(self._tape, W)
        return float(up(near.value + near.error(0.0)).sum())

    def subgradient(self, W: Floats) -> Floats:
        """A subgradient at `W`."""
        if self.quadratic:
            return self.quadratic.gradient(W)
        return Expansion(self._tape, W).slope if self._tape else self.minimum.slopes(W)[0]
