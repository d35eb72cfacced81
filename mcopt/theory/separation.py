"""In which senses a data set is linearly separable."""

import itertools
import math
import reprlib
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from .. import tables
from ..problems import Features, NotSeparableError, Problem, binary_svm, multiclass_svm
from ..problems.description import Intercept
from ..solvers import Solution, solve
from .accuracy import ENOUGH
from .exact.proof import Proof
from .exact.proving import prove

KINDS = ("one_vs_all", "argmax", "pairwise")  # each implies the next


@dataclass(frozen=True, eq=False)
class Separation:
    """One hard-margin problem, and the proof of its answer.

    classes: the class set against the rest, the pair, or all of them for argmax.
    solution: weights that separate, if any. margin: theirs at unit norm, `1 / |W|`; else 0.
    conflict: otherwise the `NotSeparableError`, with its `rows` (of X) and `witness`.
    Both are None if the solver reached a limit first.
    """

    kind: str
    classes: tuple[Any, ...]
    margin: float = 0.0
    solution: Solution | None = None
    conflict: NotSeparableError | None = None
    problem: Problem = field(kw_only=True, repr=False)

    @cached_property
    def proof(self) -> Proof:
        """The exact optimum or the exact conflict, within the sizes that `prove` takes."""
        try:
            return prove(self.problem)
        except NotSeparableError as conflict:
            proof: Proof = vars(conflict)["proof"]
            return proof

    @property
    def squared_margin(self) -> Fraction:
        """The exact `1 / |W|^2`, or 0."""
        return Fraction(0) if self.proof.value is None else 1 / (2 * self.proof.value)

    @property
    def separable(self) -> bool | None:
        """The answer, or None if there is no proof either way."""
        return True if self.solution else False if self.conflict else None

    def record(self) -> dict[str, Any]:
        """The answer as a row of a table."""
        sides = " against ".join(map(str, (*self.classes, "the rest")[:2]))
        return {
            "kind": self.kind,
            "separable": {True: "yes", False: "no", None: "unknown"}[self.separable],
            "margin": self.margin or None,
            "hardest": None if self.kind == "argmax" else sides,
            "rows in conflict": self.conflict and reprlib.repr(self.conflict.rows.tolist()),
        }


@dataclass(frozen=True, eq=False)
class Separability:
    """Every hard-margin problem of a data set. Each kind is True, False or (unproved) None."""

    parts: list[Separation]

    @property
    def one_vs_all(self) -> bool | None:
        """Whether a hyperplane parts each class from all the others."""
        return self.weakest("one_vs_all").separable

    @property
    def argmax(self) -> bool | None:
        """Whether the largest of K linear scores is every row's label."""
        return self.weakest("argmax").separable

    @property
    def pairwise(self) -> bool | None:
        """Whether a hyperplane parts each pair of classes."""
        return self.weakest("pairwise").separable

    @property
    def margins(self) -> dict[str, float]:
        """The least margin of each kind; 0 where it fails."""
        return {kind: self.weakest(kind).margin for kind in KINDS}

    @property
    def squared_margins(self) -> dict[str, Fraction]:
        """Their exact squares. The margins themselves are seldom rational."""
        return {
            kind: min(part.squared_margin for part in self.parts if part.kind == kind)
            for kind in KINDS
        }

    @property
    def witnesses(self) -> dict[str, NotSeparableError]:
        """A conflict for each kind that fails."""
        return {kind: found for kind in KINDS if (found := self.weakest(kind).conflict)}

    def weakest(self, kind: str) -> Separation:
        """The problem of this kind that fails, or else the one with the least margin."""
        parts = (part for part in self.parts if part.kind == kind)
        return min(parts, key=lambda part: (part.conflict is None, part.margin))

    def __repr__(self) -> str:
        return tables.to_text([self.weakest(kind).record() for kind in KINDS])


def separability(
    X: Any, y: Any, *, intercept: Intercept = "free", max_time: float | None = None
) -> Separability:
    """Decide one-vs-all, argmax and pairwise separability, each with a margin or a witness.

    It takes `1 + K + K (K - 1) / 2` hard-margin solves, and `max_time` limits each.
    """
    features = Features.of(X, borrow=True)
    features = features.pooled(np.arange(features.shape[0]))
    whole = multiclass_svm(features, y, math.inf, intercept=intercept)
    labels, names = whole.labels, whole.classes.tolist()

    def binary(positive: int, rows: Any = None) -> Problem:
        signs = labels == positive
        return binary_svm(features, signs, math.inf, intercept=intercept, sample_weight=rows)

    def decide(kind: str, classes: tuple[Any, ...], problem: Problem) -> Separation:
        try:
            solution = solve(problem, tol=ENOUGH, max_time=max_time, warn=False)
        except NotSeparableError as conflict:
            return Separation(kind, classes, conflict=conflict, problem=problem)
        if math.isinf(solution.primal):
            return Separation(kind, classes, problem=problem)
        margin = 1 / math.sqrt(2 * solution.primal)
        return Separation(kind, classes, margin, solution, problem=problem)

    parts = [decide("argmax", tuple(names), whole)]
    parts += [decide("one_vs_all", (name,), binary(k)) for k, name in enumerate(names)]
    for j, k in itertools.combinations(range(len(names)), 2):
        parts.append(decide("pairwise", (names[j], names[k]), binary(k, np.isin(labels, (j, k)))))
    return Separability(parts)
