"""The stochastic subgradient method, for every named loss under the L2 penalty.

Problem. `minimise lambda |W|^2 / 2 + mean_i L(W x_i, y_i)`, which is ours at `C = 1 / (lambda n)`.

Iteration. With g_t the mean of the loss's subgradients on a batch of rows,

    W  <-  (1 - eta_t) W - eta_t g_t / lambda,      eta_t = w_t / (w_1 + ... + w_t)

So W is the mean of the `-g_t / lambda` under the weights w_t, and the same mean of each row's
slopes is a feasible multiplier, which gives the lower bound. The answer is a mean of the iterates.
Under side constraints W is projected after each pass, and a reference solve gives the bound.

Sources. w_t = 1 is Pegasos (Shalev-Shwartz, Singer, Srebro and Cotter), and w_t = t is the rule of
Lacoste-Julien, Schmidt and Bach (2012). Shamir and Zhang (2013) bound the last iterate.

Ours. Cutting each row's step to a few times its multiplier, and the free intercept's step.

`method` holds a run's state, and `steps` is its compiled loop.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...arrays import Ints
from ...compiled import costs
from ...problems import Problem, validation
from ..design import Design
from ..protocol import NORM_AND_SQUARE, ROWS, TABLE, Run, Solver, Spacing, Step, trace
from .method import AVERAGES, STEP_RULES, Descent
from .structured import StructuredDescent, structured_pass

CALL_WORK = costs.UNINTERRUPTED / 50  # between two reports to the driver
DEFAULT_WORK, DEFAULT_PASSES = 1e10, (1000, 10**6)  # about ten seconds, within these limits
REPORT_SHARE = 16  # a report comes after at most this fraction of the passes so far
CHECKPOINTS, EARLY = (1.3, 12), 3  # their spacing and first pass; and one for easy problems


@dataclass(frozen=True)
class Subgradient(Solver):
    """Stochastic subgradient descent, for every named loss under the L2 penalty.

    step: "1/t" is Pegasos's `1 / (lambda t)`, and "2/(t+1)" is `2 / (lambda (t + 1))`. "auto"
        also shortens each row's step to a few times its multiplier, which keeps the optimum
        and removes most of the noise. Squared losses and hard margins are always shortened so.
    batch_size: the rows in a step, or "full".
    average: the iterates' mean, "weighted" by t or "uniform"; or the "last" iterate alone.
        "auto" weights by t^2.
    sampling: "shuffle" for each pass, "uniform" with replacement, or "cyclic" in the given order.
    """

    step: Literal["auto", "1/t", "2/(t+1)"] = "auto"
    batch_size: int | Literal["full"] = 1
    average: Literal["auto", "weighted", "uniform", "last"] = "auto"
    sampling: Literal["shuffle", "uniform", "cyclic"] = "shuffle"
    needs = (TABLE, NORM_AND_SQUARE, ROWS)
    takes_constraints = True

    def __post_init__(self) -> None:
        validation.one_of(self.step, "step", STEP_RULES)
        validation.one_of(self.average, "average", AVERAGES)
        validation.one_of(self.sampling, "sampling", ("shuffle", "uniform", "cyclic"))
        if self.batch_size != "full":
            validation.count(self.batch_size, "batch_size, unless it is 'full',")

    def default_tol(self, problem: Problem) -> float:
        """The gap falls as 1 / passes, so each further digit costs ten times the work."""
        return 1e-2

    def default_max_iter(self, problem: Problem) -> int:
        """As many passes as a fixed amount of work buys."""
        if problem.constraints is not None:  # each ends in a projection
            return DEFAULT_PASSES[0]
        return int(np.clip(DEFAULT_WORK / _pass_work(problem), *DEFAULT_PASSES))

    def refusal(self, problem: Problem) -> str | None:
        """Its steps and its bound rest on the L2 penalty."""
        if hasattr(problem.risk, "worst"):  # structured outputs
            return None
        if (constraints := problem.constraints) is not None:
            if problem.hard:
                return "side constraints beside a hard margin"
            if problem.intercept == "free" and constraints.see_intercept:
                return "side constraints on a free intercept"
        return super().refusal(problem) or (
            "a penalty other than L2" if problem.penalty.l1 else None
        )

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """An iteration is a pass. Reports come less often as the passes add up."""
        whole_batches = self.sampling == "uniform"
        descent = (StructuredDescent if hasattr(problem.risk, "worst") else Descent)(
            problem, run.start, self.step, self.average, self.batch_size, whole_batches
        )
        length, batch = descent.rule.pass_length, descent.rule.batch
        affordable = CALL_WORK / _pass_work(problem)
        piece = batch * math.ceil(affordable * length / batch)
        if run.start is not None:
            yield Step(0, 0.0, descent.iterate, True)
        passes, checkpoints = 0, Spacing(*CHECKPOINTS)
        while passes < run.max_iter:
            block = max(1, min(passes // REPORT_SHARE, int(affordable), run.max_iter - passes))
            block = block if problem.constraints is None else 1
            order = self._draw(run.rng, len(problem.rows), block, length)
            while block == 1 and len(order) > piece:  # one pass is too long for one call
                descent.visit(order[:piece])
                order = order[piece:]
                yield Step(passes, passes + 1 - len(order) / length, descent.iterate, False)
            descent.visit(order)
            passes += block
            trace("subgradient", passes, rows=length, step=descent.step_size)
            yield Step(passes, passes, descent.iterate, checkpoints.due(passes) or passes == EARLY)

    def _draw(self, rng: np.random.Generator, n: int, passes: int, length: int) -> Ints:
        if self.sampling == "uniform" and self.batch_size != "full":
            return rng.integers(n, size=passes * length, dtype=np.uint32)
        order = np.empty((passes, n), np.int64)
        order[:] = np.arange(n)
        if self.sampling == "shuffle" and self.batch_size != "full":
            rng.permuted(order, axis=1, out=order)
        return order.ravel().astype(np.uint32)


def _pass_work(problem: Problem) -> float:
    if hasattr(problem.risk, "worst"):
        return structured_pass(problem)
    return costs.subgradient_pass(Design.of(problem).features, problem.shape[0])
