"""What is minimised: problems, their three parts, and their statements."""

from ..proofs.witness import NotSeparableError
from .builders import binary_svm, constraint_classification, label_ranking, multiclass_svm
from .description import NoOptimumError
from .features import Features
from .kesler_rows import kesler
from .problem import Problem
from .structures.problem import structured

__all__ = [
    "Features",
    "NoOptimumError",
    "NotSeparableError",
    "Problem",
    "binary_svm",
    "constraint_classification",
    "kesler",
    "label_ranking",
    "multiclass_svm",
    "structured",
]
