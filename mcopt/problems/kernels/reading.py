"""From a user's `kernel`, `gamma`, `degree`, `coef0` and `cache_size` to a Gram matrix."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from ...arrays import Floats, Ints
from ...models.kernel import Kernel, is_precomputed
from .. import penalties, validation
from ..description import Description
from ..features import Features
from .gram import Gram, KernelNorm, Source

CACHE_SIZE = 500.0  # megabytes. With a working set of as many, and its factor, a fit is under 2 GB
DEFAULTS = {"gamma": "scale", "degree": 3, "coef0": 0.0, "cache_size": CACHE_SIZE}


def read_gram(
    data: Any, weights: Floats, kernel: Any, kinds: Ints | None = None, **options: Any
) -> Any:
    """The map of `data` under a kernel, or `data` itself if there is none."""
    if kernel is None:
        for name, value in options.items():
            if not (isinstance(value, str | int | float) and value == DEFAULTS[name]):
                raise ValueError(f"{name} would be ignored without a kernel; give kernel= too")
        return data
    if not isinstance(data, Features):
        raise ValueError("a kernel needs X to be a matrix, and not a map")
    size = validation.positive(options.pop("cache_size"), "cache_size", finite=True)
    if is_precomputed(kernel) and data.shape[0] != data.shape[1]:
        raise ValueError(f"a precomputed kernel must be a square matrix, not shape {data.shape}")
    return Gram(Source(data, read_kernel(data.matrix, weights, kernel, **options), size, kinds))


def read_kernel(
    X: Any, weights: Floats, kernel: Any, gamma: Any, degree: Any, coef0: Any
) -> Kernel:
    """The kernel with its numbers checked, and `gamma` worked out from the weighted rows."""
    is_scaled = isinstance(kernel, str) and kernel in ("rbf", "poly")
    if not isinstance(gamma, str):
        gamma = validation.positive(gamma, "gamma", finite=True)
    elif gamma == "auto":
        gamma = 1 / X.shape[1]
    else:
        rule = re.fullmatch(r"(?:(\d*\.?\d+) *\* *)?scale", gamma)
        if not (rule and (factor := float(rule[1] or 1))):
            raise ValueError(
                f"gamma must be a number, 'auto', 'scale' or like '4*scale', not {gamma!r}"
            )
        variance = _variance(X, weights / weights.sum()) if is_scaled else 0.0
        gamma = factor / (X.shape[1] * variance) if variance > 0 else factor
    if gamma > validation.LARGEST_VALUE:
        raise ValueError(f"gamma is {gamma:g}: scale the features, so that it can be below 1e100")
    if (offset := validation.as_floats(coef0, "coef0")).ndim:
        raise ValueError(f"coef0 must be a number, not {coef0!r}")
    return Kernel(kernel, gamma, validation.count(degree, "degree"), float(offset))


def read_kernel_norm(problem: Description) -> KernelNorm:
    """The penalty of a kernel problem, whose parts may see the weights in no other way."""
    penalty, loss = problem.penalty, problem.loss
    is_l2 = isinstance(penalty, KernelNorm) or penalty in ("l2", penalties.NAMED["l2"])
    refused = {
        "any penalty but 'l2'": not is_l2,
        "side constraints": problem.constraints is not None,
        "a loss that takes coef": getattr(loss, "sees_weights", False),
        "a loss with variables of its own": hasattr(loss, "minimum"),
    }
    for part, present in refused.items():
        if present:
            raise ValueError(f"kernel= cannot take {part}; KernelMap gives features that can")
    return KernelNorm(problem.features)


def _variance(X: Any, shares: Floats) -> float:
    """That of all of X's entries, with each row counting by its share."""
    d = int(X.shape[1])
    mean = float(shares @ X.sum(axis=1)) / d
    if not sparse.issparse(X):
        return float(shares @ np.square(X - mean).sum(axis=1)) / d
    counts = np.diff(X.indptr)
    stored = np.repeat(shares, counts) @ np.square(X.data - mean)
    return float(stored + shares @ (d - counts) * mean**2) / d
