"""Exact linear equations in part of a quadratic program's matrix `M = [[Q, -G'], [G, 0]]`.

Only the weights tie one example to another. So slacks and multipliers are eliminated first, in
sparse rows that stay within an example. What is left is a dense core, of the weights and the
multipliers of the contrasts on a margin, and FLINT solves that.
"""

from collections.abc import Sequence
from functools import cached_property

from flint import fmpq, fmpq_mat, fmpz, nmod_mat

from .quadratic import ZERO, Row

PRIME = 2**61 - 1  # columns that are independent modulo a prime are independent


class Equations:
    """The rows and columns `chosen` of M, whose first `n_weights` belong to the weights."""

    def __init__(self, M: list[Row], chosen: Sequence[int], n_weights: int) -> None:
        self.M, self.among = M, set(chosen)
        self.weights = [j for j in chosen if j < n_weights]
        # Each equation less multiples of earlier ones: the multiples, and the row that is left.
        self.steps: dict[int, list[tuple[int, fmpq]]] = {}
        self.reduced: dict[int, Row] = {}
        self.solved_by: dict[int, int] = {}  # an eliminated unknown's equation, in order
        self.spare: list[int] = []  # equations that came down to the weights alone
        place, rank = {j: c for c, j in enumerate(chosen) if j >= n_weights}, dict[int, int]()
        for i in sorted(place):
            row, self.steps[i] = self._row(i), []
            while known := row.keys() & rank.keys():
                k = min(known, key=rank.__getitem__)
                other = self.reduced[self.solved_by[k]]
                self.steps[i].append((self.solved_by[k], factor := row[k] / other[k]))
                _subtract(row, factor, other)
            self.reduced[i] = row
            if local := row.keys() & place.keys():
                k = min(local, key=place.__getitem__)
                self.solved_by[k], rank[k] = i, len(rank)
            else:
                self.spare.append(i)
        self.rest = [j for j in place if j not in rank]

    def basis(self) -> list[int]:
        """As many of the unknowns as are independent, earlier ones first.

        M is symmetric but for signs, so their own equations have one solution. Q is not negative,
        so no dependence in the core involves both weights and multipliers.
        """
        parts = (self.weights, self.spare), (self.rest, list[int]())
        kept = [part[c] for part, spare in parts for c in _independent(self._core(part, spare))]
        return kept + list(self.solved_by)

    def solve(self, sides: Row) -> tuple[Row, fmpz]:
        """The unknowns, times a `unit` that spares their long fractions from being reduced."""
        b = {i: sides.get(i, ZERO) for i in self.among}
        for i, steps in self.steps.items():
            for earlier, factor in steps:
                b[i] -= factor * b[earlier]
        constant = self._substituted({}, b, fmpz(1))
        left = [b[i] - dot(self.M[i], constant) for i in self.weights] + [b[i] for i in self.spare]
        unknowns = self.weights + self.rest
        values, unit = self._whole_core.solve(fmpq_mat(len(left), 1, left)).numer_denom()
        y = {j: fmpq(value) for j, value in zip(unknowns, values.entries(), strict=True)}
        return self._substituted(y, b, unit), unit

    @cached_property
    def _whole_core(self) -> fmpq_mat:
        return self._core(self.weights + self.rest, self.spare)

    def _row(self, i: int) -> Row:
        return {j: value for j, value in self.M[i].items() if j in self.among}

    def _substituted(self, y: Row, b: Row, unit: fmpz) -> Row:
        """`y` with the eliminated unknowns, from those of the core."""
        for k, i in reversed(self.solved_by.items()):
            y[k] = (b[i] * unit - dot(self.reduced[i], y)) / self.reduced[i][k]
        return y

    def _core(self, unknowns: list[int], spare: list[int]) -> fmpq_mat:
        """The equations of the weights and the `spare` ones, in some of the core's unknowns."""
        wanted, forms = set(unknowns), dict[int, Row]()  # each eliminated unknown in terms of them
        for k, i in reversed(self.solved_by.items()):
            row, form = self.reduced[i], dict[int, fmpq]()
            for j, value in row.items():
                if j in wanted:
                    form[j] = form.get(j, ZERO) - value / row[k]
                elif j in forms:
                    _subtract(form, value / row[k], forms[j])
            if form:
                forms[k] = form
        rows = [self.M[i] for i in self.weights] + [self.reduced[i] for i in spare]
        through = list(forms.keys() & {j for row in rows for j in row})
        return _dense(rows, unknowns) + _dense(rows, through) * _dense(
            [forms[k] for k in through], unknowns
        )


def dot(row: Row, y: Row) -> fmpq:
    """The product of two sparse vectors."""
    return sum([row[j] * y[j] for j in row.keys() & y.keys()], ZERO)


def _subtract(row: Row, factor: fmpq, other: Row) -> None:
    for j, value in other.items():
        row[j] = row.get(j, ZERO) - factor * value
        if not row[j]:
            del row[j]


def _dense(rows: list[Row], columns: list[int]) -> fmpq_mat:
    matrix, place = fmpq_mat(len(rows), len(columns)), {j: c for c, j in enumerate(columns)}
    for r, row in enumerate(rows):
        for j in row.keys() & place.keys():
            matrix[r, place[j]] = row[j]
    return matrix


def _independent(matrix: fmpq_mat) -> list[int]:
    """The columns that do not depend on earlier ones."""
    echelon, rank = nmod_mat(matrix.numer_denom()[0], PRIME).rref()
    columns = iter(range(matrix.ncols()))
    return [next(c for c in columns if echelon[r, c]) for r in range(rank)]
