"""When a run has gone as far as it needs to, or as far as doubles allow."""

import math

from .certifying.certificate import SHARE, Certificate
from .certifying.weights import limiting_column
from .protocol import Spacing, Step

# A refusal is an iterate that the solver takes for converged, and the certificate does not. The
# first is usually a hopeful estimate. Later ones may be rounding, which costs more to work against.
REFINEMENTS = 1.15, 2  # those attempts' spacing, and the first refusal that gets one
FALLING = 0.5  # a gap below this share of the last refusal's has not met rounding yet
REFUSALS = 8  # after each so many, ask whether doubles can do better
ENCORE = 100  # steps beyond as many again, for a gap that only the rounding at zero has closed


class StoppingRule:
    """Follows a run's steps, after each has been judged if it was due."""

    def __init__(self, certificate: Certificate, tol: float) -> None:
        self.certificate, self.tol, self.settled_at = certificate, tol, math.inf
        self.method, self.refusals, self.refinements = "", 0, Spacing(*REFINEMENTS)
        self.refused = math.inf  # the gap at the last refusal

    def is_met(self, step: Step) -> bool:
        """Whether to stop."""
        certificate, tol = self.certificate, self.tol
        if step.polishing:
            return False
        if step.solver != self.method:
            self.method, self.refusals, self.refinements = step.solver, 0, Spacing(*REFINEMENTS)
        if step.converged and not certificate.meets(tol):
            self.refusals += 1
            is_falling, self.refused = certificate.gap < FALLING * self.refused, certificate.gap
            if not is_falling and self.refinements.due(self.refusals):
                certificate.refine(tol)
        if certificate.meets(tol):
            return True
        if tol and certificate.gap == 0:
            # At a huge C the objective at zero is so large that its rounding can hide a real gap.
            # So unless the optimum may be zero, try a little longer to close that too.
            self.settled_at = min(self.settled_at, step.iterations)
            return certificate.dual <= 0 or step.iterations >= 2 * self.settled_at + ENCORE
        is_linear = certificate.problem.kernel is None  # a kernel's solver ends by itself
        if tol and step.converged and is_linear and self.refusals % REFUSALS == 0:
            return bool(self.obstacle(SHARE * (certificate.primal - certificate.dual)))
        return False

    def obstacle(self, amount: float) -> str:
        """Why doubles cannot hold weights whose objective is good to within this amount, if so."""
        problem, point = (
            self.certificate.problem,
            (self.certificate.coef, self.certificate.intercept),
        )
        if problem.kernel is not None and hasattr(problem.risk, "table"):
            return str(
                problem.features.obstacle(self.certificate.multipliers, problem.risk.table.cap)
            )
        if not (problem.certifiable and 0 < amount < math.inf):
            return ""
        if (column := limiting_column(problem, *point, amount)) is None:
            return ""
        return (
            f"the values in column {column} of X are so large that the last digit of a weight "
            "moves the objective by more than tol allows; subtract the column's offset"
        )
