"""The penalty as Newton's method sees it: a smooth model, renewed at each outer step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..kernels.rows import Floats
from ..problems import Problem
from ..problems.penalties import Penalty
from .design import Design


class Curvature(NamedTuple):
    """The model's Hessian: a positive diagonal, plus a semidefinite remainder if there is one.

    `diagonal` has an entry per feature (the fast case), or is K x D. `remainder` maps a stack of
    K x D arrays to their products.
    """

    diagonal: Floats
    remainder: Callable[[Floats], Floats] | None = None


class Regulariser:
    """`l2 |W|^2 / 2`. A free intercept has only a proximal term, which keeps each step bounded."""

    def __init__(self, problem: Problem, rotate: bool = True) -> None:
        assert isinstance(problem.penalty, Penalty)
        self.design = Design.of(problem, rotate)
        self.ridge = problem.penalty.l2 * self.design.ridge
        self.inverse = self.design.ridge / (problem.penalty.l2 or np.inf)

    def renew(self, U: Floats, sigma: float) -> None:
        """Start an outer step at `U`, where the multipliers will take a step of `sigma`."""
        self.diagonal, self.anchor = self.ridge.copy(), np.zeros_like(U)
        if self.design.free:
            spread = self.design.energy[:-1] @ self.inverse[:-1]
            self.diagonal[-1] = 1e-3 * min(sigma, 1 / max(spread, 1e-300), 1 / sigma)
            self.anchor[:, -1] = self.diagonal[-1] * U[:, -1]

    def gradient(self, U: Floats) -> Floats:
        """The model's gradient."""
        return self.diagonal * U - self.anchor

    def curvature(self, U: Floats) -> Curvature:
        """The model's Hessian."""
        return Curvature(self.diagonal)

    def slope_along(self, U: Floats, direction: Floats) -> Callable[[float], float]:
        """How the model's derivative along `direction` grows from `U` to `U + t direction`."""
        bend = float(np.einsum("kj,kj,j->", direction, direction, self.diagonal))
        return lambda t: t * bend

    def point(self, U: Floats) -> Floats:
        """The weights to report."""
        return U

    def estimate(self, U: Floats, V: Floats) -> tuple[float, float]:
        """The penalty at `U`, and about what its conjugate at `V` takes from the bound."""
        penalty = float(np.einsum("kj,kj,j->", U, U, self.ridge)) / 2
        conjugate = float(np.einsum("kj,kj,j->", V, V, self.inverse)) / 2
        if self.design.free:  # the certificate will have to remove this imbalance
            conjugate += float(V[:, -1] @ U[:, -1] + np.abs(V[:, -1]).sum() / 4)
        return penalty, conjugate


def regulariser_for(problem: Problem) -> Regulariser:
    """The model of the problem's penalty."""
    return Regulariser(problem)
