"""Tables whose cells have types: data frames, Parquet, ARFF and workbooks.

A library parses each, and its columns then go the way of a CSV file's.
"""

import bisect
import contextlib
import csv
import dataclasses
import io
import re
from array import array
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from . import arrow
from .cells import Cells, folded, parse_numbers, quoted, some
from .dataset import Schema
from .options import Options
from .tabular import read_for_model


def frame_features(frame: Any, schema: Schema) -> Any:
    """Return a narwhals frame's features, matched by name and encoded as in training."""
    import narwhals.stable.v2 as nw

    used = {folded(schema.names[column.position]): column for column in schema.columns}
    arrays = []
    for series in frame.iter_columns():
        column = used.get(folded(str(series.name)))  # The others may be of any type.
        try:
            values = series.to_arrow() if column else pa.nulls(len(frame))
        except pa.ArrowException:  # pandas lets a column mix numbers and text.
            values = series.cast(nw.String).to_arrow()
        is_flag = column and not column.categories and pa.types.is_boolean(values.type)
        arrays.append(values.cast(pa.int8()) if is_flag else values)
    table = pa.table(arrays, names=list(map(str, frame.columns)))
    return read_for_model(arrow_columns(table), Options(), schema).X


def arrow_columns(table: Any) -> list[Cells]:
    """Return the columns of an Arrow table. A dictionary column declares its categories."""
    numbers, rows = np.full(table.shape[::-1], np.nan), np.arange(1, len(table) + 1)
    columns = []
    for position, (name, values) in enumerate(zip(table.column_names, table.columns, strict=True)):
        kind, declared = values.type, None
        if pa.types.is_dictionary(kind):
            declared = values.combine_chunks().dictionary.cast(pa.string()).to_pylist()
        if pa.types.is_floating(kind) or pa.types.is_integer(kind):
            np.copyto(numbers[position], found := values.to_numpy(), where=np.isfinite(found))
            values = pc.if_else(pc.is_nan(values), None, values)
        elif pa.types.is_boolean(kind):  # as pandas writes it in CSV
            values = pc.utf8_capitalize(values.cast(pa.string()))
        else:
            with contextlib.suppress(pa.ArrowException):  # A list is refused once it is used.
                parse_numbers(values := arrow.as_text(values), out=numbers[position])
        columns.append(Cells(values, numbers, name.strip(), position, rows, "row", declared))
    return columns


def parquet_columns(content: bytes) -> list[Cells]:
    """Return the columns of a Parquet file."""
    from pyarrow import parquet

    try:
        table = parquet.ParquetFile(arrow.stream(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"the Parquet file is cut short or damaged ({error})") from None
    if not len(table):
        raise ValueError("there are no rows of data")
    return arrow_columns(table)


def arff_columns(content: bytes) -> list[Cells]:
    """Return the columns of an ARFF file. The numbers of a sparse one stay sparse."""
    import arff

    line, is_sparse = 0, re.search(rb"(?i)@data(\s*%.*\n)*+\s*\{", content)

    def text() -> Iterator[str]:
        nonlocal line
        for line, row in enumerate(map(bytes.decode, io.BytesIO(content)), 1):  # noqa: B007
            if row.lstrip().startswith("@"):
                # Unlike Weka, the library rounds `integer` cells, and knows no dates or tabs.
                row = re.sub(r"(?i)\s(integer|real|numeric)(\s*[\[(%].*)?\s*$", " numeric", row)
                row = re.sub(r"""(?i)(?<!@attribute)\sdate(\s+["'y][^{}]*)?\s*$""", " string", row)
                row = row.replace("\t", " ")
            yield row

    lines, starts, positions, values = array("q"), array("q", [0]), array("i"), array("d")
    try:
        file = arff.load(text(), return_type=arff.LOD_GEN if is_sparse else arff.DENSE_GEN)
        names, kinds = zip(*file["attributes"], strict=True)
        declared = {p: [*filter(None, k)] for p, k in enumerate(kinds) if isinstance(k, list)}
        texts: dict[int, list[str]] = {p: [] for p, kind in enumerate(kinds) if kind != "NUMERIC"}
        for row in file["data"]:
            cells = row if is_sparse else dict(enumerate(row))
            for position, column in texts.items():  # A category left out is the first.
                column.append(cells.get(position, declared.get(position, [""])[0]) or "")
                cells[position] = None
            positions.extend(cells)
            values.extend(np.nan if value is None else value for value in cells.values())
            starts.append(len(values))
            lines.append(line)
    except (arff.ArffException, ValueError, TypeError, IndexError, csv.Error) as error:
        cause = getattr(error, "message", "a value or a declaration cannot be read")
        cause = re.sub(r",? (at|in) line %d", "", cause)
        raise ValueError(f"line {line} is not valid ARFF: {cause[:120]}") from None
    if not lines:
        raise ValueError("there are no rows of data")
    for entry in np.flatnonzero(np.isinf(values)):
        raise ValueError(f"line {lines[bisect.bisect(starts, entry) - 1]} has an infinite number")
    numbers = sparse.csr_array((values, positions, starts), (len(lines), len(names))).T.tocsr()
    words = {position: arrow.texts(column) for position, column in texts.items()}
    for position, column in words.items():
        parse_numbers(column, out=numbers.data[slice(*numbers.indptr[position : position + 2])])
    numbers, rows = numbers if is_sparse else numbers.toarray(), np.asarray(lines)
    return [
        Cells(words.get(p), numbers, name, p, rows, "line", declared.get(p))
        for p, name in enumerate(names)
    ]


def sheet_as_csv(content: bytes, options: Options) -> tuple[bytes, Options]:
    """Return a workbook's sheet as CSV, a line for each row, and the options that read that."""
    import python_calamine as calamine

    try:
        book = calamine.load_workbook(io.BytesIO(content))
        rows = _sheet(book, options.sheet).to_python(skip_empty_area=False)
    except calamine.CalamineError as error:
        raise ValueError(f"this is no workbook, or one damaged or locked ({error})") from None

    def spelt(cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", options.decimal or ".")
        return " ".join(str(cell).splitlines())

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(spelt, r) for r in rows)
    return text.getvalue().encode(), dataclasses.replace(options, separator=",")


def _sheet(book: Any, key: str | int | None) -> Any:
    names, load = book.sheet_names, partial(book.get_sheet_by_name, load_merged_cells=False)
    if key is None:
        shown = (one.name for one in book.sheets_metadata if str(one.visible).endswith(".Visible"))
        found = [sheet for sheet in map(load, shown) if sheet.height]
        found = [sheet for sheet in found if sheet.width > 1] or found  # Notes are no table.
    else:
        named = [name for name in names if folded(name) == folded(str(key))]
        named = named or [name for number, name in enumerate(names, 1) if str(number) == str(key)]
        found = list(map(load, named))
    if key is None and not found:
        raise ValueError("no sheet holds data")
    if len(found) != 1:
        fault = f"{len(found)} sheets hold data" if key is None else f"there is no sheet {key!r}"
        raise ValueError(f"{fault}; choose one of {some(map(quoted, names), 20)} with --sheet")
    return found[0]
