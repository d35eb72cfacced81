"""Solve a problem exactly and fast, and judge whether the answers agree."""

from .report import Report, Row, Section
from .running import check

__all__ = ["Report", "Row", "Section", "check"]
