"""The Karush-Kuhn-Tucker conditions of a solution, one by one.

Multipliers give a pull P on the scores and V = P'X on the weights. The duality gap is then

    [penalty(W) + penalty*(V) - <V, W>]  +  [risk(S) - offset + <P, S>]  -  <b, sum P>

and each bracket is zero exactly when one condition holds. So a gap of `tol` bounds every
residual, and that bound is the one allowed. Side constraints `g <= 0` add `prices . g` to the
penalty in the first bracket, and take it away in the second.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import tables
from ..arrays import Floats
from ..problems import Problem
from ..problems.penalties import Penalty
from ..problems.problem import FEASIBILITY
from ..problems.validation import positive
from ..proofs.rounding import Enclosure
from ..solvers import Solution, certify
from ..solvers.certifying.certificate import Certificate
from ..solvers.certifying.steering import LAST_CHANCE
from .accuracy import ROUNDING


class Condition(NamedTuple):
    """How far a condition is from holding. The residual is NaN if it cannot be measured."""

    condition: str
    measure: str
    residual: float
    allowed: float

    @property
    def holds(self) -> bool:
        """Whether the residual is known, and within what is allowed."""
        return self.residual <= self.allowed


@dataclass(frozen=True, eq=False)
class KKTReport:
    """The conditions, by name."""

    conditions: dict[str, Condition]

    @property
    def ok(self) -> bool:
        """Whether every condition holds."""
        return all(condition.holds for condition in self.conditions.values())

    def __repr__(self) -> str:
        records = [
            {
                **row._asdict(),
                "verdict": "unknown" if math.isnan(row.residual) else ("fails", "holds")[row.holds],
            }
            for row in self.conditions.values()
        ]
        return tables.to_text(records, {"residual": ".1e", "allowed": ".1e"})


def kkt(problem: Problem, solution: Any, *, tol: float = 1e-6) -> KKTReport:
    """Measure each optimality condition, and allow what a relative gap of `tol` would.

    solution: a `Solution`, or `(coef, intercept)`, which `mcopt.certify` gives multipliers.
    Its weights, multipliers and prices are read; and its `dual`, if any part is in cvxpy.
    """
    if hasattr(problem, "structure"):
        raise ValueError("kkt does not take structured outputs; `certify` grades weights for them")
    if not isinstance(solution, Solution):
        solution = certify(problem, *(solution if isinstance(solution, tuple) else (solution,)))
    W, b = problem.point(solution.coef, solution.intercept)
    scores = problem.scores(W, b)
    losses, penalty = (
        problem.risk.seeing(W).losses(scores),
        problem.penalty.value(problem.inside_penalty(W, b)),
    )
    risks = np.zeros_like(losses) if problem.hard else problem.C * problem.weights * losses
    primal = penalty + float(risks.sum())
    budget = max(positive(tol, "tol", zero=True), ROUNDING) * abs(primal)
    budget += problem.risk.resolution

    rows = [Condition("primal feasibility", "largest violation", 0.0, FEASIBILITY)]
    if problem.constraints is not None and not problem.constraints.hold(W, b):
        rows[0] = rows[0]._replace(measure="a side constraint fails", residual=math.inf)
    elif problem.hard:
        rows[0] = rows[0]._replace(residual=float(losses.max()))

    if (given := _multipliers(problem, solution)) is None:
        unknown = ("dual feasibility", "stationarity", "complementary slackness", "duality gap")
        rows += [Condition(name, "no multipliers", math.nan, math.nan) for name in unknown]
        return KKTReport({row.condition: row for row in rows})

    if not (problem.is_plain and (isinstance(problem.penalty, Penalty) or problem.kernel)):
        rows += _priced(problem, solution, given, (penalty, float(risks.sum())), budget)
        rows.append(Condition("duality gap", "primal - dual", abs(primal - solution.dual), budget))
        return KKTReport({row.condition: row for row in rows})

    repaired, pull, offset, dual = _plane(problem, given, solution, tol)
    V = _on_weights(problem, pull)
    outside = max(_share(np.abs(repaired - given), given), _off_ball(problem.penalty, V))
    rows.append(Condition("dual feasibility", "relative excess of the multipliers", outside, 1e-9))
    rows.append(_stationarity(problem.penalty, problem.inside_penalty(W, b), V, budget))
    if problem.intercept == "free":
        imbalance = _share(np.abs(pull.sum(axis=0)), np.abs(pull).sum(axis=0))
        rows.append(Condition("balance", "relative net pull on the intercept", imbalance, 1e-9))
    slackness = float(risks.sum() - offset + np.vdot(pull, scores))
    rows.append(Condition("complementary slackness", "sum of products", abs(slackness), budget))
    rows.append(Condition("duality gap", "primal - dual", abs(primal - dual), budget))
    return KKTReport({row.condition: row for row in rows})


def _multipliers(problem: Problem, solution: Solution) -> Any:
    if solution.multipliers is None and not solution.gap:  # the risk's floor needs none
        return np.zeros(getattr(problem.risk, "shape", (len(problem.rows), problem.shape[0])))
    if solution.multipliers is None or solution.prices is None:
        return None
    if len(solution.multipliers) != problem.n_given:
        raise ValueError(
            f"the solution is for {len(solution.multipliers)} rows, and the problem has "
            f"{problem.n_given}; pass (solution.coef, solution.intercept) to grade its weights"
        )
    return solution.multipliers[problem.rows].reshape(len(problem.rows), -1)


def _priced(
    problem: Problem, solution: Solution, given: Floats, parts: tuple[float, float], budget: float
) -> list[Condition]:
    """The conditions where no closed form serves. `parts` are the penalty and the risk."""
    from .lagrangian import Lagrangian  # cvxpy is slow to import

    W, b, (penalty, risk) = solution.coef, solution.intercept, parts
    lagrangian, scores = Lagrangian(problem, W, b, solution.prices or []), problem.scores(W, b)
    pull, outside, slackness = given, lagrangian.negativity, lagrangian.slackness
    if named := hasattr(problem.risk, "table"):
        repaired = problem.risk.repair(given, balanced=False)
        minorant = problem.risk.minorant(repaired)
        pull = minorant.pull
        outside = max(outside, _share(np.abs(problem.risk.reported(repaired) - given), given))
        slackness += abs(float(risk - minorant.offset + np.vdot(pull, scores)))
    least = lagrangian.after_step(pull, abs(penalty + risk), with_loss=not named)
    fall = max(penalty + risk * (not named) - least, 0.0)
    return [
        Condition("dual feasibility", "relative excess of the multipliers", outside, 1e-9),
        Condition("stationarity", "the Lagrangian's fall in a proximal step", fall, budget),
        Condition("complementary slackness", "sum of products", slackness, budget),
    ]


def _plane(
    problem: Problem, given: Floats, solution: Solution, tol: float
) -> tuple[Floats, Floats, float, float]:
    """The nearest feasible multipliers, their pull, their offset and the bound that they prove."""
    if hasattr(risk := problem.risk, "table"):
        certificate, repaired = Certificate(problem), risk.repair(given, balanced=False)
        certificate.offer_point(*problem.point(solution.coef, solution.intercept))
        certificate.offer_multipliers(given)
        certificate.refine(tol, LAST_CHANCE)
        minorant = risk.minorant(repaired)
        return risk.reported(repaired), minorant.pull, minorant.offset, certificate.dual
    # A custom loss's multipliers are pulls. Only the bound that they proved knows their offset.
    V = Enclosure(_on_weights(problem, given), 0.0)
    conjugate = problem.penalty.conjugate(V, 1.0) if problem.penalty.l2 else 0.0
    return given, given, solution.dual + conjugate, solution.dual


def _on_weights(problem: Problem, pull: Floats) -> Floats:
    V = pull.T if problem.kernel else problem.features.adjoint(pull)  # a kernel's are coefficients
    return problem.inside_penalty(V, pull.sum(axis=0))


def _share(part: Floats, whole: Floats) -> float:
    return float(part.max() / (np.abs(whole).max() or 1.0))


def _off_ball(penalty: Penalty, V: Floats) -> float:
    """A norm alone confines V to its dual ball."""
    return 0.0 if penalty.l2 else max(float(penalty.magnitudes(V).max()) / penalty.l1 - 1, 0.0)


def _stationarity(penalty: Any, W: Floats, V: Floats, budget: float) -> Condition:
    if not penalty.l2:
        residual = abs(penalty.value(W) - float(np.vdot(V, W)))
        return Condition("stationarity", "penalty(W) - <V, W>", residual, budget)
    if hasattr(penalty, "distance"):
        distance = penalty.distance(W, V)
    else:
        shrunk = dataclasses.replace(penalty, l2=0.0).prox(V, 1.0) if penalty.l1 else V
        distance = float(np.linalg.norm(W - shrunk / penalty.l2))
    allowed = math.sqrt(2 * budget / penalty.l2)
    return Condition("stationarity", "|W - W(multipliers)|", distance, allowed)
