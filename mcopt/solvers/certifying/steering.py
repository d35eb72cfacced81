"""Multipliers are doubles too, and beside a huge column their rounding spoils the bound.

At the optimum the pull V on the weights equals the penalty's gradient. A column of size s turns an
error e in the multipliers into `r = e s` in V, which costs the bound `r^2 / 2` under a square, and
a share r of all of it under a norm. With nanosecond timestamps, one unit of rounding is too much.
But the multipliers can be moved by e to cancel r, at a cost of about `e = r / s`. Where that is
far cheaper the column is *stiff*, and is treated like a free intercept: as an equation to meet.
"""

import math
from typing import Any

import numpy as np
from scipy import linalg, sparse

from ...arrays import EPSILON, Floats
from ...problems import Problem
from ...proofs.parts import Minorant

STEERING_PRICE = 1e4  # steering is slow, so a solver must get this much nearer than it would need
# The same under a square alone: for dense data, whose large columns the principal axes tame, and
# for sparse data.
SQUARE_PRICES = 300.0, 2.0
# At the end of a run, when no solver will get nearer; and of one cut short, which is to end soon.
LAST_CHANCE, CUT_SHORT = 1.0, 1e8
MIDDLE = 1e-2  # the share of the allowed gap that is negligible
MIXING = 100  # how far a column's error may exceed the worst, once the others are taken from it
MOST_EQUATIONS = 1200  # classes times stiff columns; their system takes a tenth of a second
# Forming it takes `rows x classes x columns^2` steps: at most these, and so many passes more.
MOST_STEPS, MOST_PASSES = 4e7, 64


def steering_price(penalty: Any, features: Any) -> float:
    """That price for this penalty and these data."""
    is_sparse = getattr(features, "is_sparse", False)
    return STEERING_PRICE if getattr(penalty, "l1", 1.0) else SQUARE_PRICES[is_sparse]


def is_stiff(penalty: Any, error: Any, size: Any, objective: float, price: float) -> Any:
    """Whether to steer away an `error` in the multipliers beside a column of this `size`."""
    if penalty.l2:
        return error * size * size / 2 / penalty.l2 > price
    return abs(objective) * size / penalty.l1 > price


def steering(
    problem: Problem,
    W: Floats,
    minorant: Minorant,
    V: Floats,
    net: Floats,
    objective: float,
    allowed: float,
    price: float,
) -> tuple[Floats, Floats]:
    """A basis for the stiff columns, n x q, and the change in `pull' basis` that they ask for.

    A free intercept is its first column. `allowed` is by how much the bound may fall short.
    """
    penalty, mass, free = problem.penalty, float(minorant.mass.sum()), problem.intercept == "free"
    basis, change = np.ones((len(minorant.mass), int(free))), -net[:, None][:, : int(free)]
    longest = float(problem.features.norms.max()) + problem.penalized
    if not (mass and hasattr(penalty, "project")):
        return basis, change
    V = problem.inside_penalty(V, net)
    misses = np.abs(V - penalty.l2 * W).max(axis=0)
    worst = misses.max() + EPSILON * mass * longest
    if not is_stiff(penalty, worst / longest, longest, objective, price):
        return basis, change
    X, shares = sparse.csr_array(problem.X), minorant.mass / mass
    X = sparse.hstack([X, np.ones((len(shares), 1))], format="csr") if problem.penalized else X
    sizes = np.sqrt(shares @ X.power(2))
    affordable = math.sqrt((MOST_STEPS / len(V) + MOST_PASSES * X.nnz) / len(shares))
    largest = np.argsort(-sizes)[: max(min(MOST_EQUATIONS // len(V), int(affordable)), 1)]
    error = MIXING * (
        np.max(misses[largest] / np.where(sizes[largest], sizes[largest], np.inf)) + EPSILON * mass
    )
    largest = largest[is_stiff(penalty, min(error, mass), sizes[largest], objective, price)]
    if not len(largest):
        return basis, change
    columns, centre = X[:, largest].toarray(), np.zeros(X.shape[1])
    centre[largest] = shares @ columns * free
    columns -= centre[largest]
    V = V - np.outer(net, centre)

    # Pivoting takes the largest column first, and leaves of the others what is new in them.
    _, R, order = linalg.qr(np.sqrt(shares)[:, None] * columns, mode="raw", pivoting=True)
    new, order = np.abs(R.diagonal()), order[: len(R.diagonal())]
    kept = new > EPSILON * len(shares) * np.sqrt(shares @ columns**2)[order]
    R, order, new = R[: len(new), : len(new)][kept][:, kept], order[kept], new[kept]
    # Where a norm's whole ball is a negligible error away, aim at its middle and not at its edge.
    aim = V.copy()
    prices = penalty.l1 * (1 / new + np.abs(W[:, largest[order]]).sum(axis=0))
    aim[:, largest[order[prices < MIDDLE * allowed]]] = 0.0
    miss = (penalty.nearest_subgradient(W, aim) - V)[:, largest[order]]
    errors = linalg.solve_triangular(R, miss.T, trans="T").T
    stiff = is_stiff(penalty, np.abs(errors).max(axis=0), new, objective, price)
    q = 1 + np.flatnonzero(stiff).max(initial=-1)
    axes = linalg.solve_triangular(R[:q, :q], columns[:, order[:q]].T, trans="T").T
    return np.hstack([basis, axes]), np.hstack([change, errors[:, :q]])
