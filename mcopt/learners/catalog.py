"""The learners that commands know by name. Importing this does not import scikit-learn."""

import importlib
import inspect
import math
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Learner:
    """An estimator class, by name, and the options that this learner fixes."""

    estimator: str
    summary: str
    fixed: dict[str, Any] = field(default_factory=dict)


_HARD = {"C": math.inf, "lam": None}

LEARNERS = {
    "multiclass_svm": Learner("MulticlassSVM", "one slack per example (Crammer-Singer)"),
    "hard_multiclass_svm": Learner("MulticlassSVM", "the multiclass SVM with no slack", _HARD),
    "binary_svm": Learner("BinarySVM", "the SVM for two classes"),
    "hard_binary_svm": Learner("BinarySVM", "the SVM for two classes with no slack", _HARD),
    "constraint_classification": Learner("ConstraintClassifier", "one slack per Kesler row"),
    "weston_watkins": Learner(
        "LinearClassifier", "constraint classification, by its loss", {"loss": "weston_watkins"}
    ),
    "logistic": Learner("LinearClassifier", "softmax regression", {"loss": "logistic"}),
    "linear": Learner("LinearClassifier", "any loss and penalty"),
    "perceptron": Learner("Perceptron", "Kesler's update on each mistake", {"average": False}),
    "averaged_perceptron": Learner("Perceptron", "its mean weights", {"average": True}),
    "one_vs_all": Learner("OneVsAll", "a binary SVM for each class"),
    "all_vs_all": Learner("AllVsAll", "a binary SVM for each pair of classes"),
    "output_codes": Learner("OutputCodes", "a binary SVM for each column of a code"),
}


def learner_options(name: str) -> set[str]:
    """Return the options that `make_learner` takes for this learner."""
    return set(inspect.signature(_estimator_class(name)).parameters) - set(LEARNERS[name].fixed)


def make_learner(name: str, **options: Any) -> Any:
    """Return the unfitted estimator with this name, refusing any option that it would ignore."""
    if extra := sorted(set(options) - learner_options(name)):
        raise ValueError(f"the learner {name} does not take {' or '.join(extra)}")
    return _estimator_class(name)(**LEARNERS[name].fixed, **options)


def _estimator_class(name: str) -> Any:
    if name not in LEARNERS:
        raise ValueError(f"unknown learner {name!r}; choose from {', '.join(LEARNERS)}")
    return getattr(importlib.import_module(__package__), LEARNERS[name].estimator)
