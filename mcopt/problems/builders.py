"""The problems that have names of their own. Each takes `Problem`'s options."""

from typing import Any

from .problem import Problem
from .ranking import RankingProblem
from .validation import one_of


def binary_svm(
    X: Any, y: Any, C: float | None = None, *, loss: str = "hinge", **options: Any
) -> Problem:
    """The two-class SVM, with loss "hinge" or "squared_hinge". `classes[1]` is positive."""
    return Problem(X, y, one_of(loss, "loss", ("hinge", "squared_hinge")), C=C, **options)


def multiclass_svm(X: Any, y: Any, C: float | None = None, **options: Any) -> Problem:
    """The multiclass SVM with one slack per example (Crammer and Singer); hard if C is infinite."""
    return Problem(X, y, "crammer_singer", C=C, **options)


def constraint_classification(X: Any, y: Any, C: float | None = None, **options: Any) -> Problem:
    """The SVM on Kesler's rows, with one slack per row at cost C: the Weston-Watkins loss."""
    return Problem(X, y, "weston_watkins", C=C, **options)


def label_ranking(X: Any, above: Any, C: float | None = None, **options: Any) -> Problem:
    """Constraint classification on preferences: `above[i, j, k]` means row i prefers j to k."""
    for option in ("class_weight", "cost"):
        if options.get(option) is not None:
            raise ValueError(f"{option} needs one label per row, which a ranking does not have")
    return RankingProblem(X, above, "weston_watkins", C=C, **options)
