"""Split the text of a table into columns, keeping each row's line number."""

import csv
import io
import logging
from array import array
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from . import arrow
from .cells import Cells, folded, parse_numbers, quoted, with_decimal_point
from .dataset import Schema
from .layout import Layout, find_layout, rows_of
from .options import Options

log = logging.getLogger("mcopt")


def split_columns(content: bytes, options: Options, schema: Schema | None) -> list[Cells]:
    """Return the table's columns, without empty rows and without blank columns at its end."""
    layout = find_layout(content, options, schema)
    table, lines = _split_regular(content, layout) or _split_irregular(content, layout)
    numbers = np.empty((table.num_columns, len(table)))

    def parse(position: int) -> Cells:
        raw = table.column(position)
        text = with_decimal_point(raw, layout.decimal, grouped=options.decimal is not None)
        parse_numbers(text, out=numbers[position])
        return Cells(raw, numbers, layout.names[position], position, lines)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        # Threads pay only if a column takes longer to parse than to hand over.
        each = pool.map if len(table) > 2000 else map
        # The last column is often text, which is slowest, so it starts first.
        columns = list(each(parse, reversed(range(table.num_columns))))[::-1]
    while columns[-1].is_blank:
        columns.pop()
    if _ends_in_totals(columns):
        log.info("leaving out line %d, which holds totals", lines[-1])
        return [cells.part(slice(-1)) for cells in columns]
    return columns


def _ends_in_totals(columns: list[Cells]) -> bool:
    """Whether the last row is called a total, and holds the sum of some column."""
    if folded(columns[0].at(-1)) not in ("total", "totals", "grandtotal", "sum"):
        return False
    numbers = columns[0].table_numbers
    sums = np.isclose(np.nansum(numbers[:, :-1], axis=1), numbers[:, -1], rtol=1e-3, atol=0)
    return numbers.shape[1] > 2 and bool((sums & (numbers[:, -1] != 0)).any())


def _split_regular(content: bytes, layout: Layout) -> tuple[Any, Any] | None:
    """Let Arrow split the text as it is. That works if every line is one row."""
    start, end = 0, len(content)
    for _ in range(layout.first_line - 1):
        start = content.index(b"\n", start) + 1
    while content.endswith(b"\n\n", 0, end):
        end -= 1
    # Arrow would keep the marks of a quoted cell that is padded, and accept one left open.
    last_line = content[content.rfind(b"\n", 0, end - 1) + 1 :]
    has_quotes = content.find(b'"', start) >= 0
    if has_quotes and (content.find(b' "', start) >= 0 or last_line.count(b'"') % 2):
        return None
    try:
        body = memoryview(content)[start:end]
        table = _arrow_table(body, layout.separator, len(layout.names), has_quotes)
    except pa.ArrowInvalid:
        return None
    if has_quotes and len(table) != content.count(b"\n", start, end - 1) + 1:
        return None
    lines = layout.first_line + np.arange(len(table))
    filled = np.zeros(len(table), bool)
    for column in table.columns:
        filled |= arrow.to_numpy(pc.binary_length(pc.ascii_trim_whitespace(column))) > 0
        if filled.all():
            return table, lines
    return arrow.select(table, filled), lines[filled]


def _split_irregular(content: bytes, layout: Layout) -> tuple[Any, Any]:
    """Rewrite the table row by row as plain CSV, or say which line is wrong."""
    width, lines, plain = len(layout.names), array("q"), io.StringIO()
    writer = csv.writer(plain, lineterminator="\n")
    for row in rows_of(content, layout.separator):
        line, cells = row = row.closed_up(width, layout.separator)
        if line < layout.first_line:
            continue
        if len(cells) != width:
            if row.is_comment:
                continue
            if len(cells) < layout.reach or row.reach > width:
                raise ValueError(
                    f"line {line} has {len(cells)} value{'s' * (len(cells) > 1)} where the table "
                    f"has {width} columns: {quoted(layout.separator.join(cells))}; fix the line, "
                    f"or name the --separator if it is not {layout.separator!r}"
                )
            cells = cells[:width] + [""] * (width - len(cells))
        if "\n" in "".join(cells) and any(_holds_a_row(cell, layout) for cell in cells):
            raise ValueError(f"line {line}: a quotation mark is opened and not closed")
        writer.writerow(cells)
        lines.append(line)
    return _arrow_table(plain.getvalue().encode(), ",", width, has_quotes=True), np.asarray(lines)


def _holds_a_row(cell: str, layout: Layout) -> bool:
    """Whether a cell of several lines has swallowed the rows below it."""
    widths = [line.count(layout.separator) + 1 for line in cell.split("\n")[1:]]
    return 2 * widths.count(len(layout.names)) > len(widths)


def _arrow_table(content: bytes | memoryview, separator: str, width: int, has_quotes: bool) -> Any:
    types = {str(number): pa.string() for number in range(width)}
    # A block should hold many rows, because each block costs time for every column.
    block = min(max(2**21, 2**14 * width), 2**30)
    return pyarrow.csv.read_csv(
        arrow.stream(content),
        pyarrow.csv.ReadOptions(column_names=list(types), block_size=block),
        pyarrow.csv.ParseOptions(
            delimiter=separator, newlines_in_values=has_quotes, ignore_empty_lines=False
        ),
        pyarrow.csv.ConvertOptions(column_types=types, check_utf8=False),
    )
