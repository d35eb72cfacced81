"""A strongly convex quadratic penalty, whose conjugate has a closed form."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import qdldl
from scipy import sparse

from ...arrays import Floats
from ...proofs import cones, quadratics
from ...proofs.cones import ConeProgram
from ...proofs.rounding import Enclosure
from .forms import ConeForm

ESTIMATES = 8  # steps of inverse iteration, towards the least eigenvalue
CAUTION = 2, 100  # what that estimate is divided by, until it can be proved


class Quadratic:
    """The least `x' P x / 2 + c . x + constant` over x, whose first `size` entries are W."""

    def __init__(self, program: ConeProgram, size: int) -> None:
        self.program, self.size, self.convexity = program, size, 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name[0] != "_"}

    @classmethod
    def of(cls, form: ConeForm) -> "Quadratic | None":
        """The quadratic that a cone form is, if it is one and is provably strongly convex."""
        P = form.program.P
        if len(form.program.h) or not (P.diagonal() > 0).all():
            return None
        quadratic, x = cls(form.program, form.n_inputs), np.random.default_rng(0).random(P.shape[0])
        try:
            for _ in range(ESTIMATES):
                x = quadratic._whole.solve(x / np.linalg.norm(x))
            for caution in CAUTION:
                shift = float(1 / np.linalg.norm(x) / caution)
                pivots = _factor(P - shift * sparse.eye_array(len(x))).factors()[1]
                quadratic.convexity = quadratics.least_eigenvalue(P, shift, pivots)
                if quadratic.convexity > 0:
                    return quadratic
        except RuntimeError:  # a pivot is zero
            pass
        return None

    @cached_property
    def _whole(self) -> Any:
        return _factor(self.program.P)

    @cached_property
    def _own(self) -> Any:
        return _factor(self.program.P[self.size :, self.size :])

    def _completed(self, W: Floats, linear: bool = True) -> Floats:
        """W, and the best values of the other variables."""
        x, (P, c, *_) = np.zeros(len(self.program.c)), self.program
        x[: self.size] = W.ravel()
        if self.size < len(x):
            x[self.size :] = -self._own.solve((P @ x + linear * c)[self.size :])
        return x

    def value(self, W: Floats) -> float:
        """The penalty at `W`."""
        x, (P, c, constant, *_) = self._completed(W), self.program
        return float(x @ (P @ x / 2 + c) + constant)

    def gradient(self, W: Floats, linear: bool = True) -> Floats:
        """The gradient at `W`. Without the `linear` term, it is the Hessian's product with W."""
        slope = self.program.P @ self._completed(W, linear) + linear * self.program.c
        return np.reshape(slope[: self.size], W.shape)

    @property
    def usual(self) -> float:
        """A ridge of about its size."""
        return 1 / float(np.mean(1 / self.program.P.diagonal()))

    def prox(self, damping: Floats) -> Callable[[Floats], Floats]:
        """The map from flat weights w to the minimiser of this plus `damping (W - w)^2 / 2`."""
        (P, c, *_), others = self.program, (0, len(self.program.c) - self.size)
        factor = _factor(P + sparse.diags_array(np.pad(damping, others)))
        return lambda w: factor.solve(np.pad(damping * w, others) - c)[: self.size]

    def upper(self, W: Floats) -> float:
        """A number above the penalty at `W`."""
        return cones.upper_bound(self.program, self._completed(W), np.empty(0), np.zeros(self.size))

    def conjugate(self, V: Enclosure, t: float) -> float:
        """A number above the conjugate at t times any enclosed V."""
        pull = np.zeros(len(self.program.c))
        pull[: self.size] = t * V.value.ravel()
        x, error = self._whole.solve(pull - self.program.c), t * float(np.linalg.norm(V.error))
        return quadratics.conjugate(self.program, self.convexity, pull, error, x)


def _factor(P: Any) -> Any:
    return qdldl.Solver(sparse.triu(P, format="csc"), upper=True)
