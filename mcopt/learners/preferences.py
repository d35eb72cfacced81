"""Rankings, pairs and sets of labels, read as one thing: who is above whom in each row."""

from collections.abc import Iterable, Set
from typing import Any

import numpy as np
from scipy import sparse

from .. import frames
from ..models.base import Array
from ..problems import validation
from ..problems.memory import require_memory

FORMS = (
    "give an n x K matrix of ranks (1 best, NaN unknown) or of 0 and 1, or for each row a set of "
    "labels or a list of (better, worse) pairs"
)


def read_preferences(Y: Any, labels: Any = None) -> tuple[Array, Array]:
    """Return the labels, and n x K x K booleans: `above[i, j, k]` if row i prefers j to k.

    The labels are those given, else a table's columns, else those that occur, sorted.
    """
    if labels is not None:
        labels = np.asarray(labels)
        if labels.ndim != 1 or len(set(labels.tolist())) != len(labels):
            raise ValueError("labels must list each label once")
    if (frame := frames.frame_of(Y)) is not None:
        names, values = frame.columns, frames.as_numbers(frame, "y")
        if labels is not None and set(names) == set(labels.tolist()):
            values = values[:, [names.index(label) for label in labels.tolist()]]
        elif labels is not None and _are_text(names) and _are_text(labels.tolist()):
            raise ValueError(f"y's columns {names} are not the labels {labels.tolist()}")
        return _from_matrix(values, np.asarray(names) if labels is None else labels)
    if sparse.issparse(Y):
        return _from_matrix(Y.toarray(), labels)
    if hasattr(Y, "__array__"):
        array = np.asarray(frames.as_labels(Y))
        if array.dtype != object and (array.ndim == 2 or (array.ndim == 3 and array.dtype == bool)):
            return _from_matrix(array, labels)
        Y = array.tolist()
    if not _is_collection(Y):
        raise ValueError(f"y is {Y!r}; {FORMS}")

    rows = [row if _is_collection(row) else {row} for row in Y]
    if any(_is_collection(item) for row in rows for item in row):
        return _from_pairs(rows, labels)
    if all(isinstance(row, Set) or len(row) == 0 for row in rows):
        labels, number = _numbered([label for row in rows for label in row], labels)
        relevant = np.zeros((len(rows), len(labels)), bool)
        for i, row in enumerate(rows):
            relevant[i, [number[label] for label in row]] = True
        return _from_matrix(relevant, labels)
    return _from_matrix(rows, labels)


def kendall_tau(above: Array, ranks: Array) -> Array:
    """Per row: preferences kept less those reversed, as a share of all; NaN if it has none."""
    before = ranks[:, :, None] < ranks[:, None, :]
    kept, stated = (above & before).sum(axis=(1, 2)), above.sum(axis=(1, 2))
    return np.asarray((2 * kept - stated) / np.where(stated > 0, stated, np.nan))


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _are_text(names: list[Any]) -> bool:
    return all(isinstance(name, str) for name in names)


def _numbered(seen: list[Any], labels: Array | None) -> tuple[Array, dict[Any, int]]:
    if labels is None:
        labels, _ = validation.encode_labels(seen, len(seen))
    number = {label: k for k, label in enumerate(labels.tolist())}
    if unknown := set(seen) - set(number):
        raise ValueError(f"y has the unknown label {unknown.pop()!r}; list all labels in labels=")
    return labels, number


def _require_room(n: int, K: int) -> None:
    require_memory(4 * n * K * K, f"the preferences of {n:,} rows among {K:,} labels")


def _from_pairs(rows: list[Any], labels: Array | None) -> tuple[Array, Array]:
    for i, row in enumerate(rows):
        if any(
            isinstance(pair, Set) or np.shape(pair) != (2,) or pair[0] == pair[1] for pair in row
        ):
            raise ValueError(
                f"row {i} of y must hold (better, worse) pairs of two different labels"
            )
    labels, number = _numbered([label for row in rows for pair in row for label in pair], labels)
    _require_room(len(rows), len(labels))
    above = np.zeros((len(rows), len(labels), len(labels)), bool)
    for i, row in enumerate(rows):
        for better, worse in row:
            above[i, number[better], number[worse]] = True
    return labels, above


def _from_matrix(Y: Any, labels: Array | None) -> tuple[Array, Array]:
    try:
        values = Y if getattr(Y, "ndim", 2) == 3 else np.asarray(Y, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"y is not a matrix of numbers; {FORMS}") from None
    n, K = values.shape[:2]
    if K < 2:
        raise ValueError(
            f"a ranking needs at least two labels, but y has one class or none; {FORMS}"
        )
    if labels is None:
        labels = np.arange(K)
    elif len(labels) != K:
        raise ValueError(f"y has {K} columns, but there are {len(labels)} labels")
    if values.ndim == 3:
        return labels, values
    _require_room(n, K)
    known = values[~np.isnan(values)]
    if ((known == 0) | (known == 1)).all():
        return labels, values[:, :, None] > values[:, None, :]
    if not 1 <= known.min() <= known.max() < np.inf:
        bad = known.min() if known.min() < 1 else known.max()
        raise ValueError(f"y holds {bad:g}, but ranks start at 1 and are finite; {FORMS}")
    return labels, values[:, :, None] < values[:, None, :]
