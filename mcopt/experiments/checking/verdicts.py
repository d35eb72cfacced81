"""What it takes for a solver to agree with the reference.

Both of a solution's bounds come from the problem, so their overlap proves little by itself. Each
answer is therefore also held against cvxpy's statement and against the reference's weights.
"""

import math
import warnings
from typing import Any, Literal

import cvxpy as cp
import numpy as np

from ...problems import NotSeparableError, Problem
from ...problems.custom.stated import Stated
from ...problems.statements import structured
from ...solvers import Solution
from .outcomes import Outcome

Verdict = Literal["agrees", "disagrees", "inconclusive"]
ROUNDING = 1e-9  # the share of an objective by which two computations of it may differ
SOLVED = 1e-6  # the same, if one of them is a solve


class Judge:
    """Judges outcomes on one problem against one of them, the `reference`."""

    def __init__(self, problem: Problem, reference: Outcome) -> None:
        self.problem, self.reference = problem, reference
        self.statement: Any = None if hasattr(problem, "structure") else problem.to_cvxpy("hinge")
        self.has_own = self.statement is not None and len(self.statement.variables()) > 2

    def distance(self, outcome: Outcome) -> float:
        """How far the weights are from the reference's."""
        mine, theirs = outcome.result, self.reference.result
        if isinstance(mine, Solution) and isinstance(theirs, Solution):
            W, other = (self.problem.point(one.coef)[0] for one in (mine, theirs))
            own = getattr(self.problem.penalty, "distance", None)  # a kernel's is in its own space
            return float(own(W, other) if own else np.linalg.norm(W - other))
        return math.nan

    def verdict(self, outcome: Outcome) -> tuple[Verdict, str]:
        """The verdict, and its reason unless there is nothing to add."""
        result, best = outcome.result, self.reference.result
        if isinstance(result, NotSeparableError):
            if isinstance(best, Solution) and math.isfinite(best.primal):
                return "disagrees", "it calls the data inseparable, but the reference separates it"
            return "inconclusive" if outcome.doubt else "agrees", outcome.doubt
        if isinstance(result, MemoryError | ChildProcessError):
            return "inconclusive", f"{result}; fewer rows or features would help"
        if isinstance(result, Exception):
            return "disagrees", f"it failed: {result}"
        if fault := self._misstated(outcome, result) or self._contradicted(outcome, result):
            return "disagrees", fault
        if result.status == "unverified":
            return "inconclusive", result.note
        if outcome.doubt:
            return "inconclusive", outcome.doubt
        if result.status == "limit":
            if result.stopped == "finished":
                return "disagrees", f"it finished at a gap of {result.gap:.1e}, above its tol"
            return "inconclusive", self._advice(result)
        if not self.reference.conclusive and getattr(best, "gap", math.inf) > result.tol:
            return "inconclusive", "the reference is too rough to compare with; allow it more time"
        return "agrees", ""

    def _misstated(self, outcome: Outcome, solution: Solution) -> str:
        """Where cvxpy and the problem differ about the objective."""
        coef = self.problem.point(solution.coef)[0]
        points = [(coef, solution.intercept, solution.primal)]
        if outcome is self.reference:  # at zero every row counts, even one far from the margin
            W, b = 0 * coef, 0 * solution.intercept
            points.append((W, b, self.problem.objective(W, b)))
        for W, b, ours in points:
            if not math.isfinite(ours):
                continue
            stated, noise = self._stated(W, b), self._noise(ours, b)
            # A solver's own variables may be as far from their best as its gap allows.
            loose = not self.problem.certifiable and W is coef
            if not (solution.dual if loose else ours) - noise <= stated <= ours + noise:
                return f"the objective is {ours:.10g} where cvxpy's is {stated:.10g}"
        is_zero = abs(solution.primal) <= self.problem.risk.resolution  # cvxpy only comes near
        if outcome.own_objectives and solution.status == "optimal" and not is_zero:
            own = min(outcome.own_objectives, key=lambda value: abs(value - solution.primal))
            allowed = solution.tol * abs(own) + self._noise(own, solution.intercept)
            if abs(own - solution.primal) > allowed:
                return f"the objective is {solution.primal:.10g} but cvxpy's optimum is {own:.10g}"
        return ""

    def _contradicted(self, outcome: Outcome, solution: Solution) -> str:
        """Where a solution's claims and the reference's cannot both be true."""
        best = self.reference.result
        if isinstance(best, NotSeparableError) and math.isfinite(solution.primal):
            return "it separates data that the reference proves inseparable"
        if not isinstance(best, Solution):
            return ""
        size = min(abs(best.primal), abs(solution.primal))
        noise = self._noise(size, best.intercept)
        if solution.dual > min(best.primal, solution.primal) + noise:
            reached = min(best.primal, solution.primal)
            return f"its lower bound {solution.dual:.10g} is above an objective of {reached:.10g}"
        if solution.primal < best.dual - noise:
            return f"its objective is below the reference's lower bound, {best.dual:.10g}"
        convexity = getattr(self.problem.penalty, "l2", 0.0)
        reach = solution.radius + best.radius + math.sqrt(2 * noise / (convexity or math.inf))
        if self.distance(outcome) > reach:
            return f"its weights are further from the reference's than the two radii, {reach:.1e}"
        return ""

    def _stated(self, W: Any, b: Any) -> float:
        """cvxpy's objective at a point; infinite if the point breaks a constraint."""
        if self.statement is None:  # a structure's would be large, and take a solve
            return structured.value(self.problem, W.ravel())
        variables = self.statement.var_dict
        if self.has_own:
            return self._least(variables["W"], variables["b"], W, b)
        variables["W"].value, variables["b"].value = W, b
        room = 1e-6 * (1 + np.abs(W).max() + np.abs(b).max())
        if any(np.max(rule.violation()) > room for rule in self.statement.constraints):
            return math.inf
        return float(self.statement.objective.value)

    def _least(self, W: Any, b: Any, *values: Any) -> float:
        """The same, when it takes a solve over the statement's other variables."""
        stated = Stated(self.statement.objective.expr, self.statement.constraints, [W, b])
        value, rules = stated.at(*map(cp.Constant, values))
        inner = cp.Problem(cp.Minimize(value), [rule for rule in rules if rule.variables()])
        with warnings.catch_warnings(action="ignore"):
            return float(inner.solve("CLARABEL", canon_backend="SCIPY"))

    def _noise(self, objective: float, b: Any) -> float:
        """What rounding can do to an objective: C magnifies that of the scores."""
        cost = 0.0 if self.problem.hard else self.problem.C * float(self.problem.weights.sum())
        share = SOLVED if self.has_own else ROUNDING
        return share * abs(objective) + 1e-14 * cost * (1 + float(np.abs(b).max()))

    def _advice(self, solution: Solution) -> str:
        reached = f"a gap of {solution.gap:.1e}" if math.isfinite(solution.gap) else "no finite gap"
        data = getattr(self.problem.features, "data", self.problem.features)
        X = (
            data.matrix if hasattr(data, "matrix") else self.problem.X
        )  # a structure's may be a list
        unscaled = "scaled features, " if not isinstance(X, list) and abs(X).max() > 10 else ""
        return (
            f"it hit {solution.stopped} with {reached}, short of {solution.tol:g}; "
            f"{unscaled}a higher limit or a looser tol would help"
        )
