"""Kernel values that are kept for reuse, within a budget.

The rows are divided into groups, and the unit is a *line*: one row's values against one group.
With a group for each class, problems on different pairs of classes share their lines.

Lines are added until the budget is spent, and none is evicted: a solver goes round its rows, and
would evict each just before its next use. A cache that keeps missing is emptied instead.
"""

import threading
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...compiled import costs
from ...compiled.threads import in_parallel, split
from ..validation import frozen
from . import loops
from .values import Values

GROUP, MOST_GROUPS = 2048, 64  # rows in a group, unless a large class would need more groups
CHUNK = 2**18  # values that are made at once: they are used before they leave the processor's cache
STALE = 20  # nanoseconds of making values, for each that it can hold, before a cache is emptied
BATCH, WIDE = (4, 8), 64  # lines made together. Wide rows come from memory, so more share them
LEASE = 4  # a thread's own part is at most the cache over this
AT_ONCE = 3e6  # nanoseconds of values that may be made in case they are needed
READ = 0.2  # nanoseconds to multiply by a kept value
NO_ROWS = frozen(np.zeros((0, 1)))


class Store(NamedTuple):
    """Line (g, j) starts at `kept[places[g, j]]`, unless that place is negative.

    `asked` is the next free place, which counts on past the last, and then that last one.
    """

    kept: Floats
    places: Ints
    asked: Ints


class Lease(NamedTuple):
    """A thread's own part of the shared store's memory, from `first` on, for some groups' lines."""

    store: Store
    groups: list[int]
    first: int


class Maker(NamedTuple):
    """What a compiled loop needs to add lines: to the shared store, or to a thread's own."""

    X: Floats
    formula: Any
    tiles: Floats  # group g's are from `starts[g]` on
    starts: Ints
    lengths: Ints
    kinds: Ints
    group_kinds: Ints
    places: Ints  # the shared store's
    asked: Ints
    own_asked: Ints
    most: int  # rows whose lines are sure to fit
    rows: Ints  # scratch, for as many lines as are best made together
    spare: Ints


class Cache:
    """Products with a Gram matrix, and its blocks. No result depends on what is kept.

    `size` is the most values to keep. Rows of different `kinds` never share a group.
    """

    def __init__(self, values: Values, size: int, kinds: Ints | None = None) -> None:
        n = len(values.norms)
        self.values, self.size = values, size
        self.kinds = kinds = np.zeros(n, np.int64) if kinds is None else kinds
        counts = np.unique(kinds, return_counts=True)[1]
        self.members = [
            group
            for rows in np.split(np.argsort(kinds, kind="stable"), np.cumsum(counts)[:-1])
            for group in np.array_split(rows, min(len(rows) // GROUP + 1, MOST_GROUPS))
        ]
        self.groups, self.ranks = np.empty((2, n), np.int64)
        for g, rows in enumerate(self.members):
            self.groups[rows], self.ranks[rows] = g, np.arange(len(rows))
        self.lengths = np.array([len(rows) for rows in self.members])
        self.group_kinds = kinds[[rows[0] for rows in self.members]]
        self.store, self.thread = self._empty(), threading.local()

    def _empty(self) -> Store:
        n = len(self.groups)
        size = min(self.size, 16 * n * n)  # with room for leases. Memory costs only once touched
        return Store(np.empty(size), np.full((len(self.members), n), -1), np.array([0, size]))

    def _shared(self) -> Store:
        """The shared store. A stale one lives while it is read."""
        asked, size = self.store.asked
        if asked > STALE * size / self.values.cost:
            self.store = self._empty()
        return self.store

    def _store(self, groups: list[int]) -> Store:
        lease = getattr(self.thread, "lease", None)
        return lease.store if lease and lease.groups == groups else self._shared()

    def lend(self, groups: list[int], rows: Ints) -> tuple[Store, Maker] | None:
        """A store for the lines among these groups and their rows, and the means to make them.

        A line against another kind serves only this problem. It goes in memory that the thread's
        next problem takes over, since touching fresh memory can cost more than computing it.
        Compiled loops make only dense rows' values, so any others are made here, if they are few.
        """
        values, n, room = self.values, len(rows), len(rows) ** 2
        holds_all = not self.kinds.any() and 1.05 * len(self.kinds) ** 2 <= self.size  # a few twice
        most = n if holds_all else min(n, self.size // LEASE // n)
        if room > self.size or not (
            values.is_dense or (most == n and room * values.cost <= AT_ONCE)
        ):
            return None
        store, shared = (self._shared(),) * 2 if holds_all else self._lease(groups, n, most)
        for g in [] if values.is_dense else groups:
            own = self.members[g]
            self._times(shared, g, own, np.zeros((len(own), 0)))
            store.places[g, own] = np.maximum(store.places[g, own], shared.places[g, own])
            self._times(store, g, rows, np.zeros((n, 0)))
        X = values.X if values.is_dense else NO_ROWS
        spare = np.empty((3, BATCH[X.shape[1] > WIDE]), np.int64)
        layout = *self._tiles, self.lengths, self.kinds, self.group_kinds
        rooms = shared.places, shared.asked, store.asked, most
        return store, Maker(X, values.formula, *layout, *rooms, spare[0], spare[1:])

    def _lease(self, groups: list[int], n: int, most: int) -> tuple[Store, Store]:
        """This thread's store, with room for so many lines of length n; and the shared one."""
        lease, shared = getattr(self.thread, "lease", None), self._shared()
        if (
            lease
            and lease.store.kept is shared.kept
            and lease.first + n * most <= lease.store.asked[1]
        ):
            if lease.groups != groups or most < n:
                lease.store.places[lease.groups], lease.store.asked[0] = -1, lease.first
            lease = lease._replace(groups=groups)
        else:
            room = min(2 * n * most, self.size // LEASE)  # so that a larger problem may follow
            while (first := loops.claim(shared.asked, room)) + room > shared.asked[1]:
                self.store = shared = self._empty()
            places, asked = np.full(shared.places.shape, -1), np.array([first, first + room])
            lease = Lease(Store(shared.kept, places, asked), groups, first)
        self.thread.lease = lease
        return lease.store, shared

    def release(self) -> None:
        """Let this thread go back to the shared store."""
        lease = self.thread.lease
        lease.store.places[lease.groups] = -1
        self.thread.lease = lease._replace(groups=[])

    @cached_property
    def _tiles(self) -> tuple[Floats, Ints]:
        if not self.values.is_dense:
            return np.zeros(0), np.zeros(len(self.members), np.int64)
        X = self.values.X
        starts = np.cumsum([0, *(-(-self.lengths // loops.TILE) * loops.TILE * X.shape[1])])
        tiles = np.zeros(starts[-1])
        for rows, start in zip(self.members, starts, strict=False):
            loops.pack(X, rows, tiles[start:])
        return tiles, starts

    def times(self, groups: list[int], rows: Ints, coef: Floats) -> Floats:
        """`coef' G[rows, :]`, in the columns of these groups, one group after another."""
        store, each = self._store(groups), self.values.cost + READ * coef.shape[1]
        work = each * len(rows) * float(self.lengths[groups].sum())

        def run(part: slice) -> list[Floats]:
            return [self._times(store, g, rows, coef) for g in groups[part]]

        parts = in_parallel(run, split(len(groups), work))
        return np.concatenate([sums for part in parts for sums in part], axis=1)

    def _times(self, store: Store, g: int, rows: Ints, coef: Floats) -> Floats:
        members = self.members[g]
        sums, step = np.zeros((2, coef.shape[1], len(members))), CHUNK // len(members) + 1
        for first in range(0, len(rows), step):
            chunk = rows[first : first + step]
            places, fresh = store.places[g].take(chunk), store.kept
            if len(missing := (places < 0).nonzero()[0]):
                lines, new = np.arange(len(missing)), chunk.take(missing)
                start, fresh = self._reserve(store, len(new) * len(members))
                self._fill(new, g, fresh.reshape(len(new), -1), lines)
                lines *= len(members)
                places[missing] = ~lines
                if start >= 0:  # only now may another thread see them
                    store.places[g, new] = start + lines
            loops.add_lines(store.kept, fresh, places, coef[first : first + step], sums)
        return sums[0] + sums[1]  # type: ignore[no-any-return]

    def _fill(self, rows: Ints, g: int, out: Floats, lines: Ints) -> None:
        values, length = self.values, out.shape[1]
        if not values.is_dense:
            values.fill(rows, self.members[g], out, lines)
            return
        tiles = self._tiles[0][self._tiles[1][g] :]
        loops.group_block(
            values.X, rows, tiles, length, out.reshape(-1), lines * length, values.formula
        )

    def _reserve(self, store: Store, count: int) -> tuple[int, Floats]:
        """Room for so many values, and its place in the store, or -1 if that is full."""
        start = loops.claim(store.asked, count)
        if start + count > store.asked[1]:
            return -1, np.empty(count)
        return start, store.kept[start : start + count]

    def block(self, groups: list[int], rows: Ints) -> Floats:
        """`G[rows, rows]`, as a new array."""
        store, out = self._store(groups), np.empty((len(rows), len(rows)))

        def run(part: slice) -> None:
            lines = out[part]
            missing = loops.gather(
                store.kept, store.places, rows[part], rows, self.groups, self.ranks, lines
            )
            if len(missing):
                self.values.fill(rows[part][missing], rows, lines, missing)

        in_parallel(run, split(len(rows), len(rows) ** 2 * (self.values.cost + costs.DENSE_ROW)))
        return out
