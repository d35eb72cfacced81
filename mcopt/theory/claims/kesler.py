"""Kesler's construction: separability, constraint classification, the perceptron and ranking."""

import math
import warnings
from typing import Any

import numpy as np
from scipy import optimize, sparse

from ... import learners
from ...problems import NotSeparableError, Problem, binary_svm, kesler, label_ranking
from ..accuracy import ROUNDING, Shortfall, Vacuous, solved
from ..generalisation import largest_norm
from . import stated
from .claim import Comparison, Comparisons, claim, same_solution, vanishes
from .instances import SMALL, Instance, apart, overlapping

MAX_PASSES = 10_000


def with_negatives(Z: Any, C: float) -> Problem:
    """The binary SVM on the rows of Z, labelled +1, and their negatives, labelled -1."""
    signs = np.repeat([1, -1], Z.shape[0])
    return binary_svm(sparse.vstack([Z, -Z]).toarray(), signs, C, intercept="none")


def perceptron(data: Instance, **options: Any) -> Any:
    """The multiclass perceptron, run on the rows in order until it makes no mistake."""
    options = {"intercept": "none", "max_iter": MAX_PASSES, "shuffle": False, **options}
    with warnings.catch_warnings(action="ignore"):  # `converged_` says whether it got there
        return learners.Perceptron(**options).fit(data.X, data.y)


@claim("lecture", overlapping, size=SMALL)
def kesler_rows(data: Instance, sign: float = -1) -> Comparisons:
    """With x in block k as phi(x, k), the row phi(x, y) - phi(x, k) times the stacked weights is
    the score difference f_y - f_k."""
    W = data.rng.normal(size=(data.K, data.X.shape[1]))
    rows, rivals = np.nonzero(data.y[:, None] != np.arange(data.K))
    scores = data.X @ W.T
    differences = scores[rows, data.y[rows]] + sign * scores[rows, rivals]
    worst = np.abs(kesler(data.X, data.y) @ W.ravel() - differences).max()
    yield vanishes("largest error", worst, ROUNDING * np.abs(scores).max(), "rounding")


@claim("lecture", apart, overlapping, size=SMALL)
def kesler_separability(data: Instance, required: float = 1) -> Comparisons:
    """The data is separable by argmax exactly when Kesler's rows and their negatives are
    separable through the origin."""
    data = data.through_origin()
    try:
        by_argmax = solved(data.problem(C=math.inf)).primal < math.inf
    except NotSeparableError:
        by_argmax = False
    Z = kesler(data.X / np.maximum(np.abs(data.X).max(axis=0), 1e-300), data.y)
    limits = np.full(Z.shape[0], -required)
    program = optimize.linprog(np.zeros(Z.shape[1]), -Z, limits, bounds=(None, None))
    if program.status not in (0, 2):  # feasible, infeasible
        raise Shortfall(f"the linear program ended with: {program.message}")
    what = "separable (1) or not (0), by the hard SVM and by an LP on the rows"
    yield Comparison(what, int(by_argmax), "=", int(program.success))


@claim("lecture", apart, size=SMALL)
def constraint_hard(data: Instance, scale: float = 1) -> Comparisons:
    """Hard constraint classification, the binary SVM on Kesler's rows, is the hard multiclass
    SVM."""
    data = data.through_origin()
    multiclass = solved(data.problem(C=math.inf))
    binary = solved(with_negatives(scale * kesler(data.X, data.y), math.inf))
    return same_solution("on Kesler's rows and multiclass", binary, multiclass)


@claim("lecture", overlapping, size=SMALL)
def constraint_soft(data: Instance, share: float = 0.5) -> Comparisons:
    """Soft constraint classification, at C/2 on Kesler's rows and their negatives, is the
    Weston-Watkins SVM at C."""
    data = data.through_origin()
    binary = solved(with_negatives(kesler(data.X, data.y), share * data.C))
    multiclass = solved(data.problem("weston_watkins"))
    return same_solution("on Kesler's rows and Weston-Watkins", binary, multiclass)


def _on_positive_rows(data: Instance, C: float, bias: bool) -> tuple[float, Any]:
    Z = kesler(data.X, data.y)
    import cvxpy as cp

    w, b = cp.Variable(Z.shape[1]), cp.Variable() if bias else 0
    objective = cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - Z @ w - b))
    return stated.optimum(cp.Problem(cp.Minimize(objective))), w.value


@claim("lecture", overlapping, size=SMALL)
def constraint_positive_rows(data: Instance, share: float = 1) -> Comparisons:
    """On Kesler's positive rows alone, the cost that gives the Weston-Watkins SVM at C is C."""
    data = data.through_origin()
    value, _ = _on_positive_rows(data, share * data.C, bias=False)
    ours = solved(data.problem("weston_watkins"))
    yield stated.same_optimum("optima, on the rows and Weston-Watkins", value, ours)


@claim("lecture", overlapping, size=SMALL)
def constraint_bias(data: Instance, bias: bool = True) -> Comparisons:
    """Kesler's positive rows alone, with a free scalar bias, give the useless w = 0."""
    value, w = _on_positive_rows(data, data.C, bias)
    allowed = math.sqrt(2 * stated.error(value))
    yield vanishes("|w|", np.linalg.norm(w), allowed, "the radius of Clarabel's gap")


@claim("lecture", overlapping, size=SMALL)
def perceptron_update(data: Instance, step: float = 1) -> Comparisons:
    """The binary perceptron's update on a Kesler row adds x to w_y and takes it from w_k."""
    data = data.through_origin()
    if data.K == 2:
        raise Vacuous("with two classes the perceptron keeps a single weight vector")
    model = perceptron(data, max_iter=5, keep_updates=True)
    Z, w, no_mistake = kesler(data.X, data.y).toarray(), np.zeros(model.coef_.size), 0
    for row, rival in model.updates_:
        z = Z[row * (data.K - 1) + rival - (rival > data.y[row])]
        no_mistake += z @ w > ROUNDING * np.abs(z) @ np.abs(w)
        w += step * z
    yield vanishes(f"of {model.n_updates_} updates, those on a row with z . w > 0", no_mistake)
    distance = np.linalg.norm(w - model.coef_.ravel())
    allowed = ROUNDING * model.n_updates_ * largest_norm(data.X)
    yield vanishes("|sum of those rows - the multiclass weights|", distance, allowed, "rounding")


@claim("lecture", apart)
def perceptron_bound(data: Instance, constant: float = 2) -> Comparisons:
    """On separable data the perceptron makes at most 2 R^2 |W_hard|^2 updates."""
    data = data.through_origin()
    hard = solved(data.problem(C=math.inf))
    limit = constant * largest_norm(data.X) ** 2 * 2 * hard.primal
    model = perceptron(data)
    if not model.converged_ and model.n_updates_ <= limit:
        raise Vacuous(f"{MAX_PASSES:,} passes neither ended nor reached the bound of {limit:.3g}")
    yield Comparison("updates", model.n_updates_, "<=", limit, ROUNDING * limit, "rounding")


@claim("lecture")
def ranking(rng: np.random.Generator, share: float = 0.5) -> Comparisons:
    """Constraint classification extends to any preferences "j above k": it is the binary SVM on
    the rows phi(x, j) - phi(x, k)."""
    X = rng.normal(size=(15, 3))
    merit = X @ rng.normal(size=(3, 4)) + rng.normal(size=(15, 4))
    full = merit[:, :, None] > merit[:, None, :]
    kinds = {
        "full rankings": full,
        "partial orders": full & (rng.random(full.shape) < 0.5),
        "relevant above irrelevant": (merit > 0)[:, :, None] & (merit <= 0)[:, None, :],
    }
    unit = np.eye(4)
    for kind, above in kinds.items():
        Z = sparse.csr_array([np.kron(unit[j] - unit[k], X[i]) for i, j, k in np.argwhere(above)])
        ours = solved(label_ranking(X, above, 1.0, intercept="none"))
        yield from same_solution(kind, ours, solved(with_negatives(Z, share)))
