"""Bounds on the weights, or a quadratic penalty, as coordinate ascent sees them: by a prox.

On text a Newton system can be neither factored nor quickly iterated, and ascent is the only way.
"""

from typing import Any

import numpy as np

from ...arrays import Floats
from ...problems import Problem
from ...problems.penalties import Penalty
from ...proofs.rounding import Enclosure
from ..linear_algebra import dot
from ..protocol import Priced
from .named import PenaltyModel


class Proximal(PenaltyModel):
    """The passes take on none of it. `penalty` is a ridge of about its size, for the damping."""

    is_named = False

    def __init__(self, problem: Problem, l2: float) -> None:
        super().__init__(problem, Penalty(0.0, l2))
        self.problem, self.ridge = problem, 0 * self.ridge
        outward = self.design.outward_map(1)[: problem.shape[1] + problem.penalized]
        self.columns = np.ravel(outward.argmax(axis=1))  # the design only permutes the penalised

    def prox(self, P: Floats, damping: Floats) -> None:
        """Overwrite P with the minimiser of the penalty plus `damping (U - P)^2 / 2`."""
        P[:, self.columns] = self._nearest(P[:, self.columns], damping[self.columns])

    def estimate(self, U: Floats, V: Floats, size: float) -> tuple[float, float]:
        """The penalty at `U`, and its share of the gap."""
        W, pull = U[:, self.columns], V[:, self.columns]
        value = self.problem.penalty.value(W)
        return value, value + self._conjugate(pull) - dot(W, pull) + self._imbalance(V)

    def _nearest(self, W: Floats, damping: Floats) -> Floats:
        raise NotImplementedError

    def _conjugate(self, pull: Floats) -> float:
        raise NotImplementedError


class ProximalQuadratic(Proximal):
    """Each step is a solve with a sparse factor, which is made again when the damping changes."""

    def __init__(self, problem: Problem) -> None:
        self.quadratic = problem.penalty.quadratic
        super().__init__(problem, self.quadratic.usual)
        self.damping: Any = None

    def _nearest(self, W: Floats, damping: Floats) -> Floats:
        if not np.array_equal(damping, self.damping):
            self.damping, self.step = damping, self.quadratic.prox(np.tile(damping, len(W)))
        return np.reshape(self.step(W.ravel()), W.shape)

    def _conjugate(self, pull: Floats) -> float:
        return float(self.quadratic.conjugate(Enclosure(pull, 0.0), 1.0))


class ProximalBounds(Proximal):
    """The L2 penalty on a box. Each step shrinks, and then clips."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem, problem.penalty.l2)
        (K, d), sides = problem.shape, problem.constraints.bounds
        self.low, self.high = (problem.inside_penalty(s[:-K].reshape(K, d), s[-K:]) for s in sides)

    def _nearest(self, W: Floats, damping: Floats) -> Floats:
        return np.asarray(np.clip(W * (damping / (damping + self.penalty.l2)), self.low, self.high))

    def _conjugate(self, pull: Floats) -> float:
        W = np.clip(pull / self.penalty.l2, self.low, self.high)
        return dot(W, pull) - self.penalty.l2 * dot(W, W) / 2

    def multipliers(self, own: Any, U: Floats) -> Any:
        """The risk's multipliers, and the prices that take up what the box cuts from their pull."""
        problem, constraints = self.problem, self.problem.constraints
        pull = problem.risk.minorant(problem.risk.repair(own, self.design.free)).pull
        V = np.r_[problem.features.adjoint(pull).ravel(), pull.sum(axis=0)] / self.penalty.l2
        (_, _, _, A, h, _), inside = constraints.rows, np.clip(V, *constraints.bounds)
        cuts = self.penalty.l2 * (V - inside)[A.indices] / A.data
        binds = (h / A.data == inside[A.indices]) & ((cuts > 0) | self._equations)
        return Priced(own, cuts * binds / np.maximum(np.bincount(A.indices, binds), 1)[A.indices])

    @property
    def _equations(self) -> Any:
        rows = self.problem.constraints.rows
        return np.arange(len(rows.h)) < sum(len(c.rows) for c in rows.cones if c.kind == "zero")


def proximal_model(problem: Problem) -> Proximal | None:
    """The model, if the problem has a quadratic penalty alone, or else L2 and bounds."""
    penalty, constraints = problem.penalty, problem.constraints
    if problem.hard:
        return None
    if getattr(penalty, "quadratic", None):
        return None if constraints else ProximalQuadratic(problem)
    if not constraints or penalty.l1 or (np.diff(constraints.rows.A.indptr) != 1).any():
        return None
    return None if constraints.see_intercept and not problem.penalized else ProximalBounds(problem)
