"""How `prove` reads a number, and the sizes that it takes."""

from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

# The fractions' digits grow with the weights, and the work as about their fourth power.
MAX_WEIGHTS = 600  # scores x (features + 1)
MAX_MULTIPLIERS = 10_000  # rows x terms in a row, and side constraints
MAX_ENTRIES = 1_000_000  # the product of the two


class Unprovable(ValueError):
    """`prove` does not take this problem, for the reason given."""


def decimals(values: Any) -> Any:
    """A number, or an array as nested lists, each as the shortest decimal that gives its double."""
    values = np.asarray(values.toarray() if sparse.issparse(values) else values, float)
    distinct, places = np.unique(values, return_inverse=True)
    exact = np.array([Fraction(repr(value)) for value in distinct.tolist()], object)
    return exact[places.ravel()].reshape(values.shape).tolist()


def require_small(weights: int, multipliers: int, entries: int = 0) -> None:
    """Refuse a problem that is too large. `entries` are those of its side constraints' parts."""
    for what, size, limit in (
        ("weights", weights, MAX_WEIGHTS),
        ("multipliers", multipliers, MAX_MULTIPLIERS),
        ("weights x multipliers", weights * multipliers, MAX_ENTRIES),
        ("entries in the expressions of its side constraints", entries, MAX_ENTRIES),
    ):
        if size > limit:
            raise Unprovable(
                f"this problem is too large to prove: it has {size:,} {what}, and the limit is "
                f"{limit:,}. `solve` gives rigorous bounds at any size"
            )
