"""The learners that commands know by name. Importing this does not import scikit-learn."""

import contextlib
import functools
import importlib
import inspect
import math
from dataclasses import dataclass, field, replace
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
    """Return the unfitted estimator with this name, refusing any option that it would ignore.

    A named `loss` or `penalty` may come with parameters, as in "elastic_net:l1=0.5,l2=2".
    """
    if extra := sorted(set(options) - learner_options(name)):
        raise ValueError(f"the learner {name} does not take {' or '.join(extra)}")
    for kind in ("loss", "penalty"):
        if isinstance(options.get(kind), str):
            options[kind] = _with_parameters(options[kind], kind)
    return _estimator_class(name)(**LEARNERS[name].fixed, **options)


def _with_parameters(text: str, kind: str) -> Any:
    """Return the loss or penalty that `NAME:KEY=VALUE,...` stands for. A plain name stays one."""
    from ..problems import losses, penalties, validation

    named: dict[str, Any] = dict(losses.NAMED if kind == "loss" else penalties.NAMED)
    family: Any = losses.top_k if kind == "loss" else penalties.elastic_net
    name, colon, rest = text.partition(":")
    if not colon and name != family.__name__:
        return text
    if validation.one_of(name, kind, [*named, family.__name__]) in named:
        make, takes = functools.partial(replace, named[name]), vars(named[name])
        fixed = {"name": ""} if "name" in takes else {}  # It is no longer the loss of that name.
    else:
        make, takes, fixed = family, inspect.signature(family).parameters, {}
    pairs = [item.partition("=") for item in rest.split(",") if item.strip()]
    given = {key.strip(): _value(value.strip()) for key, _, value in pairs}
    keys = [key for key in takes if key != "name"]
    if set(given) - set(keys) or "" in given.values() or (name == "top_k" and not given):
        form = ",".join(f"{key}=VALUE" for key in keys)
        raise ValueError(f"the {kind} {name} takes its parameters as {name}:{form}, not {text!r}")
    return make(**given, **fixed)


def _value(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _estimator_class(name: str) -> Any:
    if name not in LEARNERS:
        raise ValueError(f"unknown learner {name!r}; choose from {', '.join(LEARNERS)}")
    return getattr(importlib.import_module(__package__), LEARNERS[name].estimator)
