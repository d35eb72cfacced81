"""Split the text of a table into columns, keeping each row's line number."""

import csv
import io
from array import array
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .cells import Cells
from .dataset import Schema
from .layout import Layout, find_layout, rows_of
from .options import Options


def split_columns(text: str, options: Options, schema: Schema | None) -> list[Cells]:
    """Return the table's columns, without empty rows and without blank columns at its end."""
    layout = find_layout(text, options, schema)
    table, lines = _split_regular(text, layout) or _split_irregular(text, layout)
    columns = [
        Cells(raw, name, position, lines, layout.decimal, grouped=options.decimal is not None)
        for position, (raw, name) in enumerate(zip(table.columns, layout.names, strict=True))
    ]
    while columns[-1].is_blank:
        columns.pop()
    return columns


def _split_regular(text: str, layout: Layout) -> tuple[Any, Any] | None:
    """Let Arrow split the text as it is. That works if every line is one row."""
    body = text.split("\n", layout.first_line - 1)[-1].rstrip("\n").encode()
    # Arrow would keep the marks of a quoted cell that is padded, and cannot pair an open one.
    if b'"' in body and (b' "' in body or body.count(b'"', body.rfind(b"\n") + 1) % 2):
        return None
    try:
        table = _arrow_table(body, layout.separator, len(layout.names))
    except pa.ArrowInvalid:
        return None
    if len(table) != body.count(b"\n") + 1:
        return None
    lines = layout.first_line + np.arange(len(table))
    empty = np.arange(len(table))
    for column in table.columns:
        cells = column if len(empty) == len(table) else column.take(empty)
        empty = empty[np.asarray(pc.binary_length(pc.utf8_trim_whitespace(cells))) == 0]
        if not len(empty):
            return table, lines
    return table.take(np.delete(np.arange(len(table)), empty)), np.delete(lines, empty)


def _split_irregular(text: str, layout: Layout) -> tuple[Any, Any]:
    """Rewrite the table row by row as plain CSV, or say which line is wrong."""
    width, lines, plain = len(layout.names), array("q"), io.StringIO()
    writer = csv.writer(plain, lineterminator="\n")
    for row in rows_of(text, layout.separator):
        line, cells = row
        if line < layout.first_line:
            continue
        if len(cells) != width:
            if row.is_comment:
                continue
            if len(cells) < layout.reach or row.reach > width:
                raise ValueError(
                    f"line {line} has {len(cells)} value{'s' * (len(cells) > 1)} where the table "
                    f"has {width} columns; fix the line, or name the --separator if it is not "
                    f"{layout.separator!r}"
                )
            cells = cells[:width] + [""] * (width - len(cells))
        if "\n" in "".join(cells) and any(_holds_a_row(cell, layout) for cell in cells):
            raise ValueError(f"line {line}: a quotation mark is opened and not closed")
        writer.writerow(cells)
        lines.append(line)
    return _arrow_table(plain.getvalue().encode(), ",", width), np.asarray(lines)


def _holds_a_row(cell: str, layout: Layout) -> bool:
    """Whether a cell of several lines has swallowed the rows below it."""
    lines = cell.split("\n")[1:]
    separators = [line.count(layout.separator) for line in lines]
    return 2 * separators.count(len(layout.names) - 1) > len(lines)


def _arrow_table(content: bytes, separator: str, width: int) -> Any:
    names = [str(number) for number in range(width)]
    # A block holds whole rows, and should hold many: each costs time for every column.
    block = min(max(2**24, 2**14 * width), 2**30)
    return pyarrow.csv.read_csv(
        pa.BufferReader(content if content.endswith(b"\n") else content + b"\n"),
        pyarrow.csv.ReadOptions(column_names=names, block_size=block),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
