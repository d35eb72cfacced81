"""What the reader returns, and what it must remember to read the next file alike."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

MAX_FEATURES = 100_000_000
MAX_CLASSES = 50_000
MAX_WEIGHTS = 1_000_000_000  # Classes times features: 8 GB of weights.


@dataclass(frozen=True)
class Column:
    """A column of a table that became one feature or, if it holds text, one per category."""

    position: int
    categories: tuple[str, ...] | None = None
    fill: float | str | None = None
    """What stands in for a missing value: the mean, or the commonest category."""


@dataclass(frozen=True)
class Schema:
    """How a file's columns became features."""

    features: int
    index_base: int | None = None
    """The number of a LIBSVM file's first feature."""
    columns: tuple[Column, ...] = ()
    """The columns of a table that are used, in the order of the features."""
    names: tuple[str, ...] = ()
    """The name of every column of a table, used or not. Without a header they are empty."""
    label: int | None = None
    """The position of the label column."""
    fills_missing: bool = False
    label_count: int | None = None
    """The columns of a multilabel `y`."""
    label_base: int | None = None
    """The label that the first of them stands for."""
    kernel_columns: Sequence[int] | None = None
    """In LIBSVM's file of a precomputed kernel, the feature that is each training row's."""


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features and labels. It unpacks as `X, y`.

    `X` is a float array, or a CSR array for sparse data. `y` holds integers if every label is
    a whole number and text otherwise, and is None if a file to be predicted has no labels.
    """

    X: Any
    y: NDArray[Any] | Any
    schema: Schema
    spelling: dict[int, str] = field(default_factory=dict)
    """How the file spells each integer label, such as `+1` or `2.0`."""
    weights: NDArray[Any] | None = None
    """Each row's weight, if a column was named for them."""

    def __post_init__(self) -> None:
        if (width := self.X.shape[1]) != self.schema.features:
            raise ValueError(f"X has {width} features, but the model takes {self.schema.features}")

    def __iter__(self) -> Iterator[Any]:
        return iter((self.X, self.y))


def check_size(classes: int, features: int) -> None:
    """Refuse training data past the limits."""
    if features == 0:
        raise ValueError("there are no features")
    for count, limit, what in [
        (features, MAX_FEATURES, "features"),
        (classes, MAX_CLASSES, "classes"),
        (classes * features, MAX_WEIGHTS, f"weights ({classes:,} classes x {features:,} features)"),
    ]:
        if count > limit:
            raise ValueError(f"{count:,} {what} are more than the limit of {limit:,}")
