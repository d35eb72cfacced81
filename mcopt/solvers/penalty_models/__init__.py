"""All but the loss, as the fast solvers see it: a smooth model, renewed at each outer step."""

from typing import Any

from ...problems import Problem
from .named import BALANCING, Curvature, Envelope, PenaltyModel
from .proximal import proximal_model
from .quadratic import QuadraticModel
from .restricted import Restricted

__all__ = ["BALANCING", "Curvature", "penalty_model", "proximal_model", "unmodelled"]


def unmodelled(problem: Problem) -> str | None:
    """The part that has no model, if any."""
    penalty, constraints = problem.penalty, problem.constraints
    if not (hasattr(penalty, "project") or getattr(penalty, "quadratic", None)):
        return "a custom penalty that is not a strongly convex quadratic, or none"
    if constraints is not None and constraints.rows is None:
        return "side constraints that are not linear"
    if constraints is not None and problem.hard and constraints.rows.h.any():
        return "side constraints that scaling up to a hard margin could break"
    return None


def penalty_model(problem: Problem) -> Any:
    """The model of the problem's penalty and side constraints."""
    if getattr(problem.penalty, "quadratic", None):
        model: PenaltyModel = QuadraticModel(problem)
    else:
        model = Envelope(problem) if problem.penalty.l1 else PenaltyModel(problem)
    return model if problem.constraints is None else Restricted(model, problem)
