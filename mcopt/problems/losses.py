"""The named losses, and the tables of contrasts that they stand for."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from ..arrays import Floats, Ints
from ..compiled.table import ABSENT, LOGISTIC, Table
from . import validation
from .contrasts import Contrasts
from .description import Description
from .validation import Targets, count, one_of


@dataclass(frozen=True)
class Hinge:
    """A loss of the hinge family. Every solver takes every one of them.

    With scores f and label y, each class k has a term `max(0, 1 - margin_k) ** power`.

    margin: "relative" is `f_y - f_k`; "absolute" is `f_y` for k = y and `-f_k` for the others;
        "binary" is `t f`, for two classes with one score and t = -1 or +1.
    classes: whose terms count: the example's "own", the "others" or "all".
    aggregate: "sum", "max", or a number k for the mean of the k largest terms.
    power: 1 or 2.
    sum_to_zero: subtract the mean score first. Relative margins are the same either way.
    """

    margin: Literal["relative", "absolute", "binary"] = "relative"
    classes: Literal["own", "others", "all"] = "others"
    aggregate: Literal["sum", "max"] | int = "sum"
    power: Literal[1, 2] = 1
    sum_to_zero: bool = False
    name: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        one_of(self.margin, "margin", ("relative", "absolute", "binary"))
        one_of(self.classes, "classes", ("own", "others", "all"))
        one_of(count(self.power, "power"), "power", (1, 2))
        if self.aggregate not in ("sum", "max"):
            count(self.aggregate, "aggregate, unless it is 'sum' or 'max',")
        if self.margin != "absolute" and self.classes != "others":
            raise ValueError(
                f"a {self.margin} margin compares the label with the other classes; "
                f"classes={self.classes!r} needs margin='absolute'"
            )
        if self.margin == "binary" and self.sum_to_zero:
            raise ValueError("a binary loss has one score, so sum_to_zero does not apply")

    def risk(self, problem: Description) -> Contrasts:
        """This loss on the problem's rows."""
        line, plus, minus, target = self._lines(problem)
        width, live = target.shape[1], int(np.count_nonzero(target[0] > ABSENT))
        k = 1 if isinstance(self.aggregate, str) else int(self.aggregate)  # of a top-k mean
        if k > max(live, 1):
            raise ValueError(f"top-{k} needs that many terms; a row has {live}")
        # A hard margin allows no violation, however they would be added up.
        top = width if self.aggregate == "sum" or k >= live or problem.hard else k
        table = Table(
            line=line.astype(np.uint32),
            plus=plus,
            minus=minus,
            target=target,
            cap=problem.C * problem.weights / k,
            top=top,
            power=1 if problem.hard else int(self.power),
            centred=bool(self.sum_to_zero and self.margin == "absolute"),
            aligned=self.margin != "binary" and problem.labels.ndim == 1,
        )
        return Contrasts(table, problem, k, one_slack=self.aggregate == "max" or width == 1)

    def _lines(self, problem: Description) -> tuple[Ints, Ints, Ints, Floats]:
        """A line for each label. Column k is the contrast that concerns class k."""
        K = len(problem.classes)
        target = np.ones((K, K)) if problem.cost is None else problem.cost + np.eye(K)
        if self.margin == "binary":
            plus, minus = np.array([[[1], [0]], [[0], [1]]], np.uint32)
            return problem.labels, plus, minus, np.array([[target[0, 1]], [target[1, 0]]])
        minus, own = np.empty((K, K), np.uint32), slice(None, None, K + 1)  # the diagonal
        minus[:] = np.arange(K)
        if self.margin == "relative":
            plus = minus.T.copy()
        else:
            plus = np.full_like(minus, K)
            plus.flat[own], minus.flat[own] = minus.flat[own], K
        if self.classes == "others":
            target.flat[own] = ABSENT
        elif self.classes == "own":
            target[plus == K] = ABSENT
        return problem.labels, plus, minus, target


@dataclass(frozen=True)
class Ranking(Hinge):
    """The sum of `max(0, 1 - (f_j - f_k))` over a row's preferences for a label j above a label k.

    A row's label is then a K x K array of booleans, `above[j, k]`. Column c of its multipliers and
    slacks belongs to its c-th preference, in the order of `np.nonzero(above)`.
    """

    def read(self, y: Any, weights: Floats) -> Targets:
        """Check the preferences."""
        return validation.read_preferences(y, weights)

    def _lines(self, problem: Description) -> tuple[Ints, Ints, Ints, Floats]:
        """A line for each distinct set of preferences."""
        above, K = problem.labels, len(problem.classes)
        packed = np.packbits(above.reshape(len(above), -1), axis=1)
        _, first, line = np.unique(packed, axis=0, return_index=True, return_inverse=True)
        sizes = above[first].sum(axis=(1, 2))
        live = np.arange(sizes.max()) < sizes[:, None]
        plus, minus = np.full((2, *live.shape), K, np.uint32)
        _, plus[live], minus[live] = np.nonzero(above[first])
        return line.ravel(), plus, minus, np.where(live, 1.0, ABSENT)


@dataclass(frozen=True)
class Logistic:
    """`log sum_k exp f_k - f_y`, or `log(1 + exp(-t f))` when `margin` is "binary".

    With a cost matrix, `cost[y, k]` is added inside each exponential.
    """

    margin: Literal["relative", "binary"] = "relative"
    name: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        one_of(self.margin, "margin", ("relative", "binary"))

    def risk(self, problem: Description) -> Contrasts:
        """This loss on the problem's rows: the hinge's contrasts, with default targets of 0."""
        table = Hinge(self.margin, aggregate="max").risk(problem).table
        target = np.minimum(table.target, 0.0) if problem.cost is None else table.target
        table = table._replace(target=target, top=1, power=LOGISTIC)
        return Contrasts(table, problem, 1, one_slack=True)


def top_k(k: int) -> Hinge:
    """The mean of the k largest `max(0, 1 + f_j - f_y)` over the other classes j."""
    return Hinge(aggregate=count(k, "k"), name=f"top_{k}")


_NAMED: list[Hinge | Logistic] = [
    Hinge("binary", name="hinge"),
    Hinge("binary", power=2, name="squared_hinge"),
    Logistic("binary", name="binary_logistic"),
    Hinge("relative", "others", "max", name="crammer_singer"),
    Hinge("relative", "others", "sum", name="weston_watkins"),
    Hinge("relative", "others", "sum", power=2, name="squared_weston_watkins"),
    Hinge("absolute", "all", "sum", name="one_vs_all"),
    Hinge("absolute", "others", "sum", sum_to_zero=True, name="lee_lin_wahba"),
    Hinge("absolute", "own", "sum", sum_to_zero=True, name="mmr"),
    Hinge("absolute", "all", "sum", sum_to_zero=True, name="ats"),
    Hinge("absolute", "others", "max", sum_to_zero=True, name="amo"),
    Hinge("absolute", "all", "max", sum_to_zero=True, name="atm"),
    Logistic(name="logistic"),
]
NAMED = {loss.name: loss for loss in _NAMED}
