"""From what a user passes for each part of a problem to the part itself.

A part that is already made passes through, so `Problem.replace` reads them in the same way.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from ..arrays import Floats
from . import losses, penalties, validation
from .description import Description
from .features import Features
from .kernels.reading import read_kernel_norm
from .losses import Hinge, Logistic, Ranking

COST_RANGE = 1e150  # of C times a weight, so that its square is a double too


def read_map(X: Any) -> Any:
    """The map of a matrix."""
    return X if hasattr(X, "adjoint") and hasattr(X, "apply") else Features.of(X)


def read_targets(y: Any, weights: Floats, class_weight: Any, loss: Any) -> validation.Targets:
    """Labels; or for a custom loss, a matrix with a column for each class."""
    if hasattr(loss, "read"):
        return loss.read(y, weights)  # type: ignore[no-any-return]
    y = y.toarray() if callable(loss) and sparse.issparse(y) else y
    shape = getattr(y, "shape", None) or np.shape(np.asarray(y, object))
    if not callable(loss) or len(shape) != 2 or shape[1] < 2:
        return validation.read_targets(y, weights, class_weight)
    if class_weight is not None:
        raise ValueError("class_weight needs one label per row; use sample_weight")
    if shape[0] != len(weights):
        raise ValueError(f"y must have X's {len(weights)} rows, but has shape {shape}")
    rows = np.flatnonzero(weights > 0)
    if not len(rows):
        raise ValueError("no row has a positive weight")
    targets = validation.as_floats(y, "y")[rows]
    return validation.Targets(rows, np.arange(shape[1]), targets, weights[rows])


def read_loss(problem: Description, row_data: Any, sum_to_zero: bool) -> Any:
    """A value that can make the problem's risk."""
    loss = problem.loss
    if isinstance(loss, Ranking) != (problem.labels.ndim == 3):
        raise ValueError("preferences need the ranking loss, and labels any other")
    if callable(loss):
        from .custom.losses import read  # cvxpy is slow to import

        return read(loss, row_data, sum_to_zero, problem)
    if isinstance(loss, str | Hinge | Logistic) and (problem.outputs or problem.labels.ndim == 2):
        given = "outputs=" if problem.outputs else "a matrix of targets"
        raise ValueError(f"{given} needs a custom loss; a named one has a label and its scores")
    if not hasattr(loss, "risk"):
        loss = losses.NAMED[validation.one_of(loss, "loss", losses.NAMED)]
    _fitting(loss, "the loss", problem.shape)
    if row_data is not None:
        raise ValueError("row_data is for a custom loss; a named one would ignore it")
    if not sum_to_zero or loss.margin == "relative" or getattr(loss, "sum_to_zero", False):
        return loss
    if isinstance(loss, Logistic):
        raise ValueError("a binary loss has one score, so sum_to_zero does not apply")
    return dataclasses.replace(loss, sum_to_zero=True, name="")


def read_cost(problem: Description) -> Floats | None:
    """The matrix of required margins."""
    if problem.cost is None:
        return None
    if isinstance(problem.loss, Ranking):
        raise ValueError("cost needs one label per row, which a ranking does not have")
    if not isinstance(problem.loss, Hinge | Logistic):
        raise ValueError("cost is for a named loss; a custom one can take its own matrix")
    if getattr(problem.loss, "classes", "") == "own":
        raise ValueError("cost needs a loss with terms for the other classes, like crammer_singer")
    K, matrix = len(problem.classes), validation.as_floats(problem.cost, "cost")
    if matrix.shape != (K, K):
        raise ValueError(f"cost must be {K} x {K}, like the classes, not {matrix.shape}")
    if isinstance(problem.loss, Hinge) and ((matrix < 0).any() or matrix.diagonal().any()):
        raise ValueError("cost must be non-negative, with zeros on its diagonal")
    if matrix.diagonal().any():
        raise ValueError("cost must have zeros on its diagonal: subtract it from each row")
    if np.abs(matrix).max() > validation.LARGEST_FEATURE:
        raise ValueError("cost is too large: scale its values to below 1e40")
    return validation.frozen(matrix, copy=True)  # type: ignore[no-any-return]


def read_penalty(problem: Description) -> Any:
    """The penalty."""
    penalty, (K, d) = problem.penalty, problem.shape
    if problem.kernel is not None:
        return read_kernel_norm(problem)
    if penalty is None:
        return penalties.NONE
    if callable(penalty):
        from .custom.penalties import CustomPenalty

        return CustomPenalty(penalty, (K, d + problem.penalized))
    if not hasattr(penalty, "upper") or isinstance(penalty, str):
        return penalties.NAMED[validation.one_of(penalty, "penalty", penalties.NAMED)]
    return _fitting(penalty, "penalty", (K, d + problem.penalized))


def read_constraints(problem: Description) -> Any:
    """The side constraints, if any."""
    if problem.constraints is None or hasattr(problem.constraints, "hold"):
        return _fitting(problem.constraints, "constraints", problem.shape)
    from .custom.constraints import SideConstraints

    return SideConstraints(problem.constraints, problem.shape)


def _fitting(part: Any, name: str, shape: tuple[int, int]) -> Any:
    if getattr(part, "shape", shape) != shape:
        raise ValueError(f"{name} was made for weights of shape {part.shape}: replace it too")
    return part


def check_variables(problem: Description) -> None:
    """Each part is minimised over its own variables by itself, so two may not share one."""
    owners: dict[int, str] = {}
    for name in ("loss", "penalty", "constraints"):
        for variable in getattr(getattr(getattr(problem, name), "stated", None), "own", []):
            if owners.setdefault(variable.id, name) != name:
                raise ValueError(
                    f"the {owners[variable.id]} and the {name} share the variable "
                    f"{variable.name()}; state them in one function, which can return "
                    "(value, constraints)"
                )


def check_C(problem: Description) -> None:
    """Refuse a C that the loss cannot take, or that doubles cannot."""
    if not problem.hard:
        least, most = problem.C * problem.weights.min(), problem.C * problem.weights.max()
        if not 1 / COST_RANGE < least <= most < COST_RANGE:
            raise ValueError("C times each weight must be between 1e-150 and 1e150: rescale them")
        return
    if not isinstance(problem.loss, Hinge):
        raise ValueError("C = inf (a hard margin) needs a hinge loss; give a finite C")
    if problem.cost is not None and (problem.cost + np.eye(len(problem.cost))).min() == 0:
        raise ValueError("a hard margin needs a positive cost for every pair of classes")
    tiny = problem.features.norms.max() < 1 / validation.LARGEST_FEATURE
    if tiny and abs(problem.features.take(np.arange(len(problem.rows))).matrix).max():
        raise ValueError("X is too small for a hard margin: scale its values to above 1e-40")
