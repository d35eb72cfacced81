"""A classification problem as its user states it, and the `Program` that it stands for.

The program's weights are W's rows, each followed by its intercept if there is one.
"""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

from .program import Contrast, Example, Flaw, Program
from .values import choice, fields, fractions, listed

ZERO, ONE = Fraction(0), Fraction(1)
Matrix = list[list[Fraction]]


class Loss(NamedTuple):
    """The fields of `mcopt.losses.Hinge`. A "ranking" has a margin for each preference."""

    margin: str
    classes: str
    aggregate: str | int
    power: int
    sum_to_zero: bool


class Constraint(NamedTuple):
    """`<coef, W> + intercept . b` is "<=" or "=" the bound."""

    coef: Matrix
    intercept: list[Fraction]
    relation: str
    bound: Fraction


class Term(NamedTuple):
    """A term of a row's loss: it wants `sum_k signs[k] f_k >= target`.

    `column` is its place among the row's multipliers in a `Solution`.
    """

    column: int
    target: Fraction
    signs: dict[int, Fraction]


@dataclass(frozen=True)
class Classification:
    """Minimise `l1 |W|_1 + l2 |W|^2 / 2 + C sum_i weights[i] loss(W X[i] + b, y[i])`.

    C is None for a hard margin. `y[i]` is a place in `classes`, or for a ranking a list of such
    pairs `[above, below]`.
    """

    X: Matrix
    y: list[Any]
    classes: list[str]
    weights: list[Fraction]
    loss: Loss
    cost: Matrix | None
    C: Fraction | None
    l1: Fraction
    l2: Fraction
    intercept: str
    constraints: list[Constraint]

    kind = "classification"

    @classmethod
    def read(cls, saved: Any) -> Self:
        """Check that saved fields state a convex problem."""
        X, y, classes, weights, loss, cost, C, l1, l2, intercept, constraints = fields(
            saved, "the problem", *cls.__dataclass_fields__
        )
        if not listed(X, "X") or len(listed(classes, "classes")) < 2:
            raise ValueError("the problem must have a row and two classes")
        n, d, K = len(X), len(listed(X[0], "X")), len(classes)
        loss = _read_loss(loss, K)
        scores = 1 if loss.margin == "binary" else K
        if cost is not None and loss.margin == "ranking":
            raise ValueError("a ranking takes no cost")
        problem = cls(
            fractions(X, "X", n, d),
            [_read_label(label, K, loss) for label in listed(y, "y", n)],
            [str(name) for name in classes],
            fractions(weights, "weights", n),
            loss,
            None if cost is None else fractions(cost, "cost", K, K),
            None if C is None else fractions(C, "C"),
            fractions(l1, "l1"),
            fractions(l2, "l2"),
            choice(intercept, "intercept", ("free", "none", "penalized")),
            [_read_constraint(one, scores, d) for one in listed(constraints, "constraints")],
        )
        sizes = [*problem.weights, ONE if problem.C is None else problem.C]
        if min(sizes) <= 0 or min(problem.l1, problem.l2) < 0:
            raise ValueError("C and the weights must be positive, and l1 and l2 not negative")
        return problem

    def saved(self) -> dict[str, Any]:
        """The fields that `read` takes."""
        values = {name: getattr(self, name) for name in self.__dataclass_fields__}
        rules = [rule._asdict() for rule in self.constraints]
        return values | {"loss": self.loss._asdict(), "constraints": rules}

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of W."""
        return 1 if self.loss.margin == "binary" else len(self.classes), len(self.X[0])

    def terms(self, label: Any) -> list[Term]:
        """The terms in the loss of a row with this label."""
        loss, K = self.loss, len(self.classes)
        if loss.margin == "ranking":
            return [Term(c, ONE, {j: ONE, k: -ONE}) for c, (j, k) in enumerate(label)]
        targets = [self.cost[label][k] if self.cost and k != label else ONE for k in range(K)]
        if loss.margin == "binary":
            return [Term(0, targets[1 - label], {0: ONE if label else -ONE})]
        terms = []
        for k in range(K):
            if loss.classes not in ("all", "own" if k == label else "others"):
                continue
            sign = ONE if k == label else -ONE
            if loss.margin == "relative":
                signs = {label: ONE, k: -ONE}
            elif loss.sum_to_zero:
                signs = {j: sign * ((j == k) - ONE / K) for j in range(K)}
            else:
                signs = {k: sign}
            terms.append(Term(k, targets[k], signs))
        return terms

    @cached_property
    def program(self) -> Program:
        """An example for each row, and then one for each side constraint."""
        (K, d), loss, examples = self.shape, self.loss, []
        width = d + (self.intercept != "none")
        mean_of = loss.aggregate if isinstance(loss.aggregate, int) else 1
        for i, (x, label, weight) in enumerate(zip(self.X, self.y, self.weights, strict=True)):
            terms = self.terms(label)
            entries = [(j, value) for j, value in enumerate([*x, ONE][:width]) if value]
            signs = {sign for term in terms for sign in term.signs.values()}
            blocks = {sign: [(j, sign * value) for j, value in entries] for sign in signs}
            contrasts = [
                Contrast(t, {k * width + j: z for k, s in own.items() for j, z in blocks[s]})
                for _, t, own in terms
            ]
            top = len(terms) if loss.aggregate == "sum" else mean_of
            cap = None if self.C is None else self.C * weight / mean_of
            examples.append(Example(f"row {i}", contrasts, cap, top, loss.power))
        for i, rule in enumerate(self.constraints):
            z = {k: value for k, value in enumerate(self._joined(*rule[:2])) if value}
            sides = [Contrast(-rule.bound, {k: -value for k, value in z.items()})]
            sides += [Contrast(rule.bound, z)] * (rule.relation == "=")
            examples.append(Example(f"constraint {i}", sides))
        inside = ([True] * d + [self.intercept == "penalized"])[:width] * K
        return Program([self.l1 * on for on in inside], [self.l2 * on for on in inside], examples)

    def flat_weights(self, coef: Any, intercept: Any) -> list[Fraction]:
        """The program's weights, from saved ones."""
        b = fractions(intercept, "intercept", self.shape[0])
        if self.intercept == "none" and any(b):
            raise Flaw("the problem has no intercept, but the solution has one")
        return self._joined(fractions(coef, "coef", *self.shape), b)

    def flat_multipliers(self, multipliers: Any, prices: Any) -> list[Fraction]:
        """The program's multipliers, from a list for each row and a price for each constraint."""
        a, rows = [], listed(multipliers, "multipliers", len(self.X))
        for own, example in zip(rows, self.program.examples, strict=False):
            a += fractions(own, "multipliers", len(example.contrasts))
        prices = fractions(prices, "prices", len(self.constraints))
        for rule, price in zip(self.constraints, prices, strict=True):
            a += [price] if rule.relation == "<=" else [max(price, ZERO), max(-price, ZERO)]
        return a

    def _joined(self, coef: Matrix, intercept: list[Fraction]) -> list[Fraction]:
        width = self.shape[1] + (self.intercept != "none")
        return [one for row, b in zip(coef, intercept, strict=True) for one in [*row, b][:width]]


def _read_loss(saved: Any, K: int) -> Loss:
    loss = Loss(*fields(saved, "the loss", *Loss._fields))
    choice(loss.margin, "margin", ("relative", "absolute", "ranking") + ("binary",) * (K == 2))
    choice(loss.classes, "classes", ("others",) + ("own", "all") * (loss.margin == "absolute"))
    choice(loss.aggregate, "aggregate", ("sum", "max", *range(1, K + 1)))
    choice(loss.power, "power", (1, 2))
    choice(loss.sum_to_zero, "sum_to_zero", (False, True))
    return loss


def _read_label(label: Any, K: int, loss: Loss) -> Any:
    if loss.margin != "ranking":
        return choice(label, "y", range(K))
    pairs = [[choice(k, "y", range(K)) for k in listed(one, "y", 2)] for one in listed(label, "y")]
    if any(above == below for above, below in pairs):
        raise ValueError("y prefers a label to itself")
    return pairs


def _read_constraint(saved: Any, K: int, d: int) -> Constraint:
    coef, intercept, relation, bound = fields(saved, "a constraint", *Constraint._fields)
    return Constraint(
        fractions(coef, "a constraint's coef", K, d),
        fractions(intercept, "a constraint's intercept", K),
        choice(relation, "a constraint's relation", ("<=", "=")),
        fractions(bound, "a constraint's bound"),
    )
