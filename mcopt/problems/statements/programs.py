"""Problems stated in cvxpy, as a textbook states them.

These are the oracle that everything else is checked against. They are built from the problem's
description alone, and share no code with its risk, its certificate or the fast solvers.
"""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ...arrays import Floats, Ints
from ..description import Description
from ..kernels.factors import principal
from ..kernels.gram import KernelNorm
from ..losses import Hinge, Logistic, Ranking
from ..memory import require_memory
from ..penalties import Penalty
from ..validation import one_of

NORMS = {
    "entries": lambda W: cp.sum(cp.abs(W)),
    "columns": lambda W: cp.sum(cp.norm(W, 2, axis=0)),
    "spectrum": cp.normNuc,
}
DUAL_BALLS = {
    "entries": lambda V, radius: cp.abs(V) <= radius,
    "columns": lambda V, radius: cp.norm(V, 2, axis=0) <= radius,
    "spectrum": lambda V, radius: cp.sigma_max(V) <= radius,
}


class Margins(NamedTuple):
    """Every margin that a hinge loss asks for, and its place in a table with a line per row."""

    values: Any
    required: Floats
    rows: Ints
    columns: Ints
    shape: tuple[int, int]


def state(problem: Description, form: str) -> Any:
    """The "slack", "hinge" or "dual" form of a problem, as a `cvxpy.Problem`."""
    if part := unstated(problem):
        raise ValueError(f"{part} cannot be stated there")
    if one_of(form, "form", ("slack", "hinge", "dual")) == "dual":
        return _dual(problem)
    W, b = cp.Variable(problem.shape, name="W"), cp.Variable(problem.shape[0], name="b")
    X, F = _matrices(problem)
    scores = scores_of(X, W, None if problem.intercept == "none" else b)
    loss, constraints = (slack_loss if form == "slack" else direct_loss)(problem, scores, W)
    penalty, inside = (problem.penalty, W) if problem.kernel is None else (Penalty(), W @ F)
    objective = penalty_of(penalty, inside, b if problem.penalized else None)
    if not problem.hard:
        objective += problem.C * loss
    return cp.Problem(cp.Minimize(objective), constraints + side_constraints(problem, W, b))


def _matrices(problem: Description) -> tuple[Any, Any]:
    """The matrix that makes the scores, and the features: X twice, or G and a root of it."""
    if problem.kernel is None:
        return problem.X, problem.X
    n = len(problem.rows)
    require_memory(250 * n * n * problem.shape[0], "stating this kernel problem in cvxpy")
    return (G := problem.features.whole()), principal(G)


def scores_of(X: Any, W: Any, b: Any) -> Any:
    """`X W' + b`, n x K. `b` may be None."""
    return X @ W.T if b is None else X @ W.T + np.ones((X.shape[0], 1)) @ _as_row(b)


def penalty_of(penalty: Any, W: Any, b: Any) -> Any:
    """The penalty on W, and on b unless that is None."""
    inside = W if b is None else cp.hstack([W, _as_row(b).T])
    if not isinstance(penalty, Penalty):
        return cp.sum(penalty.expression(inside))
    terms = [penalty.l1 * NORMS[penalty.over](inside)] if penalty.l1 else []
    if penalty.l2:
        terms += [penalty.l2 / 2 * cp.sum_squares(part) for part in (W, b) if part is not None]
    return sum(terms[1:], terms[0])


def side_constraints(problem: Description, W: Any, b: Any) -> list[Any]:
    """The user's constraints, and those that pin an intercept which the scores do not."""
    constraints = [b == 0] if problem.intercept == "none" else []
    if problem.constraints is not None:
        return [*constraints, *problem.constraints.expressions(W, b)]
    if problem.intercept == "free" and problem.shift_invariant:
        return [cp.sum(b) == 0]
    return constraints


def margins_of(problem: Description, scores: Any) -> Margins:
    """The margins of a hinge loss: one for each row and each class (or preference) that counts."""
    loss, (n, K) = problem.loss, scores.shape
    assert isinstance(loss, Hinge)
    if isinstance(problem.loss, Ranking):
        rows, above, below = np.nonzero(problem.labels)
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        values = scores[rows, above] - scores[rows, below]
        return Margins(values, np.ones(len(rows)), rows, columns, (n, int(columns.max()) + 1))
    rows, columns = np.nonzero(_counted(problem))
    own = problem.labels[rows]
    if loss.margin == "binary":
        values = cp.multiply(_signs(problem), scores[:, 0])
    elif loss.margin == "relative":
        values = scores[rows, own] - scores[rows, columns]
    else:
        centred = scores @ (np.eye(K) - 1 / K) if loss.sum_to_zero else scores
        values = cp.multiply(np.where(columns == own, 1.0, -1.0), centred[rows, columns])
    required = _required(problem)[rows, columns]
    return Margins(values, required, rows, columns, (n, K))


def slack_loss(problem: Description, scores: Any, W: Any = None) -> tuple[Any, list[Any]]:
    """The weighted loss in terms of slacks `xi`, and its constraints, those on margins first."""
    loss = problem.loss
    if not isinstance(loss, Hinge):
        xi = cp.Variable(scores.shape[0], name="xi")
        return problem.weights @ xi, [_row_losses(problem, scores, W) <= xi]
    margins, required, rows, columns, shape = margins_of(problem, scores)
    if problem.hard:
        return 0, [margins >= required]
    one_each = loss.aggregate == "max" or shape[1] == 1
    xi = cp.Variable(shape[0] if one_each else shape, name="xi")
    constraints = [margins >= required - (xi[rows] if one_each else xi[rows, columns])]
    if loss.power == 1:  # a square is least at zero by itself
        constraints.append(xi >= 0)
    terms = xi if loss.power == 1 else cp.square(xi)
    return problem.weights @ (terms if one_each else _aggregate(loss, terms)), constraints


def direct_loss(problem: Description, scores: Any, W: Any = None) -> tuple[Any, list[Any]]:
    """The weighted loss without slacks. A hard margin is the constraint that no hinge is active."""
    loss = problem.loss
    if not isinstance(loss, Hinge):
        return problem.weights @ _row_losses(problem, scores, W), []
    margins, required, rows, _, (n, _) = margins_of(problem, scores)
    if problem.hard:
        return 0, [cp.max(required - margins) <= 0]
    terms = cp.pos(required - margins)
    terms = terms if loss.power == 1 else cp.square(terms)
    if loss.aggregate == "sum":
        return problem.weights[rows] @ terms, []
    return problem.weights @ _aggregate(loss, cp.reshape(terms, (n, len(rows) // n), "C")), []


def conic_loss(problem: Description, scores: Any, W: Any = None) -> tuple[Any, list[Any]]:
    """The form for a solver: slacks for a hinge, where their constraints have the multipliers."""
    return (slack_loss if isinstance(problem.loss, Hinge) else direct_loss)(problem, scores, W)


def _aggregate(loss: Hinge, terms: Any) -> Any:
    if isinstance(loss.aggregate, str):
        return (cp.sum if loss.aggregate == "sum" else cp.max)(terms, axis=1)
    return cp.sum_largest(terms, int(loss.aggregate), axis=1) / loss.aggregate


def _row_losses(problem: Description, scores: Any, W: Any) -> Any:
    loss = problem.loss
    assert not isinstance(loss, Hinge)
    if not isinstance(loss, Logistic):
        return loss.expression(scores, *[W] * getattr(loss, "sees_weights", False))
    costs = np.zeros((1, 1)) if problem.cost is None else problem.cost[problem.labels]
    if problem.binary:
        return cp.logistic(costs.sum(axis=1) - cp.multiply(_signs(problem), scores[:, 0]))
    own = cp.sum(cp.multiply(scores, _onehot(problem)), axis=1)
    return cp.log_sum_exp(scores if problem.cost is None else scores + costs, axis=1) - own


def unstated(problem: Description) -> str | None:
    """The part, if any, that has no statement in cvxpy."""
    for role, part in (("loss", problem.loss), ("penalty", problem.penalty)):
        named = isinstance(part, Hinge | Logistic | Penalty | KernelNorm)
        if not named and not hasattr(part, "expression"):
            return f"a {role} that has no `expression` in cvxpy"
    return None


def _dual(problem: Description) -> Any:
    """Maximise what the multipliers gain, less the penalty's conjugate at the weights they make."""
    loss, penalty = problem.loss, problem.penalty if problem.kernel is None else Penalty()
    if not isinstance(loss, Hinge | Logistic):
        raise ValueError("a custom loss has no dual form; use form='slack' or 'hinge'")
    if not isinstance(penalty, Penalty) or problem.constraints is not None:
        part = "side constraints" if isinstance(penalty, Penalty) else "a custom penalty"
        raise ValueError(f"a problem with {part} has no dual form; use form='slack' or 'hinge'")
    alpha, counted, gain, pull = _multipliers(problem)
    constraints = [alpha >= 0, *([] if counted.all() else [alpha[~counted] == 0])]
    if not problem.hard:
        price, limits = _loss_conjugate(loss, alpha, problem.C * problem.weights)
        gain, constraints = gain - price, constraints + limits

    V, net_pull = pull.T @ _matrices(problem)[1], cp.sum(pull, axis=0)
    if problem.intercept == "free":
        constraints.append(net_pull == 0)
    elif problem.penalized:
        V = cp.hstack([V, _as_row(net_pull).T])
    if not penalty.l2:
        return cp.Problem(
            cp.Maximize(gain), [*constraints, DUAL_BALLS[penalty.over](V, penalty.l1)]
        )
    if penalty.l1:  # only the distance from the norm's dual ball is paid for
        Z = cp.Variable(V.shape, name="Z")
        V, constraints = V - Z, [*constraints, DUAL_BALLS[penalty.over](Z, penalty.l1)]
    return cp.Problem(cp.Maximize(gain - cp.sum_squares(V) / (2 * penalty.l2)), constraints)


def _multipliers(problem: Description) -> tuple[Any, Any, Any, Any]:
    """`alpha` as a table, which of its entries count, its gain, and its pull on the scores."""
    loss, n, K = problem.loss, len(problem.rows), problem.shape[0]
    assert isinstance(loss, Hinge | Logistic)
    if isinstance(problem.loss, Ranking):
        alpha = cp.Variable((n, K * K), name="alpha")  # column K j + k is for "j above k"
        pull = alpha @ (np.eye(K)[:, None] - np.eye(K)).reshape(K * K, K)
        return alpha, problem.labels.reshape(n, -1), cp.sum(alpha), pull
    onehot = _onehot(problem)
    if loss.margin == "binary":
        alpha = _as_row(cp.Variable(n, name="alpha")).T
        pull = cp.multiply(_signs(problem)[:, None], alpha)
    elif loss.margin == "relative":
        alpha = cp.Variable((n, K), name="alpha")
        pull = cp.multiply(onehot, alpha @ np.ones((K, K))) - alpha
    else:
        alpha = cp.Variable((n, K), name="alpha")
        pull = cp.multiply(2 * onehot - 1, alpha)
        pull = pull @ (np.eye(K) - 1 / K) if problem.shift_invariant else pull
    return alpha, _counted(problem), cp.sum(cp.multiply(_required(problem), alpha)), pull


def _loss_conjugate(loss: Hinge | Logistic, alpha: Any, costs: Floats) -> tuple[Any, list[Any]]:
    """The price of the multipliers, and the limits on them, when row i's loss costs `costs[i]`."""
    totals, caps = cp.sum(alpha, axis=1), np.outer(costs, np.ones(alpha.shape[1]))
    if isinstance(loss, Logistic):
        return cp.sum(cp.rel_entr(alpha, caps)) + cp.sum(cp.rel_entr(costs - totals, costs)), []
    if loss.aggregate == "sum":
        if loss.power == 1:
            return 0, [alpha <= caps]
        return cp.sum_squares(cp.multiply(caps**-0.5, alpha)) / 4, []
    if loss.aggregate == "max":
        if loss.power == 1:
            return 0, [totals <= costs]
        return cp.sum_squares(cp.multiply(costs**-0.5, totals)) / 4, []
    if loss.power == 1:
        return 0, [alpha <= caps / loss.aggregate, totals <= costs]
    # Each term takes a share of its row's cost, and has the price alpha^2 / (4 share).
    share, price = cp.Variable(alpha.shape, name="share"), cp.Variable(alpha.shape, name="price")
    sides = cp.vstack([cp.vec(alpha, "C"), cp.vec(price - share, "C")])
    return cp.sum(price), [
        cp.SOC(cp.vec(price + share, "C"), sides),
        share <= caps / loss.aggregate,
        cp.sum(share, axis=1) <= costs,
    ]


def _required(problem: Description) -> Floats:
    """The margin that each term asks for. A hinge on the label's own score always asks for 1."""
    K, one = len(problem.classes), float(isinstance(problem.loss, Hinge))
    matrix = np.full((K, K), one) if problem.cost is None else problem.cost + one * np.eye(K)
    return (
        matrix[problem.labels, 1 - problem.labels][:, None]
        if problem.binary
        else matrix[problem.labels]
    )


def _counted(problem: Description) -> Any:
    """Which classes have a term in each row's loss. A binary loss has a single term."""
    own = _onehot(problem) > 0
    if problem.binary:
        return np.ones((len(own), 1), bool)
    return {"own": own, "others": ~own, "all": own | ~own}[
        getattr(problem.loss, "classes", "others")
    ]


def _onehot(problem: Description) -> Floats:
    return np.eye(len(problem.classes))[problem.labels]


def _signs(problem: Description) -> Floats:
    return 2.0 * problem.labels - 1


def _as_row(vector: Any) -> Any:
    return cp.reshape(vector, (1, vector.size), "C")
