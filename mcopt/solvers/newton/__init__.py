"""Semismooth Newton on the augmented Lagrangian, for every named loss and penalty.

Problem. With Z the map from weights to contrasts, t their targets and f* the loss's conjugate,

    minimise over U   penalty(U)  +  max over a  [ a . (t - Z U) - f*(a) ]

Iteration. An outer step is a proximal step of size sigma on the multipliers alpha. It subtracts
`|a - alpha|^2 / (2 sigma)` inside the maximum, which makes the objective smooth, and minimises it:

    repeat:
        a  <-  prox of sigma f* at  alpha + sigma (t - Z U)           with Jacobian J
        D  <-  the solution of  (penalty'' + sigma Z' J Z) D = Z' a - penalty'(U)
        U  <-  U + s D,  for s from a line search
    alpha  <-  a,  and sigma grows

J is zero but for the pairs (row, contrast) on a kink, so the system is small. The logistic loss is
smooth as it is, and has no outer steps. A norm, and each linear side constraint, gets a multiplier
of its own (`penalty_models`).

Sources. For the binary SVM this is the method of Niu et al. (arXiv 1910.01312), and of Yan and Li
(arXiv 1912.06800).

Ours. One proximal map for the whole hinge family; secant slopes in J for pairs that are about to
reach a kink; the working set; and the start from coordinate ascent.

`method` has the two loops and `step_size` the rule for sigma. `proximal_map` gives a and J on a
`working_set`, `hessian` is Z' J Z, and `system` solves with it. `handover` ends the ascent, and
`screening` admits features under a norm. papers/methods.md has the derivation.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ...problems import Problem
from ...problems.validation import positive
from .. import truncated_newton
from ..penalty_models import unmodelled
from ..protocol import ROWS, TABLE, Run, Solver, Step
from . import method, screening


@dataclass(frozen=True)
class Newton(Solver):
    """Semismooth Newton, for a named loss, a named or quadratic penalty, and linear constraints.

    It starts with passes of coordinate ascent, where those apply, until the gap is about
    `handover`: sooner if Newton's steps promise more for the time, and later if the kinks are too
    many to factor, as on text. With 0 only speed decides, which is what "auto" means.
    """

    handover: float = 1e-2
    needs = (TABLE, ROWS)
    takes_constraints = True

    def __post_init__(self) -> None:
        positive(self.handover, "handover", zero=True)

    def default_max_iter(self, problem: Problem) -> int:
        """Far more steps than any problem has been seen to need. A norm's are passes, and cheap."""
        return 200_000 if _has_norm(problem) else 20_000

    def refusal(self, problem: Problem) -> str | None:
        """It needs a smooth model of the penalty and the constraints."""
        return super().refusal(problem) or unmodelled(problem)

    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Each step is a pass of coordinate ascent, or a Newton step."""
        solve = partial(method.steps, handover=self.handover)
        general = partial(screening.steps, solve) if _has_norm(problem) else solve
        if truncated_newton.suits(problem):
            return _in_turn(problem, run, general)
        return general(problem, run)


def _in_turn(problem: Problem, run: Run, general: screening.Solve) -> Iterator[Step]:
    """The method for smooth losses, and then the general one, with their steps counted together."""
    steps = truncated_newton.steps(problem, run, polish=method.is_small(problem))
    iterations, passes = 0, 0.0
    try:
        while True:
            step = next(steps)
            iterations, passes = step.iterations, step.passes
            yield step
    except StopIteration as end:
        start = end.value
    for step in general(problem, run._replace(start=start)):
        yield step._replace(iterations=iterations + step.iterations, passes=passes + step.passes)


def _has_norm(problem: Problem) -> bool:
    return bool(getattr(problem.penalty, "l1", 0.0))
