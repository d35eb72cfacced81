"""Losses as values: `Hinge` is the form that every named hinge loss takes."""

from .problems.losses import NAMED, Hinge, Logistic, top_k

__all__ = ["NAMED", "Hinge", "Logistic", "top_k"]
