"""The multiclass SVM: its slacks, its two-class case and its margin."""

import math

import numpy as np

from ...problems import Problem
from ..accuracy import ROUNDING, Vacuous, excess, radius, solved
from . import stated
from .claim import Comparison, Comparisons, claim, same_optimum, same_solution, same_weights
from .instances import SMALL, Instance, apart, overlapping


@claim("lecture", overlapping, size=SMALL)
def hinge_reformulation(data: Instance, factor: float = 1) -> Comparisons:
    """The slack problem and the unconstrained hinge problem have the same optimum and weights."""
    slack = data.problem().to_cvxpy("slack")
    value, hinge = stated.optimum(slack), solved(data.problem(C=factor * data.C))
    yield stated.same_optimum("optima, slack and hinge", value, hinge)
    reach = radius(hinge) + math.sqrt(2 * stated.error(value))
    yield same_weights("distance of the weights", slack.var_dict["W"].value, hinge.coef, reach)


@claim("lecture", overlapping, size=SMALL)
def slacks_are_losses(data: Instance, margin: float = 1) -> Comparisons:
    """Each optimal slack is its example's hinge loss, max(0, 1 - margin)."""
    slack = (problem := data.problem()).to_cvxpy("slack")
    allowed = stated.error(stated.optimum(slack)) / data.C
    W, b, xi = (slack.var_dict[name].value for name in ("W", "b", "xi"))
    losses = np.maximum(margin - problem.margins(W, b * (data.intercept != "none")), 0)
    if max(xi.max(), losses.max()) <= allowed:
        raise Vacuous("no slack is in use")
    worst = np.abs(xi - losses).max()
    yield Comparison("largest |slack - loss|", worst, "=", 0, allowed, "Clarabel's gap, over C")


def _two_classes(
    data: Instance, multiclass: str, binary: str, C: float, factor: float, ratio: float
) -> Comparisons:
    pair = data.rows(data.y < 2)
    both, one = solved(pair.problem(multiclass, C)), solved(pair.problem(binary, factor * C))
    what = f"optimum on the first two classes, and {ratio:g} x the binary one"
    yield same_optimum(what, both, one, ratio)
    halves = np.vstack([-one.coef, one.coef]) / 2
    allowed = radius(both) + radius(one) / math.sqrt(2)
    yield same_weights("|(w_0, w_1) - (-v/2, v/2)|", both.coef, halves, allowed)


@claim("lecture", overlapping)
def two_classes(data: Instance, factor: float = 2) -> Comparisons:
    """With two classes the multiclass SVM at C is the binary SVM at 2C: w_1 = -w_0 = v/2, with
    half the optimum."""
    return _two_classes(data, "crammer_singer", "hinge", data.C, factor, 0.5)


@claim("lecture", apart)
def two_classes_hard(data: Instance, ratio: float = 0.5) -> Comparisons:
    """With two classes the hard multiclass SVM is the hard binary SVM, by the same map."""
    return _two_classes(data, "crammer_singer", "hinge", math.inf, 2, ratio)


@claim("lecture", overlapping)
def two_classes_logistic(data: Instance, factor: float = 2) -> Comparisons:
    """With two classes the logistic loss at C is the binary logistic loss at 2C."""
    return _two_classes(data, "logistic", "binary_logistic", data.C, factor, 0.5)


@claim("lecture", overlapping)
def margin_definition(data: Instance, required: float = 1) -> Comparisons:
    """An example's margin, its label's score less the best other, is the least of its K - 1 score
    differences; the multiclass hinge loss is its shortfall from 1."""
    problem = data.problem(intercept="none")
    W = data.rng.normal(size=problem.shape) / (np.abs(data.X).max() or 1.0)
    margins = [
        f[label] - np.delete(f, label).max() for f, label in zip(data.X @ W.T, data.y, strict=True)
    ]
    by_margins = (W**2).sum() / 2 + data.C * np.maximum(required - np.array(margins), 0).sum()
    worst = np.abs(problem.margins(W) - margins).max()
    yield Comparison("largest difference of margins", worst, "=", 0, 1e-9, "rounding")
    what, value = "objective, by margins and by loss", problem.objective(W)
    yield Comparison(what, by_margins, "=", value, ROUNDING * value, "rounding")


@claim("lecture", apart, size=SMALL)
def maximum_margin(data: Instance, numerator: float = 1) -> Comparisons:
    """On separable data the hard SVM maximises the least margin over |W| = 1, and that margin is
    1 / |W|."""
    import cvxpy as cp

    hard = solved(data.problem(C=math.inf))
    # Clarabel stalls on raw features, and on a tiny margin. So it gets orthonormal columns, and a
    # ball of weights in which the margin is about 1.
    U, sizes, axes = np.linalg.svd(data.through_origin().X, full_matrices=False)
    kept, ball = sizes > ROUNDING * sizes[0], math.sqrt(2 * hard.primal)
    V, least = cp.Variable((data.K, kept.sum())), cp.Variable()
    W, scores = V @ (axes[kept] / sizes[kept, None]) / ball, U[:, kept] @ V.T
    rows, rivals = np.nonzero(data.y[:, None] != np.arange(data.K))
    margins = scores[rows, data.y[rows]] - scores[rows, rivals]
    norm = cp.norm(W[:, :-1] if data.intercept == "free" else W, "fro")
    best = stated.optimum(cp.Problem(cp.Maximize(least), [margins >= least, norm <= 1]))
    what, margin = "best least margin, and 1 / |W|", numerator / ball
    allowed = stated.error(best) / ball + margin * excess(hard) / hard.primal
    yield Comparison(what, best / ball, "=", margin, allowed, stated.BASIS)


@claim("lecture", apart)
def soft_becomes_hard(data: Instance, factor: float = 1) -> Comparisons:
    """The soft SVM equals the hard one once C reaches the largest sum of one example's hard
    multipliers."""
    hard = solved(data.problem(C=math.inf))
    assert hard.multipliers is not None
    threshold = float(hard.multipliers.sum(axis=1).max())
    soft = solved(data.problem(C=factor * threshold))
    return same_solution(f"soft at C = {threshold:.4g} and hard", soft, hard)


@claim("conventions", overlapping)
def halved_margins(data: Instance, divisor: float = 4) -> Comparisons:
    """With relative margins halved, as Dogan, Glasmachers and Igel write them, the weights at C
    are twice ours at C/4."""
    for loss in ("crammer_singer", "weston_watkins"):
        # (1 - margin / 2)+ is half of (2 - margin)+.
        theirs = solved(data.problem(loss, data.C / 2, cost=2 - 2 * np.eye(data.K)))
        ours = solved(data.problem(loss, data.C / divisor))
        allowed = radius(theirs) + 2 * radius(ours)
        yield same_weights(f"|theirs - 2 ours|, {loss}", theirs.coef, 2 * ours.coef, allowed)


@claim("conventions", overlapping)
def lambda_form(data: Instance, factor: float = 1) -> Comparisons:
    """`lambda |W|^2 / 2 + mean loss` is lambda times our objective at C = 1 / (lambda n)."""
    lam, origin = 1 / (factor * data.C * len(data.y)), data.through_origin()
    W = solved(problem := origin.problem()).coef
    theirs = lam * (W**2).sum() / 2 + np.maximum(1 - problem.margins(W), 0).mean()
    ours = lam * problem.objective(W)
    yield Comparison("the two forms", theirs, "=", ours, 1e3 * ROUNDING * ours, "rounding")


@claim("conventions")
def sum_to_zero(rng: np.random.Generator, norm: str = "nuclear") -> Comparisons:
    """Centring W leaves a sum-to-zero loss alone and never raises the L2, group or nuclear
    penalty, so centred scores equal the constraint sum_k w_k = 0. Under L1 they do not."""
    X, y = rng.normal(size=(9, 4)), np.arange(9) % 3
    one_class = np.outer([1, 0, 0], rng.normal(size=4))
    for penalty in ("l2", "group_lasso", norm):
        objective = Problem(X, y, "lee_lin_wahba", penalty).objective
        tried = [one_class, *rng.normal(size=(20, 3, 4))]
        rise = max(objective(W - W.mean(axis=0)) / objective(W) for W in tried)
        yield Comparison(f"largest centred / plain, {penalty}", rise, "<=", 1, ROUNDING, "rounding")
    objective = Problem(X, y, "lee_lin_wahba", "l1").objective
    centred, plain = objective(one_class - one_class.mean(axis=0)), objective(one_class)
    yield Comparison("l1, centred and plain", centred, ">", plain, ROUNDING * plain, "rounding")
