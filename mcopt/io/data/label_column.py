"""Choose the label column of a table when the user names none."""

import logging

import numpy as np

from ...models.base import Array
from .cells import Cells, folded
from .labels import LABEL_NAMES, MAX_UNNUMBERED, is_measurement, is_numbered

log = logging.getLogger("mcopt")

SAMPLE_ROWS = 10_000  # Enough to tell a column's range.
# These often name the label, but may name a feature.
_LIKELY_LABELS = ("y", "species", "outcome", "diagnosis", "category")


def evident_label(columns: list[Cells]) -> Cells:
    """Choose the column named like a label, or else the only one of text, or else the last."""
    names = [folded(column.name) for column in columns]
    named = [column for column, name in zip(columns, names, strict=True) if name in LABEL_NAMES]
    if len(named) > 1:
        raise ValueError(f"{named[0]} and {named[1]} may each be the label; choose with --label")
    texts = [c for c in columns if c.declared or (c.is_text and not c.categorical)]
    likely = [
        column
        for column, name in zip(columns, names, strict=True)
        if name in _LIKELY_LABELS
        and not (name == "y" and "x" in names)  # a coordinate
        and not is_measured(column)
    ]
    if named or (likely and (likely[-1] is columns[-1] or len(texts) != 1)):
        label, reason = (named or likely)[-1], "it is named like one"
    elif len(texts) == 1:
        label, reason = texts[0], "it is the only text column"
    else:
        label, reason = columns[-1], "it is the last"
    if not any(names) and (other := _without_header(columns, label)) is not label:
        label, reason = other, "it holds classes, and is unlike the features"
    log.info("taking %s as the label: %s (--label chooses another)", label, reason)
    return label


def _without_header(columns: list[Cells], usual: Cells) -> Cells:
    """Weigh the usual choice against the two ends, since files put their label at either."""
    rivals = [end for end in (columns[0], columns[-1]) if end is not usual and has_classes(end)]
    if not rivals:
        return usual
    candidates = rivals if is_measured(usual) else [*rivals, usual]
    features = [_levels(column) for column in columns if column not in candidates]
    unlike = [column for column in candidates if not _resembles(_levels(column), features)]
    if len(unlike) == 1 or len(candidates) == 1:
        return (*unlike, usual)[0]
    numbers = sorted(column.position + 1 for column in unlike or candidates)
    raise ValueError(
        f"there is no header, and columns {' and '.join(map(str, numbers))} could each be the "
        f"label; run again with {' or with '.join(f'--label {number}' for number in numbers)}"
    )


def is_measured(column: Cells) -> bool:
    """Whether a column holds a measured quantity, and so no classes."""
    return not column.is_text and is_measurement(column.values)


def has_classes(column: Cells) -> bool:
    """Whether a column, not declared a feature, holds two or more values that recur."""
    recurs = 2 <= len(_levels(column)) <= len(column.lines) / 2
    return recurs and not column.categorical and not is_measured(column)


def _levels(column: Cells) -> Array:
    """Return a column's distinct words, or its distinct numbers in a sample, in order."""
    if column.is_text or not column.values.size:
        return np.sort(column.categories[0])
    sample = np.random.default_rng(0).integers(len(column.values), size=SAMPLE_ROWS)
    return np.unique(column.values[sample] if len(column.values) > SAMPLE_ROWS else column.values)


def _resembles(levels: Array, features: list[Array]) -> bool:
    """Whether a column is like most features, or is one of several counts, such as ages."""
    if _is_count(levels) and any(map(_is_count, features)):
        return True
    return 2 * sum(_alike(levels, feature) for feature in features) > len(features)


def _kind(levels: Array) -> str:
    return "text" if levels.dtype.kind == "U" else "real" if (levels % 1).any() else "whole"


def _is_count(levels: Array) -> bool:
    return _kind(levels) == "whole" and len(levels) > MAX_UNNUMBERED and not is_numbered(levels)


def _alike(one: Array, other: Array) -> bool:
    """Whether two columns of one kind share over half of their words, or of their range."""
    if _kind(one) != _kind(other):
        return False
    if _kind(one) == "text":
        return 2 * len(np.intersect1d(one, other)) > len(np.union1d(one, other))
    shared = min(one[-1], other[-1]) - max(one[0], other[0])
    return bool(2 * shared > max(one[-1], other[-1]) - min(one[0], other[0]))
