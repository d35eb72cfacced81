"""An exact proof, as users see it."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...arrays import Ints
from ...io.atomic import PathLike, atomic_write
from ...proofs.rational import document
from ...proofs.rational.program import Flaw
from ...proofs.rational.values import written
from . import latex

Fractions = NDArray[Any]
SHORT = 60  # characters of a fraction that is printed whole


@dataclass(frozen=True, eq=False)
class Proof:
    """Weights and multipliers whose objectives are equal, so that both are optimal.

    coef, intercept, multipliers: arrays of `Fraction`s, shaped as a `Solution`'s.
    value: the optimum.
    statement: the problem in fractions. It has the `rows` of X whose weight is positive.
    scalar_prices: a multiplier for each of its constraints. `owners` maps them to the user's.

    In a proof that no weights meet the constraints, `coef`, `intercept` and `value` are None.
    """

    statement: Any
    coef: Any
    intercept: Any
    multipliers: Fractions
    value: Any
    rows: Ints
    scalar_prices: Fractions
    owners: list[Ints]

    @property
    def prices(self) -> list[Any]:
        """A multiplier for each side constraint, with cvxpy's shape and sign."""
        return [self.scalar_prices[pieces].sum(axis=0) for pieces in self.owners]

    @property
    def support(self) -> Ints:
        """The user's numbers of the rows that have a multiplier."""
        return np.flatnonzero(np.count_nonzero(self._table, axis=1))

    def verify(self) -> bool:
        """Whether the proof holds, by the problem's own formulas in Python's fractions."""
        try:
            self.check()
        except (Flaw, ValueError):
            return False
        return True

    def check(self) -> None:
        """As `verify`, but raise an error that says what is wrong."""
        document.check(self._document())

    def save(self, path: PathLike) -> None:
        """Write the problem and its solution as JSON, which `mcopt verify FILE` checks."""
        with atomic_write(path) as file:
            file.write(document.to_json(self._document()).encode())

    def to_latex(self) -> str:
        """The problem, its data, the solution and the two objectives. It needs only amsmath."""
        return latex.typeset(self.statement, self._document())

    def __repr__(self) -> str:
        return f"Proof({latex.title(self.statement)}; {finding(self.value)})"

    @property
    def _table(self) -> Fractions:
        return np.reshape(self.multipliers, (len(self.multipliers), -1))

    def _document(self) -> dict[str, Any]:
        table, terms = self._table, self.statement.terms
        own = [
            [table[row, term.column] for term in terms(label)]
            for row, label in zip(self.rows, self.statement.y, strict=True)
        ]
        if np.count_nonzero(table) != sum(map(np.count_nonzero, own)):
            raise Flaw("a multiplier belongs to no term of the loss")
        return document.compose(
            self.statement,
            coef=array(self.coef).tolist(),
            intercept=array(self.intercept).tolist(),
            multipliers=own,
            prices=self.scalar_prices.tolist(),
            value=self.value,
        )


def finding(value: Fraction | None) -> str:
    """What a proof with this value shows, in words."""
    if value is None:
        return "no weights meet the constraints"
    if len(exact := written(value)) <= SHORT:
        return f"the optimum is {exact}"
    return f"the optimum is {float(value):.15g}..., a fraction of {len(exact) - 1:,} digits"


def array(values: Any) -> Any:
    """Exact numbers as an array."""
    return np.array(values, object)
