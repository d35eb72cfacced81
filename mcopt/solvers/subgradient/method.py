"""One run of the subgradient method: its sums, and the iterates that they stand for."""

import math
from typing import Any

import numpy as np

from ...arrays import TINY, Ints
from ...problems import Problem
from ..design import Design
from ..protocol import Iterate
from .steps import (
    BY_ONE,
    BY_PASS,
    BY_SQUARE,
    BY_STEP,
    NEVER,
    STEPS,
    TOTAL,
    Rule,
    Scratch,
    Sums,
    take_steps,
)

STEP_RULES = {"auto": BY_PASS, "1/t": BY_ONE, "2/(t+1)": BY_STEP}
AVERAGES = {"auto": BY_SQUARE, "weighted": BY_STEP, "uniform": BY_ONE, "last": NEVER}
WARM_PASSES = 20  # how many passes a warm start counts for
BIAS_SHARE = 0.1  # a free intercept learns like a feature with this share of the mean |x|^2
TRACE = 1e-3  # of the mean multiplier: what is left to a row that only the first passes violated


class Descent:
    """One run, in the design's coordinates."""

    def __init__(
        self,
        problem: Problem,
        start: Iterate | None,
        step: str,
        average: str,
        batch_size: Any,
        whole_batches: bool,
    ) -> None:
        self.problem = problem
        self.design = design = Design.of(problem, whole=problem.constraints is not None)
        self.table, (n, contrasts), K = problem.risk.table, problem.risk.shape, problem.shape[0]
        batch = n if batch_size == "full" else min(int(batch_size), n)
        per_pass, l2 = math.ceil(n / batch), problem.penalty.l2
        spread = max(float(design.energy @ design.ridge), TINY) / l2
        shortened = step == "auto" or problem.hard or self.table.power == 2
        self.rule = Rule(
            step=STEP_RULES[step],
            average=AVERAGES[average],
            batch=batch,
            pass_length=per_pass * batch if whole_batches else n,
            gain=n / l2,
            bias_rate=BIAS_SHARE * spread * l2 if design.free else 0.0,
            floor=1 / spread if shortened else math.inf,
        )
        weights, lag = design.features.zeros(K), design.features.zeros(K)
        shapes = (K,), (K,), (n, contrasts), (n,), (n,), (4,)
        self.sums = Sums(weights, lag, *(np.zeros(shape) for shape in shapes))
        self.push: Any = 0.0  # what the last projection added to the weights
        self.room = Scratch.of(K, contrasts, batch)
        if start is not None:
            self._resume(problem, start, per_pass)
        elif step == "auto":
            self.sums.counters[TOTAL] = n

    def _resume(self, problem: Problem, start: Iterate, per_pass: int) -> None:
        """Fill the sums as if earlier passes had led to `start`."""
        sums, steps = self.sums, WARM_PASSES * per_pass
        last_weight = {BY_ONE: 2, BY_STEP: steps, BY_PASS: WARM_PASSES}[self.rule.step]
        visits = WARM_PASSES * last_weight / 2
        sums.counters[[STEPS, TOTAL]] = steps, visits * self.rule.pass_length
        U = self.design.inward(start.coef, start.intercept)
        if self.design.free:
            sums.bias[:], U[:, -1] = U[:, -1], 0.0
        sums.weights[:] = U * sums.counters[TOTAL]
        if start.multipliers is not None:
            sums.slopes[:] = problem.risk.feasible(start.multipliers)[0] * visits
            sums.visits[:] = visits
            sums.mass[:] = sums.slopes.sum(axis=1)

    @property
    def step_size(self) -> float:
        """About `eta_t`, the share of the weights that the last step replaced."""
        return float((1 if self.rule.step == BY_ONE else 2) / max(self.sums.counters[STEPS], 2))

    def visit(self, order: Ints) -> None:
        """Take the steps on these rows."""
        take_steps(self.design.features.packed, self.table, self.rule, order, self.sums, self.room)
        if self.problem.constraints is not None:
            self._project()

    def _project(self) -> None:
        """Move back to the side constraints, and leave the mean of the past as it is.

        A pass drifts out again by about as much, so this goes half as far again inside.
        """
        sums, design, (_, total, _, mean_scale) = self.sums, self.design, self.sums.counters
        W, b = design.outward(U := (sums.weights - self.push / 2) / total)
        self.push = total * (design.inward(*self.problem.project(W, b)) - U)
        if design.free:  # they do not see it, and it is held apart
            self.push[:, -1] = 0.0
        sums.weights[:] += self.push
        sums.lag[:] += mean_scale * self.push

    def iterate(self) -> Iterate:
        """The averaged point, and each row's mean slopes."""
        sums = self.sums
        _, total, mean_total, mean_scale = sums.counters
        if self.rule.average == NEVER or not mean_total:
            U, bias = sums.weights / total, sums.bias
        else:
            U = (mean_scale * sums.weights - sums.lag) / mean_total
            bias = sums.bias - sums.bias_lag / mean_total
        if self.design.free:
            U[:, -1] = bias
        W, b = self.design.outward(U)
        if self.problem.constraints is not None:  # the slopes prove nothing without prices
            return Iterate(W, b)
        share = 1 / np.maximum(sums.visits, 1)
        mass = sums.mass * share
        share[mass * np.count_nonzero(mass) < TRACE * mass.sum()] = 0.0
        return Iterate(W, b, sums.slopes * share[:, None])
