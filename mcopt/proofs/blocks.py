"""Scores a block of rows at a time, so that nothing of size rows x classes need be held."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..arrays import Floats
from ..compiled import costs
from ..compiled.threads import in_parallel, split

Result = TypeVar("Result")

BLOCK = 2**17  # scores, which fill a core's own cache


class Deferred:
    """`X W' + b`, whose rows are computed each time that they are read. X must give its `part`."""

    def __init__(self, X: Any, W: Floats, b: Floats) -> None:
        self.X, self.Wt, self.b = X, np.array(W.T, order="C"), b.copy()
        self.shape = X.shape[0], len(W)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: slice) -> Floats:
        scores: Floats = self.X.part(rows) @ self.Wt
        scores += self.b
        return scores

    def __rmul__(self, factor: float) -> "Deferred":
        return Deferred(self.X, factor * self.Wt.T, factor * self.b)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self[:]


def by_blocks(function: Callable[[slice, Floats], Result], scores: Any) -> list[Result]:
    """`function(rows, their scores)` for consecutive blocks of rows, on the solve's threads."""
    n, K = scores.shape
    if not isinstance(scores, Deferred):
        parts = split(n, n * K * costs.ENTRY)
        return in_parallel(lambda rows: function(rows, np.ascontiguousarray(scores[rows])), parts)
    step = BLOCK // max(K, scores.X.stored // n) + 1

    def run(part: slice) -> list[Result]:
        firsts = range(part.start, part.stop, step)
        blocks = (slice(first, min(first + step, part.stop)) for first in firsts)
        return [function(rows, np.ascontiguousarray(scores[rows])) for rows in blocks]

    work = costs.product(scores.X, K)
    return [result for results in in_parallel(run, split(n, work)) for result in results]
