"""Newton's method on a custom loss whose kinks are smoothed, ever less.

Problem. `minimise penalty(W) + C sum_i u_i L(W x_i + b, y_i)`, where L is a cvxpy expression.

Iteration. Each `max`, `pos`, `abs` and norm in L is `max over a of a . x`, for a set of slopes a.
L_mu subtracts `mu |a - centre|^2 / 2` inside each such maximum, which makes it smooth. Then

    repeat:
        W        <-  the minimiser with L_mu in place of L, by Newton steps and a line search
        centres  <-  the slopes a at W,  and mu falls

The gradient of L_mu is the slope of a plane below the true loss, and the planes at the minimiser
prove the bound.

Sources. This is the augmented Lagrangian method of `newton`, with mu for 1 / sigma.

Ours. Applying it to each atom inside an expression, so that no conjugate need be derived.

`method` has the loops, and `hessian` the Newton system. The atoms are in `problems/custom`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from ...problems import Problem
from ..penalty_models import unmodelled
from ..protocol import ROWS, Need, Run, Solver, Step


@dataclass(frozen=True)
class Smoothing(Solver):
    """The fast solver for losses written in cvxpy, under whatever else Newton takes."""

    needs = (Need("risk", "whole", "a loss that is not written in cvxpy"), ROWS)
    takes_constraints = True

    def default_tol(self, problem: Problem) -> float:
        """Enough to compare losses by. Tighter gaps take a few more rounds."""
        return 1e-3

    def default_max_iter(self, problem: Problem) -> int:
        """Far more steps than any problem has been seen to need."""
        return 2000

    def refusal(self, problem: Problem) -> str | None:
        """It needs a rule for every atom of the loss, and a model of the rest."""
        if cause := getattr(problem.loss, "cause", ""):
            return f"a loss with {cause}"
        return super().refusal(problem) or unmodelled(problem)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each step is a Newton step."""
        from . import named_twin  # these import cvxpy
        from .method import Smoothed

        last = None
        if (twin := named_twin.named_twin(problem)) is not None:
            for last in named_twin.steps(problem, twin, run):
                yield last
        if last is not None:
            run = run._replace(start=last.iterate())
        for step in Smoothed(problem, run).steps():
            count = step.iterations + (last.iterations if last else 0)
            yield step._replace(iterations=count, passes=step.passes + (last.passes if last else 0))
