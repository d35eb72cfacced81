"""A `Problem` in fractions, or the reason why it has no exact proof."""

from typing import Any

import numpy as np

from ...arrays import Ints
from ...problems import Problem
from ...problems.losses import Hinge, Logistic, Ranking
from ...problems.penalties import NONE, Penalty
from ...proofs.rational.classification import Classification, Constraint, Loss
from .inputs import Unprovable, decimals, require_small


def stated(problem: Problem) -> tuple[Classification, list[Ints]]:
    """The statement, and the numbers in it of each side constraint's scalar ones."""
    if not isinstance(problem, Problem):
        raise ValueError(f"expected a mcopt.Problem, not {type(problem).__name__}")
    if problem.kernel is not None:
        raise Unprovable("prove takes no kernel; write its features out, if they are rational")
    if part := _irrational(problem):
        raise Unprovable(
            f"with {part} the optimum need not be rational; prove takes the hinge losses, "
            "under the l2 or l1 penalty, the elastic net or none"
        )
    if not hasattr(problem.features, "matrix"):
        raise Unprovable("prove needs the rows of X, which this map does not give")
    K, d = problem.shape
    weights, multipliers = K * (d + (problem.intercept != "none")), int(np.prod(problem.risk.shape))
    require_small(weights, multipliers)
    if problem.constraints is None:
        return _classification(problem, []), []
    from . import linear  # cvxpy is slow to import

    rules, entries = linear.sizes(problem.constraints.stated)
    require_small(weights, multipliers + rules, entries)
    constraints, owners = linear.scalars(problem.constraints.stated)
    return _classification(problem, constraints), owners


def _classification(problem: Problem, constraints: list[Constraint]) -> Classification:
    loss, ranking = problem.loss, isinstance(problem.loss, Ranking)
    margin = "ranking" if ranking else loss.margin
    aggregate = loss.aggregate if isinstance(loss.aggregate, str) else int(loss.aggregate)
    centred = bool(loss.sum_to_zero) and margin == "absolute"
    labels = [np.argwhere(one) if ranking else one for one in problem.labels]
    return Classification(
        X=decimals(problem.X),
        y=[label.tolist() for label in labels],
        classes=[str(name) for name in problem.classes.tolist()],
        weights=decimals(problem.weights),
        loss=Loss(margin, loss.classes, aggregate, int(loss.power), centred),
        cost=None if problem.cost is None else decimals(problem.cost),
        C=None if problem.hard else decimals(problem.C),
        l1=decimals(0 if problem.penalty is NONE else problem.penalty.l1),
        l2=decimals(problem.penalty.l2),
        intercept=problem.intercept,
        constraints=constraints,
    )


def _irrational(problem: Problem) -> str | None:
    loss, penalty = problem.loss, problem.penalty
    if isinstance(loss, Logistic):
        return f"the {loss.name or 'logistic'} loss"
    if not isinstance(loss, Hinge):
        return _custom("loss", loss)
    if not isinstance(penalty, Penalty):
        return None if penalty is NONE else _custom("penalty", penalty)
    if penalty.l1 and penalty.over != "entries":
        return f"the {'group_lasso' if penalty.over == 'columns' else 'nuclear'} penalty"
    return None


def _custom(role: str, part: Any) -> str:
    name = getattr(part, "title", type(part).__name__)
    return f"a custom {role}" + f", {name}," * name.isidentifier()
