"""The three parts of every problem, `minimise penalty(W) + risk(map(W) + b)`.

These are the least that a part must give. One that gives more (`matrix`, `table`, `prox`, ...) can
be taken by the solvers that need more.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from ..arrays import Floats, Ints
from .rounding import Enclosure


def has(part: Any, ability: str) -> bool:
    """Whether a part has an ability. A property is not evaluated, since that may be dear."""
    return hasattr(type(part), ability) or hasattr(part, ability)


class Map(Protocol):
    """The linear map from K x d weights to n x K scores: a matrix X, held in any way.

    `norms` are upper bounds on the Euclidean norms of X's rows. The products must be as accurate
    as plain sums over rows of that size, with `width` terms in a row.
    """

    shape: tuple[int, int]
    width: int
    norms: Floats
    is_sparse: bool = False

    @cached_property
    def stored(self) -> int:
        """About how many values it holds, for estimates of cost."""
        return self.shape[0] * self.width

    def apply(self, W: Floats) -> Floats:
        """`X W'`, as a new array."""

    def adjoint(self, pull: Floats) -> Floats:
        """`pull' X`."""

    def take(self, rows: Ints) -> "Map":
        """The map of some rows."""


class Hidden(NamedTuple):
    """An unknown n x K matrix D with `D' basis = 0`, whose entries' sizes sum to at most `size`."""

    basis: Floats
    size: float


class Minorant(NamedTuple):
    """A plane below the risk: for all scores S and `least <= t <= most`,

        risk(S) >= t (offset - <P, S>) + (1 - t) floor

    Row i of P is within `error[i]` of `pull[i] + low[i]` in the 1-norm, and `mass[i]` bounds the
    1-norm of `pull[i]`. With no floor, only t = 1 counts. With `low` digits, P may also have a
    `hidden` part.
    """

    offset: float
    pull: Floats
    mass: Floats
    error: Floats
    floor: float = -math.inf
    most: float = 1.0
    low: Floats | None = None  # the digits that `pull` cannot hold
    least: float = 0.0
    hidden: Hidden | None = None


class Rebalancing(NamedTuple):
    """The most that exact balance can change a plane.

    Its pull loses a share `shrunk`, and moves by `moved` in the sum of its rows' 1-norms. Its
    offset is `lowered`.
    """

    moved: float = math.inf
    lowered: float = math.inf
    shrunk: float = 0.0


class Risk(Protocol):
    """The loss term, `C sum_i u_i L(s_i, y_i)`, as a function of the n x K scores."""

    floor: float = -math.inf  # a lower bound that needs no multipliers
    resolution: float = 0.0  # the rounding of its value at scores of zero

    def seeing(self, W: Floats) -> "Risk":
        """The risk at these weights, if it depends on them by more than the scores."""
        return self

    def losses(self, scores: Floats) -> Floats:
        """Each row's loss, unweighted."""

    def slopes(self, scores: Floats, rows: Ints | None = None) -> Floats:
        """A subgradient of each row's unweighted loss. `scores` are those of `rows`, if given."""

    def upper(self, scores: Enclosure) -> float:
        """A number above the risk of all the enclosed scores. The error is n x 1 or n x K."""

    def minorant(self, multipliers: Any, precise: bool = False) -> Minorant | None:
        """The plane that repaired multipliers give, with its `low` digits if `precise`."""
        return None

    def repair(self, multipliers: Any, balanced: bool) -> Any:
        """A solver's multipliers in the risk's own form, as near to feasible as it can make them.

        If `balanced`, their pull on each class should sum to zero. The proofs do not rely on this.
        """
        return multipliers

    def rebalancing(self, net: float, offset: float) -> Rebalancing:
        """What exact balance would cost a plane whose net pull is at most `net` in the 1-norm."""
        return Rebalancing()

    def slacks(self, scores: Floats) -> Floats:
        """The optimal slack variables, with a row per example."""
        return self.losses(scores)

    def reported(self, multipliers: Any) -> Floats:
        """Repaired multipliers as a new array with a row per example, for a `Solution`."""
        return multipliers.copy()  # type: ignore[no-any-return]


class Penalty(Protocol):
    """A convex function of the weights.

    To have a lower bound it must also give `conjugate(V, t)`: a number above the conjugate at `t U`
    for every U within `V.error` of `V.value`. That is a Frobenius distance, or else a Euclidean one
    for each column. It may suggest the best t, as `scale(V, gain)`.
    """

    l2: float = 0.0  # its strong convexity
    non_negative: bool = False

    def value(self, W: Floats) -> float:
        """The penalty at `W`."""

    def subgradient(self, W: Floats) -> Floats:
        """A subgradient at `W`."""

    def upper(self, W: Floats) -> float:
        """A number above the penalty at `W`."""


class Objective(Protocol):
    """The three parts together."""

    @property
    def features(self) -> Any:
        """The `Map`."""

    @property
    def risk(self) -> Any:
        """The `Risk`."""

    @property
    def penalty(self) -> Any:
        """The `Penalty`."""

    @property
    def intercept(self) -> str:
        """Whether b is "free", "none" or "penalized"."""

    def inside_penalty(self, W: Floats, b: Floats) -> Floats:
        """What the penalty applies to: W, with b as a last column if it is penalised."""
