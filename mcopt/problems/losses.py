"""The named losses, and the form that they share."""

from dataclasses import dataclass, field
from typing import Literal

from .validation import count, one_of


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


@dataclass(frozen=True)
class Logistic:
    """`log sum_k exp f_k - f_y`, or `log(1 + exp(-t f))` when `margin` is "binary"."""

    margin: Literal["relative", "binary"] = "relative"
    name: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        one_of(self.margin, "margin", ("relative", "binary"))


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
