"""A rows x contrasts array that is mostly zeros, such as a hinge's multipliers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..compiled import terms
from ..compiled.compiler import bare_kernel
from ..compiled.lanes import LANES


@dataclass(frozen=True, eq=False)
class Listed:
    """Row i has `values[starts[i] : starts[i + 1]]` in those `columns`, which are in order.

    NumPy's functions take it as the whole array. SciPy's sparse arrays would cost a small solve a
    tenth of its time to construct.
    """

    starts: Ints
    columns: Ints
    values: Floats
    width: int

    @classmethod
    def of(cls, array: Floats) -> "Listed":
        """The entries that are neither zero nor NaN."""
        starts, size = np.zeros(len(array) + 1, np.int64), np.count_nonzero(array)
        columns, values = np.empty(size + LANES, np.uint32), np.empty(size)
        _list(np.require(array, np.float64, ["C", "W"]), starts, columns, values)
        return cls(starts, columns[: starts[-1]], values[: starts[-1]], array.shape[1])

    @classmethod
    def stacked(cls, blocks: list["Listed"]) -> "Listed":
        """The rows of each in turn."""
        counts = np.concatenate([[0], *(np.diff(block.starts) for block in blocks)])
        columns = np.concatenate([block.columns for block in blocks])
        values = np.concatenate([block.values for block in blocks])
        return cls(np.cumsum(counts), columns, values, blocks[0].width)

    @property
    def shape(self) -> tuple[int, int]:
        """That of the whole array."""
        return len(self.starts) - 1, self.width

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        whole = np.zeros(self.shape)
        _spread(self.starts, self.columns, self.values, whole)
        return whole

    def __getitem__(self, rows: slice) -> Floats:
        """A block of rows, as an array."""
        return np.asarray(replace(self, starts=self.starts[rows.start : rows.stop + 1]))

    def __mul__(self, factor: float) -> "Listed":
        return replace(self, values=self.values * factor)

    def __add__(self, other: "Listed | None") -> "Listed":
        if other is None:
            return self
        size = len(self.values) + len(other.values)
        starts, columns, values = (
            np.zeros_like(self.starts),
            np.empty(size, np.uint32),
            np.empty(size),
        )
        left, right = ((one.starts, one.columns, one.values) for one in (self, other))
        _merge(left, right, starts, columns, values)
        return Listed(starts, columns[: starts[-1]], values[: starts[-1]], self.width)

    def any(self, axis: int | None = None, out: None = None) -> Any:
        """Whether any entry is not zero: in each row, if `axis` is 1."""
        if axis is None:
            return self.values.any()
        return np.diff(np.cumsum(np.concatenate([[0], self.values != 0]))[self.starts]) > 0

    def sum(self) -> float:
        """The sum of all the entries."""
        return float(self.values.sum())


@bare_kernel
def _list(array: Floats, starts: Ints, columns: Ints, values: Floats) -> None:
    for i in range(len(array)):
        starts[i + 1] = starts[i] + terms.nonzero(array[i], columns[starts[i] :])
        for p in range(starts[i], starts[i + 1]):
            values[p] = array[i, columns[p]]


@bare_kernel
def _merge(left: Any, right: Any, starts: Ints, columns: Ints, values: Floats) -> None:
    p = q = size = 0
    for i in range(1, len(starts)):
        while p < left[0][i] or q < right[0][i]:
            j = left[1][p] if p < left[0][i] else right[1][q]
            j, value = min(j, right[1][q]) if q < right[0][i] else j, 0.0
            if p < left[0][i] and left[1][p] == j:
                value, p = left[2][p], p + 1
            if q < right[0][i] and right[1][q] == j:
                value, q = value + right[2][q], q + 1
            columns[size], values[size], size = j, value, size + 1
        starts[i] = size


@bare_kernel
def _spread(starts: Ints, columns: Ints, values: Floats, whole: Floats) -> None:
    for i in range(len(whole)):
        for p in range(starts[i], starts[i + 1]):
            whole[i, columns[p]] = values[p]
