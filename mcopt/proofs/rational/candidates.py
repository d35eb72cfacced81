"""A structured SVM over lists of candidates, and the `Program` that it stands for."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Self

from .classification import ONE, ZERO, Matrix
from .program import Contrast, Example, Flaw, Program
from .values import choice, fields, fractions, listed


@dataclass(frozen=True)
class Candidates:
    """Minimise `|w|^2 / 2 + C sum_i weights[i] max_z (cost[i][z] + w . (X[i][z] - X[i][y[i]]))`.

    C is None for a hard margin. A solution has a multiplier for each candidate, which is 0 for the
    right one, and neither an intercept nor prices.
    """

    X: list[Matrix]
    y: list[int]
    cost: Matrix
    weights: list[Fraction]
    C: Fraction | None

    kind = "candidates"

    @classmethod
    def read(cls, saved: Any) -> Self:
        """Check that saved fields state a convex problem."""
        X, y, cost, weights, C = fields(saved, "the problem", *cls.__dataclass_fields__)
        if not listed(X, "X") or not all(listed(rows, "X") for rows in X):
            raise ValueError("the problem must have an example, and each example a candidate")
        n, size = len(X), len(listed(X[0][0], "X"))
        each = list(zip(map(len, X), listed(y, "y", n), listed(cost, "cost", n), strict=True))
        problem = cls(
            fractions(X, "X", n, None, size),
            [choice(right, "y", range(count)) for count, right, _ in each],
            [fractions(own, "cost", count) for count, _, own in each],
            fractions(weights, "weights", n),
            None if C is None else fractions(C, "C"),
        )
        if min(*problem.weights, ONE if problem.C is None else problem.C) <= 0:
            raise ValueError("C and the weights must be positive")
        if any(own[right] for own, right in zip(problem.cost, problem.y, strict=True)):
            raise ValueError("the right candidates must cost 0")
        return problem

    def saved(self) -> dict[str, Any]:
        """The fields that `read` takes."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def size(self) -> int:
        """The length of w."""
        return len(self.X[0][0])

    @cached_property
    def program(self) -> Program:
        """A contrast for each wrong candidate."""
        examples = []
        for i, (rows, right) in enumerate(zip(self.X, self.y, strict=True)):
            contrasts = [
                Contrast(cost, {k: x - row[k] for k, x in enumerate(rows[right]) if x != row[k]})
                for z, (row, cost) in enumerate(zip(rows, self.cost[i], strict=True))
                if z != right
            ]
            cap = None if self.C is None else self.C * self.weights[i]
            examples.append(Example(f"example {i}", contrasts, cap))
        return Program([ZERO] * self.size, [ONE] * self.size, examples)

    def flat_weights(self, coef: Any, intercept: Any) -> list[Fraction]:
        """The program's weights, from saved ones."""
        if any(fractions(intercept, "intercept", 1)):
            raise Flaw("the problem has no intercept, but the solution has one")
        return list(fractions(coef, "coef", self.size))

    def flat_multipliers(self, multipliers: Any, prices: Any) -> list[Fraction]:
        """The program's multipliers, from a list for each example."""
        a, entries = fractions(prices, "prices", 0), listed(multipliers, "multipliers", len(self.X))
        for entry, rows, right in zip(entries, self.X, self.y, strict=True):
            own = fractions(entry, "multipliers", len(rows))
            if own.pop(right):
                raise Flaw("a right candidate has a multiplier")
            a += own
        return list(a)
