"""What is minimised: losses, penalties, problems, their statements and their certificates."""

from .builders import binary_svm, constraint_classification, label_ranking, multiclass_svm
from .features import Features
from .kesler_rows import kesler
from .problem import Problem
from .separation import NotSeparableError

__all__ = [
    "Features",
    "NotSeparableError",
    "Problem",
    "binary_svm",
    "constraint_classification",
    "kesler",
    "label_ranking",
    "multiclass_svm",
]
