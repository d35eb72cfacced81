"""Encode a table's columns as features: numbers as they are, and text one-hot."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .cells import MISSING_TEXT, Cells, composed, quoted, some
from .dataset import Column
from .labels import report_lookalikes

log = logging.getLogger("mcopt")

# With more one-hot features than this, X is sparse.
MAX_DENSE_CATEGORIES = 256

Mask = NDArray[np.bool_]


def gaps(cells: Cells, categories: tuple[str, ...] | None) -> Mask:
    """Return which cells are missing, and refuse any word among numbers.

    `categories` is None for numbers. For text it holds those known, which are never missing.
    """
    if categories is not None:
        marks = {""} if cells.categorical else set(MISSING_TEXT).difference(categories)
        return cells.among(marks)
    if cells.words.any():
        row, count = cells.words.argmax(), cells.words.sum()
        if cells.at(row).replace(",", "").replace(".", "").lstrip("+-").isdecimal():
            fix = "name the decimal mark with --decimal"
        elif row == 0:
            fix = "name the header's line with --header"
        else:
            fix = f"train with --categorical {cells.position + 1} if the column holds categories"
        others = f" (one of {count:,} in the column)" if count > 1 else ""
        raise ValueError(
            f"{cells.where(row)}: {quoted(cells.at(row))} is not a finite number{others}; "
            f"correct it, or {fix}"
        )
    return np.isnan(cells.numbers)


def describe(cells: Cells, known: Mask) -> Column:
    """Learn how to encode a training column from its `known` rows."""
    if not cells.is_text:
        return Column(cells.position, fill=float(np.sum(cells.numbers[known] / known.sum())))
    texts, codes = cells.categories
    counts = np.bincount(codes[known], minlength=len(texts))
    count_of = {composed(text): count for text, count in zip(texts, counts, strict=True) if count}
    report_lookalikes(count_of, cells)
    categories = tuple(sorted(count_of))
    return Column(cells.position, categories, fill=max(categories, key=count_of.__getitem__))


def encode(
    sources: list[Cells], columns: tuple[Column, ...], absent: list[Mask], keep: Mask
) -> Any:
    """Return the features of the rows to keep, with absent cells filled in."""
    rows = int(keep.sum())
    places: list[Any] = []  # For each column: which feature each row sets,
    values: list[Any] = []  # and to what.
    width = one_hot = 0
    for cells, column, gap in zip(sources, columns, absent, strict=True):
        if column.categories is None:
            numbers = np.where(gap, column.fill, cells.numbers) if gap.any() else cells.numbers
            places.append(width)
            values.append(numbers if rows == len(keep) else numbers[keep])
            width += 1
        else:
            codes = _category_numbers(cells, column, gap, keep)
            places.append(width + np.maximum(codes, 0))
            values.append((codes >= 0).astype(float))
            width += len(column.categories)
            one_hot += len(column.categories)
    data = np.ascontiguousarray(np.array(values).T)
    if not one_hot:
        return data
    indices = np.column_stack([np.broadcast_to(place, rows) for place in places]).ravel()
    X = csr(data.ravel(), indices, len(columns) * np.arange(rows + 1), width)
    return X if one_hot > MAX_DENSE_CATEGORIES else X.toarray()


def csr(data: Any, indices: Any, starts: Any, width: int) -> Any:
    """Build a CSR array without stored zeros, and with the 32-bit indices that peers expect."""
    index = np.int32 if max(len(data), width) < 2**31 else np.int64
    parts = (data, indices.astype(index, copy=False), starts.astype(index))
    X = sparse.csr_array(parts, shape=(len(starts) - 1, width))
    X.eliminate_zeros()
    return X


def _category_numbers(cells: Cells, column: Column, gap: Mask, keep: Mask) -> NDArray[np.intp]:
    """Return each row's place among the column's categories, or -1 if it is not one of them."""
    number_of = {text: number for number, text in enumerate(column.categories or ())}
    texts, codes = cells.categories
    numbers = np.array([number_of.get(composed(text), -1) for text in texts])[codes]
    numbers[gap] = number_of[str(column.fill)]
    if (unseen := keep & (numbers < 0)).any():
        log.warning(
            "%s: %s did not occur in training, and count%s as no category",
            cells.where(unseen.argmax()),
            some(quoted(texts[code]) for code in np.unique(codes[unseen])),
            "s" * (np.ptp(codes[unseen]).item() == 0),
        )
    kept: NDArray[np.intp] = numbers[keep]
    return kept
