"""One run of the subgradient method on a structured problem.

The rules are those of `steps`. Here each step's numbers are worked out beforehand, so that one loop
serves every structure. A chain's mean slopes do not say which labellings they came from, so they
prove nothing, and the bound comes from a reference solve.
"""

import math
from typing import Any

import numpy as np

from ...arrays import TINY, Floats, Ints
from ...compiled import costs
from ..online import Sums, Visits
from ..protocol import Iterate
from .method import AVERAGES, STEP_RULES, WARM_PASSES
from .steps import BY_ONE, BY_PASS, BY_SQUARE, BY_STEP, HEADROOM, NEVER, Rule

SAMPLE = 50  # examples whose steps at zero show how long a step is


class StructuredDescent:
    """W is `sums.total / total`; its mean, `(mean_scale sums.total - sums.lag) / mean_total`."""

    def __init__(
        self, problem: Any, start: Iterate | None, step: str, average: str, batch_size: Any,
        whole_batches: bool,
    ) -> None:  # fmt: skip
        self.caps, n = problem.risk.caps, len(problem.rows)
        batch = n if batch_size == "full" else min(int(batch_size), n)
        self.per_pass = math.ceil(n / batch)
        floor = 1 / _square_length(problem) if step == "auto" or problem.hard else math.inf
        length = self.per_pass * batch if whole_batches else n
        self.rule = Rule(STEP_RULES[step], AVERAGES[average], batch, length, n, 0.0, floor)
        self.steps = 0
        self.total = 1.0 * n * (step == "auto")
        self.mean_total = 0.0
        self.mean_scale = 0.0
        self.mass, self.visits, W = *np.zeros((2, n)), np.zeros(problem.shape)
        if start is not None:  # as if earlier passes had led there
            self.steps = WARM_PASSES * self.per_pass
            last = {BY_ONE: 2, BY_STEP: self.steps, BY_PASS: WARM_PASSES}[self.rule.step]
            self.total = WARM_PASSES * last / 2 * length
            W = self.total * start.coef
        self.sums = Sums(problem.risk, W)

    @property
    def step_size(self) -> float:
        """About the share of the weights that the last step replaced."""
        return (1 if self.rule.step == BY_ONE else 2) / max(self.steps, 2)

    def visit(self, order: Ints) -> None:
        """Take the steps on these examples, which must end with a whole batch."""
        rule, order, n = self.rule, order.astype(np.int64), len(self.caps)
        t = self.steps + np.arange(self.per_pass * (len(order) // rule.pass_length + 1))
        sizes = np.minimum(rule.batch, rule.pass_length - t % self.per_pass * rule.batch)
        ends = np.r_[0, np.cumsum(sizes)]
        count = ends.searchsorted(len(order))
        t, sizes, ends = t[:count], sizes[:count], ends[: count + 1]
        weights, shares = self._weight(rule.step, t), sizes * self._weight(rule.average, t)
        totals = self.total + np.r_[0.0, np.cumsum(weights * sizes)]
        scales = (totals[:-1] > 0) / np.maximum(totals[:-1], TINY)
        dates, weights = self.mean_scale + np.cumsum(shares * scales), np.repeat(weights, sizes)
        limits = rule.floor + HEADROOM * (self.mass / np.maximum(self.visits, 1))[order]
        caps, masses = self.caps[order], np.empty(len(order))
        gains = rule.gain * weights
        self.sums.visit(Visits(order, ends, scales, dates, gains * caps, gains * limits, masses))
        taken = np.minimum(np.where(masses > 0, caps, 0.0) * masses, limits)
        self.mass += np.bincount(order, weights * taken, n)
        self.visits += np.bincount(order, weights, n)
        self.steps, self.total = self.steps + count, totals[-1]
        self.mean_total, self.mean_scale = self.mean_total + shares.sum(), dates[-1]

    def _weight(self, growth: int, done: Ints) -> Floats:
        powers = {BY_ONE: 0, BY_STEP: 1, BY_SQUARE: 2, BY_PASS: 1, NEVER: 0}
        t = 1.0 + (done // self.per_pass if growth == BY_PASS else done)
        return t ** powers[growth] * (growth != NEVER)  # type: ignore[no-any-return]

    def iterate(self) -> Iterate:
        """The averaged point."""
        state = self.sums.total / (self.total or 1.0)
        if self.mean_total:
            state = (self.mean_scale * self.sums.total - self.sums.lag) / self.mean_total
        return Iterate(self.sums.weights(state), np.zeros(1))


def structured_pass(problem: Any) -> float:
    """The cost of a pass."""
    return float(3 * problem.risk.work + costs.ROW * len(problem.rows))


def _square_length(problem: Any) -> float:
    """About the square of a difference of features, for each unit of its cost."""
    batch = np.unique(np.linspace(0, len(problem.rows) - 1, SAMPLE).astype(np.int64))
    risk = problem.risk.take(batch).at(problem.risk.caps[batch])
    outputs, _, cost = risk.worst(risk.features.apply(np.zeros(problem.shape)))
    squares = [np.sum(risk.difference(i, output)[1] ** 2) for i, output in enumerate(outputs)]
    return float(np.sum(squares) / np.sum(np.where(cost > 0, cost, 1.0))) or 1.0
