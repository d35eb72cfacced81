"""Rows with a huge cell, such as 999999999 for "missing".

One such row would set the scale of its whole column, and its scores move far more than the others'
do. So the solvers measure it by its own *length*: it counts as divided by that in the data's
statistics, and its multipliers take steps that are shorter by the square.

That suits a row which its huge cell's weights can clear of its loss. Rows of different classes with
huge cells in one column *contest* it, and hold its weights near zero. Then huge is its true scale.
"""

import numpy as np

from ..arrays import Floats, Ints, column_peaks
from ..problems import Features, Problem

OUTLYING = 1e3  # spreads from its column's median: far beyond the tail of real measurements
SPREAD = 0.9  # the quantile of those distances that is a column's spread
FEWEST = 8  # values that can set the scale of a column
SAMPLE = 32  # rows that show how large a typical value is
CONTESTED = 1 / 3  # the share of outliers past which none is given a length
MOST_COLUMNS = 200  # to examine, from the largest down


def row_lengths(features: Features) -> Floats:
    """For each row, how many spreads out its furthest cell is, if it is an outlier; or else 1."""
    return _outliers(features)[0]


def has_lone_outliers(problem: Problem) -> bool:
    """Whether there are outliers, and few of them contest their columns."""
    features, labels = problem.features, problem.labels
    if row_lengths(getattr(features, "pool", None) or features).max() == 1:
        return False
    if labels.ndim > 1:
        return True
    lengths, columns = _outliers(features)
    columns, labels = columns[lengths > 1], labels[lengths > 1]
    n_classes = np.bincount(np.unique(np.c_[columns, labels], axis=0)[:, 0])
    return bool(np.sum(n_classes[columns] > 1) <= CONTESTED * len(columns))


def blame(problem: Problem) -> str:
    """The worst outlier, if there is one, for the note of a solve that could get no further."""
    if not isinstance(problem.features, Features):
        return ""
    if (lengths := row_lengths(problem.features)).max() == 1:
        return ""
    return (
        f"row {problem.rows[lengths.argmax()]} of X has a value about {lengths.max():.0e} times "
        "its column's spread, which magnifies rounding; if it stands for a missing one, replace it"
    )


def _outliers(features: Features) -> tuple[Floats, Ints]:
    """Each row's length, and a number for the column that gives it."""
    derived = getattr(features, "derived", {})
    if _outliers not in derived:
        derived[_outliers] = _measured(
            features if hasattr(features, "blocks") else Features.of(features.matrix, borrow=True)
        )
    return derived[_outliers]  # type: ignore[no-any-return]


def _measured(features: Features) -> tuple[Floats, Ints]:
    n, is_sparse = features.shape[0], features.is_sparse
    if is_sparse:
        sample = features.matrix.data[:: features.matrix.nnz // SAMPLE**2 + 1]
    else:
        some = slice(None, None, n // SAMPLE + 1)
        sample = features.held[some if features.rows is None else features.rows[some]]
    sample = np.abs(sample[sample != 0], dtype=np.float64)
    sample.sort()
    if not len(sample) or features.norms.max() <= OUTLYING * (typical := sample[len(sample) // 4]):
        return np.ones(n), np.zeros(n, np.uint8)
    peaks = np.max([column_peaks(X) for _, X in features.blocks(slice(0, n))], axis=0)
    suspects = np.argsort(-peaks)[: min(np.sum(peaks > OUTLYING * typical), MOST_COLUMNS)]
    blocks = [X[:, suspects] for _, X in features.blocks(slice(0, n))]
    columns = blocks[0].toarray() if is_sparse else np.vstack(blocks)
    distances = np.abs(columns - np.median(columns[:: n // SAMPLE**2 + 1], axis=0))
    spreads = np.quantile(distances[:: n // SAMPLE**2 + 1], SPREAD, axis=0, method="lower")
    for j in np.flatnonzero(spreads < typical):  # a column that is mostly zeros has a scale too
        if len(others := np.sort(distances[distances[:, j] > 0, j])) >= FEWEST:
            spreads[j] = others[len(others) // 4]
    distances = np.c_[distances / np.maximum(spreads, typical), np.zeros(n)]  # there may be none
    lengths = distances.max(axis=1)
    return np.where(lengths > OUTLYING, lengths, 1.0), distances.argmax(axis=1)
