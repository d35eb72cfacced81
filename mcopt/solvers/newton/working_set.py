"""The pairs (example, contrast) that are on or near a kink. All other multipliers stay put."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...arrays import Floats
from ...compiled import costs
from ...compiled.compiler import bare_kernel
from ...compiled.lanes import LANES
from ...compiled.pairs import Pairs, add_pull, contrast_scores
from ...compiled.rows import AHEAD, Rows, row_prefetch
from ...compiled.scan import scan
from ...compiled.table import Table
from ...compiled.threads import in_parallel, split, total_of
from ...compiled.workspace import Progress, RowState, Workspace
from ..state import State


class Part(NamedTuple):
    """A thread's share of a working set's entries, with its own scratch."""

    span: slice
    pairs: Pairs
    scratch: Floats
    zeros: Floats
    space: Floats


class WorkingSet:
    """The result of a scan, with its products. The next scan overwrites it."""

    def __init__(self, state: State) -> None:
        features, progress = state.features, state.progress
        estimate = state.model.estimate(state.U, state.V, progress.primal)
        while True:
            _scan(
                features.packed, state.table, state.U, state.row_state, state.room,
                progress.packed, *estimate,
            )  # fmt: skip
            if not progress.unscanned:
                break
            state.resume(state.U)
        self.features, self.room, self.n_classes = features, (room := state.room), len(state.U)
        self.lengths = state.row_state.length
        self.pairs = room.pairs._replace(rows=room.pairs.rows[: progress.entries])
        self.places = room.values.places[: progress.size]
        self.target, self.v, self.alpha = (a[: progress.size] for a in room.values[1:4])
        self.ones = np.ones(features.shape[1])

    @cached_property
    def parts(self) -> list[Part]:
        """The entries, shared out among threads."""
        pairs, room = self.pairs, self.room
        spans = split(len(pairs.rows), costs.pair_scores(self.features, len(self)))
        scratch = room.scores, room.pull, room.space[0]
        if len(spans) == 1:
            return [Part(spans[0], pairs, *scratch)]
        return [
            Part(
                span,
                Pairs._make([pairs.rows[span], *(a[span.start :] for a in pairs[1:5]), *pairs[5:]]),
                # Far apart, or the threads would fight over a cache line.
                *(np.zeros(len(a) + 2 * LANES)[LANES:-LANES] for a in scratch),
            )
            for span in spans
        ]

    def __len__(self) -> int:
        return len(self.places)

    def times(self, W: Floats) -> Floats:
        """`Z W`: each pair's contrast of the scores."""
        out = np.empty(len(self))
        X = self.features.packed
        in_parallel(lambda part: _times(X, part.pairs, W, part.scratch, out), self.parts)
        return out

    def add_pull(self, a: Floats, W: Floats) -> Floats:
        """`W += Z' a`."""
        X = self.features.packed
        return self.accumulate(
            lambda part, out: _add_pull(X, part.pairs, a, self.ones, part.zeros, out), W
        )

    def accumulate(self, add: Callable[[Part, Floats], None], W: Floats) -> Floats:
        """Have every part add to `W`: all but the first through weights of their own."""

        def share(part: Part) -> Floats:
            out = W if part is self.parts[0] else np.zeros_like(W)
            add(part, out)
            return out

        return total_of(share, self.parts)


@bare_kernel
def _scan(
    X: Rows,
    table: Table,
    U: Floats,
    row_state: RowState,
    room: Workspace,
    progress: Progress,
    penalty: float,
    mismatch: float,
) -> None:
    """A scan without a metric, and so without steps."""
    scan(X, table, U, row_state, room, progress, room.scores[:0], penalty, mismatch)


@bare_kernel
def _times(X: Rows, pairs: Pairs, W: Floats, s: Floats, out: Floats) -> None:
    for r in range(len(pairs.rows)):
        row_prefetch(X, pairs.rows[min(r + AHEAD, len(pairs.rows) - 1)])
        contrast_scores(X, pairs, r, W, s, out[pairs.starts[r] : pairs.starts[r + 1]])


@bare_kernel
def _add_pull(X: Rows, pairs: Pairs, a: Floats, ones: Floats, pull: Floats, W: Floats) -> None:
    for r in range(len(pairs.rows)):
        add_pull(X, pairs, r, a[pairs.starts[r] : pairs.starts[r + 1]], ones, pull, W)
