"""Problems that a claim states in cvxpy, where no certificate of ours applies."""

from typing import Any

from ..accuracy import Vacuous, run_clarabel

ACCURACY = 1e-7  # of such an optimum, relatively: 1,000 times what Clarabel is asked for
BASIS = "the certified gap, and 1e-7 for Clarabel"


def optimum(stated: Any) -> float:
    """Solve a `cvxpy.Problem`, which then holds its variables' values."""
    if (status := run_clarabel(stated, ACCURACY / 1000)) != "optimal":
        raise Vacuous(f"Clarabel ended as {status}; scaled features may help")
    return float(stated.value)


def error(value: float) -> float:
    """How far such an optimum may be off. Clarabel's tolerances are absolute below 1."""
    return ACCURACY * max(abs(value), 1.0)
