"""Any other solver on a kernel problem, through features whose inner products are G."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from ...arrays import Ints
from ...problems import Features, Problem
from ...problems.kernels.factors import cholesky
from ...problems.memory import require_memory
from ..protocol import Iterate, Run, Solver, Step
from .method import stretch_for

FAINT = 1e-6  # along a feature this small, the rounding of a coefficient costs more than it gains


@dataclass(frozen=True)
class Factored(Solver):
    """`inner` solves the linear problem on G's Cholesky factor, which takes n x n memory.

    Its answers are turned into coefficients, and the kernel problem proves them.
    """

    inner: Solver

    @property
    def name(self) -> str:
        """The inner solver's."""
        return self.inner.name

    def default_tol(self, problem: Problem) -> float:
        """The inner solver's."""
        return self.inner.default_tol(linear_twin(problem))

    def default_max_iter(self, problem: Problem) -> int:
        """The inner solver's."""
        return self.inner.default_max_iter(linear_twin(problem))

    def refusal(self, problem: Problem) -> str | None:
        """The inner solver's, of the linear problem."""
        return self.inner.refusal(linear_twin(problem))

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """The inner solver's."""
        n = problem.shape[1]
        require_memory(32 * n * n, f"solving a kernel problem of {n:,} rows with {self.name}")
        pivots, F = cholesky(problem.features.block(np.arange(n)))
        linear = problem.replace(X=Features.of(F, borrow=True), penalty="l2")
        start = run.start and run.start._replace(coef=run.start.coef @ F)
        for step in self.inner.steps(linear, run._replace(start=start)):
            yield step._replace(iterate=partial(_lifted, linear, pivots, run.tol, step.iterate))


def linear_twin(problem: Problem) -> Problem:
    """A linear problem with the same abilities as the factor's, for nothing."""
    return problem.replace(X=Features.of(np.ones((len(problem.rows), 1))), penalty="l2")


def _lifted(linear: Problem, pivots: Ints, tol: float, iterate: Any) -> Iterate:
    """Coefficients A with `A F = W`: the multipliers' pull, and a correction on the pivots.

    Solving for all of A would divide by F's smallest pivots, and make it needlessly large.
    """
    W, b, multipliers = iterate()
    F, risk = linear.X, linear.risk
    coef, stretch = np.zeros((len(W), len(F))), 1.0
    if multipliers is not None and (plane := risk.minorant(risk.repair(multipliers, False))):
        coef += plane.pull.T
        stretch = stretch_for(linear, tol, np.abs(coef).sum() / min(len(W), 2))
    sizes = F[pivots, np.arange(len(pivots))]
    kept = pivots[: np.minimum.accumulate(sizes > FAINT * sizes[0]).sum()]
    missing = (W - coef @ F)[:, : len(kept)]
    coef[:, kept] += linalg.solve_triangular(
        F[kept, : len(kept)], missing.T, "T", lower=True, check_finite=False
    ).T
    return Iterate(stretch * coef, stretch * b, multipliers)
