"""Decide which column of a table is the label, which are features, and which are neither."""

import logging
import re
from collections import defaultdict

import numpy as np

from .cells import MISSING_TEXT, Cells, composed, folded, quoted, some
from .label_column import evident_label
from .labels import LABEL_NAMES, lookalikes
from .options import Key, Options, listed

log = logging.getLogger("mcopt")

# In fewer rows than this, cells may all differ by chance.
ENOUGH_ROWS = 10

_ROW_NAMES = re.compile(r"|unnamed:\d+(\.\d+)?|row\.?names?|indexlevel\d+")
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|idx|#)|.*[a-z]I[Dd]")
_QUANTITY = re.compile(r"[(+\-\u2212<>~]?[$€£¥]?\s*\d[\d.,'\s]*(\s?[^\d\s]{1,6})?")


def find(columns: list[Cells], key: Key) -> Cells:
    """Return the column with this name, or else this number."""
    if isinstance(key, str) and (named := Names(columns).get(key)):
        return named
    if str(key).isdecimal() and 1 <= int(key) <= len(columns):
        return columns[int(key) - 1]
    names = [quoted(column.name) for column in columns if column.name]
    known = f"their names are {some(names, 20)}" if names else "the file has no header"
    raise ValueError(
        f"there is no column {key!r}: the columns are numbered 1 to {len(columns)}, and {known}"
    )


def assign(columns: list[Cells], options: Options) -> tuple[list[Cells], list[Cells]]:
    """Return a training file's feature columns and label columns."""
    for key in listed(options.categorical):
        find(columns, key).categorical = True
    labels = [find(columns, key) for key in listed(options.label)]
    dropped = {find(columns, key) for key in listed(options.drop) + listed(options.weights)}
    if both := dropped.intersection(labels):
        raise ValueError(f"{both.pop()} is both the label and dropped, or the weights")
    has_header = any(column.name for column in columns)
    features = []
    for column in columns:
        if column in labels or column in dropped or column.is_blank:
            continue
        if has_header and is_row_names(column):
            log.info("leaving out %s, which holds row names", column)
        elif _is_identifier(column) and folded(column.name) not in LABEL_NAMES:
            log.warning("leaving out %s, an identifier: it differs from row to row", column)
        else:
            features.append(column)
    if not labels and features:
        labels = [evident_label(features)]
        features.remove(labels[0])
    if not features:
        raise ValueError(
            "there is no feature beside the label; if there are more columns, name the --separator"
        )
    for column in features:
        _check_feature(column)
    names = Names(used := [*features, *labels])
    for column in used:
        names.get(column.name)  # It refuses two of one name, which prediction would confuse.
    return features, labels


class Names:
    """Look columns up by name: exactly if possible, or else whatever the case and spacing."""

    def __init__(self, columns: list[Cells]) -> None:
        self.alike = defaultdict(list)
        for column in columns:
            self.alike[folded(column.name)].append(column)

    def get(self, name: str) -> Cells | None:
        """Return the one column of this name, if any."""
        alike = self.alike[folded(name)] if name else []
        found = [column for column in alike if composed(column.name) == composed(name)] or alike
        if len(found) > 1:
            raise ValueError(f"{found[0]} and {found[1]} have the same name; rename or --drop one")
        return found[0] if found else None


def is_row_names(column: Cells) -> bool:
    """Whether this is the index that R or pandas writes under an empty name."""
    if column.categorical or not _ROW_NAMES.fullmatch(folded(column.name)):
        return False
    if not column.is_text and not (column.numbers % 1 == 0).all():
        return False
    if column.position == 0 and not column.is_text:
        return True  # The index of frames joined end to end repeats its numbers.
    enough = bool(column.name) or column.position == 0 or len(column.lines) >= ENOUGH_ROWS
    return enough and len(column.categories[0]) == len(column.lines)


def _is_identifier(column: Cells) -> bool:
    rows, named = len(column.lines), bool(_ID_NAME.fullmatch(column.name))
    if column.categorical or not (named or column.is_text):
        return False
    plain = not _quantities(column) if column.is_text else (column.numbers % 1 == 0).all()
    enough = named or folded(column.name) == "name" or rows >= ENOUGH_ROWS
    return bool(plain) and enough and len(column.categories[0]) > 0.9 * rows


def _quantities(column: Cells) -> list[str]:
    """Return a text column's cells if they are numbers with units, such as 5.2 kg or $30."""
    cells = [text for text in column.categories[0][:1000] if text not in MISSING_TEXT]
    found = [text for text in cells if _QUANTITY.fullmatch(text) and text.count(".") < 2]
    varied = len(found) > 20 or any(re.search(r"[$€£¥%.,]", text) for text in found)
    return found if varied and 2 * len(found) > len(cells) else []


def _check_feature(column: Cells) -> None:
    if column.is_text and not column.categorical:
        option = f"--categorical {column.position + 1}"
        if found := _quantities(column):
            raise ValueError(
                f"{column.first(found[0])}: {quoted(found[0])} is not a plain number; remove units "
                "and currency signs, give --decimal if digits are grouped, or make the column "
                f"text with {option}"
            )
        words = (text for text in column.categories[0] if text not in MISSING_TEXT)
        for first, second, *_ in lookalikes(words):
            raise ValueError(
                f"{column.first(second)}: {quoted(second)} differs from {quoted(first)} only in "
                f"spelling; correct one, or keep them apart with {option}"
            )
    if column.position == 0 and np.count_nonzero(np.diff(column.numbers[:50]) == 1) == 49:
        log.warning("%s counts the rows; if it is an identifier, use --drop 1", column)
