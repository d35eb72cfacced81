"""The Lagrangian of any problem near a point, in cvxpy.

Its least value is often minus infinity by rounding alone, as under a norm. So stationarity is
measured by how far it falls in a proximal step. That is at most its whole fall, and so at most the
duality gap, and is zero only at a minimum.
"""

import math
import warnings
from contextlib import suppress
from typing import Any

import cvxpy as cp
import numpy as np

from ..arrays import Floats
from ..problems import Problem
from ..problems.custom import internals
from ..problems.statements import programs


class Lagrangian:
    """An equation or inequality in W and b is paid for at its price. Other constraints are kept.

    `slackness` is the sum of the sizes of those payments at the point, and `negativity` the
    relative size of the most negative price of an inequality.
    """

    def __init__(self, problem: Problem, W: Floats, b: Floats, prices: list[Any]) -> None:
        self.problem, self.point = problem, (W, b)
        self.W, self.b = cp.Variable(W.shape, value=W), cp.Variable(b.shape, value=b)
        self.payments: list[Any] = []
        self.kept, self.negativity = [self.b == 0] * (problem.intercept == "none"), 0.0
        rules = problem.constraints.expressions(self.W, self.b) if problem.constraints else []
        for rule, price in zip(rules, prices, strict=False):
            ours = all(variable is self.W or variable is self.b for variable in rule.variables())
            if not (ours and isinstance(rule, internals.Equality | internals.Inequality)):
                self.kept.append(rule)
                continue
            if isinstance(rule, internals.Inequality) and np.any(price):
                self.negativity = max(self.negativity, -np.min(price) / np.abs(price).max())
                price = np.maximum(price, 0.0)
            self.payments.append(cp.sum(cp.multiply(price, rule.expr)))
        self.kept += rules[len(prices) :]
        self.slackness = sum(abs(float(payment.value)) for payment in self.payments)

    def after_step(self, pull: Floats, size: float, with_loss: bool) -> float:
        """Its value after a step as long as suits an objective of this `size`; NaN if unknown.

        The pull is paid on the change of the scores. The loss is left out unless `with_loss`.
        """
        problem, (W, b), rules = self.problem, self.point, self.kept
        moves = [(self.W - W, W, -problem.features.adjoint(pull)), (self.b - b, b, -pull.sum(0))]
        value = programs.penalty_of(problem.penalty, self.W, self.b if problem.penalized else None)
        if with_loss:
            scores, move = problem.scores(W, b), cp.Variable(pull.shape)
            loss, more = programs.direct_loss(problem, scores + move, self.W)
            value, rules = value + problem.C * loss, rules + more
            moves.append((move, scores, pull))
        for move, start, slope in moves:
            stiffness = size / (float(np.vdot(start, start)) + 1)
            value += cp.sum(cp.multiply(slope, move)) + stiffness * cp.sum_squares(move) / 2
        step = cp.Problem(cp.Minimize(sum(self.payments, value)), rules)
        with warnings.catch_warnings(action="ignore"), suppress(cp.SolverError):
            return float(step.solve("CLARABEL", canon_backend="SCIPY"))
        return math.nan
