"""A `Program` as a quadratic program, whose first variables are its weights.

minimise  sum_k (curvature_k x_k^2 / 2 + price_k x_k)   subject to  row . x >= bound
"""

from dataclasses import dataclass, field
from fractions import Fraction

from flint import fmpq

from ...proofs.rational.program import Example, Program

Row = dict[int, fmpq]
ZERO, ONE = fmpq(0), fmpq(1)


@dataclass
class Quadratic:
    """`contrasts` has the number of each contrast's row. Their multipliers are the program's."""

    n_weights: int
    curvature: list[fmpq] = field(default_factory=list)
    price: list[fmpq] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    bounds: list[fmpq] = field(default_factory=list)
    contrasts: list[int] = field(default_factory=list)

    def variable(self, price: fmpq = ZERO, curvature: fmpq = ZERO) -> int:
        """Add a variable, and return its place."""
        self.price.append(price)
        self.curvature.append(curvature)
        return len(self.price) - 1

    def slack(self, price: fmpq = ZERO) -> int:
        """Add a variable that is not negative."""
        self.require({(place := self.variable(price)): ONE})
        return place

    def require(self, row: Row, bound: fmpq = ZERO) -> int:
        """Add a constraint, and return its number."""
        self.rows.append(row)
        self.bounds.append(bound)
        return len(self.rows) - 1


def lifted(program: Program) -> Quadratic:
    """The quadratic program with the same optimum, weights and multipliers."""
    qp = Quadratic(len(program.l2))
    for l2 in program.l2:
        qp.variable(curvature=rational(l2))
    for k, l1 in enumerate(program.l1):
        if l1:
            size = qp.variable(rational(l1))
            qp.require({size: ONE, k: ONE})
            qp.require({size: ONE, k: -ONE})
    for example in program.examples:
        for (target, z), slacks in zip(example.contrasts, _slacks(qp, example), strict=True):
            row = {k: rational(value) for k, value in z.items()} | dict.fromkeys(slacks, ONE)
            qp.contrasts.append(qp.require(row, rational(target)))
    return qp


def rational(value: Fraction | float) -> fmpq:
    """The same number, for FLINT."""
    return fmpq(*value.as_integer_ratio())


def _slacks(qp: Quadratic, example: Example) -> list[list[int]]:
    """Add an example's loss. For each contrast, the variables whose sum may make up for it."""
    m, top = len(example.contrasts), example.top
    if example.cap is None:
        return [[]] * m
    cap = rational(example.cap)

    def paid() -> int:  # a square is least at zero by itself
        return qp.slack(cap) if example.power == 1 else qp.variable(curvature=2 * cap)

    if top >= m:
        return [[paid()] for _ in range(m)]
    if top == 1:
        return [[paid()]] * m
    # The sum of the r largest v is the least `r level + sum max(v - level, 0)`.
    if example.power == 1:
        level = qp.slack(top * cap)
        return [[level, paid()] for _ in range(m)]
    # The sum of their squares is the least |u|^2 at which, for each r, the first r entries of u
    # add up to at least the r largest v: a convex sum grows under weak majorisation.
    v, u = [qp.variable() for _ in range(m)], []
    for r in range(1, top + 1):
        u.append(paid())
        level, excess = qp.variable(), [qp.slack() for _ in range(m)]
        for violation, over in zip(v, excess, strict=True):
            qp.require({level: ONE, over: ONE, violation: -ONE})
        qp.require(dict.fromkeys(u, ONE) | dict.fromkeys(excess, -ONE) | {level: fmpq(-r)})
    return [[violation] for violation in v]
