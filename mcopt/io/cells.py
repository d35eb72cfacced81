"""What the cells of a column hold: numbers, categories or nothing."""

import contextlib
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"

MISSING_TEXT = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>")
# These can be categories, but among numbers they only mark a gap.
MISSING_NUMBER = (*MISSING_TEXT, "na", "NAN", "None", "none", "-", "--", ".")


def parse_numbers(text: Any) -> NDArray[np.float64]:
    """Convert an Arrow array of text, giving NaN for whatever is not a finite number."""
    for clean in (lambda cells: cells, pc.ascii_trim_whitespace):
        with contextlib.suppress(pa.ArrowInvalid):
            clean(text[:64]).cast(pa.float64())  # A long cast is slow to fail.
            values = clean(text).cast(pa.float64())
            break
    else:
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
        values = pc.if_else(matches(text, NUMBER), text, "nan").cast(pa.float64())
    numbers: NDArray[np.float64] = values.to_numpy()
    return numbers if (finite := np.isfinite(numbers)).all() else np.where(finite, numbers, np.nan)


def matches(text: Any, pattern: str) -> Any:
    """Return an Arrow mask of the cells that match the pattern from end to end."""
    return pc.match_substring_regex(text, f"^({pattern})$")


def distinct(text: Any) -> tuple[list[str], NDArray[np.intp]]:
    """Return an Arrow array's distinct texts, and each cell's number among them.

    Two encodings of one accented letter are one text, spelt as it first appears.
    """
    encoded = pc.dictionary_encode(text)
    typed = encoded.dictionary.to_pylist()
    first: dict[str, int] = {}
    same = [first.setdefault(composed(word), number) for number, word in enumerate(typed)]
    kept, renumber = np.unique(np.array(same, np.intp), return_inverse=True)
    return [typed[number] for number in kept], renumber[encoded.indices.to_numpy()]


def composed(text: str) -> str:
    """Return text with each accented letter as one character."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """Return text without the differences of case, width and spacing that people overlook."""
    plain = unicodedata.normalize("NFKC", text).casefold()
    return re.sub(r"[\s_]+", " ", plain).strip().rstrip(".")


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

    raw: Any
    name: str
    position: int
    lines: NDArray[np.intp]
    decimal: str = "."
    grouped: bool = False
    """Whether digits may come in groups of three, as in 1,234.5."""
    categorical: bool = False
    """Whether every cell is a category as typed."""

    def __str__(self) -> str:
        return f"column {self.position + 1}" + (f" ({quoted(self.name)})" if self.name else "")

    def where(self, row: int | np.intp) -> str:
        """Locate a cell for a message."""
        return f"line {self.lines[row]}, {self}"

    def at(self, row: int | np.intp) -> str:
        """Return one cell."""
        return str(self.raw[int(row)].as_py()).strip()

    @cached_property
    def text(self) -> Any:
        """The cells without their padding."""
        return pc.utf8_trim_whitespace(self.raw).combine_chunks()

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """The cells as numbers, or NaN."""
        text = self.raw
        if self.grouped:
            mark = f"[{',' if self.decimal == '.' else '.'} '\u00a0\u202f]"
            groups = rf"[+-]?[1-9]\d{{0,2}}({mark}\d{{3}})+([{self.decimal}]\d*)?"
            joined = pc.replace_substring_regex(self.text, mark, "")
            text = pc.if_else(matches(self.text, groups), joined, self.text)
        if self.decimal == ",":  # A point is then a mistake, and must not parse.
            text = pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")
        return parse_numbers(text)

    @cached_property
    def words(self) -> NDArray[np.bool_]:
        """Which cells are neither numbers nor marks of a missing number."""
        others = np.isnan(self.numbers)
        return others & ~self.among(MISSING_NUMBER) if others.any() else others

    @cached_property
    def is_text(self) -> bool:
        """Whether words outnumber numbers. Otherwise each word is a mistyped number."""
        return self.categorical or (
            self.words.any().item() and self.words.sum() > np.isfinite(self.numbers).sum().item()
        )

    @cached_property
    def is_blank(self) -> bool:
        """Whether the column has neither a name nor a value."""
        return not self.name and not self.at(0) and bool(self.among([""]).all())

    @cached_property
    def categories(self) -> tuple[list[str], NDArray[np.intp]]:
        """The distinct cells, and each row's number among them."""
        return distinct(self.text)

    def among(self, texts: Iterable[str]) -> NDArray[np.bool_]:
        """Return which cells are one of these texts."""
        return np.asarray(pc.is_in(self.text, pa.array(texts, self.text.type)))
