"""Search for a small counterexample to a conjecture. Finding none proves nothing."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import hypothesis
import numpy as np

from .. import tables
from ..arrays import Floats, Ints
from ..problems import NotSeparableError, Problem
from ..problems.description import NoOptimumError
from ..problems.validation import count
from ..solvers import Solution
from .accuracy import ENOUGH, Shortfall, Vacuous, excess, radius, solved
from .exact import latex
from .exact.inputs import decimals
from .exact.proof import Proof
from .exact.replay import Replay
from .strategies import Data, Size, datasets

Builder = Callable[[Floats, Ints], Problem]
TWO_ANSWERS = "the conjecture gave two answers on one data set; fix its seed"
ROUNDED = "The conjecture's own arithmetic still rounds. To rule that out, write it on `prove`."


@dataclass(frozen=True, eq=False)
class Search:
    """The end of a search.

    counterexample: the smallest `(X, y)` found, or None. reason: what goes wrong on it.
    tries: the data sets on which the conjecture was tested. skipped: those that could not test it.
    dismissed: those on which it failed, but then held with exact answers.
    proofs: of each problem that it solved or proved on the counterexample, in order.
    doubt: why the counterexample could not be confirmed, if it could not.
    rounded: whether the conjecture got its exact answers as doubles, from `solve`.
    """

    counterexample: Data | None
    reason: str
    tries: int
    skipped: int
    dismissed: int = 0
    proofs: list[Proof] = field(default_factory=list)
    doubt: str = ""
    rounded: bool = False

    @property
    def confirmed(self) -> bool:
        """Whether there is a counterexample, and every solve on it was exact."""
        return self.counterexample is not None and not self.doubt

    def to_latex(self) -> str:
        """The verdict, and each proof with its data. It needs only amsmath."""
        verdict = tables.escape_latex(" ".join(self._verdict().split()))
        parts = [f"\\par\\noindent {verdict[0].upper()}{verdict[1:]}.\n"]
        if self.counterexample is not None and not self.proofs:
            page, (X, y) = latex.Page(), self.counterexample
            columns = latex.data(decimals(X), [tables.escape_latex(label) for label in y])
            parts += [*page.table(columns), *page.long_numbers()]
        return "\n".join(parts + [proof.to_latex() for proof in self.proofs])

    def _verdict(self) -> str:
        if self.confirmed:
            return f"counterexample, confirmed with exact optima: {self.reason}"
        if self.counterexample is not None:
            return f"possible counterexample, not confirmed ({self.doubt}): {self.reason}"
        notes = [f"{self.skipped} more data sets did not apply"] * bool(self.skipped)
        notes += [f"{self.dismissed} failed until solved exactly"] * bool(self.dismissed)
        remark = f" ({'; '.join(notes)})" if notes else ""
        return f"no counterexample: none in {self.tries} tries{remark}"

    def __repr__(self) -> str:
        if self.counterexample is None:
            return self._verdict()
        rows = [
            {**{f"x{j}": value for j, value in enumerate(x, 1)}, "y": label}
            for x, label in zip(*self.counterexample, strict=True)
        ]
        caveat = [ROUNDED] * (self.confirmed and self.rounded)
        return "\n".join([self._verdict(), tables.to_text(rows), *map(repr, self.proofs), *caveat])


def falsify(
    conjecture: Callable[[Floats, Ints], Any],
    data: hypothesis.strategies.SearchStrategy[Data] | None = None,
    *,
    classes: Size | None = None,
    features: Size | None = None,
    tries: int = 200,
    seed: int = 0,
) -> Search:
    """Look for data on which `conjecture(X, y)` returns False or fails an `assert`, and shrink it.

    data: a strategy for `(X, y)`; by default `strategies.datasets(classes, features)`.
    A data set is skipped if the conjecture raises `NotSeparableError` or `NoOptimumError`, or fails
    a `hypothesis.assume`. Any other exception is a fault in the conjecture, and is raised.

    A failure may be a solver's error. So the conjecture then runs again, with each solve that
    `prove` takes replaced by its exact answer, rounded to doubles. If it holds, the search goes on.
    """
    sizes = {"classes": classes, "features": features}
    given: dict[str, Any] = {name: size for name, size in sizes.items() if size is not None}
    if data is not None and given:
        raise ValueError("give classes and features to the strategy, as in separable(classes=3)")
    failures: list[tuple[str, Replay]] = []
    tested = started = dismissed = 0

    def failure(X: Floats, y: Ints) -> str | None:
        try:
            answer = conjecture(X.copy(), y.copy())
        except AssertionError as error:
            return str(error).strip() or "an assertion fails"
        except (NotSeparableError, NoOptimumError, Shortfall, Vacuous):
            hypothesis.reject()
        return None if answer is None or np.all(answer) else ""

    def fails(example: Data) -> bool:
        nonlocal tested, started, dismissed
        started += 1
        if (reason := failure(*example)) is not None:
            with (replay := Replay()).running():
                reason = failure(*example)
            if reason is None and not replay.proofs:
                raise ValueError(TWO_ANSWERS)
            dismissed += reason is None
        tested += 1
        if reason is not None:
            failures[:] = [(reason, replay)]  # The smallest example is the last to be run.
        return reason is not None

    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count(tries, "tries"),
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        deadline=None,
        database=None,
    )
    try:
        found = hypothesis.find(
            datasets(**given) if data is None else data,
            fails,
            settings=settings,
            random=random.Random(seed),
        )
    except hypothesis.errors.NoSuchExample:
        return Search(None, "", tested, started - tested, dismissed)
    except hypothesis.errors.Unsatisfiable:
        raise ValueError(
            f"the conjecture applied to none of {started} data sets; pass a strategy that suits "
            "it, such as mcopt.theory.strategies.separable()"
        ) from None
    except hypothesis.errors.Flaky:
        raise ValueError(TWO_ANSWERS) from None
    ((reason, replay),) = failures
    doubts = replay.doubts or ["it made no solve that could be proved"] * (not replay.proofs)
    reason = reason or ("the conjecture returned False" if doubts else "the conjecture is false")
    counts, doubt = (tested, started - tested, dismissed), "; ".join(dict.fromkeys(doubts))
    return Search(found, reason, *counts, replay.proofs, doubt, replay.rounded)


def equivalent(
    first: Builder,
    second: Builder,
    map: Callable[[Floats], Floats] = lambda coef: coef,
    *,
    optimum: Callable[[float], float] | None = None,
    **search: Any,
) -> Search:
    """Look for data on which `map` does not take the first problem's weights to the second's.

    first, second: functions from `(X, y)` to a problem. Other options are those of `falsify`.
    optimum: a monotone map from the first optimum to the second, if they should match too.
    A difference counts only if it exceeds what the certified gaps allow, or if just one of two
    hard margins can be met. Intercepts need not be unique, and are not compared.
    """

    def conjecture(X: Floats, y: Ints) -> None:
        problems = first(X.copy(), y.copy()), second(X, y)
        source, image = (_solution_if_any(problem) for problem in problems)
        if source is None and image is None:
            raise Vacuous("neither problem has an optimum")
        if source is None or image is None:
            raise AssertionError(f"only the {'second' if image else 'first'} problem is feasible")
        mapped = problems[1].point(map(source.coef.copy()))[0]
        if math.isfinite(source.radius + image.radius):
            reach = _reach(map, source.coef, _radius(problems[0], source))
            distance = float(np.linalg.norm(mapped - image.coef))
            _at_most(distance, reach + _radius(problems[1], image), "the weights differ by")
        else:  # The optimal weights may not be unique, so ask whether these are among them.
            shortfall = _best_near(problems[1], mapped) - image.primal
            allowed = 10 * ENOUGH * max(abs(image.primal), 1.0)
            _at_most(shortfall, allowed, "the mapped weights miss the second optimum by")
        if optimum is not None:
            value = optimum(source.primal)
            allowed = abs(optimum(source.primal - _excess(source)) - value) + _excess(image)
            _at_most(abs(value - image.primal), allowed, "the optima differ by")

    return falsify(conjecture, **search)


def _at_most(value: float, allowed: float, what: str) -> None:
    if not value <= allowed:
        raise AssertionError(f"{what} {value:.3g}, and the gaps allow {allowed:.1e}")


def _solution_if_any(problem: Problem) -> Solution | None:
    try:
        return solved(problem)
    except (NotSeparableError, NoOptimumError):
        return None


def _excess(solution: Solution) -> float:
    unverified = solution.status == "unverified"
    return ENOUGH * max(abs(solution.primal), 1.0) if unverified else excess(solution)


def _radius(problem: Problem, solution: Solution) -> float:
    return radius(solution, problem.penalty.l2)


def _reach(map: Callable[[Floats], Floats], coef: Floats, distance: float) -> float:
    """How far `map(coef)` can move if `coef` moves by `distance`; a bound if `map` is affine."""
    steps = distance * np.eye(coef.size).reshape(-1, *coef.shape)
    moves = [np.ravel(map(coef + step) - map(coef.copy())) for step in (*steps, *-steps)]
    return float(np.linalg.norm(moves, 2))


def _best_near(problem: Problem, coef: Floats) -> float:
    """The least objective over all intercepts and the weights within solver error of `coef`."""
    stated = problem.to_cvxpy("slack")
    near = cp.abs(stated.var_dict["W"] - coef) <= 1e-4 * max(np.abs(coef).max(), 1.0)
    return float(cp.Problem(stated.objective, [*stated.constraints, near]).solve(cp.CLARABEL))
