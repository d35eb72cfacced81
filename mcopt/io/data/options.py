"""The user's choices about how to read a file."""

from collections.abc import Sequence
from dataclasses import dataclass

Key = str | int
"""A column's name, or its number counting from 1."""

_CHOICES = {
    "missing": ("error", "drop", "fill"),
    "format": ("csv", "libsvm"),
    "decimal": (".", ","),
    "index_base": (0, 1),
    "label_base": (0, 1),
}


@dataclass(frozen=True)
class Options:
    """The keyword arguments of `read_data`, which describes them. None means detect."""

    label: Key | Sequence[Key] | None = None
    drop: Key | Sequence[Key] | None = None
    categorical: Key | Sequence[Key] | None = None
    weights: Key | None = None
    missing: str | None = None
    encoding: str | None = None
    format: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    sheet: Key | None = None
    index_base: int | None = None
    precomputed: bool | None = None
    multilabel: bool | None = None
    label_base: int | None = None

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}")
        if self.header is not None and self.header < 0:
            raise ValueError("--header is a line's number, or 0 for no header")
        if self.label_base is not None and not self.multilabel:
            raise ValueError("label_base applies only with multilabel=True")

    def allow_only(self, *names: str, kind: str) -> None:
        """Refuse any other option, which would be ignored for this kind of data."""
        for name, value in vars(self).items():
            if name not in (*names, "precomputed") and value is not None:
                raise ValueError(f"--{name.replace('_', '-')} does not apply to {kind}")

    def allow_columns_and(self, *names: str, kind: str) -> None:
        """Allow the options of every table, and these."""
        self.allow_only("label", "drop", "categorical", "weights", "missing", *names, kind=kind)


def listed(keys: Key | Sequence[Key] | None) -> list[Key]:
    """Return no, one or several columns as a list."""
    return [] if keys is None else [keys] if isinstance(keys, Key) else list(keys)
