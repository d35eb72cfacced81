"""Penalties as values: `Penalty` is the form that every named penalty takes."""

from .problems.penalties import NAMED, Penalty, elastic_net

__all__ = ["NAMED", "Penalty", "elastic_net"]
