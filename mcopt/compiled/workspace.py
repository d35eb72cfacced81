"""What a scan keeps of every row, and the arrays in which it packs a working set."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .lanes import LANES
from .pairs import Pairs
from .records import Record, record
from .table import Table

BLOCK = 16  # rows that a scan scores together, so that they share each load of the weights


@record
class Progress(Record):
    """Where a solve stands."""

    iterations: int
    passes: float
    moved: float  # how far a typical score went in the last outer step
    safety: float  # the reach is this many times that far
    wide_reach: float  # or this, if it is more
    next_full_scan: float
    primal: float
    gap: float  # the solver's own estimate, which only decides when to ask for a certificate
    stretch: float  # the multiple of the weights that these two describe
    budget: float  # the most that a row's multipliers can sum to
    random: int  # the state of the shuffles, an odd number
    used: int  # slots of the pool of multipliers
    most_rows: int  # that one call may scan, so that it can be interrupted
    # The scan under way, or else the last:
    listed: int  # rows to scan
    unscanned: int  # of those
    scored: int  # of the next of these, by the caller
    entries: int  # rows in the working set
    size: int  # pairs in it
    slackness: float  # the rows' share of the duality gap
    shortfall: float  # their largest violation, over its target
    losing: int  # how many of them have a loss


class RowState(NamedTuple):
    """What is known of every row, as of its last scan.

    Row i has `count` multipliers, in the slots of a pool from `first` on, where it has room for
    `capacity`. One that outgrows its room moves to the pool's end. Slots out of use hold zeros.
    """

    slots: Ints  # for each row: first, count, capacity
    columns: Ints  # for each slot: its contrast
    alpha: Floats  # and its multiplier
    cost: Floats  # its term of the objective
    clearance: Floats  # how far a typical row's violations can move before a multiplier would
    length: Floats  # 1, or how many times further an outlier's violations move


class Values(NamedTuple):
    """The numbers that go with a list of pairs."""

    places: Ints  # in the pool of multipliers
    target: Floats
    v: Floats  # the violations at the scan
    alpha: Floats
    step: Floats  # per entry, 1 / |x|^2 in the scan's metric
    gain: Floats  # per entry, about what its last step added to the dual; or a whole epoch's


class Workspace(NamedTuple):
    """The arrays that hold a working set, and scratch for one row.

    block: the scores of the rows that a scan takes together, each followed by a spare slot.
        If it has room for more than BLOCK, the caller fills it, on several threads.
    simplex: whether a row pays only for the class that most exceeds its own (`simplex.py`).
    """

    pairs: Pairs
    values: Values
    order: Ints
    scores: Floats
    pull: Floats
    space: Floats
    columns: Ints
    everyone: Ints
    seen: Ints
    block: Floats
    simplex: bool

    @classmethod
    def of(cls, table: Table, K: int, size: int, block: int) -> "Workspace":
        """Room for `size` pairs, and for the scores of so many rows."""
        n, m = len(table.line), table.target.shape[1]
        rows, order, starts = *np.empty((2, n), np.int64), np.zeros((3, n + 1), np.uint32)
        classes = np.empty(n * K if table.centred else 2 * size, np.uint32)
        (plus, minus), (cap, step, gain) = np.empty((2, size), np.uint32), np.empty((3, n))
        is_worst_class = table.aligned and table.top == 1 and table.power == 1
        return cls(
            Pairs._make([rows, *starts, cap, plus, minus, classes, table.power, table.centred]),
            Values._make([np.empty(size, np.int64), *np.empty((3, size)), step, gain]),
            order, np.zeros(K + 1), np.zeros(K + 1), np.zeros((5, m)),
            np.empty(m + LANES, np.uint32), np.arange(K, dtype=np.uint32),
            np.empty(K + 1, np.int64), np.empty((block, K + 1)),
            bool(is_worst_class and table.plus[0, 1] < K),
        )  # fmt: skip

    def enlarged(self, size: int) -> "Workspace":
        """The same contents, with room for `size` pairs."""
        pairs, values = self.pairs, self.values
        return self._replace(
            pairs=pairs._replace(
                plus=padded(pairs.plus, size),
                minus=padded(pairs.minus, size),
                classes=pairs.classes if pairs.centred else padded(pairs.classes, 2 * size),
            ),
            values=Values._make([*(padded(a, size) for a in values[:-2]), *values[-2:]]),
        )


def padded(array: Ints, size: int) -> Ints:
    """A vector with zeros added, up to this size."""
    longer = np.zeros(size, array.dtype)
    longer[: len(array)] = array
    return longer
