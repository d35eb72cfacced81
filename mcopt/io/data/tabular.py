"""Read a table of labelled rows: choose its columns, settle missing values, and encode it."""

import dataclasses
import functools
import logging
from typing import Any

import numpy as np

from . import arrow, roles
from .cells import Cells, distinct, folded, quoted, some
from .dataset import Column, Dataset, Schema, check_size
from .features import Mask, describe, encode, gaps
from .label_column import is_measured
from .labels import LABEL_NAMES, as_classes, lookalikes
from .matching import match
from .options import Key, Options

log = logging.getLogger("mcopt")


def read_table(columns: list[Cells], options: Options, schema: Schema | None) -> Dataset:
    """Read a training table or, given a schema, one to predict."""
    return read_for_model(columns, options, schema) if schema else _read_training(columns, options)


def read_for_model(columns: list[Cells], options: Options, schema: Schema) -> Dataset:
    """Encode a table's columns as those of the training table were."""
    if not schema.columns:  # The model was not trained on a table.
        if len(columns) < schema.features:
            raise ValueError(f"{len(columns)} columns are too few for {schema.features} features")
        numbers = tuple(map(Column, range(schema.features)))
        schema = dataclasses.replace(schema, columns=numbers, names=("",) * len(numbers))
    features, labels = match(columns, options, schema)
    pairs = list(zip(features, schema.columns, strict=True))
    absent = [gaps(cells, column.categories) for cells, column in pairs]
    policy = options.missing or ("fill" if schema.fills_missing else "error")
    if policy == "fill" and any(column.fill is None for column in schema.columns):
        raise ValueError("--missing fill needs a model that `mcopt fit` trained on a table")
    keep = _settle_missing(features, absent, policy)
    y, spelling = _labels(labels, keep, options) if labels else (None, {})
    return Dataset(encode(features, schema.columns, absent, keep), y, schema, spelling)


def _read_training(columns: list[Cells], options: Options) -> Dataset:
    features, labels = roles.assign(columns, options)
    label = labels[0] if _has_one_label(options) else None
    if label:
        _check_label(label, columns, options)
    absent = [gaps(cells, () if cells.is_text else None) for cells in features]
    for cells, gap in zip(features, absent, strict=True):
        if gap.all():
            raise ValueError(f"{cells} has no values; use --drop {cells.position + 1}")
    keep = _settle_missing(features, absent, options.missing or "error")
    if label and (unlabelled := label.among([""]) & keep).any():
        # A label cannot be filled in, so either policy drops its row.
        policy = "drop" if options.missing in ("drop", "fill") else "error"
        keep &= _settle_missing([label], [unlabelled], policy)
        if not keep.any():
            raise ValueError("no row has both its features and a label")
    used = tuple(describe(cells, keep & ~gap) for cells, gap in zip(features, absent, strict=True))
    if texts := [c for c in used if c.categories]:
        counts = (f"{columns[c.position]} as {len(c.categories or ())} features" for c in texts)
        log.info("text is one-hot encoded: %s", some(counts))
    X = encode(features, used, absent, keep)
    check_size(len(label.categories[0]) if label else len(labels), X.shape[1])
    schema = Schema(
        X.shape[1],
        columns=used,
        names=tuple(cells.name for cells in columns),
        label=label.position if label else None,
        fills_missing=options.missing == "fill",
    )
    y, spelling = _labels(labels, keep, options)
    if options.weights is None:
        return Dataset(X, y, schema, spelling)
    weights = roles.find(columns, options.weights).amounts("a weight")
    return Dataset(X, y, schema, spelling, weights[keep])


def _has_one_label(options: Options) -> bool:
    return options.label is None or isinstance(options.label, Key)


def _labels(labels: list[Cells], keep: Mask, options: Options) -> tuple[Any, dict[int, str]]:
    if _has_one_label(options):
        label = labels[0]
        kept = label.categories if keep.all() else distinct(arrow.select(label.raw, keep))
        return as_classes(*kept)
    for cells in labels:
        gaps(cells, None)  # A missing rank stays NaN, but a word is refused.
    return np.column_stack([cells.numbers[keep] for cells in labels]), {}


def _check_label(label: Cells, columns: list[Cells], options: Options) -> None:
    texts, codes = label.categories
    counts = np.bincount(codes)
    identifies = label.is_text and len(texts) > max(20, 0.9 * len(codes))
    if not label.categorical and (identifies or is_measured(label)):
        looks = "like an identifier" if identifies else "continuous, like a measurement"
        raise ValueError(
            f"the label, {label}, looks {looks}: {len(texts):,} values in {len(codes):,} rows. "
            f"Choose another with --label, or insist with --categorical {label.position + 1}"
        )
    guessed = options.label is None and folded(label.name) not in LABEL_NAMES
    if guessed and len(texts) == 1 and texts[0] and len(codes) > 1:
        raise ValueError(
            f"the label, {label}, has only one class, {quoted(texts[0])}; if another column is "
            "the label, name it with --label"
        )
    for text in texts:
        if "\n" in text:
            raise ValueError(f"{label.first(text)}: the label {quoted(text)} holds a line break")
    headless = options.header is None and not any(cells.name for cells in columns)
    if headless and label.words[0] and counts[0] == 1 and len(texts) > 2 and counts[1:].min() > 2:
        raise ValueError(
            f"line {label.lines[0]} may be a header, since no other row has its label "
            f"{quoted(texts[0])}; settle it with --header {label.lines[0]} or --header 0"
        )
    if not label.is_text and (odd := label.not_numbers & ~label.among([""])).any():
        where, text = label.where(odd.argmax()), quoted(label.at(odd.argmax()))
        log.warning("%s: %s is a class of its own among labels that are numbers", where, text)
    if alike := [" and ".join(map(quoted, group)) for group in lookalikes(texts)]:
        log.warning("the labels %s differ only in spelling, and are separate classes", some(alike))


def _settle_missing(columns: list[Cells], absent: list[Mask], policy: str) -> Mask:
    """Return the rows to keep."""
    incomplete: Mask = functools.reduce(np.logical_or, absent)
    if not incomplete.any():
        return ~incomplete
    count, row = int(incomplete.sum()), incomplete.argmax()
    cells = next(cells for cells, gap in zip(columns, absent, strict=True) if gap[row])
    rows = f"{count:,} of {len(incomplete):,} rows"
    if policy == "error":
        mark = f" {quoted(cells.at(row))}" if cells.at(row) else ""
        hint = f" If{mark} is a category, train with --categorical {cells.position + 1}."
        raise ValueError(
            f"{cells.where(row)}: missing value{mark} (values are missing in {rows}). "
            f"Use --missing drop or --missing fill.{hint if mark and cells.is_text else ''}"
        )
    if policy == "fill":
        log.info("filling in the missing values of %s", rows)
        return np.ones_like(incomplete)
    if incomplete.all():
        raise ValueError("every row has a missing value; try --missing fill, or --drop a column")
    lines = some(map(str, cells.lines[incomplete]))
    log.info("dropping %s for missing values: %s %s", rows, cells.unit + "s" * (count > 1), lines)
    return ~incomplete
