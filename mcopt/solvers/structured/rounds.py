"""The hinge: in each round, search for violated outputs and then optimise over those kept."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from ... import deadline
from ...arrays import HUGE, Floats
from ...compiled import costs
from ..certifying.certificate import COARSEST
from ..protocol import Iterate, Run, Step, trace
from ..subgradient.structured import StructuredDescent
from .ascent import Ascent
from .blocks import Blocks, expanded
from .goal import Goal
from .interior import differences, interior_work, optimum
from .oracles import oracle_for

PATIENCE = 60  # rounds that better neither bound
NEAR = 0.3  # times its cost and the gap's root: how far behind an unused rival may be, and stay
STRETCH = 0.02  # of `tol`: weights grow by this, to clear their margins by more than rounding
HEADROOM = 100  # the interior-point method's cap over the largest multiplier
FINER, FINEST = 1e-3, 1e-14  # its gap as a share of `tol`, and the least that it can reach


class Rounds:
    """One run. `state` is the point of the next search, in the oracle's coordinates."""

    def __init__(self, problem: Any, run: Run) -> None:
        self.problem, self.run, self.caps = problem, run, np.minimum(problem.risk.caps, HUGE)
        self.oracle = oracle_for(problem.risk, run.start and run.start.multipliers)
        self.work, self.passes = problem.risk.work, 0.0
        self.state = self.oracle.inward(self._first_pass() if run.start is None else run.start.coef)

    def _first_pass(self) -> Floats:
        """One pass of the subgradient method, whose outputs start the working set.

        At w = 0 every example would find the same kind of mistake, and the next ten rounds would
        each overcorrect the last. Weights that change after every example do not.
        """
        descent = StructuredDescent(self.problem, None, "auto", "auto", 1, False)
        n, self.passes = len(self.caps), 1.0
        order = self.run.rng.permutation(n)
        for part in np.array_split(order, min(n, math.ceil(10 * self.work / costs.UNINTERRUPTED))):
            deadline.check()
            descent.visit(part)
        self.oracle.seed(descent.sums.outputs)
        return descent.iterate().coef

    def steps(self) -> Iterator[Step]:
        """An iteration is a round."""
        oracle, goal, ascent = self.oracle, Goal(self.run, PATIENCE), None
        primal, dual, kept = self._search(), 0.0, np.ones(len(oracle.working.weights), bool)
        spent, exactly = 0.0, False
        for iteration in itertools.count(1):
            oracle.admit(kept)
            blocks = expanded(oracle.examples, oracle.working, self.caps[oracle.working.examples])
            work = interior_work(oracle.joint, blocks)
            exactly = exactly or spent > work
            if not len(blocks.caps):
                self.state, dual, work = np.zeros(len(self.state)), 0.0, 0.0
            elif exactly:
                dual = self._solve(blocks)
            else:
                ascent = ascent or Ascent(oracle, blocks, self.state, self.run.rng)
                self.state, dual, work = ascent.improve(blocks, primal - dual)
            self.state *= 1 + STRETCH * min(self.run.tol, COARSEST)
            spent += work + self.work + 20 * costs.CALL
            self.passes += work / self.work
            iterate = partial(self._iterate, self.state, oracle.multipliers())
            primal = self._search()
            gap = min(abs(1 - dual / primal), 1.0) if primal else 0.0
            trace("structured", iteration, gap=gap, rivals=len(blocks.cost), exactly=exactly)
            step = goal.step(iteration, self.passes, iterate, primal, dual)
            # Caps that bind under a hard margin soon overflow, so ask for a witness at once.
            suspect = exactly and primal == math.inf
            yield step._replace(due=True, converged=True) if suspect else step
            if goal.stalled:
                return
            near = 1.0 if exactly else NEAR * math.sqrt(gap)
            kept = (blocks.alpha > 0) | (blocks.behind < near * np.abs(blocks.cost))

    def _search(self) -> float:
        """Find the violated outputs. Returns the objective; for a hard margin, once rescaled."""
        violations = self.oracle.search(self.state)
        penalty, self.passes = float(self.state @ self.state) / 2, self.passes + 1
        if not self.problem.hard:
            return penalty + float(self.caps @ violations)
        shortfall = self.problem.risk.shortfall(violations, self.oracle.costs())
        return penalty / (1 - shortfall) ** 2 if shortfall < 1 else math.inf

    def _solve(self, blocks: Blocks) -> float:
        """Move to the working set's optimum. Returns the dual objective."""
        Z = differences(self.oracle.joint, blocks)
        # Caps far above the multipliers change nothing, and would swamp the rest.
        caps = np.minimum(blocks.caps, HEADROOM * (blocks.alpha.max() or HUGE))
        self.state = optimum(Z, blocks, caps, self.state, max(FINER * self.run.tol, FINEST))
        pull = blocks.alpha @ Z
        return float(blocks.alpha @ blocks.cost - pull @ pull / 2)

    def _iterate(self, state: Floats, multipliers: Any) -> Iterate:
        return Iterate(self.oracle.outward(state), np.zeros(1), multipliers)
