"""What a solver is: a frozen set of options, and a generator of steps for the driver to judge."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..arrays import Floats
from ..problems import Problem
from ..proofs.parts import has

log = logging.getLogger("mcopt")

DEFAULT_TOL = 1e-6


class Iterate(NamedTuple):
    """A point in the user's units, and any multipliers, for the problem's rows."""

    coef: Floats
    intercept: Floats
    multipliers: Any = None


class Priced(NamedTuple):
    """Multipliers under linear side constraints: the risk's, and a price for each of their rows."""

    own: Any
    prices: Floats


class Step(NamedTuple):
    """A solver's report after a bounded amount of work.

    A certificate costs a few passes over the data, so the iterate is only made on request: before
    the solver resumes, or after it ends.
    """

    iterations: int  # so far; what `max_iter` limits
    passes: float  # so far; work, in passes over the data
    iterate: Callable[[], Iterate]
    due: bool = True  # whether the solver thinks a certificate is worth its cost now
    converged: bool = False  # whether by its own estimate the gap is met, or can fall no further
    polishing: bool = False  # whether it wants to go on even if the gap is met
    solver: str = ""  # who took the step, if the solver delegates
    assumed: bool = False  # whether `passes` is only the number of steps, for want of a count
    estimate: float = 0.0  # its own of the relative gap, for the progress line; 0 if it has none


class Run(NamedTuple):
    """What the driver tells a solver. The driver itself enforces the limits."""

    tol: float
    max_iter: int
    seconds_left: Callable[[], float]
    rng: np.random.Generator
    start: Iterate | None
    watched: bool  # whether a callback wants to see the steps one by one


class Need(NamedTuple):
    """An ability that a solver needs of a part of the problem, and what to call a part without."""

    part: str  # "features", "risk" or "penalty"
    ability: str
    lacking: str


ROWS = Need("features", "matrix", "a map that does not give its rows")
TABLE = Need("risk", "table", "a custom loss")
NORM_AND_SQUARE = Need("penalty", "project", "a custom penalty, or none")


@dataclass(frozen=True)
class Solver(ABC):
    """The base of every solver's settings."""

    needs: ClassVar[tuple[Need, ...]] = ()
    takes_constraints: ClassVar[bool] = False

    @property
    def name(self) -> str:
        """What a solution's `solver` field says."""
        return type(self).__name__.lower()

    @property
    def is_builtin(self) -> bool:
        """Whether it shares its loops among the cores itself. Any other gets BLAS's threads."""
        return type(self).__module__.startswith("mcopt.")

    def default_tol(self, problem: Problem) -> float:
        """The gap to reach if the user names none."""
        return DEFAULT_TOL

    def default_max_iter(self, problem: Problem) -> int:
        """Where to give up if the user sets no limit."""
        return 100_000

    def refusal(self, problem: Problem) -> str | None:
        """What this solver cannot take ("a custom loss"), if the problem has any such part."""
        for part, ability, lacking in self.needs:
            if not has(owner := getattr(problem, part), ability):
                return str(getattr(owner, "called", lacking))
        refused = problem.constraints is not None and not self.takes_constraints
        return "side constraints" if refused else None

    def choose(self, problem: Problem) -> "Solver":
        """The solver that will do the work."""
        return self

    @abstractmethod
    def steps(self, problem: Problem, run: Run) -> Iterator[Step]:
        """Work towards the optimum, reporting often. End when no more progress is possible."""


def trace(method: str, iterations: int, **values: Any) -> None:
    """Log a step at debug level, so that a stall can be diagnosed."""
    if log.isEnabledFor(logging.DEBUG):
        shown = (
            f"{name.replace('_', ' ')} {value:{'.3g' if isinstance(value, float) else ''}}"
            for name, value in values.items()
        )
        log.debug("%s %d: %s", method, iterations, ", ".join(shown))


class Spacing:
    """Picks checkpoints whose distance grows with the work done, to bound their share of it."""

    def __init__(self, growth: float, first: int = 1) -> None:
        self.growth, self.next = growth, first

    def due(self, iterations: int) -> bool:
        """Whether to make a checkpoint now."""
        if iterations < self.next:
            return False
        self.next = max(iterations + 1, int(iterations * self.growth))
        return True
