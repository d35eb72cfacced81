"""What the cells of a column hold: numbers, categories or nothing."""

import contextlib
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from . import arrow

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"

MISSING_TEXT = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")
# These can be categories, but among numbers they only mark a gap.
MISSING_NUMBER = (*MISSING_TEXT, "na", "NAN", "None", "none", "-", "--", ".")


def parse_numbers(text: Any, out: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
    """Convert an Arrow array of text, giving NaN for whatever is not a finite number."""
    out = np.empty(len(text)) if out is None else out
    np.concatenate([_cast(chunk) for chunk in getattr(text, "chunks", [text])] or [[]], out=out)
    out[np.isinf(out)] = np.nan
    return out


def _cast(text: Any) -> Any:
    for clean in (lambda cells: cells, pc.ascii_trim_whitespace):
        with contextlib.suppress(pa.ArrowInvalid):
            clean(text[:8]).cast(pa.float64())  # A long cast is slow to fail.
            return arrow.to_numpy(clean(text).cast(pa.float64()))
    encoded = text.dictionary_encode()
    text = pc.replace_substring(pc.utf8_trim_whitespace(encoded.dictionary), "\N{MINUS SIGN}", "-")
    values = pc.if_else(matches(text, NUMBER), text, arrow.texts(["nan"])[0]).cast(pa.float64())
    return arrow.to_numpy(values.take(encoded.indices))


def with_decimal_point(text: Any, decimal: str, grouped: bool) -> Any:
    """Respell numbers that have this decimal mark and, if `grouped`, digits in threes."""
    if grouped:
        text = pc.utf8_trim_whitespace(text)
        mark = f"[{',' if decimal == '.' else '.'} '\u00a0\u202f]"
        groups = matches(text, rf"[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{decimal}]\d*)?")
        if pc.any(groups).as_py():
            text = pc.if_else(groups, pc.replace_substring_regex(text, mark, ""), text)
    if decimal == ".":
        return text
    # A stray point must not parse.
    return pc.replace_substring(pc.replace_substring(text, ".", "_"), ",", ".")


def matches(text: Any, pattern: str) -> Any:
    """Return an Arrow mask of the cells that match the pattern from end to end."""
    return pc.match_substring_regex(text, f"^({pattern})$")


def distinct(text: Any) -> tuple[list[str], NDArray[np.intp]]:
    """Return an Arrow column's distinct texts without padding, and each cell's number among them.

    Two encodings of one accented letter are one text, spelt as it first appears.
    """
    encoded = text.dictionary_encode()
    encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
    typed = list(map(str.strip, encoded.dictionary.to_pylist()))
    first: dict[str, int] = {}
    same = [first.setdefault(composed(word), number) for number, word in enumerate(typed)]
    kept, renumber = np.unique(np.array(same, np.intp), return_inverse=True)
    return [typed[number] for number in kept], renumber.take(arrow.to_numpy(encoded.indices))


def composed(text: str) -> str:
    """Return text with each accented letter as one character."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """Return text without the differences of case, width and spacing that people overlook."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[\s_]+", "", plain).rstrip(".") or plain


def quoted(text: str) -> str:
    """Quote a user's text in a message."""
    return repr(text if len(text) <= 40 else text[:40] + "...")


def some(texts: Iterable[str], limit: int = 8) -> str:
    """List the first few texts in a message."""
    items = list(texts)
    return ", ".join(items[:limit]) + (f" and {len(items) - limit:,} more" * (len(items) > limit))


@dataclass(eq=False)
class Cells:
    """One column of a table."""

    source: Any
    """The cells as an Arrow array, or None if they are all numbers or missing."""
    table_numbers: Any
    """The whole table as numbers or NaN, a row for each column: an array, or CSR."""
    name: str
    position: int
    lines: NDArray[np.intp]
    unit: str = "line"
    """What `lines` counts."""
    declared: list[str] | None = None
    """The categories, if the file lists them."""

    def __post_init__(self) -> None:
        self.categorical = self.declared is not None  # Every cell is a category as typed.
        self.not_numbers: NDArray[np.bool_] = np.isnan(self.numbers)
        self.words = self.not_numbers  # A word is neither a number nor the mark of a missing one.
        if self.not_numbers.any():
            with contextlib.suppress(ValueError):  # `raw` refuses lists only if they are used.
                self.words = self.not_numbers & ~self.among(MISSING_NUMBER)
        elif not isinstance(self.table_numbers, np.ndarray):  # Masks would fill a sparse table.
            self.words = self.not_numbers = np.broadcast_to(False, len(self.lines))

    def __str__(self) -> str:
        return f"column {self.position + 1}" + (f" ({quoted(self.name)})" if self.name else "")

    def where(self, row: int | np.intp) -> str:
        """Locate a cell for a message."""
        return f"{self.unit} {self.lines[row]}, {self}"

    def part(self, rows: slice) -> "Cells":
        """Return some rows of a column of delimited text."""
        numbers = self.table_numbers[:, rows]
        return replace(self, source=self.raw[rows], table_numbers=numbers, lines=self.lines[rows])

    def amounts(self, what: str) -> Any:
        """Return the cells, which must all be numbers, and none negative."""
        for row in np.flatnonzero(~(self.numbers >= 0)):
            text = quoted(self.at(row))
            raise ValueError(f"{self.where(row)}: {what} is a number, 0 or more, and not {text}")
        return self.numbers

    @cached_property
    def raw(self) -> Any:
        """The cells as text."""
        source = pa.array(self.numbers, from_pandas=True) if self.source is None else self.source
        try:
            return arrow.as_text(source)
        except pa.ArrowException:
            raise ValueError(
                f"{self} holds {source.type}, not numbers or text; use --drop {self.position + 1}"
            ) from None

    def first(self, text: str) -> str:
        """Locate the first cell that holds one of the column's categories."""
        categories, codes = self.categories
        return self.where((codes == categories.index(text)).argmax())

    def at(self, row: int | np.intp) -> str:
        """Return one cell."""
        return str(self.raw[int(row)].as_py()).strip()

    @property
    def numbers(self) -> Any:
        """The cells as numbers, or NaN."""
        if isinstance(table := self.table_numbers, np.ndarray):
            return table[self.position]
        stored = slice(*table.indptr[self.position : self.position + 2])
        return np.bincount(table.indices[stored], table.data[stored], len(self.lines))

    @property
    def values(self) -> Any:
        """The cells that are numbers."""
        return self.numbers[~self.not_numbers] if self.not_numbers.any() else self.numbers

    @cached_property
    def is_text(self) -> bool:
        """Whether words outnumber numbers. Otherwise each word is a mistyped number."""
        return self.categorical or bool(np.count_nonzero(self.words) > len(self.values))

    @cached_property
    def is_blank(self) -> bool:
        """Whether the column has neither a name nor a value."""
        return not self.name and not self.at(0) and bool(self.among([""]).all())

    @cached_property
    def categories(self) -> tuple[list[str], NDArray[np.intp]]:
        """The distinct cells, and each row's number among them."""
        return distinct(self.raw)

    def among(self, texts: Collection[str]) -> NDArray[np.bool_]:
        """Return which cells are one of these texts, none of which is a number."""
        found = self.not_numbers.copy()
        if found.all():  # A text column's categories are needed anyway.
            categories, codes = self.categories
            return np.array([category in texts for category in categories], bool).take(codes)
        if found.any():
            others = pc.utf8_trim_whitespace(arrow.select(self.raw, found))
            found[self.not_numbers] = arrow.to_numpy(pc.is_in(others, arrow.texts(texts)))
        return found
