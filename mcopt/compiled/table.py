"""A named loss as data, which the solvers and the proofs both read."""

from typing import NamedTuple

from ..arrays import Floats, Ints

LOGISTIC = 0  # in place of a power
ABSENT = -1e100  # the target of a contrast that only pads the table: never violated


class Table(NamedTuple):
    """A row with scores s uses the line g = `line[i]`, and its contrast j is violated by

        v[j] = target[g, j] - (s[plus[g, j]] - s[minus[g, j]])

    It costs `cap[i]` times the sum of the `top` largest `max(v, 0) ** power`, or else
    `cap[i] log(1 + sum exp v)`. A hard margin has infinite caps. s[K], one past the last class, is
    the origin of the scores: their mean if `centred`, and otherwise 0.

    For Crammer-Singer with three classes, the line of label 1 is

        plus = (1, 1, 1),  minus = (0, 1, 2),  target = (1, ABSENT, 1)

    That table is `aligned`: outside column g, `minus[g, j]` is j and `plus[g, j]` is constant.
    """

    line: Ints
    plus: Ints
    minus: Ints
    target: Floats
    cap: Floats
    top: int
    power: int
    centred: bool
    aligned: bool

    def part(self, rows: slice) -> "Table":
        """The table of a block of rows."""
        if isinstance(rows, slice) and rows == slice(0, len(self.line)):
            return self
        return Table._make([self.line[rows], *self[1:4], self.cap[rows], *self[5:]])
