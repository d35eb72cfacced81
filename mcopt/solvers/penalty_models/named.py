"""The models of the named penalties."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ... import deadline
from ...arrays import HUGE, TINY, Floats
from ...problems import Problem
from ...problems.penalties import Penalty
from ...proofs.rounding import Enclosure
from ..certifying.steering import STEERING_PRICE, is_stiff
from ..design import Design
from ..linear_algebra import dot

PROXIMAL = 1e-2  # where the penalty has no curvature, add this share of what one row would give
BLOCK = 512  # rows of a Hessian between two looks at the clock
FADING = 0.5  # at each outer step, of a proximal term that sigma no longer shrinks
STIFFNESS = 100  # at first a norm's kink is rounded over weights that move the scores by 1 / this
BALANCING = 0.25  # about what the certificate pays to remove a unit of net pull on the intercept


class Curvature(NamedTuple):
    """The model's Hessian: a positive diagonal, plus a symmetric remainder if there is one.

    `diagonal` has an entry per feature (the fast case), or is K x D. `remainder` maps a stack of
    K x D arrays to their products, and `add` adds it to a matrix, if there is a quick way.
    """

    diagonal: Floats
    remainder: Callable[[Floats], Floats] | None = None
    add: Callable[[Floats], Any] | None = None

    def times(self, W: Floats) -> Floats:
        """The product with weights, as a new array in their layout, which compiled loops assume."""
        product = np.multiply(self.diagonal, W, out=np.empty_like(W))
        if self.remainder is not None:
            product += self.remainder(W[None])[0]
        return product

    def add_remainder(self, H: Floats, K: int) -> Floats:
        """Add the remainder to a matrix with a row for each weight."""
        if self.add is not None:
            self.add(H)
        elif self.remainder is not None:
            for first in range(0, len(H), BLOCK):
                deadline.check()
                units = np.eye(min(BLOCK, len(H) - first), len(H), first)
                products = self.remainder(units.reshape(len(units), K, -1))
                H[first : first + BLOCK] += products.reshape(units.shape)
        return H


class PenaltyModel:
    """`l2 |W|^2 / 2`. A free intercept has only a proximal term, which keeps each step bounded."""

    is_named = True  # whether `penalty` is all that there is

    def __init__(self, problem: Problem, penalty: Penalty | None = None) -> None:
        self.penalty: Penalty = penalty or problem.penalty
        self.cost = min(problem.C * float(problem.weights.mean()), HUGE)
        whole = penalty is not None or problem.constraints is not None
        is_round = not (whole or (self.penalty.l1 and self.penalty.over != "spectrum"))
        self.design = Design.of(problem, is_round, whole)
        self.ridge: Floats = self.penalty.l2 * self.design.ridge
        self.sizes = np.sqrt(self.design.energy + TINY)
        self.inverse = self.design.ridge / (self.penalty.l2 or np.inf)

    @property
    def leverage(self) -> float:
        """About the multiplier with which one row could move its own scores by a unit."""
        spread = max(float(self.design.energy @ self.design.ridge), TINY)
        return self.penalty.l2 / spread + self.penalty.l1 / math.sqrt(spread)

    def start(self, V: Floats, sigma: float) -> None:
        """Begin from the pull `V`. `sigma` is the multipliers' step at a usual error."""

    def renew(self, U: Floats, sigma: float) -> None:
        """Start an outer step at `U`, where the multipliers will take a step of `sigma`."""
        self.diagonal, self.anchor = self.ridge.copy(), np.zeros_like(U)
        if self.design.free:
            spread = float(self.design.energy[:-1] @ self.inverse[:-1])
            self.diagonal[-1] = PROXIMAL * min(self.cost, 1 / max(spread, TINY))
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

    def progress(self, U: Floats) -> float:
        """The size of the model's own outer step, were it renewed at `U`."""
        return 0.0

    def point(self, U: Floats) -> Floats:
        """The weights to report."""
        return U

    def multipliers(self, own: Any, U: Floats) -> Any:
        """The multipliers to report, given the risk's."""
        return own

    def estimate(self, U: Floats, V: Floats, size: float) -> tuple[float, float]:
        """The penalty at `U`, and about its share of the gap, for an objective of this `size`."""
        miss = V - self.ridge * U
        errors = np.sqrt(np.einsum("kj,kj->j", miss, miss)) * self.design.ridge
        prices = np.minimum(errors**2 * self.inverse / 2, STEERING_PRICE * errors / self.sizes)
        penalty = float(np.einsum("kj,kj,j->", U, U, self.ridge)) / 2
        return penalty, float(prices.sum()) + self._imbalance(V)

    def _imbalance(self, V: Floats) -> float:
        return BALANCING * float(np.abs(V[:, -1]).sum()) if self.design.free else 0.0


class Envelope(PenaltyModel):
    """Adds `l1 * norm(W)`, by the method of multipliers on a copy Z of the weights:

        min over Z of   l1 norm(Z) + <Y, U - Z> + stiffness |U - Z|^2 / 2

    This is smooth in U, and its gradient is the next Y. Z has exact zeros, and is what we report.
    Stiffness follows each column's scale where the norm allows, and grows with sigma.
    """

    def __init__(self, problem: Problem) -> None:
        spectral = problem.penalty.over == "spectrum"
        super().__init__(problem)
        self.inside = slice(-1 if self.design.free else None)  # the columns under the norm
        energy = self.design.energy
        self.energy = np.where(energy > 0, energy, energy.max() or 1.0)
        scale = np.sqrt(self.energy[self.inside])
        self.scale = np.full_like(scale, np.sqrt(np.mean(scale**2))) if spectral else scale
        self.sharpness, self.fading = 0.0, 1.0  # until the first outer step

    def start(self, V: Floats, sigma: float) -> None:
        """At the optimum, Y is the pull."""
        self.Y, self.first_sigma = self.penalty.project(V[:, self.inside] / self.penalty.l1), sigma

    def renew(self, U: Floats, sigma: float) -> None:
        """Take the step on Y, and stiffen."""
        if self.sharpness:
            self.Y = self._pull(U)
        # Once sigma is at its ceiling, the proximal term must go on fading by itself.
        self.fading *= FADING if sigma / self.first_sigma == self.sharpness else 1.0
        self.sharpness = sigma / self.first_sigma
        self.stiffness = STIFFNESS * self.sharpness * self.scale  # in units of l1, as Y is
        # The norm has no curvature where the weights are not zero, so a proximal term adds some.
        self.damping = self.fading * PROXIMAL * self.first_sigma / self.sharpness * self.energy
        self.diagonal, self.anchor = self.ridge + self.damping, self.damping * U
        self.centre, self.expected = U.copy("K"), self.Y

    def prox(self, P: Floats, damping: Floats) -> None:
        """Overwrite P with the minimiser of the true penalty plus `damping (U - P)^2 / 2`."""
        sizes = 1 / damping[0 if self.penalty.over == "spectrum" else self.inside]
        P[:, self.inside] = self.penalty.prox(P[:, self.inside], sizes)

    def _shifted(self, U: Floats) -> Floats:
        return self.Y + self.stiffness * U[:, self.inside]

    def _pull(self, U: Floats) -> Floats:
        return self.penalty.project(self._shifted(U))

    def gradient(self, U: Floats) -> Floats:
        """The model's gradient."""
        gradient = super().gradient(U)
        gradient[:, self.inside] += self.penalty.l1 * self._pull(U)
        return gradient

    def curvature(self, U: Floats) -> Curvature:
        """The model's Hessian, from the derivative of the projection."""
        Q = self._shifted(U)
        others = _columns_slope if self.penalty.over == "columns" else _spectrum_slope
        by_entry = self.penalty.over == "entries"
        slope, remainder, _ = _entries_slope(Q, self.expected) if by_entry else others(Q)
        self.slope = slope
        weight, diagonal = self.penalty.l1 * self.stiffness, self.diagonal + np.zeros_like(U)
        diagonal[:, self.inside] += weight * slope
        if remainder is None:
            return Curvature(diagonal)

        def padded(stack: Floats) -> Floats:
            products = np.zeros_like(stack)
            products[..., self.inside] = weight * remainder(stack[..., self.inside])
            return products

        return Curvature(diagonal, padded)

    def slope_along(self, U: Floats, direction: Floats) -> Callable[[float], float]:
        """How the model's derivative along `direction` grows from `U` to `U + t direction`."""
        quadratic, moved = super().slope_along(U, direction), direction[:, self.inside]
        start, shift = self._shifted(U), self.stiffness * moved
        pull = self.penalty.project(start)
        self.expected = np.clip(pull + self.slope * shift, -1, 1)  # after a full step

        def slope(t: float) -> float:
            change = self.penalty.project(start + t * shift) - pull
            return quadratic(t) + self.penalty.l1 * float(np.einsum("kj,kj->", change, moved))

        return slope

    def progress(self, U: Floats) -> float:
        """The steps that Y and the proximal term would take, in the objective's units."""
        own = self.penalty.l1 * float(np.sum((self._pull(U) - self.Y) ** 2 / self.stiffness))
        return own + float(np.sum(self.damping * (U - self.centre) ** 2))

    def point(self, U: Floats) -> Floats:
        """Z, with its exact zeros."""
        if not self.sharpness:
            return U
        point = U.copy("K")
        point[:, self.inside] = self.penalty.shrink(self._shifted(U), 1.0) / self.stiffness
        return point

    def estimate(self, U: Floats, V: Floats, size: float) -> tuple[float, float]:
        """The penalty at `U`, and about its share of the gap, for an objective of this `size`."""
        penalty, W, pull, steering = self.penalty, U[:, self.inside], V[:, self.inside], 0.0
        sizes, known = self.sizes[self.inside], size if size < math.inf else 0.0
        if np.any(is_stiff(penalty, known, sizes.max(), known, STEERING_PRICE)):
            miss = penalty.nearest_subgradient(W, pull) - pull
            errors = np.abs(miss).max(axis=0) / sizes
            stiff = is_stiff(penalty, errors, sizes, known, STEERING_PRICE)
            pull, steering = pull + miss * stiff, STEERING_PRICE * float(errors @ stiff)
        paired = dot(W, pull)
        gain = paired if penalty.l2 else max(paired, known)  # a norm's ball shrinks the whole bound
        if penalty.l2:
            t = min(penalty.scale(enclosed := Enclosure(pull, 0.0), gain), 1.0)
            conjugate = (1 - t) * gain + penalty.conjugate(enclosed, t)
        else:
            conjugate = gain * (
                1 - penalty.l1 / max(float(penalty.magnitudes(pull).max()), penalty.l1)
            )
        value = penalty.value(W)
        return value, value + conjugate - paired + steering + self._imbalance(V)


def _entries_slope(Q: Floats, expected: Floats) -> Curvature:
    """1 inside the box. Outside, the secant to where the last step expected the projection to be.

    That is 0 for a weight that keeps its sign, and holds back one that is about to lose it.
    """
    size, along = np.abs(Q), expected * np.sign(Q)
    return Curvature(np.where(size < 1, 1.0, (1 - along) / np.maximum(size - along, TINY)))


def _columns_slope(Q: Floats) -> Curvature:
    """A column outside the ball is scaled back, and loses its change along itself."""
    sizes = np.maximum(np.linalg.norm(Q, axis=0), 1.0)
    radial = Q * (sizes > 1) / sizes**1.5
    return Curvature(1 / sizes, lambda E: -radial * np.einsum("skj,kj->sj", E, radial)[:, None])


def _spectrum_slope(Q: Floats) -> Curvature:
    """Divided differences of `min(s, 1)`, between the singular values and their negatives."""
    left, s, right = np.linalg.svd(Q, full_matrices=False)
    clipped, ratio = np.minimum(s, 1.0), 1 / np.maximum(s, 1.0)
    inside = 1.0 * np.outer(s <= 1, s <= 1)
    apart = s[:, None] - s
    symmetric = np.divide(clipped[:, None] - clipped, apart, out=inside.copy(), where=apart != 0)
    skew = np.divide(clipped[:, None] + clipped, s[:, None] + s, out=inside, where=inside == 0)

    def remainder(E: Floats) -> Floats:
        rows, columns = left.T @ E, E @ right.T
        core = rows @ right.T
        mixed = (symmetric + skew) / 2 * core + (symmetric - skew) / 2 * core.swapaxes(1, 2)
        beside = ratio[:, None] * (rows - core @ right)
        below = (columns - left @ core) * ratio
        return np.asarray(left @ (mixed @ right + beside) + below @ right - ratio.mean() * E)

    return Curvature(np.full(Q.shape[1], ratio.mean()), remainder)
