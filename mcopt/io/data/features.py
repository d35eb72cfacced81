"""Encode a table's columns as features: numbers as they are, and text one-hot."""

import logging
import re
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .cells import MISSING_TEXT, Cells, composed, folded, quoted, some
from .dataset import Column
from .labels import identity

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
        if re.fullmatch(r"[+-]?[0-9]+([.,'\s][0-9]+)+", cells.at(row)):
            fix = "name the decimal mark with --decimal"
        elif row == 0 and count == 1 and not re.search(r"\d", cells.at(row)):
            header = f"use --header {cells.lines[0]}"
            fix = "remove the line if it holds units" if cells.name else header
        else:
            fix = f"train with --categorical {cells.position + 1} if these are categories"
        others = f" (one of {count:,} in the column)" if count > 1 else ""
        raise ValueError(
            f"{cells.where(row)}: {quoted(cells.at(row))} is not a finite number{others}; "
            f"correct it, or {fix}"
        )
    return cells.not_numbers


def describe(cells: Cells, known: Mask) -> Column:
    """Learn how to encode a training column from its `known` rows."""
    if not cells.is_text:
        numbers = cells.numbers if known.all() else cells.numbers[known]
        with np.errstate(all="ignore"):  # The sum may overflow, unless it is divided first.
            mean = float(numbers.mean())
        mean = mean if np.isfinite(mean) else float((numbers / len(numbers)).sum())
        return Column(cells.position, fill=mean)
    texts, codes = cells.categories
    counts = np.bincount(codes[known], minlength=len(texts))
    count_of = {composed(text): count for text, count in zip(texts, counts, strict=True) if count}
    count_of = {composed(text.strip()): 0 for text in cells.declared or ()} | count_of
    categories = tuple(sorted(count_of))
    return Column(cells.position, categories, fill=max(categories, key=count_of.__getitem__))


def encode(
    sources: list[Cells], columns: tuple[Column, ...], absent: list[Mask], keep: Mask
) -> Any:
    """Return the features of the rows to keep, with absent cells filled in."""
    table, positions = sources[0].table_numbers, [cells.position for cells in sources]
    one_hot = sum(len(column.categories or ()) for column in columns)
    dense = not sparse.issparse(table) and one_hot <= MAX_DENSE_CATEGORIES
    if dense and not one_hot and keep.all() and not any(gap.any() for gap in absent):
        # Neighbouring columns need no copy, which would take as long as parsing them did.
        adjacent = (np.diff(positions) == 1).all()
        return table[slice(positions[0], positions[-1] + 1) if adjacent else positions].T
    widths = np.array([len(column.categories or [None]) for column in columns])
    shape, entries = (np.count_nonzero(keep), widths.sum()), []
    X = np.zeros(shape, order="F") if dense else None
    # Each cell sets one feature: a number its own, and a text that of its category.
    for cells, column, gap, end in zip(sources, columns, absent, widths.cumsum(), strict=True):
        if column.categories:
            codes = _category_numbers(cells, column, gap, keep)
            values, places = 1.0 * (codes >= 0), end - len(column.categories) + codes.clip(0)
        else:
            values, places = np.where(gap, column.fill or 0.0, cells.numbers)[keep], end - 1
        if X is None:
            rows = np.flatnonzero(values)
            entries.append((values[rows], rows, np.broadcast_to(places, len(values))[rows]))
        else:
            X[np.arange(len(X)) if column.categories else slice(None), places] = values
    if X is not None:
        return X
    values, *where = map(np.concatenate, zip(*entries, strict=True))
    return sparse.csr_array((values, np.array(where, np.int32)), shape)  # Peers expect 32 bits.


def _category_numbers(cells: Cells, column: Column, gap: Mask, keep: Mask) -> NDArray[np.intp]:
    """Return each row's place among the column's categories, or -1 if it is not one of them."""
    number_of = {text: number for number, text in enumerate(column.categories or ())}
    texts, codes = cells.categories
    # One program writes TRUE or 1.0 where another writes True or 1.
    alike = {identity(folded(text)): number for text, number in number_of.items()}
    alike = alike if len(alike) == len(number_of) else {}
    found = [number_of.get(composed(t), alike.get(identity(folded(t)), -1)) for t in texts]
    numbers = np.array(found)[codes]
    numbers[gap] = number_of[str(column.fill)]
    if (unseen := keep & (numbers < 0)).any():
        new = some(quoted(texts[code]) for code in np.unique(codes[unseen]))
        where = cells.where(unseen.argmax())
        log.warning("%s: %s did not occur in training, and will count as no category", where, new)
    return np.asarray(numbers[keep])
