"""The general form of a problem that has a rational optimum, and what proves that optimum.

    minimise  sum_k (l1_k |w_k| + l2_k w_k^2 / 2)  +  sum over examples of their losses

Each contrast of an example is violated by `v = target - z . w`. The example's loss is `cap` times
the sum of the `top` largest `max(v, 0) ** power`, or, with no cap, the constraint that all v <= 0.

For any multipliers a on the contrasts, `loss >= a . v - loss*(a)` and
`penalty(w) >= V . w - penalty*(V)`, where * is the convex conjugate. With `V = sum a z` the terms
in w cancel, so every w has an objective of at least

    dual(a) = sum a target - sum loss*(a) - penalty*(V).

Weights and multipliers with equal objectives are therefore both optimal.

Optimal fractions can have many thousands of digits, and reducing one costs far more than a
product. So vectors are held as integers over one denominator, their `unit`.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import islice
from typing import NamedTuple, TypeVar

Entry = TypeVar("Entry")


class Flaw(Exception):
    """A proof does not hold, for the reason given."""


class Contrast(NamedTuple):
    """The wish that `z . w >= target`. z maps places in w to their coefficients."""

    target: Fraction
    z: dict[int, Fraction]


class Example(NamedTuple):
    """Contrasts that share a loss. `name` is what a message calls them."""

    name: str
    contrasts: list[Contrast]
    cap: Fraction | None = None
    top: int = 1
    power: int = 1


@dataclass(frozen=True)
class Program:
    """The penalty on each weight, and the examples. Multipliers list all contrasts, in order."""

    l1: list[Fraction]
    l2: list[Fraction]
    examples: list[Example]

    def check_optimum(self, w: list[Fraction], a: list[Fraction], value: Fraction) -> None:
        """Raise a `Flaw` unless the weights and the multipliers both have this objective."""
        if self.primal(w) != value:
            raise Flaw("the objective at the weights is not the stated value")
        if self.dual(a) != value:
            raise Flaw("the dual objective at the multipliers is not the stated value")

    def check_conflict(self, a: list[Fraction]) -> None:
        """Raise a `Flaw` unless the multipliers add the constraints up to `0 >= a positive`."""
        for example, own in self.by_example(a):
            if any(share < 0 or (share and example.cap is not None) for share in own):
                raise Flaw(f"{example.name} has a negative multiplier, or one on no constraint")
        gain, V, _ = self._combined(a)
        if any(V) or gain <= 0:
            raise Flaw("the weighted constraints do not add up to a contradiction")

    def primal(self, w: list[Fraction]) -> Fraction:
        """The objective at w."""
        v, unit = self.violations(w)
        total = Fraction(0)  # times unit^2
        for example, own in self.by_example(v):
            largest = sorted((max(one, 0) for one in own), reverse=True)[: example.top]
            if example.cap is not None:
                terms = sum(one**example.power for one in largest)
                total += example.cap * terms * unit ** (2 - example.power)
            elif any(largest):
                raise Flaw(f"the weights break {example.name}")
        for l1, l2, weight in zip(self.l1, self.l2, whole(w, unit)[0], strict=True):
            total += l1 * abs(weight) * unit + l2 * weight**2 / 2
        return total / unit**2

    def dual(self, a: list[Fraction]) -> Fraction:
        """The lower bound that the multipliers give."""
        gain, V, unit = self._combined(a)
        total = Fraction(gain * unit)  # times unit^2
        for example, own in self.by_example(whole(a, unit)[0]):
            total -= _loss_conjugate(example, own, unit)
        for l1, l2, pull in zip(self.l1, self.l2, V, strict=True):
            if (excess := abs(pull) - l1 * unit) > 0:
                if not l2:
                    raise Flaw("the multipliers pull on a weight by more than its penalty bears")
                total -= excess**2 / (2 * l2)
        return total / unit**2

    def violations(self, w: list[Fraction]) -> tuple[list[int], int]:
        """Each contrast's `target - z . w`, and their unit."""
        (rows, scale), (weights, unit) = self._rows, whole(w)
        v = [t * unit - sum(value * weights[k] for k, value in z) for t, z in rows]
        return v, scale * unit

    def by_example(self, values: Iterable[Entry]) -> Iterator[tuple[Example, list[Entry]]]:
        """Each example, with its own part of a list that has an entry per contrast."""
        rest = iter(values)
        return ((one, list(islice(rest, len(one.contrasts)))) for one in self.examples)

    def _combined(self, a: list[Fraction]) -> tuple[int, list[int], int]:
        """`sum a target`, `sum a z`, and their unit."""
        (rows, scale), (shares, unit) = self._rows, whole(a)
        gain, V = 0, [0] * len(self.l2)
        for share, (target, z) in zip(shares, rows, strict=True):
            gain += share * target
            for k, value in z if share else ():
                V[k] += share * value
        return gain, V, scale * unit

    @cached_property
    def _rows(self) -> tuple[list[tuple[int, list[tuple[int, int]]]], int]:
        """All the contrasts in integers, and their unit."""
        contrasts = [contrast for example in self.examples for contrast in example.contrasts]
        numbers, unit = whole([value for t, z in contrasts for value in (t, *z.values())])
        rest = iter(numbers)
        return [(next(rest), [(k, next(rest)) for k in z]) for _, z in contrasts], unit


def whole(values: Sequence[Fraction], unit: int = 1) -> tuple[list[int], int]:
    """Fractions as integers over one denominator: the least that is a multiple of `unit`."""
    denominators = {value.denominator for value in values}
    unit = math.lcm(unit, *denominators)
    factors = {denominator: unit // denominator for denominator in denominators}
    return [value.numerator * factors[value.denominator] for value in values], unit


def _loss_conjugate(example: Example, a: list[int], unit: int) -> Fraction:
    """`loss*(a / unit)`, times `unit^2`."""
    if min(a, default=0) < 0:
        raise Flaw(f"{example.name} has a negative multiplier")
    cap, top, total = example.cap, example.top, sum(a)
    if cap is None or not total:
        return Fraction(0)
    if example.power == 1:
        if max(a) > cap * unit or total > top * cap * unit:
            raise Flaw(f"the multipliers of {example.name} are above their limit")
        return Fraction(0)
    # The least sum of a^2 / (4 s) over shares 0 <= s <= cap with a total of `top * cap`:
    # the largest take a whole cap each, and the rest share what is left, in proportion.
    alone = 0
    for share in sorted(a, reverse=True):
        if share * top <= total:
            break
        alone, total, top = alone + share**2, total - share, top - 1
    return (alone + Fraction(total**2, top)) / (4 * cap)
