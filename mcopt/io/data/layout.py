"""Find the table in a text file: its separator, decimal mark, header and first row."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from .cells import MISSING_NUMBER, folded, quoted
from .dataset import Schema
from .labels import LABEL_NAMES
from .options import Options

# The layout is judged on this many rows, or fewer if they are long.
SAMPLE_ROWS, SAMPLE_CELLS = 500, 10_000

_NUMBER = re.compile(r"[+\-\u2212]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


class Row(NamedTuple):
    """The cells, without padding, of a row that starts on a line."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """The number of cells that are not empty."""
        return len(self.cells) - self.cells.count("")

    @property
    def reach(self) -> int:
        """The number of cells up to the last that is not empty."""
        return len(self.cells) - len(list(takewhile("".__eq__, reversed(self.cells))))

    @property
    def is_comment(self) -> bool:
        """Whether the row starts as a comment does. One as wide as the table is data."""
        return self.cells[0].startswith("#")

    def closed_up(self, width: int, separator: str) -> "Row":
        """Return the row without its doubled tabs, if it has a value for every column."""
        doubled = separator == "\t" and self.filled == width
        return Row(self.line, [*filter(None, self.cells)]) if doubled else self


@dataclass(frozen=True)
class Layout:
    """Where a table is and how it is written."""

    separator: str
    decimal: str
    names: list[str]
    """One for each column, empty where there is none."""
    first_line: int
    reach: int
    """How many cells a row needs: any columns after these are left by trailing separators."""


def rows_of(content: bytes, separator: str) -> Iterator[Row]:
    """Yield the rows that are not empty. A space as separator stands for any run of blanks."""
    line, exhausted = 1, False

    def lines() -> Iterator[str]:
        nonlocal exhausted
        for text in map(bytes.decode, io.BytesIO(content)):
            yield text.replace("\t", " ").strip() + "\n" if separator == " " else text
        exhausted = True

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if exhausted:  # Only a quoted cell makes the reader look past its row's end.
                raise ValueError(f"line {line}: a quotation mark is opened and not closed")
            if any(cells := list(map(str.strip, cells))):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}; is a quotation mark left open?") from None


def find_layout(content: bytes, options: Options, schema: Schema | None) -> Layout:
    """Detect whatever the options leave open."""
    hint = re.match(r'"?sep=(.)"?\n', io.BytesIO(content).readline().decode())  # Excel's convention
    separator = options.separator or (hint[1] if hint else _find_separator(content, options.header))
    separator = _SEPARATOR_NAMES.get(separator, separator)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
        raise ValueError(f"--separator must be one character, tab or space, not {separator!r}")
    top = max(options.header or 1, 2 if hint else 1)
    below = (row for row in rows_of(content, separator) if row.line >= top)
    rows = list(islice(below, 20))
    if rows:
        rows += islice(below, min(SAMPLE_ROWS, SAMPLE_CELLS // len(rows[-1].cells)))
    most = max((row.filled for row in rows if not row.is_comment), default=0)
    if any(len(row.cells) == row.filled == most for row in rows):
        rows = [row.closed_up(most, separator) for row in rows]
    # A tie goes to the later rows, because titles come first.
    widths = Counter(len(row.cells) for row in reversed(rows) if not row.is_comment)
    widths = widths or Counter(len(row.cells) for row in rows)
    if not widths:
        raise ValueError("there are no rows of data")
    width = widths.most_common(1)[0][0]
    reach = max(row.reach for row in rows if len(row.cells) == width)

    if options.header is None:
        header, rows = _find_header(rows, width, reach, schema)
    else:
        header, rows = (rows[0], rows[1:]) if options.header else (None, rows)
    if not rows:
        raise ValueError("there is a header but no rows of data")
    names = _names(header, rows, width, reach) if header else [""] * width
    return Layout(separator, options.decimal or _find_decimal(rows), names, rows[0].line, reach)


def _find_separator(content: bytes, header: int | None) -> str:
    below = islice(io.BytesIO(content), max((header or 1) - 1, 0), None)
    lines = list(islice(filter(None, (line.decode()[:2000].strip(" \n") for line in below)), 50))
    lines = [line for line in lines if not line.startswith("#")] or lines
    marks = [mark for mark in ",;\t| " if 2 * sum(mark in line for line in lines) >= len(lines)]
    tokens = re.split(r"[;\t| \n]", "\n".join(lines))
    if len(marks) > 1 and all(re.fullmatch(r"[+-]?\d*,\d+", t) for t in tokens if "," in t):
        marks = [mark for mark in marks if mark != ","]  # They are decimal commas.
    return max(marks, key=lambda mark: _fitness(lines, mark), default=",")


def _fitness(lines: list[str], separator: str) -> tuple[int, ...]:
    """Rank a separator: it should give rows of one width, and leave numbers and quotes whole."""
    rows = [next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines]
    regular = max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
    cells = [cell.strip() for row in rows for cell in row]
    digits = sum(len(cell) for cell in cells if _NUMBER.fullmatch(cell))
    plausible = regular > 0.75 * len(rows), digits > 0, -"".join(cells).count('"')
    # A space comes last among plausible separators, since text is full of them.
    return *plausible, separator != " ", digits, regular, len(cells)


def _find_header(
    rows: list[Row], width: int, reach: int, schema: Schema | None
) -> tuple[Row | None, list[Row]]:
    """Skip any titles, and return the header and the rows of data."""

    def spans_table(row: Row) -> bool:
        if _NUMBER.fullmatch(row.cells[0]) and row.filled > 1:
            return True
        fits = reach - (not row.is_comment) <= len(row.cells) and row.reach <= width
        return fits and 2 * row.filled > reach

    top = next((number for number, row in enumerate(rows) if spans_table(row)), 0)
    # Details of an export, or names of groups of columns, are less complete than the header.
    for below in range(top + 1, min(top + 20, len(rows) - 1)):
        row = rows[below]
        if (
            (rows[top].is_comment or _variety(rows[top]) < _variety(row))
            and not any(map(_NUMBER.fullmatch, row.cells))
            and spans_table(row)
            and _is_header(row, rows[below + 1 :], width, schema)
        ):
            top = below
        elif _NUMBER.fullmatch(row.cells[0]) or (row.filled >= reach and not row.is_comment):
            break
    if _is_header(rows[top], rows[top + 1 :], width, schema):
        return rows[top], rows[top + 1 :]
    for row in rows[:top]:
        if row.filled > 1 and not row.is_comment:
            raise ValueError(
                f"line {row.line} has {row.filled} values, but the table has {reach} columns; "
                "fix it, or name the header's line with --header (0 for none)"
            )
    return None, rows[top:]


def _variety(row: Row) -> int:
    return len(set(row.cells) - {""})


def _ends(cells: list[str]) -> list[str]:
    """Return enough of a long row to judge it by."""
    return cells if len(cells) <= 500 else cells[:250] + cells[-250:]


def _is_word(cell: str) -> bool:
    return cell not in MISSING_NUMBER and not _NUMBER.fullmatch(cell)


def _is_header(row: Row, body: Sequence[Row], width: int, schema: Schema | None) -> bool:
    if schema and any(schema.names):
        wanted = {folded(schema.names[column.position]) for column in schema.columns}
        if wanted <= set(map(folded, row.cells)):
            return True
    known = {word for c in (schema.columns if schema else ()) for word in c.categories or ()}
    digits = [cell for cell in row.cells if _NUMBER.fullmatch(cell)]
    below = [other.cells for other in body if len(other.cells) == width]
    if not below:
        return not digits and not known.intersection(row.cells)
    if len(row.cells) != width:
        return not digits
    words = numbers = repeats = 0
    for cell, *column in zip(*map(_ends, [row.cells, *below]), strict=True):
        if sum(map(bool, map(_NUMBER.fullmatch, column))) > sum(map(_is_word, column)):
            words += _is_word(cell)
            numbers += bool(_NUMBER.fullmatch(cell))
        elif cell:
            repeats += cell in column or cell in known
    if words > numbers:
        return words > 1 or not repeats  # One word may be a mistyped number.
    if repeats:
        return False
    if not digits or LABEL_NAMES.intersection(map(folded, row.cells)):
        return any(map(_is_word, row.cells))
    # pandas numbers the columns of a frame that has no names.
    counts = len(digits) >= 2 and digits == [str(number) for number in range(len(digits))]
    unlike_data = len(digits) >= 5 or all(any("." in cell for cell in cells) for cells in below)
    return counts and (not row.cells[0] or (len(below) >= 10 and unlike_data))


def _names(header: Row, rows: list[Row], width: int, reach: int) -> list[str]:
    names = [header.cells[0].lstrip("#").strip() or header.cells[0], *header.cells[1:width]]
    if len(names) == reach - 1:
        first, last = ([row.cells[end] for row in rows] for end in (0, -1))
        if len(set(first)) == len(first) and not _are_fractions(first):
            names.insert(0, "")  # R's write.table gives no name to its row names.
        elif _class_like(first) > _class_like(last):
            names.insert(0, "label")
    if len(names) < reach or header.reach > width:
        raise ValueError(
            f"the header on line {header.line} has {header.reach} names, but the rows have "
            f"{width} values; fix it, or see --header and --separator"
        )
    return names + [""] * (width - len(names))


def _are_fractions(cells: list[str]) -> bool:
    return any(_NUMBER.fullmatch(cell) and re.search(r"[.,]\d*[1-9]", cell) for cell in cells)


def _class_like(cells: list[str]) -> int:
    """Rank a column as the label: words, then whole numbers, then fractions."""
    return 0 if _are_fractions(cells) else 1 + all(map(_is_word, cells))


def _find_decimal(rows: list[Row]) -> str:
    marked = [
        (row.line, cell)
        for row in rows
        for cell in _ends(row.cells)
        if ("," in cell or "." in cell) and _NUMBER.fullmatch(cell)
    ]
    commas = [(line, cell) for line, cell in marked if cell.rfind(",") > cell.rfind(".")]
    if 2 * len(commas) <= len(marked):
        return "."
    if all(re.fullmatch(r"\D?[1-9]\d{0,2}(,\d{3})+", cell) for _, cell in commas):
        line, cell = commas[0]
        raise ValueError(
            f"line {line}: the comma in {quoted(cell)} may mark decimals or thousands; "
            "name the decimal mark with --decimal , or --decimal ."
        )
    return ","
