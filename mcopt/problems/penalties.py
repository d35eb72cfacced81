"""Penalties on the weights: a norm, a square, or both."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..arrays import Floats
from ..proofs import norms, parts
from ..proofs.rounding import UNIT, Enclosure
from .validation import one_of, positive


@dataclass(frozen=True)
class Penalty:
    """`l1 * norm(W) + l2 * |W|^2 / 2`.

    The norm is a sum of magnitudes: of the "entries", of the "columns" (one per feature) or of
    the "spectrum" (singular values). Their squares sum to `|W|^2` in each case.
    """

    l1: float = 0.0
    l2: float = 1.0
    over: Literal["entries", "columns", "spectrum"] = "entries"

    non_negative = True

    def __post_init__(self) -> None:
        one_of(self.over, "over", ("entries", "columns", "spectrum"))
        l1 = positive(self.l1, "l1", zero=True, finite=True)
        if l1 + positive(self.l2, "l2", zero=True, finite=True) == 0:
            raise ValueError("a penalty needs l1 or l2 to be positive")

    def magnitudes(self, W: Floats) -> Floats:
        """The numbers that the norm adds up."""
        if self.over == "spectrum":
            return np.asarray(np.linalg.svd(W, compute_uv=False), dtype=np.float64)
        return np.abs(W).ravel("K") if self.over == "entries" else np.linalg.norm(W, axis=0)

    def value(self, W: Floats) -> float:
        """The penalty at `W`."""
        norm = float(self.magnitudes(W).sum()) if self.l1 else 0.0
        return self.l1 * norm + self.l2 * square(W) / 2

    def subgradient(self, W: Floats) -> Floats:
        """A subgradient at `W`."""
        if not self.l1:
            return self.l2 * W
        unit = self._rescale(W, lambda size: (size > 0) / np.where(size > 0, size, 1.0))
        return self.l1 * unit + self.l2 * W

    def project(self, V: Floats) -> Floats:
        """The nearest point of the norm's dual ball, where no magnitude is above 1."""
        if self.over == "entries":
            return np.clip(V, -1.0, 1.0)
        return self._rescale(V, lambda size: 1 / np.maximum(size, 1.0))

    def shrink(self, W: Floats, cut: float | Floats) -> Floats:
        """Take `cut` from every magnitude. Smaller ones become exact zeros."""
        return self._rescale(W, lambda size: 1 - cut / np.maximum(size, cut)) + 0.0  # never -0.0

    def prox(self, W: Floats, step: float | Floats) -> Floats:
        """The minimiser of `step * penalty(U) + |U - W|^2 / 2`. A column may have its own step."""
        shrunk = self.shrink(W, step * self.l1) if self.l1 and np.all(step) else W
        return shrunk / (1 + step * self.l2)

    def _rescale(self, W: Floats, factor: Callable[[Floats], Floats]) -> Floats:
        """`W` with each magnitude multiplied by its factor."""
        if self.over != "spectrum":
            return W * factor(np.abs(W) if self.over == "entries" else self.magnitudes(W))
        left, spectrum, right = np.linalg.svd(W, full_matrices=False)
        return np.asarray((left * (spectrum * factor(spectrum))) @ right)

    def nearest_subgradient(self, W: Floats, V: Floats) -> Floats:
        """The pull that would suit `W`, taking from `V` the choice that a norm leaves."""
        ridge = self.l2 * W
        return ridge + self.l1 * self.project((V - ridge) / self.l1) if self.l1 else ridge

    def upper(self, W: Floats) -> float:
        """A number above the penalty at `W`."""
        return norms.penalty(W, self.l1, self.l2, self.over)

    def conjugate(self, V: Enclosure, t: float) -> float:
        """A number above the conjugate at t times any enclosed V."""
        return norms.conjugate(V, t, self.l1, self.l2, self.over)

    def scale(self, V: Enclosure, gain: float) -> float:
        """The t that makes `t gain - conjugate(V, t)` greatest."""
        if gain <= 0:
            return 0.0
        if not self.l2:  # just inside the ball, rounding included
            return self.l1 / norms.dual_norm(V, self.over) * (1 - 16 * UNIT)
        if not self.l1:
            size = math.sqrt(square(V.value)) + float(norms.radius(V))
            return self.l2 * float(gain) / size / size if size else math.inf
        sizes = self.magnitudes(V.value) + norms.radius(V)
        if not 0 < (peak := float(sizes.max())) < math.inf:
            return 0.0 if peak else math.inf
        active = sizes / peak
        while True:  # Newton's method on a convex piecewise-linear slope
            t = (self.l2 * gain / peak + self.l1 * float(active.sum())) / square(active) / peak
            kept = active[active >= min(1.0, self.l1 / peak / t if t else 0.0)]
            if len(kept) == len(active):
                return float(t)
            active = kept


class NoPenalty(parts.Penalty):
    """`penalty=None`."""

    non_negative = True

    def __reduce__(self) -> str:
        return "NONE"

    def value(self, W: Floats) -> float:
        """Zero."""
        return 0.0

    upper = value

    def subgradient(self, W: Floats) -> Floats:
        """Zeros."""
        return np.zeros_like(W)

    def expression(self, W: Any) -> Any:
        """Zero, in cvxpy."""
        return 0 * W[0, 0]


NONE = NoPenalty()


def square(W: Floats) -> float:
    """`|W|^2`."""
    flat = W.ravel("K")
    return float(flat @ flat)


def elastic_net(l1: float = 1.0, l2: float = 1.0) -> Penalty:
    """`l1 * sum |W| + l2 * |W|^2 / 2`."""
    return Penalty(l1, l2)


NAMED = {
    "l2": Penalty(0.0, 1.0),
    "l1": Penalty(1.0, 0.0),
    "group_lasso": Penalty(1.0, 0.0, "columns"),
    "nuclear": Penalty(1.0, 0.0, "spectrum"),
}
