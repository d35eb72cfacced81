"""A `Problem` in fractions. Each double is read as the shortest decimal that gives it."""

from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from ...problems import Problem
from ...problems.losses import Hinge, Logistic, Ranking
from ...problems.penalties import Penalty
from ...proofs.rational.classification import Classification, Constraint, Loss

# The fractions' digits grow with the weights, and the work as about their fourth power.
MAX_WEIGHTS = 600  # scores x (features + 1)
MAX_MULTIPLIERS = 10_000  # rows x terms in a row, and side constraints
MAX_ENTRIES = 1_000_000  # the product of the two


class Unprovable(ValueError):
    """`prove` does not take this problem, for the reason given."""


def stated(problem: Problem, constraints: list[Constraint]) -> Classification:
    """The statement of a problem that `require_provable` has passed."""
    X, loss, ranking = problem.X, problem.loss, isinstance(problem.loss, Ranking)
    margin = "ranking" if ranking else loss.margin
    aggregate = loss.aggregate if isinstance(loss.aggregate, str) else int(loss.aggregate)
    centred = bool(loss.sum_to_zero) and margin == "absolute"
    labels = [np.argwhere(one) if ranking else one for one in problem.labels]
    return Classification(
        X=decimals(X.toarray() if sparse.issparse(X) else X),
        y=[label.tolist() for label in labels],
        classes=[str(name) for name in problem.classes.tolist()],
        weights=decimals(problem.weights),
        loss=Loss(margin, loss.classes, aggregate, int(loss.power), centred),
        cost=None if problem.cost is None else decimals(problem.cost),
        C=None if problem.hard else decimals(problem.C),
        l1=decimals(problem.penalty.l1),
        l2=decimals(problem.penalty.l2),
        intercept=problem.intercept,
        constraints=constraints,
    )


def decimals(values: Any) -> Any:
    """A number, or an array as nested lists, in fractions: 0.1 is 1/10."""
    distinct, places = np.unique(np.asarray(values, float), return_inverse=True)
    exact = np.array([Fraction(repr(value)) for value in distinct.tolist()], object)
    return exact[places.ravel()].reshape(np.shape(values)).tolist()


def require_provable(problem: Problem) -> None:
    """Refuse a problem whose optimum need not be rational, or that is too large."""
    if not isinstance(problem, Problem):
        raise ValueError(f"expected a mcopt.Problem, not {type(problem).__name__}")
    if part := _irrational(problem):
        raise Unprovable(
            f"with {part} the optimum need not be rational; prove takes the hinge losses, "
            "under the l2 or l1 penalty or the elastic net"
        )
    if not hasattr(problem.features, "matrix"):
        raise Unprovable("prove needs the rows of X, which this map does not give")
    if problem.constraints is not None:
        raise Unprovable("prove does not take side constraints")
    K, d = problem.shape
    weights, multipliers = K * (d + (problem.intercept != "none")), int(np.prod(problem.risk.shape))
    for what, size, limit in (
        ("weights", weights, MAX_WEIGHTS),
        ("multipliers", multipliers, MAX_MULTIPLIERS),
        ("weights x multipliers", weights * multipliers, MAX_ENTRIES),
    ):
        if size > limit:
            raise Unprovable(
                f"this problem is too large to prove: it has {size:,} {what}, and the limit is "
                f"{limit:,}. `solve` gives rigorous bounds at any size"
            )


def _irrational(problem: Problem) -> str | None:
    loss, penalty = problem.loss, problem.penalty
    if isinstance(loss, Logistic):
        return f"the {loss.name or 'logistic'} loss"
    if not isinstance(loss, Hinge):
        return _custom("loss", loss)
    if not isinstance(penalty, Penalty):
        return _custom("penalty", penalty)
    if penalty.l1 and penalty.over != "entries":
        return f"the {'group_lasso' if penalty.over == 'columns' else 'nuclear'} penalty"
    return None


def _custom(role: str, part: Any) -> str:
    name = getattr(part, "title", type(part).__name__)
    return f"a custom {role}" + f", {name}," * name.isidentifier()
