"""A problem's slack form in units that suit a general solver, and the map back.

General solvers have absolute tolerances, and call data in very small or large units "infeasible",
"unbounded" or, wrongly, "optimal". So X is centred (if a free intercept can absorb that) and
divided by one number, or a larger column by its own, and the objective by another.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
from scipy import linalg, sparse

from ...arrays import TINY, Floats, column_peaks
from ...compiled import costs
from ...problems import Problem
from ...problems.losses import Hinge, Logistic
from ...problems.memory import require_memory
from ...problems.penalties import Penalty
from ...problems.statements import programs, structured
from ..certifying.weights import uncentred

BYTES_PER_ENTRY = 250  # of the constraint matrix, through cvxpy's copies and the solver's factor
MOST_TURNED = 100  # columns, since that makes them dense
SPREAD = 1e3  # columns within this factor of the smaller ones share a unit
STEEPEST = 1e7  # the greatest cost of a unit of loss that solvers cope with at a first try
NEGLIGIBLE = 1e-7  # a weight that moves the scores less than this is taken for a zero


class Answer(NamedTuple):
    """What a solver returned, in the user's units.

    `value` is cvxpy's own objective at the point; NaN if it found none.
    """

    coef: Floats
    intercept: Floats
    value: float
    multipliers: Any
    iterations: int = 0  # of the run so far


def entries(problem: Problem) -> int:
    """About how many non-zeros the slack form's constraints hold."""
    if hasattr(problem, "structure"):
        return structured.entries(problem)
    K, stored = problem.shape[0], int(problem.features.stored) + len(problem.rows)
    if problem.binary or not isinstance(problem.loss, Hinge):
        return K * stored
    return int(K * stored * (K if problem.loss.sum_to_zero else 2))


def likely_seconds(problem: Problem) -> float:
    """A rough forecast of Clarabel's time: passes over the constraints, and a dense factor."""
    (K, d), n = problem.shape, len(problem.rows)
    dense = K * min(n, d)
    if hasattr(problem, "structure"):
        if structured.unstated(problem):
            return math.inf
        dense = min(d, entries(problem))
    if getattr(problem.penalty, "over", None) == "spectrum":
        dense += (K + d) ** 2 // 2
    return costs.conic_solve(entries(problem), float(dense)) / 1e9


class Rescaled:
    """`program` is the cvxpy problem, and `read` its answer once it is solved.

    `size`, if given, is about the optimum, and the objective is divided by it. `steepness` is the
    cost of a unit of loss over that of weights which move the scores by a unit.
    """

    def __init__(self, problem: Problem, size: float | None = None) -> None:
        require_memory(BYTES_PER_ENTRY * entries(problem), "stating this problem in cvxpy")
        self.problem, K = problem, problem.shape[0]
        X, self.centre = _centred(problem)
        (unit, self.axes), penalty = _axes(problem, X), problem.penalty
        self.U, self.c = U, c = cp.Variable(problem.shape), cp.Variable(K)
        self.W, self.b = U @ self.axes.T, c - U @ (self.centre @ self.axes)
        shrunk = U @ (unit * self.axes.T)
        scores = programs.scores_of(X @ self.axes, U, None if problem.intercept == "none" else c)

        self.scores, links = scores, []
        if not isinstance(problem.loss, Hinge):  # the multipliers of this link are the slopes
            self.scores = cp.Variable(scores.shape)
            links = [scores == self.scores]
        loss, constraints = programs.conic_loss(problem, self.scores, self.W)
        self.priced = (links + constraints)[0]

        named = penalty if isinstance(penalty, Penalty) else Penalty()
        l1, l2 = named.l1 / unit, named.l2 / unit / unit
        cost = 0.0 if problem.hard else problem.C * float(problem.weights.mean())
        self.size, self.steepness = size or max(l1 + l2, cost / STEEPEST), cost / (l1 + l2)
        if isinstance(penalty, Penalty):
            penalty = replace(penalty, l1=l1 / self.size, l2=l2 / self.size)
            objective = programs.penalty_of(
                penalty, shrunk, unit * self.b if problem.penalized else None
            )
        else:
            inside = self.b if problem.penalized else None
            objective = programs.penalty_of(penalty, self.W, inside) / self.size
        if not problem.hard:
            objective += problem.C / self.size * loss
        if problem.constraints is None:  # b is pinned as well by pinning c, which is well scaled
            constraints += programs.side_constraints(problem, U, c)
        else:
            constraints += programs.side_constraints(problem, self.W, self.b)
        self.program = cp.Problem(cp.Minimize(objective), links + constraints)

    def read(self, tidy: bool) -> Answer:
        """The answer. If the margins cannot be met, the multipliers are the ray that shows it.

        An interior point leaves traces where the optimum has zeros: in the weights under a sparse
        penalty, and in the multipliers of constraints with room to spare. `tidy` removes them.
        """
        problem, duals = self.problem, self.priced.dual_value
        if self.U.value is None:
            nothing = no_answer(problem)
            if not problem.hard or duals is None:
                return nothing
            return nothing._replace(multipliers=self._table(np.ravel(duals)))
        duals = np.reshape(duals, self.priced.shape) * self.size
        if isinstance(problem.loss, Hinge):
            idle = tidy & (duals < -self.priced.expr.value * duals.max())
            multipliers = self._table(np.where(idle, 0.0, duals))
        else:
            multipliers = from_slopes(problem, self.scores.value, duals)
        if tidy and isinstance(problem.penalty, Penalty) and problem.penalty.l1:
            d = problem.shape[1]
            kept = _with_zeros(problem.penalty, problem.inside_penalty(self.U.value, self.c.value))
            self.U.value, self.c.value = (
                kept[:, :d],
                kept[:, d] if problem.penalized else self.c.value,
            )
        c = self.c.value * (problem.intercept != "none")
        W, b = uncentred(self.U.value @ self.axes.T, c, self.centre)
        return Answer(W, b, float(self.program.value) * self.size, multipliers)

    def _table(self, duals: Floats) -> Floats:
        margins = programs.margins_of(self.problem, self.scores)
        table = np.zeros(margins.shape)
        table[margins.rows, margins.columns] = duals
        return table


def no_answer(problem: Problem) -> Answer:
    """Zero weights and multipliers."""
    (K, d), n = problem.shape, len(problem.rows)
    if hasattr(problem.risk, "table"):
        multipliers = np.zeros(problem.risk.shape)
    else:
        multipliers = from_slopes(problem, np.zeros((n, K)), np.zeros((n, K)))
    return Answer(np.zeros((K, d)), np.zeros(K), math.nan, multipliers)


def from_slopes(problem: Problem, scores: Floats, slopes: Floats) -> Any:
    """Multipliers from the slopes of the weighted loss."""
    if not isinstance(problem.loss, Logistic):
        near = getattr(problem.risk, "multipliers_near", None)
        return near and near(scores, slopes / (problem.C * problem.weights[:, None]))
    if problem.binary:
        return np.where(problem.labels[:, None] == 1, -slopes, slopes)
    return np.where(problem.labels[:, None] == np.arange(slopes.shape[1]), 0.0, slopes)


def _with_zeros(penalty: Penalty, U: Floats) -> Floats:
    if penalty.over == "spectrum":
        left, spectrum, right = np.linalg.svd(U, full_matrices=False)
        return np.asarray((left * np.where(spectrum > NEGLIGIBLE, spectrum, 0.0)) @ right)
    return np.where(penalty.prox(U, NEGLIGIBLE / penalty.l1) != 0, U, 0.0)


def _centred(problem: Problem) -> tuple[Any, Floats]:
    """X less its centre. A column that is mostly zeros is near the origin already, and stays so."""
    X, centre = sparse.csr_array(problem.X), np.zeros(problem.shape[1])
    if problem.intercept == "free":
        full = np.bincount(X.indices[X.data != 0], minlength=X.shape[1]) > X.shape[0] / 2
        centre[full] = np.median(X[:, full].toarray(), axis=0)
        X = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    return X, centre


def _axes(problem: Problem, X: Any) -> tuple[float, Any]:
    """The usual unit of a column, and a d x d matrix that brings all of X's columns to 1 or less.

    Large columns may be nearly parallel, as with a common offset, so they are made orthogonal.
    """
    peaks = column_peaks(X) + TINY
    sizes = peaks * np.sqrt((X @ sparse.diags_array(1 / peaks)).power(2).mean(axis=0))
    used = np.sort(sizes[sizes > 0])
    usual = used[used <= SPREAD * used[(len(used) - 1) // 4]].max() if len(used) else 1.0
    penalty = problem.penalty if isinstance(problem.penalty, Penalty) else Penalty()
    whole_cost = problem.C * float(problem.weights.sum())
    natural = max(
        penalty.l1 / whole_cost, math.sqrt(penalty.l2 / whole_cost)
    )  # any smaller is unused
    unit = max(usual, natural)
    unit = 1.0 if problem.penalized and whole_cost > 1 else unit
    if unit**2 < TINY:
        raise ValueError(f"X's values, about {unit:.0e}, are too small in scale: rescale them")
    axes = sparse.diags_array(1 / np.maximum(sizes, unit)).tolil()
    large = np.argsort(-sizes)[
        : min(np.sum(sizes >= min(unit, usual) / SPREAD), MOST_TURNED, X.shape[0])
    ]
    if not len(large):
        return float(unit), axes.tocsr()
    _, R, order = linalg.qr(
        X[:, large].toarray() / math.sqrt(X.shape[0]), mode="raw", pivoting=True
    )
    large = large[order]
    parallel = np.abs(R.diagonal()) < sizes[large] / SPREAD
    if parallel.any() and sizes[large[parallel]].max() > SPREAD * max(natural, 1.0):
        unit = min(unit, max(np.abs(R.diagonal()).min(), natural, 1 / SPREAD))
        axes = sparse.diags_array(1 / np.maximum(sizes, unit)).tolil()
        R[np.diag_indices(len(R))] = np.copysign(
            np.maximum(np.abs(R.diagonal()), unit), R.diagonal()
        )
        axes[np.ix_(large, large)] = linalg.solve_triangular(R, np.eye(len(R)))
    return float(unit), axes.tocsr()
