"""Weights are doubles too. These choose the doubles that lose least to rounding."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import EPSILON, TINY, Floats, Ints, column_peaks
from ...problems import Problem
from ...proofs import bounds, rounding
from ...proofs.blocks import by_blocks
from ...proofs.parts import has
from ...proofs.rounding import Enclosure
from ..outliers import row_lengths

NEGLIGIBLE = 1e-11  # an error in the scores that no gap can see
NUDGES = 2**15  # units in the last place by which a weight may move to suit the intercept
# In shares of the gap. The first costs little, and the others are better than failing.
STRETCHES = 2, 200, 20_000
PUSHES = 40  # each raises a logistic margin by two, or clears one kink
CLEARANCE = 8  # how many of its own rounding errors a row is kept from its margin
BERTH = 512  # the same for an outlier, whose own loss rounds too; the other rows cannot feel it


def is_large(b: Floats) -> bool:
    """Whether an intercept's last digit can be felt."""
    return bool(EPSILON * np.abs(b).max() > NEGLIGIBLE)


def uncentred(W: Floats, at_centre: Floats, centre: Floats) -> tuple[Floats, Floats]:
    """Weights near `W`, and an intercept, whose scores at `centre` are `at_centre`.

    Far from the origin the intercept is large, and so is its last digit. So each class's main
    weight moves by a few of its own last digits, to where an intercept fits best.
    """
    if not centre.any():
        return W, at_centre
    b = at_centre - W @ centre
    if not is_large(np.abs(W) @ np.abs(centre)):
        return W, b
    missing = -rounding.product(np.r_[centre, -1.0][None], [np.vstack([W.T, at_centre, b])]).value.T
    main = np.arange(len(W)), np.abs(W * centre).argmax(axis=1)
    weights, b = W[main][:, None], b[:, None]
    tried = weights + np.spacing(weights) * (weights != 0) * np.arange(NUDGES)
    shifts = missing - (tried - weights) * centre[main[1], None]
    errors = np.maximum(np.abs((b + shifts) - b - shifts), NEGLIGIBLE)
    best, W = (main[0], errors.argmin(axis=1)), W.copy("K")
    W[main] = tried[best]
    return W, (b + shifts)[best]


def margin_factor(problem: Problem, scores: Enclosure) -> float:
    """The least multiple of a point that is sure to meet the hard margin, or 1 if there is none."""
    if hasattr(problem.risk, "margin_factor"):
        return float(problem.risk.margin_factor(scores))
    table = problem.risk.table

    def largest(rows: slice, values: Floats) -> Any:
        worst = problem.risk.violations(values, rows)
        worst += CLEARANCE * scores.error[rows].max(axis=1)[:, None]
        targets = 1.0 if problem.cost is None else np.abs(table.target)[table.line[rows]]
        return (worst / targets).max()

    shortfall = float(np.max(by_blocks(largest, scores.value)))
    if not shortfall < 1 or (shortfall <= 0 and problem.constraints is not None):
        return 1.0
    return 1 / (1 - shortfall)


def refined(
    problem: Problem, W: Floats, b: Floats, scores: Floats, primal: float, share: float
) -> Iterator[tuple[Floats, Floats, Enclosure]]:
    """Nearby points with precise scores, if rounding seems to cost this share of `primal`.

    The first is the point itself. The others keep their rows clear of the kinks.
    """
    stretch = 1 + STRETCHES[0] * share
    hope = min(problem.value(t * W, t * b, t * scores) for t in (1.0, stretch))
    outliers = np.flatnonzero(row_lengths(problem.features) > 1)
    rough = problem.hard and CLEARANCE * bounds.scores(problem, W, b).error.max() > share
    if not (primal - hope > share * abs(hope) or len(outliers) or rough):
        return
    if getattr(problem.risk, "is_large", False) and not (len(outliers) or rough):
        stretched = bounds.scores(problem, stretch * W, stretch * b)
        yield stretch * W, stretch * b, stretched
        if stretched.error.max() < share / CLEARANCE:  # precise scores would add only their size
            return
    yield W, b, (precise := bounds.scores(problem, W, b, precise=True))
    if len(outliers):
        W = _pushed(problem, W, precise.value, outliers)
        yield W, b, (precise := bounds.scores(problem, W, b, precise=True))
    centre, at_centre = np.zeros(W.shape[1]), b
    if problem.intercept == "free":  # any row will do, but for an outlier
        row = np.argsort(problem.features.norms)[len(scores) // 2]
        centre, at_centre = sparse.csr_array(problem.X[[row]]).toarray()[0], precise.value[row]
    least = margin_factor(problem, precise) if problem.hard else 1.0
    for extra in STRETCHES:
        stretch = least * (1 + extra * share)
        far, c = uncentred(stretch * W, stretch * at_centre, centre)
        if len(outliers):
            far = _pushed(
                problem, far, bounds.scores(problem, far, c, precise=True).value, outliers
            )
        yield far, c, bounds.scores(problem, far, c, precise=True)


def _pushed(problem: Problem, W: Floats, scores: Floats, outliers: Ints) -> Floats:
    """Bring outliers' losses to zero, by steps on their huge cells' weights, too small to feel.

    Each is Polyak's step, doubled, and large enough to outlast the rounding of those weights.
    """
    X, W, scores = sparse.csr_array(problem.X[outliers]), W.copy("K"), scores.copy()
    peaks = column_peaks(
        problem.features.take(np.setdiff1d(np.arange(len(scores)), outliers)).matrix
    )
    main = np.ravel(abs(X @ sparse.diags_array(1 / (peaks + NEGLIGIBLE))).argmax(axis=1))
    cells = X[np.arange(len(main)), main]
    clearance = BERTH * EPSILON * (abs(X) @ np.abs(W).max(axis=0))[:, None]
    probes = np.random.default_rng(0)
    for _ in range(PUSHES):
        near = scores.copy()  # where rounding might leave them
        near[outliers] += clearance * probes.choice([-1.0, 1.0], (len(outliers), len(W)))
        slopes = problem.risk.slopes(near[outliers], outliers)
        losses = problem.risk.losses(near)[outliers, None]
        step = -2 * slopes * losses / (np.sum(slopes**2, axis=1, keepdims=True) + TINY)
        scores[outliers] += step
        np.add.at(W.T, main, step / cells[:, None])
    return W


def limiting_column(problem: Problem, W: Floats, b: Floats, allowed: float) -> int | None:
    """The column to blame, if the weights' last digits can move the objective by `allowed`."""
    largest = problem.features.norms.max() * rounding.norms(W, axis=1).max() + np.abs(b).max()
    if not has(problem.features, "matrix") or EPSILON * largest <= NEGLIGIBLE:
        return None
    sizes, scores = abs(problem.X), bounds.scores(problem, W, b, precise=True)
    errors = EPSILON * (sizes @ np.abs(W).T + np.abs(b))
    # Rows on a kink either pay for that error, or are scaled clear of it.
    effect = np.median(errors.max(axis=1)) * problem.penalty.value(problem.inside_penalty(W, b))
    if not problem.hard:
        effect += problem.risk.upper(Enclosure(scores.value, errors)) - problem.risk.upper(scores)
    peaks = column_peaks(sizes)
    if allowed < effect < math.inf and errors.max() > NEGLIGIBLE:
        return int((peaks * np.abs(W).max(axis=0)).argmax())
    return None
