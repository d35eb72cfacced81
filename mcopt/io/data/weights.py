"""The small files that go with training data: row weights, and a matrix of costs."""

from typing import Any

import numpy as np

from ..atomic import PathLike
from .cells import Cells, quoted
from .labels import as_classes
from .options import Options
from .reader import columns_of, opened


def read_weights(path: PathLike) -> Any:
    """Return the numbers of a file that has one in each row, perhaps under a name."""
    with opened(path, Options()) as (form, content):
        # With a single column there is no separator to find, and a comma marks decimals.
        columns = columns_of(form, content, Options(separator=";" if form == "csv" else None), None)
        if len(columns) > 1:
            raise ValueError(f"there must be one weight in each row, not {len(columns)} values")
        return columns[0].amounts("a weight")


def read_cost(path: PathLike) -> Any:
    """Return a K x K matrix or, if the file names the classes, `cost[true][other]` by label."""
    with opened(path, Options()) as (form, content):
        columns = columns_of(form, content, Options(header=0), None)
        K = len(columns[0].lines) - 1
        # A bare matrix is square, and starts with a number.
        if len(columns) == K + 1 and not columns[0].not_numbers[0]:
            return np.column_stack([cells.amounts("a cost") for cells in columns])
        if len(columns) not in (K, K + 1) or K < 2:
            raise ValueError(f"a cost matrix is square, but this is {K + 1} x {len(columns)}")
        others = [cells.at(0) for cells in columns[-K:]]
        true = [columns[0].at(row + 1) for row in range(K)] if len(columns) > K else others
        if odd := [
            name for name in true + others if (true.count(name), others.count(name)) != (1, 1)
        ]:
            raise ValueError(f"the class {quoted(odd[0])} must head one row and one column")
        label = dict(zip(others, as_classes(others, np.arange(K))[0].tolist(), strict=True))
        matrix = np.column_stack([_below_name(cells) for cells in columns[-K:]]).tolist()
        return {
            label[name]: dict(zip(label.values(), row, strict=True))
            for name, row in zip(true, matrix, strict=True)
        }


def _below_name(cells: Cells) -> Any:
    return cells.part(slice(1, None)).amounts("a cost")
