"""Running a function again, with exact answers in place of its solves."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import joblib
import numpy as np

from ...arrays import EPSILON
from ...problems import NotSeparableError, Problem
from ...problems.description import NoOptimumError
from ...solvers import Solution, solving
from ...solvers.certifying.certificate import Certificate
from ..accuracy import ENOUGH
from .inputs import Unprovable
from .proof import Proof
from .proving import collected, prove


@dataclasses.dataclass
class Replay:
    """The proofs of a run, in order, and the reason for each solve that has none.

    rounded: whether an exact answer had to go through doubles.
    """

    proofs: list[Proof] = dataclasses.field(default_factory=list)
    doubts: list[str] = dataclasses.field(default_factory=list)
    rounded: bool = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Within this block `solve` gives exact answers, rounded to doubles, where it can."""
        with (
            _set(solving.stand_in, self._solve),
            _set(collected, self.proofs),
            joblib.parallel_config("sequential"),  # a worker would see neither
        ):
            yield

    def _solve(self, problem: Problem, run: Callable[[], Solution]) -> Solution:
        conflict: ValueError | None = None
        try:
            with _set(solving.stand_in, None):
                solution = run()
        except (
            NotSeparableError,
            NoOptimumError,
        ) as error:  # it may be wrong about a margin of 1e-17
            conflict = error
            solution = Solution.of(Certificate(problem), 0.0, solver="prove", stopped="finished")
        if solution.stopped in ("max_iter", "max_time") and solution.gap > ENOUGH:
            self.doubts.append(f"a solve was cut short by {solution.stopped}, and left as it was")
            return solution
        try:
            solution, self.rounded = _rounded(prove(problem), problem, solution), True
            return solution
        except Unprovable as reason:
            self.doubts.append(str(reason))
        except NotSeparableError as error:
            listed = [np.asarray(own, float) for own in error.witness]
            error.witness = listed if isinstance(error.witness, list) else np.array(listed)
            raise
        if conflict is not None:
            raise conflict
        return solution


@contextmanager
def _set(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _rounded(proof: Proof, problem: Problem, solution: Solution) -> Solution:
    """`solution`, with the nearest double in place of each number that the proof has."""
    statement, program = proof.statement, proof.statement.program
    w = statement.flat_weights(proof.coef.tolist(), proof.intercept.tolist())
    v, unit = program.violations(w)
    coef = proof.coef.astype(float)
    if hasattr(problem, "structure"):
        slacks = np.array([[max([0, *own]) / unit] for _, own in program.by_example(v)])
        multipliers = problem.read_multipliers(proof.multipliers, coef)  # type: ignore[attr-defined]
    else:
        slacks = np.zeros(problem.risk.shape)
        multipliers = proof.multipliers[problem.rows].astype(float)
        for row, label, (_, own) in zip(slacks, statement.y, program.by_example(v), strict=False):
            row[[term.column for term in statement.terms(label)]] = [max(x, 0) / unit for x in own]
    intercept, prices = proof.intercept.astype(float), list(map(np.float64, proof.prices))
    return dataclasses.replace(
        solution,
        coef=coef,
        intercept=intercept,
        last=(coef.copy(), intercept.copy()),
        prices=prices if problem.constraints else solution.prices,
        primal=float(proof.value),
        dual=float(proof.value),
        gap=0.0,
        radius=EPSILON * float(np.linalg.norm(coef)) if problem.penalty.l2 else math.inf,
        status="optimal",
        note="",
        support=proof.support,
        kept=solution.kept._replace(
            multipliers=multipliers,
            slacks=slacks.max(axis=1) if solution.kept.slacks.ndim == 1 else slacks,
        ),
    )
