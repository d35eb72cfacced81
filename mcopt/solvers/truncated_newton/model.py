"""Newton's model under L1, which coordinate descent minimises.

It goes on until the worst violation of optimality, in the pull's units, has fallen by a factor.
"""

import math
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...compiled.compiler import inline

DAMPING = 1e-10  # of the Hessian's diagonal, which makes it definite where columns repeat


class Model(NamedTuple):
    """The weights that may move, with the pull on each and its share of the penalty."""

    features: Ints
    classes: Ints
    weights: Floats
    pull: Floats
    l1: Floats
    l2: Floats

    def penalty(self, weights: Floats) -> float:
        """Its value at other weights."""
        return float(self.l1 @ np.abs(weights) + self.l2 @ (weights * weights) / 2)

    def damped(self, factors: Floats) -> "Model":
        """With a square about the present weights, so that none alone moves beyond `1 / factors`.

        Where a class is improbable its curvature is near zero, and the plain model sends weights
        off without limit. The square is in proportion to the violation, so it fades at the optimum.
        """
        w, slope = self.weights, self.pull - self.l2 * self.weights
        violation = np.where(w, np.abs(slope - np.copysign(self.l1, w)), np.abs(slope) - self.l1)
        square = factors * np.maximum(violation, 0.0)
        return self._replace(pull=self.pull + square * w, l2=self.l2 + square)


@inline
def best_weight(
    model: Model, c: int, weight: float, pull: float, curvature: float
) -> tuple[float, float]:
    """The weight that minimises the model along its own axis, and how far from that it was."""
    aim, bend = pull + curvature * weight, curvature + model.l2[c]
    best = math.copysign(max(abs(aim) - model.l1[c], 0.0), aim) / bend + 0.0
    return best, abs(best - weight) * bend
