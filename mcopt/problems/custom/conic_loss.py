"""A loss that the tape cannot take, evaluated through its cone form."""

import copy
import math
from functools import cached_property
from typing import Any, Self

import cvxpy as cp
import numpy as np

from ...arrays import Floats, Ints
from ...proofs.parts import Risk
from ...proofs.rounding import UNIT, Enclosure, up
from ..description import Description
from . import internals
from .minimum import Minimum
from .stated import Stated


class ConicLoss:
    """It has variables or constraints of its own, sees the weights, or has an atom with no rule.

    Its function was called on all the rows at once, so they may share a variable.
    """

    def __init__(
        self, title: str, stated: Stated, sum_to_zero: bool, cause: str, problem: Description
    ) -> None:
        self.title, self.stated, self.sum_to_zero, self.cause = title, stated, sum_to_zero, cause
        self.minimum = _LossMinimum(stated, problem.weights)
        self.sees_weights = len(stated.inputs) > 1
        if self.sees_weights:
            self.shape = stated.inputs[1].shape

    def risk(self, problem: Description) -> "ConicRisk":
        """This loss on the problem's rows."""
        return ConicRisk(self, problem.C, problem.weights)

    def expression(self, scores: Any, *coef: Any) -> Any:
        """The loss of each row, for cvxpy expressions of their scores and of the weights."""
        return self.stated.expression(scores, *coef)


class _LossMinimum(Minimum):
    def restated(self) -> tuple[Any, list[Any], list[Any]]:
        """Name what depends on the weights alone, so that rows do not each hold a copy of it."""
        stated, n = self.stated, self.stated.inputs[0].shape[0]
        shared = [variable for variable in stated.own if variable.size % n]
        nodes = _narrowest(stated) if len(stated.inputs) > 1 else []
        names = [cp.Variable(node.shape) for node in nodes]
        table, links = {}, []
        for node, name in zip(nodes, names, strict=True):
            table[id(node)] = internals.nonneg_wrap(name) if node.is_nonneg() else name
            links.append(node <= name)
        copies = stated.replaced(table) if nodes else None
        if copies is None or not all(part.is_dcp() for part in (copies[0], *copies[1])):
            return stated.value, stated.constraints, shared
        return copies[0], copies[1] + links, shared + names


def _narrowest(stated: Stated) -> list[Any]:
    """The convex nodes with the fewest entries through which the rows see the weights' atoms."""
    cuts: dict[int, list[Any] | None] = {}  # None if a node depends on more than the weights
    outermost: dict[int, Any] = {}
    for node in stated.nodes:
        below = [cuts[id(argument)] for argument in node.args]
        found = {id(cut): cut for part in below for cut in part or []}
        foreign = isinstance(node, cp.Variable) and node is not stated.inputs[1]
        if foreign or any(part is None for part in below) or not isinstance(node, cp.Expression):
            cuts[id(node)], outermost = None, outermost | found
        elif node.is_affine() or not node.is_convex():
            cuts[id(node)] = list(found.values())
        else:
            width = sum(cut.size for cut in found.values()) or math.inf
            cuts[id(node)] = [node] if node.size <= width else list(found.values())
    return list(outermost.values())


class ConicRisk(Risk):
    """`C sum_i u_i loss_i`, at the weights that it is `seeing`."""

    def __init__(self, loss: ConicLoss, C: float, weights: Floats) -> None:
        self.loss, self.minimum, self.C, self.weights = loss, loss.minimum, C, weights
        self.floor = 0.0 if loss.stated.value.is_nonneg() else -math.inf
        self.seen: tuple[Floats, ...] = ()

    def seeing(self, W: Floats) -> Self:
        """The risk at these weights."""
        risk = copy.copy(self)
        risk.seen = (W,) * self.loss.sees_weights
        return risk

    def knowing(self, own: Any) -> Self:
        """The risk with its other variables held here."""
        risk = copy.copy(self)
        risk.minimum = self.minimum.knowing(own)
        return risk

    def losses(self, scores: Floats) -> Floats:
        """Each row's loss, unweighted."""
        return self.minimum.evaluate(scores, *self.seen)[0]

    def upper(self, scores: Enclosure) -> float:
        """A number above the risk of all the enclosed scores."""
        return float(up(self.C * self.minimum.upper(scores.value, *self.seen, error=scores.error)))

    def slopes(self, scores: Floats, rows: Ints | None = None) -> Floats:
        """A subgradient of each row's unweighted loss. It takes the scores of all the rows."""
        return self.minimum.slopes(scores, *self.seen)[0] / self.weights[:, None]

    def weight_slope(self, scores: Floats) -> Any:
        """The rest of that subgradient of the risk: what the loss's view of the weights adds."""
        return self.C * sum(self.minimum.slopes(scores, *self.seen)[1:])

    @cached_property
    def resolution(self) -> float:  # type: ignore[override]
        """The rounding of its cone form at scores of about one."""
        program = self.minimum.form.program
        return 64 * UNIT * self.C * float(np.abs(program.c).sum() + abs(program.constant))
