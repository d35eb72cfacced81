"""An upper and a lower bound on the optimum, both true in exact arithmetic.

The objective at any point is an upper bound. For a lower one, take a plane below the risk,
`risk(S) >= offset - <P, S>`, and let V = P'X be its pull on the weights. Then for all W and b

    penalty(W) + risk(X W' + b)  >=  offset + [penalty(W) - <V, W>] - <sum_i P_i, b>
                                 >=  offset - penalty*(V)

provided that the last term vanishes, which a free intercept makes a condition on P: balance.

Each costs one product with X, and allows for its worst rounding. If that allowance matters, the
caller asks for `precise` products, which need the map's `matrix`.
"""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats, column_peaks
from . import contrasts, kernels, rounding
from .balance import imbalance
from .blocks import Deferred
from .parts import Minorant, Objective
from .rounding import UNIT, Enclosure, gamma, up


def scores(problem: Objective, W: Floats, b: Floats, precise: bool = False) -> Enclosure:
    """`X W' + b`, and a bound on the error of each row or entry."""
    X = problem.features
    if hasattr(X, "kernel"):
        return kernels.scores(X, W, b)
    if precise:
        return rounding.product(X.matrix, [np.vstack([W.T, b])])
    if getattr(problem.risk, "is_large", False):
        values: Any = Deferred(X, W, b)
    else:
        values = X.apply(W)
        values += b
    sizes = X.norms * rounding.norms(W, axis=1).max() + np.abs(b).max()  # by Cauchy and Schwarz
    return Enclosure(values, gamma(X.width + 1) * sizes[:, None] + rounding.TINY)


def upper_bound(problem: Objective, W: Floats, b: Floats, enclosed: Enclosure) -> float:
    """A number above the objective at a point, given its scores. Side constraints are not seen."""
    risk = problem.risk.seeing(W).upper(enclosed)
    bound = up(problem.penalty.upper(problem.inside_penalty(W, b)) + risk)
    return math.inf if math.isnan(bound) else float(bound)


def meets_margin(problem: Objective, W: Floats, b: Floats, enclosed: Enclosure) -> bool:
    """Whether a point meets a hard margin. Rows that rounding leaves in doubt go to fractions."""
    for i in np.flatnonzero(contrasts.largest_losses(problem.risk.table, enclosed)):
        if not hasattr(problem.features, "matrix"):
            return False
        x = sparse.csr_array(problem.features.matrix[[i]])
        exact = [
            sum((Fraction(v) * Fraction(w) for v, w in zip(x.data, row, strict=True)), Fraction(c))
            for row, c in zip(W[:, x.indices], b, strict=True)
        ]
        if not contrasts.is_met(problem.risk.table, int(i), exact):
            return False
    return True


def pulls(problem: Objective, minorant: Minorant) -> tuple[Enclosure, Enclosure]:
    """A minorant's pull on the weights, and on each entry of the intercept.

    The first one's error is a Frobenius distance, or for a precise minorant one for each column.
    The second one's is a distance in the 1-norm.
    """
    X, pull, n = problem.features, minorant.pull, int(np.count_nonzero(minorant.mass))
    doubt = minorant.error.sum()
    if hasattr(X, "kernel"):  # V is held by its coefficients, and its error is in the feature space
        V, (net, net_error) = pull.T, rounding.column_sums(pull)
        error = float(minorant.error @ X.norms)
    elif minorant.low is None:
        V, (net, net_error) = X.adjoint(pull), rounding.column_sums(pull)
        error = gamma(n) * float(minorant.mass @ X.norms) + float(minorant.error @ X.norms)
    else:
        sums, errors = rounding.product(X.matrix, [pull, minorant.low], transpose=True)
        V, net, net_error = sums[:-1].T, sums[-1], errors[-1]
        error = rounding.norms(errors[:-1], axis=1) + minorant.error @ abs(X.matrix)
        if minorant.hidden is not None:
            seen = minorant.hidden.size * _outside(X.matrix, minorant.hidden.basis)
            error, doubt = error + seen[:-1], doubt + seen[-1]
    return Enclosure(V, up(error, n)), Enclosure(net, up(net_error.sum() + doubt, n + len(net)))


def _outside(X: Any, basis: Floats) -> Floats:
    """For each column of `[X 1]`, a bound on its entries, less some combination of the basis."""
    peaks, count = np.append(column_peaks(X), 1.0), X.size // X.shape[0] + basis.shape[1]
    largest = np.argsort(-peaks[:-1])[:count]  # about as many entries as X stores
    columns = np.c_[sparse.csr_array(X[:, largest]).toarray(), np.ones(len(basis))]
    shares = np.linalg.lstsq(basis, columns)[0]
    slop = gamma(len(shares)) * (np.abs(columns) + np.abs(basis) @ np.abs(shares))
    peaks[np.append(largest, -1)] = up(np.abs(columns - basis @ shares) + slop).max(axis=0)
    peaks[-1] *= not (basis == 1).all(axis=0).any()
    return peaks


def _length(X: Any, minorant: Minorant, V: Enclosure) -> Any:
    """A number above any enclosed V, in the norm of its error."""
    if hasattr(X, "kernel"):
        return up(minorant.mass @ X.norms + V.error, len(minorant.mass))
    by_column = minorant.low is not None
    return up((rounding.norms(V.value, axis=0) if by_column else rounding.norm(V.value)) + V.error)


def lower_bound(
    problem: Objective, minorant: Minorant, V: Enclosure, net: Enclosure, balanced: bool = False
) -> tuple[float, float]:
    """A number below the optimum, from a minorant and its `pulls`; and the share t of it used."""
    X, penalty, offset, floor = problem.features, problem.penalty, minorant.offset, minorant.floor
    by_column = minorant.low is not None
    if problem.intercept == "free" and not balanced:  # a balanced minorant is known to lie near
        moved, lowered, shrunk = problem.risk.rebalancing(imbalance(net), offset)
        if moved == math.inf:
            return -math.inf, 1.0
        moved *= column_peaks(X.matrix) if by_column else float(X.norms.max())
        moved += shrunk and shrunk * _length(X, minorant, V)
        V, offset = Enclosure(V.value, up(V.error + moved)), -up(lowered - offset)
    elif problem.intercept == "penalized":
        error = np.append(V.error, net.error) if by_column else up(V.error + net.error)
        V = Enclosure(problem.inside_penalty(V.value, net.value), error)
    if not math.isfinite(offset):
        return -math.inf, 1.0
    t = 1.0
    if math.isinf(floor):
        floor = 0.0  # it has no share
    elif hasattr(penalty, "scale"):
        t = penalty.scale(V, offset - floor)
    t = min(max(t, 0.0), minorant.most)
    if t < minorant.least:
        return -math.inf, 1.0
    terms = t * offset, (1 - t) * floor, -penalty.conjugate(V, t)
    bound = sum(terms) - 6 * UNIT * sum(map(abs, terms)) - rounding.TINY
    return (bound if math.isfinite(bound) else -math.inf), t


def relative_gap(primal: float, dual: float) -> float:
    """`(primal - dual) / |primal|`. Bounds that cross prove nothing, and count as apart."""
    if primal == dual and math.isfinite(primal):
        return 0.0
    return abs(primal - dual) / abs(primal) if primal and math.isfinite(primal) else math.inf
