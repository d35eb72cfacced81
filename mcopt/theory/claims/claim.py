"""A claim is a function from an instance to comparisons. Its docstring is the statement.

Its constants are keyword arguments, so that a test can pass wrong ones and see it fail.
"""

import inspect
import textwrap
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from ...problems import NotSeparableError
from ...solvers import Solution
from ..accuracy import Shortfall, Vacuous, excess, radius
from .instances import LARGE, Instance

Draw = Callable[[np.random.Generator], Instance]
Relation = Literal["=", "<=", ">=", "!=", "<", ">"]
REDRAWS = 10  # of an instance on which the claim is vacuous; one on which it fails is kept
GAP, RADIUS = "the certified gap", "the certified radius"
GAPS, RADII = "the certified gaps", "the certified radii"
CLARABEL = "Clarabel's accuracy"


class Comparison(NamedTuple):
    """Two sides as computed, the tolerance, and where that came from."""

    what: str
    left: float | Fraction
    relation: Relation
    right: float | Fraction
    tolerance: float = 0.0
    basis: str = "exact"

    @property
    def holds(self) -> bool:
        """Whether it is true within the tolerance or, for a strict relation, beyond it."""
        difference = 0.0 if self.left == self.right else self.left - self.right
        signed: dict[str, Any] = {
            "<": -difference,
            ">": difference,
            "<=": difference,
            ">=": -difference,
        }
        size = signed.get(self.relation, abs(difference))
        strict = self.relation in ("!=", "<", ">")
        return bool(size > self.tolerance if strict else size <= self.tolerance)

    def record(self) -> dict[str, Any]:
        """The comparison as plain values. Sides that are fractions are also given as text."""
        values = self._asdict() | {"holds": self.holds}
        for side in ("left", "right"):
            if isinstance(value := values[side], Fraction):
                values |= {side: float(value), f"exact_{side}": str(value)}
        return values

    def __str__(self) -> str:
        allowance = f"tolerance {self.tolerance:.1e}: " if self.tolerance else ""
        left, right = (
            side if isinstance(side, Fraction) else f"{side:.10g}"
            for side in (self.left, self.right)
        )
        sides = f"{left} {self.relation} {right}"
        return f"{self.what}: {sides}{'' if self.holds else ' IS FALSE'}  ({allowance}{self.basis})"


Comparisons = Iterable[Comparison | str]  # text is a remark, such as a counterexample


@dataclass(frozen=True)
class Result:
    """What became of a claim. `lines` are its comparisons and notes, in order."""

    claim: "Claim"
    lines: list[Comparison | str]

    @property
    def comparisons(self) -> list[Comparison]:
        """Every comparison that could have failed."""
        return [line for line in self.lines if isinstance(line, Comparison)]

    @property
    def notes(self) -> list[str]:
        """What the instances were, and why any check was vacuous."""
        return [line for line in self.lines if isinstance(line, str)]

    @property
    def passed(self) -> bool | None:
        """None if nothing could be compared."""
        return all(one.holds for one in self.comparisons) if self.comparisons else None

    @property
    def verdict(self) -> Literal["holds", "refuted", "vacuous", "fails"]:
        """A myth passes by being refuted."""
        if not self.passed:
            return "vacuous" if self.passed is None else "fails"
        return "refuted" if self.claim.source == "myths" else "holds"

    def record(self) -> dict[str, Any]:
        """The result as plain values."""
        return {
            **self.claim.record(),
            "verdict": self.verdict,
            "passed": self.passed,
            "comparisons": [one.record() for one in self.comparisons],
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        verdict = "FAILS" if self.passed is False else self.verdict
        lines = textwrap.wrap(self.claim.statement, 96, break_on_hyphens=False)
        lines += [line if isinstance(line, str) else f"  {line}" for line in self.lines]
        return "\n  ".join([f"{self.claim.name} ({self.claim.source}): {verdict}", *lines])


@dataclass(frozen=True)
class Claim:
    """A statement, the function that tests it, and the instances that it is tested on.

    draws: each makes one instance. With none, the function takes a random generator instead.
    size: the most Kesler entries of a user's data that it can afford; beyond that it is sampled.
    """

    function: Callable[..., Comparisons]
    source: str
    draws: tuple[Draw, ...]
    size: int

    @property
    def name(self) -> str:
        """What `mcopt verify` calls it."""
        return self.function.__name__.replace("_", "-")

    @property
    def statement(self) -> str:
        """The first paragraph of the function's docstring."""
        return " ".join((inspect.getdoc(self.function) or "").split("\n\n")[0].split())

    @property
    def takes_data(self) -> bool:
        """Whether it is about any data set, and so can run on the user's."""
        return bool(self.draws)

    def record(self) -> dict[str, Any]:
        """The claim as plain values."""
        return {
            "claim": self.name,
            "source": self.source,
            "statement": self.statement,
            "takes_data": self.takes_data,
        }

    def run(self, seed: int = 0, **constants: Any) -> Result:
        """Test it on instances of its own, the same whichever other claims are run."""
        rng = np.random.default_rng([seed, zlib.crc32(self.name.encode())])
        if not self.draws:
            return self._test(rng, constants)
        lines = []
        for draw in self.draws:
            for _ in range(REDRAWS):
                if (part := self.on(draw(rng), **constants)).comparisons:
                    break
            else:  # The draws are made to suit the claim, so something else is wrong.
                part.lines.append(Comparison(f"of {REDRAWS} draws, those that test it", 0, ">", 0))
            lines += part.lines
        return Result(self, lines)

    def on(self, instance: Instance, **constants: Any) -> Result:
        """Test it on a given instance."""
        instance = instance.within(self.size)
        return self._test(instance, constants, f"On {instance}.")

    def _test(self, argument: Any, constants: dict[str, Any], *notes: str) -> Result:
        found: list[Comparison | str] = [*notes]
        try:
            for item in self.function(argument, **constants):
                found.append(item)
        except NotSeparableError:
            found.append("Vacuous: the data is not separable as the claim requires.")
        except Vacuous as reason:
            found.append(f"Vacuous: {reason}.")
        except Shortfall as reason:
            found.append(vanishes(f"solves that fell short ({reason})", 1))
        return Result(self, found)


def claim(
    source: str, *draws: Draw, size: int = LARGE
) -> Callable[[Callable[..., Comparisons]], Claim]:
    """Make a claim of the decorated function."""
    return lambda function: Claim(function, source, draws, size)


def vanishes(what: str, residual: Any, allowed: float = 0.0, basis: str = "exact") -> Comparison:
    """A residual or a count is zero."""
    return Comparison(what, float(residual), "=", 0, allowed, basis)


def same_optimum(what: str, left: Solution, right: Solution, factor: float = 1.0) -> Comparison:
    """`left`'s optimum is `factor` times `right`'s."""
    allowed = excess(left) + factor * excess(right)
    return Comparison(what, left.primal, "=", factor * right.primal, allowed, GAPS)


def same_weights(what: str, left: Any, right: Any, allowed: float) -> Comparison:
    """Two weight matrices are at most `allowed` apart."""
    return vanishes(what, np.linalg.norm(np.ravel(left) - np.ravel(right)), allowed, RADII)


def same_solution(what: str, left: Solution, right: Solution) -> Comparisons:
    """Two problems have one optimum and one weight matrix, in whatever shape."""
    yield same_optimum(f"optima, {what}", left, right)
    allowed = radius(left) + radius(right)
    yield same_weights("distance of the weights", left.coef, right.coef, allowed)


def bound(what: str, value: float, limit: float, trivial: float, *allowed: Any) -> Comparison | str:
    """`value <= limit`, unless the limit is no better than one that needs no theory."""
    if limit >= trivial:
        return f"Vacuous: {what}: the bound is {limit:.4g}, and {trivial:.4g} is trivial."
    return Comparison(what, value, "<=", limit, *allowed)
