"""Read LIBSVM text: `label qid:7 index:value ... # comment`, one row a line."""

import io
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from . import arrow
from .cells import NUMBER, distinct, matches, parse_numbers, quoted
from .dataset import MAX_CLASSES, MAX_FEATURES, Dataset, Schema, check_size
from .labels import as_classes, identity, is_measurement
from .options import Options
from .roles import ENOUGH_ROWS

log = logging.getLogger("mcopt")

BLOCK_BYTES = 2**21

_OPTIONS = ("encoding", "format", "index_base", "multilabel", "label_base")
_SUFFIXES = {".svm", ".libsvm", ".svmlight"}
_ROW = re.compile(r"([^\s:;]+\s+)?(qid|-?\d+):[^\s:,;|]*(\s+-?\d+:|\s*$)")


class _Rows(NamedTuple):
    lines: NDArray[Any]
    labels: NDArray[Any]
    counts: NDArray[Any]
    indices: NDArray[Any]
    values: NDArray[Any]

    def line_of(self, entry: int | np.intp) -> int:
        return int(self.lines[np.searchsorted(self.counts.cumsum(), entry, side="right")])


def is_libsvm(content: bytes, path: Path) -> bool:
    """Judge by the suffix, or else by the first lines that hold more than a label."""
    if _SUFFIXES.intersection(suffix.lower() for suffix in path.suffixes):
        return True
    lines = (line.partition(b"#")[0].decode().strip() for line in io.BytesIO(content))
    sample = list(islice((line for line in lines if re.search(r"[\s:,;|]", line)), 20))
    return any(sample) and 2 * sum(bool(_ROW.match(line)) for line in sample) >= len(sample)


def read_libsvm(content: bytes, options: Options, schema: Schema | None) -> Dataset:
    """Read a training file or, given a schema, one to predict."""
    options.allow_only(*_OPTIONS, kind="a LIBSVM file")
    is_kernel = schema.kernel_columns is not None if schema else options.precomputed
    if is_kernel and schema:
        content = content.replace(b"0:? ", b"0:0 ")  # LIBSVM's guide writes this for a test row
    rows = _Rows(*map(np.concatenate, zip(*_blocks(content), strict=True)))
    if not len(rows.lines):
        raise ValueError("there are no rows of data")
    is_kernel = is_kernel and (schema is not None or (rows.indices == 0).any())
    base = 0 if is_kernel else _index_base(rows, options, schema)
    if (low := rows.indices < base).any():
        raise ValueError(
            f"line {rows.line_of(low.argmax())} has feature 0, but features are numbered from 1"
            + " in the model (--index-base 0 if this file differs)" * (options.index_base is None)
        )
    width = int(rows.indices.max(initial=base - 1)) + 1 - base
    parts = rows.values, _checked_indices(rows) - base, np.r_[0, rows.counts.cumsum()]
    # Unlike an array, a matrix narrows its indices to the 32 bits that peers expect.
    X = sparse.csr_array(sparse.csr_matrix(parts, (len(rows.lines), width)))
    X.eliminate_zeros()
    X.sort_indices()
    kernel_columns = None
    if is_kernel:
        X, kernel_columns = _kernel_values(X, rows, schema)
        width = len(kernel_columns)
    elif base == 0 and options.index_base is None and not (schema and schema.index_base == 0):
        _refuse_kernel(X)
    if schema and width > schema.features:
        last = schema.features - 1 + base
        log.warning("ignoring features beyond %d, which did not occur in training", last)
    training, schema = (
        schema is None,
        schema or Schema(width, index_base=base, kernel_columns=kernel_columns),
    )
    X.resize(X.shape[0], schema.features)
    if not (training or rows.labels.any()):
        return Dataset(X, None, schema)
    if options.multilabel:
        Y, first = _indicators(rows, options, schema)
        check_size(Y.shape[1], schema.features)
        return Dataset(X, Y, replace(schema, label_count=Y.shape[1], label_base=first))
    y, spelling = _labels(rows)
    if training:
        _check_labels(rows)
        check_size(len(np.unique(y)), width)
    return Dataset(X, y, schema, spelling)


def _blocks(content: bytes) -> Iterator[_Rows]:
    file, first = io.BytesIO(content), 1
    while lines := file.readlines(BLOCK_BYTES):
        yield _parse(lines, first)
        first += len(lines)


def _parse(lines: list[bytes], first: int) -> _Rows:
    """Split off each line's label, then parse all the pairs at once."""
    numbers, labels, pairs = [], [], []
    for number, raw in enumerate(lines, first):
        if line := raw.partition(b"#")[0].decode().strip():
            label, rest = [*line.split(None, 1), ""][:2]
            if ":" in label:
                label, rest = "", line
            if rest.startswith("qid:"):
                rest = [*rest.split(None, 1), ""][1]
            numbers.append(number)
            labels.append(label)
            pairs.append(rest)
    has_pairs = np.array(list(map(bool, pairs)), bool)
    split = pc.ascii_split_whitespace(arrow.texts(filter(None, pairs)))
    tokens, counts = split.flatten(), np.zeros(len(pairs), int)
    counts[has_pairs] = np.diff(arrow.to_numpy(split.offsets))
    rows = _Rows(np.array(numbers, int), np.array(labels, object), counts, np.empty(0), np.empty(0))

    def refuse(wrong: NDArray[np.bool_], fault: str) -> None:
        if wrong.any():
            token = quoted(tokens[wrong.argmax()].as_py())
            raise ValueError(f"line {rows.line_of(wrong.argmax())}: {token} {fault}")

    split = pc.split_pattern(tokens, ":")
    refuse(np.diff(arrow.to_numpy(split.offsets)) != 2, "is not of the form index:value")
    halves = split.flatten()
    refuse(~arrow.to_numpy(pc.ascii_is_decimal(halves))[::2], "lacks a feature's number")
    indices, values = parse_numbers(halves).reshape(-1, 2).T
    refuse(~(indices <= MAX_FEATURES), f"is beyond the limit of {MAX_FEATURES:,} features")
    refuse(np.isnan(values), "has a value that is not a finite number")
    return rows._replace(indices=indices.astype(np.int32), values=values.copy())


def _checked_indices(rows: _Rows) -> NDArray[Any]:
    """Refuse a feature that is given twice in a row."""
    keys = np.repeat(rows.lines, rows.counts) * (MAX_FEATURES + 1) + rows.indices
    keys.sort(kind="stable")  # One pass, if the rows are in order.
    for key in keys[1:][keys[1:] == keys[:-1]][:1]:
        line, index = divmod(int(key), MAX_FEATURES + 1)
        raise ValueError(f"line {line} gives feature {index} twice")
    return rows.indices


def _index_base(rows: _Rows, options: Options, schema: Schema | None) -> int:
    if schema and any(column.categories for column in schema.columns):
        raise ValueError("the model was trained on a table with text columns, and needs a table")
    if options.index_base is not None:
        return options.index_base
    if schema and schema.index_base is not None:
        return schema.index_base
    if (rows.indices == 0).any():
        return 0
    if schema and 0 < rows.indices.max(initial=0) < schema.features:
        raise ValueError(
            "the features may be numbered from 0 or from 1, and the model was not trained on a "
            "LIBSVM file; settle it with --index-base"
        )
    return 1


def _kernel_values(X: Any, rows: _Rows, schema: Schema | None) -> tuple[Any, Sequence[int]]:
    """The values against the training rows, and those rows' numbers, which feature 0 gives."""
    if schema and schema.kernel_columns is not None:
        numbers = np.asarray(schema.kernel_columns)
        if (last := X.shape[1] - 1) < numbers.max():
            raise ValueError(
                f"a precomputed kernel needs values against the training rows up to number "
                f"{numbers.max()}, but the last here is {last}"
            )
    else:
        numbers = X[:, [0]].toarray().ravel()
        wrong = ~np.isin(numbers, np.arange(1, X.shape[1]))
        wrong[np.setdiff1d(np.arange(len(numbers)), np.unique(numbers, return_index=True)[1])] = (
            True
        )
        if wrong.any():
            raise ValueError(
                f"line {rows.lines[wrong.argmax()]} of a precomputed kernel must begin with 0:N, "
                "where N is that row's own feature number"
            )
    return sparse.csr_array(X[:, numbers.astype(int)].sorted_indices()), tuple(map(int, numbers))


def _refuse_kernel(X: Any) -> None:
    """In LIBSVM's file of a Gram matrix, feature 0 gives each row's number among the columns."""
    (n, width), serial = X.shape, X[:, [0]].toarray().ravel()
    if n < 2 or len(np.intersect1d(serial, np.arange(1, width))) < n:
        return
    # A few rows may be numbered so by chance, but will not be symmetric too.
    if n >= ENOUGH_ROWS or np.allclose(G := X[:, serial.astype(int)].toarray(), G.T, rtol=1e-3):
        raise ValueError(
            "feature 0 numbers the rows, so these are the values of a precomputed kernel, not "
            "features; say so with --kernel precomputed, or insist with --index-base 0"
        )


def _check_labels(rows: _Rows) -> None:
    text = arrow.texts(rows.labels)
    values = parse_numbers(text)
    words = np.isnan(values)
    several = arrow.to_numpy(matches(text, f"{NUMBER}(,{NUMBER})+"))
    for wrong, fault in [
        (rows.labels == "", "has no label"),
        (several, "has several labels (multilabel data)"),
        (words & (rows.counts == 0) & (not words.all()), "is not a row of LIBSVM data"),
    ]:
        if wrong.any():
            raise ValueError(f"line {rows.lines[wrong.argmax()]} {fault}")
    if not words.any() and (values % 1).any() and is_measurement(values):
        raise ValueError(
            f"the labels look continuous, like a measurement: {len(np.unique(values)):,} values "
            f"in {len(values):,} rows"
        )


def _labels(rows: _Rows) -> tuple[Any, dict[int, str]]:
    # In this format a label is a number, so 1, +1 and 1.0 are one class, spelt as it first is.
    texts, codes = distinct(arrow.texts(rows.labels))
    keys = [text if re.match(r"0\d", text) else identity(text) for text in texts]
    first = dict(zip(reversed(keys), reversed(texts), strict=True))
    texts, merged = distinct(arrow.texts(first[key] for key in keys))
    return as_classes(texts, merged[codes])


def _indicators(rows: _Rows, options: Options, schema: Schema) -> tuple[NDArray[Any], int]:
    """Return a 0/1 matrix with a column for each label, and the label of its first column."""
    sets: list[list[str]] = [label.split(",") if label else [] for label in rows.labels]
    for line, texts in zip(rows.lines, sets, strict=True):
        if not all(text.isdecimal() and int(text) < MAX_CLASSES for text in texts):
            raise ValueError(f"line {line}: the labels must be whole numbers below {MAX_CLASSES:,}")
    labels = np.array([int(text) for texts in sets for text in texts], int)
    owners = np.repeat(np.arange(len(sets)), list(map(len, sets)))
    base = schema.label_base if options.label_base is None else options.label_base
    if base is None:
        base = int(labels.all())
        if base and labels.max(initial=0) < (schema.label_count or 0):
            raise ValueError("the model's labels may count from 0 or from 1; give label_base")
    if (labels < base).any():
        line = rows.lines[owners[labels.argmin()]]
        raise ValueError(f"line {line} has label 0, but the labels count from 1; see label_base")
    count = schema.label_count or labels.max(initial=base) + 1 - base
    if not (known := labels - base < count).all():
        log.warning("ignoring labels beyond %d, which did not occur in training", count - 1 + base)
    Y = np.zeros((len(sets), count), np.int8)
    Y[owners[known], labels[known] - base] = 1
    return Y, base
