"""One run of the smoothing solver."""

import math
from collections.abc import Iterator

import numpy as np

from ...arrays import EPSILON, Floats
from ...problems import Problem
from ...problems.custom.blocks import Smoothness
from ...problems.custom.risk import TangentPoints
from ..linear_algebra import dot, line_search
from ..penalty_models import penalty_model
from ..protocol import Iterate, Run, Step, trace
from .hessian import RowHessians

# Newton's method is slow on a steep loss from afar. So C starts where a row can move its own scores
# by about ten, and is tripled each round.
FIRST_LEVERAGE, RISE = 10.0, 3.0
SHARPENING = 0.3  # of mu, in each round
LEAST_MU, MOST_STIFFENING = 1e-12, 1e9  # beyond which rounding swamps the slopes, and the norm's
INNER_SHARE = 0.1  # a round ends once what is left is this share of the round's own error
MOST_INNER = 50
PROGRESS, PATIENCE = 0.9, 12  # so many rounds may leave the gap above this share of its best
INSIDE = 1 / 8  # the share of `tol` by which the pull is kept inside a norm's ball
NOISE = 50 * EPSILON  # relative changes below this are rounding


class Smoothed:
    """Weights `U` in a design's coordinates, and `near`, the smoothed loss at their scores.

    The gap is about `rough`, by which the planes miss the true loss, plus what the weights miss
    of a minimum. These are the solver's own estimates, and only decide what it does next.
    """

    def __init__(self, problem: Problem, run: Run) -> None:
        self.risk, self.run, self.model = problem.risk, run, penalty_model(problem)
        self.design = self.model.design
        self.features, self.iterations = self.design.features, 0
        self.U = self.features.zeros(problem.shape[0])
        # Scaling a pull into a norm's ball mixes the bound with the floor. If that is far below,
        # the pull must end strictly inside, as it does if the loss is weighted a little more.
        exposed = (
            not problem.penalty.l2
            and self.risk.floor < self.risk.baseline - self.risk.costs.sum() / 100
        )
        self.full_strength = 1 + exposed * INSIDE * min(max(run.tol, 1 / MOST_STIFFENING), 1.0)
        self.strength = min(FIRST_LEVERAGE * self.model.leverage / self.risk.costs.mean(), 1.0)
        if run.start is not None:
            self.U, self.strength = self.design.inward(*run.start[:2]), 1.0
        self.near = self.risk.whole.near(self.features.apply(self.U), Smoothness(1.0))
        if not np.isfinite(self.near.values).all():
            raise ValueError("the loss overflows at the starting point")
        self.gap = self.rough = self.size = self.drift = math.inf

    def steps(self) -> Iterator[Step]:
        """Raise C to its true value, and then sharpen the kinks until the planes are tight."""
        yield Step(0, 0, self._iterate, due=self.risk.is_least_at_zero)
        sigma = first_sigma = self.strength * float(self.risk.costs.mean())
        self.model.start(self._pull(self.strength), sigma)
        while self.strength < 1:
            yield from self._minimise(sigma, rising=True)
            self.strength *= RISE
            self._recentre(1.0)
        self.strength, best, stalled = self.full_strength, math.inf, 0
        while stalled < PATIENCE:
            yield from self._minimise(sigma, rising=False)
            sigma = min(sigma / SHARPENING, MOST_STIFFENING * first_sigma)
            if self._too_rough():
                self._recentre(max(SHARPENING * self.near.smoothness.mu, LEAST_MU))
            stalled, best = 0 if self.gap < PROGRESS * best else stalled + 1, min(best, self.gap)

    def _pull(self, strength: float) -> Floats:
        pull = -strength * self.risk.costs[:, None] * self.near.slopes
        return np.asarray(self.features.adjoint(pull))

    def _too_rough(self) -> bool:
        return self.rough > max(self.run.tol / 2, NOISE) * self.size

    def _recentre(self, mu: float) -> None:
        self.near = self.risk.whole.near(self.near.scores, self.near.recentred(mu))

    def _minimise(self, sigma: float, rising: bool) -> Iterator[Step]:
        """Newton steps, until what is left to gain is small beside the round's own error."""
        self.model.renew(self.U, sigma)
        for _ in range(MOST_INNER):
            decrease = self._newton_step()
            self.iterations += 1
            self._measure()
            met = self.gap <= self.run.tol * self.size
            yield Step(self.iterations, self.iterations, self._iterate, due=met, converged=met)
            error = self.model.progress(self.U) + 2 * self.drift * self._too_rough()
            if (
                not decrease
                > INNER_SHARE * (self.size if rising else error) + NOISE**1.5 * self.size
            ):
                return

    def _newton_step(self) -> float:
        """Move, and return the rate at which the objective began to fall."""
        features, model, start = self.features, self.model, self.near
        costs = self.strength * self.risk.costs[:, None]
        residual = self._pull(self.strength) - model.gradient(self.U)
        hessians = RowHessians(start, costs, features)
        direction, method = hessians.solve(model.curvature(self.U), residual, self.run.rng)
        decrease = dot(residual, direction)
        if not 0 < decrease < math.inf:
            return 0.0
        change, bend = features.apply(direction), model.slope_along(self.U, direction)
        weighted, latest = costs * change, 0.0

        def derivative(t: float) -> float:
            nonlocal latest
            self.near, latest = self.risk.whole.near(start.scores + t * change, start.smoothness), t
            slope = bend(t) - decrease + dot(self.near.slopes - start.slopes, weighted)
            return slope if math.isfinite(slope) else math.inf

        t = line_search(derivative, decrease)
        if t != latest:
            derivative(t)
        self.U = self.U + t * direction
        gap, mu = self.gap / self.size if self.size else 0.0, start.smoothness.mu
        trace("smoothing", self.iterations + 1, gap=gap, mu=mu, step=t, linear_solver=method)
        moved = np.abs(t * change).max() > NOISE * np.abs(start.scores).max()
        return decrease if moved else 0.0

    def _measure(self) -> None:
        costs, near = self.risk.costs, self.near
        losses, heights = self.risk.losses(near.scores), near.planes(proven=False).at(near.scores)
        V = self._pull(1.0)
        penalty, mismatch = self.model.estimate(self.U, V, self.size)
        risk, baseline = float(costs @ losses), self.risk.baseline
        self.size = penalty + min(self.strength, 1.0) * abs(risk - baseline)
        if self.strength >= 1:  # the gap must meet `tol` from zero too
            self.size = min(self.size, abs(penalty + risk))
        self.rough = float(costs @ (losses - heights))
        self.drift = float(costs @ np.abs(near.values - heights))  # of the slopes from the centres
        self.gap = self.rough + abs(mismatch)

    def _iterate(self) -> Iterate:
        coef, intercept = self.design.outward(self.model.point(self.U))
        points = TangentPoints(self.near.scores, self.near.smoothness)
        return Iterate(coef, intercept, self.model.multipliers(points, self.U))
