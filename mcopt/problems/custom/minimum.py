"""A function of its inputs that is a minimum over other variables: any part, in its cone form."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ...arrays import Floats, Ints
from ...conic import programs
from ...conic.method import Point, minimised
from ...proofs import cones
from .forms import ConeForm
from .stated import Stated

LENIENCE = 1e-7  # by how much, relative to its terms, `objective` lets a point miss a constraint
# Tightened, so that the point is provably inside. But the inputs may be on the edge of the domain.
ROOMS = -cones.ROUNDING / 4, cones.ROUNDING / 2, LENIENCE / 2


class Completion(NamedTuple):
    """A solver's values for a part's other variables, and its multipliers.

    The variables are `held` there, or else only start from there.
    """

    v: Floats
    y: Floats
    held: bool = True


class Minimum:
    """The least `weights . value` of a statement, over its own variables and its atoms'.

    Evaluating it takes a solve, unless it is `knowing` where those variables should be.
    """

    def __init__(self, stated: Stated, weights: Floats | None = None) -> None:
        self.stated, self.weights = stated, weights
        self.known: Completion | None = None
        self._solved: tuple[Floats, Point] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stated, self.weights)

    def restated(self) -> tuple[Any, list[Any], list[Any]]:
        """The value and constraints to make the form of, and variables that many rows share."""
        return self.stated.value, self.stated.constraints, []

    @cached_property
    def _form(self) -> tuple[ConeForm, Ints]:
        value, constraints, shared = self.restated()
        objective = value if self.weights is None else self.weights @ value
        form = ConeForm(objective, constraints, self.stated.inputs)
        return form, form.places(shared)

    @property
    def form(self) -> ConeForm:
        """Its cone form."""
        return self._form[0]

    @property
    def shared(self) -> Ints:
        """The places in it of the variables that many rows share."""
        return self._form[1]

    def knowing(self, own: Completion) -> Self:
        """This function, given where its other variables are. Holding them can only raise it."""
        held = object.__new__(type(self))
        vars(held).update(vars(self), known=own)
        return held

    def _solution(self, x: Floats) -> Point:
        solved = self._solved
        if solved is None or not np.array_equal(solved[0], x):
            program, start = self.form.program, self.known[:2] if self.known else None
            for room in ROOMS:
                point, start = minimised(programs.with_fixed(program, x, room), start=start), None
                allowed = 2 * max(room, 0.0) * np.abs(x).max()
                if cones.is_feasible(program, np.concatenate([x, point.v]), allowed):
                    break
            self._solved = solved = x, point
        return solved[1]

    def _completed(self, inputs: Sequence[Floats]) -> tuple[Floats, Floats]:
        """All its variables, and its multipliers."""
        x = flat(inputs)
        point = self.known if self.known and self.known.held else self._solution(x)
        return np.concatenate([x, point.v]), point.y

    def evaluate(self, *inputs: Floats, tolerance: float = LENIENCE) -> tuple[Floats, list[Any]]:
        """As `Stated.evaluate`, at the best values of its own variables."""
        own = self.form.read(self._completed(inputs)[0]).primal_vars if self.stated.own else {}
        return self.stated.evaluate(inputs, own, tolerance)

    def upper(self, *inputs: Floats, error: Floats | None = None) -> float:
        """A number above the function, if its first input is known to within `error`."""
        v, y = self._completed(inputs)
        radius = np.zeros(self.form.n_inputs)
        radius[: inputs[0].size] = 0.0 if error is None else (error + 0 * inputs[0]).ravel()
        return cones.upper_bound(self.form.program, v, y, radius)

    def slopes(self, *inputs: Floats) -> list[Floats]:
        """A subgradient in each input: the Lagrangian's, at the inner solution."""
        x, (P, c, _, A, *_) = flat(inputs), self.form.program
        v = np.concatenate([x, (point := self._solution(x)).v])
        if not cones.is_feasible(self.form.program, v, LENIENCE * np.abs(x).max()):
            raise ValueError("there is no subgradient here, since the point is outside the domain")
        parts = np.split(P @ v + c + point.y @ A, np.cumsum([part.size for part in inputs]))
        return [part.reshape(given.shape) for part, given in zip(parts, inputs, strict=False)]


def flat(arrays: Sequence[Floats]) -> Floats:
    """The entries of them all, row by row."""
    return np.concatenate([np.ravel(array) for array in arrays])
