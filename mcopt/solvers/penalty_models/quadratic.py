"""The model of a strongly convex quadratic penalty."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ...arrays import Floats
from ...problems import Problem
from ...problems.penalties import Penalty
from ..linear_algebra import dot
from .named import Curvature, PenaltyModel


class QuadraticModel(PenaltyModel):
    """A user's quadratic, as a ridge of about its size (for coordinate ascent) and the rest."""

    is_named = False

    def __init__(self, problem: Problem) -> None:
        self.quadratic, (K, d) = problem.penalty.quadratic, problem.shape
        super().__init__(problem, Penalty(0.0, self.quadratic.usual))
        inside = problem.inside_penalty(np.arange(K * d).reshape(K, d), K * d + np.arange(K))
        self.shape, self.outward = inside.shape, self.design.outward_map(K)[inside.ravel()]
        size = inside.size
        self.matrix = self.outward.T @ self.quadratic.program.P[:size, :size] @ self.outward
        self.excess = np.maximum(self.matrix.diagonal().reshape(K, -1) - self.ridge, 0.0)

    def _slope(self, U: Floats, linear: bool) -> Floats:
        slope = self.quadratic.gradient((self.outward @ U.ravel()).reshape(self.shape), linear)
        return np.reshape(slope.ravel() @ self.outward, U.shape) - self.ridge * U

    def gradient(self, U: Floats) -> Floats:
        """The model's gradient."""
        return np.add(super().gradient(U), self._slope(U, True), out=np.empty_like(U))

    def curvature(self, U: Floats) -> Curvature:
        """The model's Hessian."""
        diagonal = self.diagonal + self.excess
        return Curvature(diagonal, self._remainder, lambda H: np.add(H, self._dense, out=H))

    def _remainder(self, stack: Floats) -> Floats:
        return np.array([self._slope(U, False) - self.excess * U for U in stack])

    @cached_property
    def _dense(self) -> Floats:
        if len(self.quadratic.program.c) == self.outward.shape[0]:
            return np.asarray(self.matrix.toarray() - np.diag((self.ridge + self.excess).ravel()))
        units = np.eye(self.excess.size).reshape(-1, *self.excess.shape)
        return self._remainder(units).reshape(len(units), -1)

    def slope_along(self, U: Floats, direction: Floats) -> Callable[[float], float]:
        """How the model's derivative along `direction` grows from `U` to `U + t direction`."""
        ridge, bend = (
            super().slope_along(U, direction),
            dot(direction, self._slope(direction, False)),
        )
        return lambda t: ridge(t) + t * bend

    def estimate(self, U: Floats, V: Floats, size: float) -> tuple[float, float]:
        """The penalty at `U`, and about its share of the gap."""
        W = (self.outward @ U.ravel()).reshape(self.shape)
        return self.quadratic.value(W), super().estimate(U, V - self._slope(U, True), size)[1]
