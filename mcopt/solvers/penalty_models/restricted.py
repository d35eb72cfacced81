"""The model of linear side constraints."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import TINY, Floats, Ints
from ...compiled.compiler import bare_kernel
from ...problems import Problem
from ..protocol import Priced
from .named import Curvature, PenaltyModel

FIRMNESS = 10  # a constraint's step, over that of one row of the data with a like effect
FADING = 0.1  # at each Newton step, of the stiffness of a row that no longer binds


class Restricted:
    """A model under `A U <= h`, or `=`, by the method of multipliers. It adds

        max over prices p of   p . (A U - h) - |p - prices|^2 / (2 steps)

    which is smooth. Its maximiser is the next prices, so a constraint acts as one more hard row.
    """

    is_named = False

    def __init__(self, model: PenaltyModel, problem: Problem) -> None:
        self.model, rows, K = model, problem.constraints.rows, problem.shape[0]
        self.A, self.h = sparse.csr_array(rows.A @ model.design.outward_map(K)), rows.h
        self.A.eliminate_zeros()
        self.At, self.squares = self.A.T.tocsr(), self.A.power(2).T.tocsr()
        self.least = np.zeros(len(self.h))
        for cones in rows.cones:
            self.least[cones.rows] = -np.inf if cones.kind == "zero" else 0.0
        energy = model.design.energy
        inverse = np.tile(1 / np.where(energy > 0, energy, energy.max() or 1.0), K)
        lengths = inverse @ self.squares
        self.units = FIRMNESS * len(problem.rows) / K / np.where(lengths > 0, lengths, np.inf)
        self.is_bound = np.diff(self.A.indptr) <= 1
        self.last, self.steps, self.contact = np.zeros((3, len(self.h)))
        self.unpriced = 0.0  # the gap's share before the first step; ascent leaves the rows out

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    def _violations(self, U: Floats) -> Floats:
        return np.asarray(self.A @ U.ravel() - self.h)

    def prices(self, U: Floats) -> Floats:
        """The maximiser."""
        return np.maximum(self.last + self.steps * self._violations(U), self.least)

    def start(self, V: Floats, sigma: float) -> None:
        """Begin with no prices."""
        self.model.start(V, sigma)
        self.unpriced = math.inf

    def renew(self, U: Floats, sigma: float) -> None:
        """Take the step on the prices, and stiffen."""
        self.model.renew(U, sigma)
        self.last, self.steps, self.unpriced = self.prices(U), sigma * self.units, 0.0

    def gradient(self, U: Floats) -> Floats:
        """The model's gradient."""
        push = (self.At @ self.prices(U)).reshape(U.shape)
        return np.asarray(np.add(self.model.gradient(U), push, out=np.empty_like(U)))

    def curvature(self, U: Floats) -> Curvature:
        """About the model's Hessian. A bound on one weight adds only to its diagonal.

        A row that is slack, but has lately bound or been run into, keeps a share of its stiffness.
        Or else the next step would run into it again, and be cut very short.
        """
        self.contact = np.maximum(self.prices(U) > self.least, FADING * self.contact)
        weights, below = self.steps * self.contact, self.model.curvature(U)
        diagonal = below.diagonal + (self.squares @ weights).reshape(U.shape)
        if not (wide := weights * ~self.is_bound).any():
            return below._replace(diagonal=diagonal)
        A, own = self.A, self.squares @ wide

        def remainder(stack: Floats) -> Floats:
            flat = stack.reshape(len(stack), -1)
            products = np.reshape((self.At @ (wide * (A @ flat.T).T).T).T - own * flat, stack.shape)
            return products + (below.remainder(stack) if below.remainder else 0.0)

        def add(H: Floats) -> None:
            if A.nnz > A.shape[0] * A.shape[1] / 4:
                H += (B := A[wide > 0].toarray()).T @ (B * wide[wide > 0, None])
            else:
                _add_squares(A.indptr.astype(np.int64), A.indices.astype(np.int64), A.data, wide, H)
            np.einsum("ii->i", H)[:] -= own
            below.add_remainder(H, len(U))

        return Curvature(diagonal, remainder, add)

    def slope_along(self, U: Floats, direction: Floats) -> Callable[[float], float]:
        """How the model's derivative along `direction` grows from `U` to `U + t direction`."""
        below, change = self.model.slope_along(U, direction), self.A @ direction.ravel()
        start, rate = self.last + self.steps * self._violations(U), self.steps * change
        first = np.maximum(start, self.least)
        secants = (np.maximum(start + rate, self.least) - first) / np.where(rate, rate, 1.0)
        self.contact = np.maximum(self.contact, secants)
        return lambda t: (
            below(t) + float((np.maximum(start + t * rate, self.least) - first) @ change)
        )

    def progress(self, U: Floats) -> float:
        """The step that the prices would take, in the objective's units."""
        change = self.prices(U) - self.last
        return self.model.progress(U) + float(change @ (change / (self.steps + TINY)))

    def estimate(self, U: Floats, V: Floats, size: float) -> tuple[float, float]:
        """The penalty at `U`, and about its share of the gap, with the cost of violations."""
        prices, violations = self.prices(U), self._violations(U)
        value, share = self.model.estimate(U, V - (self.At @ prices).reshape(U.shape), size)
        return value, share + self.unpriced + float(np.abs(prices) @ np.abs(violations))

    def multipliers(self, own: Any, U: Floats) -> Any:
        """The risk's multipliers, with the prices."""
        return Priced(own, self.prices(U))


@bare_kernel
def _add_squares(starts: Ints, columns: Ints, values: Floats, weights: Floats, H: Floats) -> None:
    """`H += A' diag(weights) A`, for the parts of a CSR array."""
    for i in range(len(weights)):
        for p in range(starts[i], starts[i + 1] if weights[i] else 0):
            for q in range(starts[i], starts[i + 1]):
                H[columns[p], columns[q]] += weights[i] * values[p] * values[q]
