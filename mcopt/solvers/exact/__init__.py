"""The exact solver: a problem's textbook statement, solved through cvxpy."""

from .solver import Exact

__all__ = ["Exact"]
