"""A predictor with its preprocessing: what a model file holds."""

import contextlib
import difflib
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import frames
from ...models import PREDICTORS, KernelFeatures, RankPredictor
from ...models.base import Array, as_matrix, in_blocks, log_softmax
from ...models.structured import OwnPredictor, StructuredPredictor
from ..data.dataset import Column, Schema
from ..data.scaling import Scaling

Step = Scaling | KernelFeatures
PARTS: dict[str, type] = {"scaling": Scaling, **PREDICTORS}

# scikit-learn's scalers, each as a centre and a spread. None means no shift, or no scaling.
_SCALERS: dict[str, Callable[[Any], tuple[Any, Any]]] = {
    "StandardScaler": lambda scaler: (scaler.mean_ if scaler.with_mean else None, scaler.scale_),
    "RobustScaler": lambda scaler: (scaler.center_, scaler.scale_),
    "MinMaxScaler": lambda scaler: (-scaler.min_ / scaler.scale_, 1 / scaler.scale_),
    "MaxAbsScaler": lambda scaler: (None, scaler.scale_),
}


@dataclass(frozen=True, eq=False)
class Model:
    """A model that predicts with NumPy and SciPy alone.

    Its methods take features as `read_data(path, schema=model.schema)` gives them, before any
    scaling, or a data frame, whose columns match by name.
    """

    schema: Schema
    steps: tuple[Step, ...]
    predictor: Any
    spelling: dict[int, str] = field(default_factory=dict)
    """How the training file spelt each integer label."""
    temperature: float | None = None
    """What divides the predictor's scores to give logits, if it was calibrated."""

    def __post_init__(self) -> None:
        if self.temperature is not None and not 0 < self.temperature < np.inf:
            raise ValueError(f"the temperature {self.temperature} is not a positive number")
        width = self.schema.features
        for part in (*self.steps, self.predictor):
            if part.n_features != width:
                raise ValueError(f"a step takes {part.n_features} features, but is given {width}")
            width = part.projection.shape[1] if isinstance(part, KernelFeatures) else width

    @classmethod
    def of(cls, estimator: Any) -> "Model":
        """Extract the model of a fitted classifier of ours, or of a pipeline that ends in one."""
        if isinstance(estimator, Model):
            return estimator
        stages, temperature = _stages(estimator)
        *steps, predictor = map(_plain_part, stages)
        if not all(isinstance(step, Step) for step in steps):
            raise ValueError("only scalers and KernelMap can come before the classifier")
        if isinstance(predictor, Step):
            raise ValueError(f"cannot save {type(estimator).__name__}: it is not a classifier")
        width = [*steps, predictor][0].n_features
        names = tuple(map(str, getattr(stages[0], "feature_names_in_", ())))
        columns = tuple(map(Column, range(len(names))))
        labels = len(predictor.intercept) if isinstance(predictor, RankPredictor) else None
        schema = Schema(width, columns=columns, names=names, label_count=labels)
        return cls(schema, tuple(steps), predictor, temperature=temperature)

    @property
    def classes_(self) -> Array:
        """The labels, in the order of the scores."""
        return np.asarray(self.predictor.classes)

    def predict(self, X: Any) -> Array:
        """Return the label of each row."""
        return self._apply(self.predictor.predict, X)

    def decision_function(self, X: Any) -> Array:
        """Return the n x K class scores or, for two classes, the second's lead over the first."""
        scores = self._apply(self.predictor.decision_function, X)
        return scores / self.temperature if self.temperature else scores

    def predict_proba(self, X: Any) -> Array:
        """Return the n x K class probabilities of a calibrated or a logistic model."""
        if self.temperature:
            return np.asarray(np.exp(log_softmax(self.decision_function(X))))
        if not getattr(self.predictor, "logistic", False):
            raise ValueError(
                "this model gives no probabilities: train it with a logistic loss, or with "
                "mcopt.Calibrated or --calibrate"
            )
        return self._apply(self.predictor.predict_proba, X)

    def score(self, X: Any, y: Any) -> float:
        """Return the share of rows that get their label."""
        if isinstance(self.predictor, StructuredPredictor):
            return self.predictor.score(X, y)
        predicted, y = self.predict(X), frames.as_labels(y)
        if np.shape(y) != predicted.shape:
            raise ValueError(f"y has shape {np.shape(y)}, but the predictions {predicted.shape}")
        y, classes = np.asarray(y), self.classes_.tolist()
        if y.ndim == 1 and y.size and set(classes).isdisjoint(labels := y.tolist()):
            warnings.warn(no_label_matches(labels, classes), stacklevel=2)
        return float(np.mean(predicted == y))

    def _apply(self, method: Callable[[Any], Array], X: Any) -> Array:
        if (frame := frames.frame_of(X)) is not None:
            X = self._features(frame)
        if not self.steps:
            return method(X)

        def through_steps(block: Any) -> Array:
            for step in self.steps:
                block = step.transform(block)
            return method(block)

        # Scaling may fill in the zeros of sparse rows, so take a few at a time.
        return in_blocks(through_steps, as_matrix(X, self.schema.features), self.schema.features)

    def _features(self, frame: Any) -> Any:
        """Return a frame's features: by name and encoded as in training, if both have names."""
        schema, given = self.schema, frame.columns
        if not any(schema.names) or not any(isinstance(name, str) for name in given):
            return frames.as_numbers(frame, "X")
        names = [schema.names[column.position] for column in schema.columns]
        if set(given).issuperset(names) and not any(c.categories for c in schema.columns):
            with contextlib.suppress(ValueError):  # Words and gaps need the reader.
                values = frames.as_numbers(frame if given == names else frame[names], "X")
                return as_matrix(values, schema.features)
        from ..data.typed import frame_features  # Numbers need no Arrow.

        return frame_features(frame, schema)


def no_label_matches(labels: list[Any], classes: list[Any]) -> str:
    """Say that no label is among the classes, with one label and the class most like it."""
    spelt = {str(one): one for one in classes}
    (nearest,) = difflib.get_close_matches(str(labels[0]), spelt, n=1, cutoff=0)
    return (
        f"none of these labels is one of the model's: the data has {labels[0]!r} where the model "
        f"has {spelt[nearest]!r}"
    )


def _stages(estimator: Any) -> tuple[list[Any], float | None]:
    """Look through searches, pipelines and calibrations. Return the stages and any temperature."""
    kind = _package(type(estimator)), type(estimator).__name__
    if kind == ("mcopt", "Calibrated") and hasattr(estimator, "temperature_"):
        stages, inner = _stages(estimator.estimator_)
        return stages, estimator.temperature_ * (inner or 1)
    if kind == ("sklearn", "FrozenEstimator"):
        return _stages(estimator.estimator)
    if kind == ("sklearn", "Pipeline"):
        parts = [_stages(step) for _, step in estimator.steps if step not in (None, "passthrough")]
        return [stage for stages, _ in parts for stage in stages], parts[-1][1]
    if kind[0] == "sklearn" and hasattr(estimator, "best_estimator_"):
        return _stages(estimator.best_estimator_)
    if kind == ("sklearn", "CalibratedClassifierCV"):
        (first, *others) = getattr(estimator, "calibrated_classifiers_", [None])
        if not first or others or estimator.method != "temperature":
            raise ValueError(
                "cannot save CalibratedClassifierCV unless it is fitted, with one model and one "
                "temperature; use mcopt.Calibrated"
            )
        stages, inner = _stages(first.estimator)
        # It gives two classes the logits -s and s, which differ by 2 s.
        factor = float(first.calibrators[0].beta_) * (2 if len(first.classes) == 2 else 1)
        return stages, (inner or 1) / factor
    return [estimator], None


def _plain_part(stage: Any) -> Any:
    """Return the arrays that do a stage's work, or name the foreign code that it needs."""
    name = type(stage).__name__
    is_scaler = _package(type(stage)) == "sklearn" and name in _SCALERS
    work = getattr(type(stage), "predict", None) or getattr(type(stage), "transform", None)
    if not is_scaler and _package(work) != "mcopt":
        raise ValueError(
            f"cannot save {name}: a model file holds no code, only mcopt's classifiers, KernelMap "
            f"and scikit-learn's {', '.join(_SCALERS)}"
        )
    if is_scaler and not hasattr(stage, "n_features_in_"):
        raise ValueError(f"cannot save {name}: it is not fitted")
    if is_scaler:
        if getattr(stage, "clip", False):
            raise ValueError(f"cannot save {name} with clip=True, which is not a plain scaling")
        centre, spread = _SCALERS[name](stage)
        ones = np.ones(stage.n_features_in_)
        centre, spread = 0 if centre is None else centre, 1 if spread is None else spread
        return Scaling(ones * centre, ones * spread)
    part = getattr(stage, "predictor_", stage)
    if isinstance(part, OwnPredictor):
        raise ValueError(
            f"cannot save {name}: it predicts through {type(part.structure).__name__}, and a model "
            "file holds no code; pickle it, or keep its `coef_`"
        )
    if type(part) not in PARTS.values():
        if not hasattr(part, "estimators"):
            raise ValueError(f"cannot save {name}: it is not fitted")
        inner = type(part.estimators[0]).__name__
        raise ValueError(f"cannot save {name}: it predicts through {inner}, which is foreign code")
    for key, value in vars(part).items():
        if callable(value):
            function = getattr(value, "__name__", type(value).__name__)
            raise ValueError(
                f"cannot save {name}: its {key} is the function {function}, and a model file "
                f"holds no code; use a named {key}"
            )
    return part


def _package(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]
