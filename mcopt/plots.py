"""Plots. Each draws on `ax`, or on a new figure, and returns the axes.

Classes and solvers differ in marker as well as colour, so that they survive grey print.
"""

from .experiments.plots.classifiers import class_scores, code_matrix, margins
from .experiments.plots.regions import decision_regions
from .experiments.plots.solvers import convergence, path, performance_profile
from .experiments.plots.style import COLOURS, save, style

__all__ = [
    "COLOURS",
    "class_scores",
    "code_matrix",
    "convergence",
    "decision_regions",
    "margins",
    "path",
    "performance_profile",
    "save",
    "style",
]
