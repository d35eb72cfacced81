"""A custom loss on many rows, evaluated block by block."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np

from ... import deadline
from ...arrays import Floats, Ints
from ...proofs.rounding import gamma
from .atoms import line_sums
from .tape import Centres, Expansion, Traced

BLOCK_ENTRIES, BLOCK_ROWS = 60_000, 2500  # a block's intermediate values should stay in the cache
CALL_ENTRIES = 4000  # as dear as the Python calls that a block of any size takes


class Smoothness(NamedTuple):
    """How kinks are smoothed: over a width `mu`, and about each block's centres."""

    mu: float
    centres: list[Centres] | None = None


SHARP = Smoothness(0.0)


class Planes(NamedTuple):
    """Row i's loss is at least `offsets[i] + g . s` for all scores s, and some slope g.

    That g is within `errors[i]` of `slopes[i]`, in the 1-norm. Mixing planes mixes all three.
    """

    slopes: Floats
    offsets: Floats
    errors: Floats

    @classmethod
    def of(cls, columns: Floats) -> "Planes":
        """The inverse of `np.column_stack`."""
        return cls(columns[:, :-2], columns[:, -2], columns[:, -1])

    def at(self, scores: Floats) -> Floats:
        """Each row's plane at its scores."""
        return np.asarray(self.offsets + np.einsum("ik,ik->i", self.slopes, scores))


def blocks_of(rows: Ints, n_classes: int) -> list[Ints]:
    """The rows, in blocks to be evaluated one at a time."""
    count = max(len(rows) * n_classes // BLOCK_ENTRIES, len(rows) // BLOCK_ROWS) + 1
    return np.array_split(rows, min(count, len(rows)))


class RowLosses:
    """The loss of some rows, as a function of their scores. Rows of a kind have the same loss."""

    def __init__(self, blocks: list[Traced], kinds: Ints) -> None:
        self.blocks, self.by_kind, self.counts = blocks, np.argsort(kinds), np.bincount(kinds)
        *self.cuts, n = np.cumsum([block.variable.shape[0] for block in blocks]).tolist()
        self.shape: tuple[int, int] = n, blocks[0].variable.shape[1]

    def expression(self, scores: Any) -> Any:
        """The losses, for a cvxpy expression of the scores."""
        spans = zip(self.blocks, pairwise([0, *self.cuts, None]), strict=True)
        return cp.hstack(
            [block.stated.expression(scores[first:end]) for block, (first, end) in spans]
        )

    def near(self, scores: Floats, smoothness: Smoothness = SHARP) -> "Nearby":
        """The losses near these scores."""
        return Nearby(self, scores, smoothness)

    def effort(self, kinds: Ints) -> int:
        """The work of `on` for rows of these kinds, in entries."""
        turns = np.ceil(np.bincount(kinds, minlength=len(self.counts)) / self.counts).max()
        return int(turns) * (self.shape[0] * self.shape[1] + CALL_ENTRIES * len(self.blocks))

    def on(self, kinds: Ints, scores: Floats, result: Callable[["Nearby"], Floats]) -> Floats:
        """A line of results for each of some other rows. They take turns in their kind's places."""
        order = np.argsort(kinds)
        kinds = kinds[order]
        earlier = np.arange(len(kinds)) - np.searchsorted(kinds, kinds)
        turns, ranks = np.divmod(earlier, self.counts[kinds])
        places = self.by_kind[(np.cumsum(self.counts) - self.counts)[kinds] + ranks]
        lines, done = [], []
        for turn in np.unique(turns):
            now, filled = turns == turn, np.zeros(self.shape)
            filled[places[now]] = scores[order[now]]
            lines.append(result(self.near(filled))[places[now]])
            done.append(order[now])
        return np.concatenate(lines)[np.argsort(np.concatenate(done))] if lines else scores


class Nearby:
    """The `Expansion` of each block of rows, as one."""

    def __init__(self, losses: RowLosses, scores: Floats, smoothness: Smoothness) -> None:
        self.scores, self.smoothness, self.cuts = scores, smoothness, losses.cuts
        centres = smoothness.centres or [{} for _ in losses.blocks]
        self.blocks = []
        for block, part, centre in zip(
            losses.blocks, np.split(scores, self.cuts), centres, strict=True
        ):
            deadline.check()
            self.blocks.append(Expansion(block.tape, part, smoothness.mu, centre))
        self.values: Floats = np.concatenate([block.value for block in self.blocks])

    @cached_property
    def slopes(self) -> Floats:
        """Each row's gradient."""
        return np.concatenate([block.slope for block in self.blocks])

    def hessian_times(self, directions: Floats) -> Floats:
        """Each row's Hessian times its direction."""
        blocks = zip(self.blocks, np.split(directions, self.cuts), strict=True)
        return np.concatenate([block.hessian_times(part) for block, part in blocks])

    def errors(self, radius: Floats) -> Floats:
        """How far `values` can be from the truth, if the scores are off by this much."""
        blocks = zip(self.blocks, np.split(radius, self.cuts), strict=True)
        return np.concatenate([block.error(part) for block, part in blocks])

    def recentred(self, mu: float) -> Smoothness:
        """Smoothing by `mu` about the slopes here."""
        return Smoothness(mu, [block.centres() for block in self.blocks])

    @np.errstate(all="ignore")
    def planes(self, proven: bool = True) -> Planes:
        """Planes below the true loss. One that could not be made has an offset of -inf.

        If `proven`, they are lowered by their rounding, and by what later mixing can add.
        """
        offsets = self.values - np.einsum("ik,ik->i", self.slopes, self.scores)
        if self.smoothness.mu:
            offsets -= np.concatenate([block.excess() for block in self.blocks])
        errors, slop = np.zeros(len(offsets)), gamma(4 * self.scores.shape[1] + 8)
        if proven:
            errors = np.concatenate([block.slope_error() for block in self.blocks])
            sizes = np.abs(self.values) + line_sums(np.abs(self.slopes * self.scores))[:, 0]
            offsets -= self.errors(0 * self.scores) + slop * (np.abs(offsets) + sizes)
            offsets -= errors * np.abs(self.scores).max(axis=1)
            errors += slop * (errors + line_sums(np.abs(self.slopes))[:, 0])
        return Planes(self.slopes, np.where(np.isfinite(offsets), offsets, -np.inf), errors)
