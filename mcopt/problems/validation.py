"""The boundary: users' data and numbers are checked here, once."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .. import frames
from ..arrays import Floats, Ints

LARGEST_VALUE = 1e100  # squares, and their sums, must stay finite
LARGEST_FEATURE = 1e40  # a multiplier goes as its inverse square, and is squared in turn


def as_floats(values: Any, name: str, limit: float | None = LARGEST_VALUE) -> Floats:
    """`values` as a C-ordered float64 array within any limit, copied only if need be."""
    values = frames.as_numbers(values, name)
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype} values")
        array = np.asarray(array, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked (missing) values")
    if limit and array.size and not -limit <= array.min() <= array.max() <= limit:
        where = np.argwhere(~(np.abs(array) <= limit))[0]
        raise _bad_value(name, array[tuple(where)], where.tolist(), limit)
    return array


def _bad_value(name: str, value: float, where: list[int], limit: float) -> ValueError:
    if math.isfinite(value):
        return ValueError(f"{name}{where} is {value:g}: scale values to below {limit:g}")
    return ValueError(f"{name} contains {'NaN' if math.isnan(value) else 'infinity'}, at {where}")


def frozen(array: Any, copy: bool = False) -> Any:
    """An array or a CSR array, or a copy of it, made read-only."""
    array = array.copy() if copy else array
    is_dense = isinstance(array, np.ndarray)
    for part in (array,) if is_dense else (array.data, array.indices, array.indptr):
        part.setflags(write=False)
    return array


def as_matrix(X: Any, check: bool = True, narrow: bool = False) -> Any:
    """`X` as a float64 array or a canonical CSR array, sharing its memory where possible.

    Its values are read only to `check` them. If `narrow`, it is a float32 array and stays one.
    """
    limit = LARGEST_FEATURE if check else None
    if narrow:
        matrix = np.asarray(X, order="C")
    else:
        matrix = _as_csr(X, limit) if sparse.issparse(X) else as_floats(X, "X", limit)
    if matrix.ndim != 2:
        raise ValueError(f"X must be 2-D, rows by features, but has shape {matrix.shape}")
    if 0 in matrix.shape:
        raise ValueError(f"X is empty: it has shape {matrix.shape}")
    if matrix.shape[1] >= 2**31 - 1:
        raise ValueError(f"X has {matrix.shape[1]:,} features; the limit is {2**31 - 2:,}")
    return matrix


def _as_csr(X: Any, limit: float | None) -> Any:
    if X.dtype.kind == "c":
        raise ValueError("X must be an array of real numbers: it holds complex values")
    try:  # SciPy's conversions, like our kernels, trust the indices
        if X.format in ("csr", "csc", "bsr"):
            X = type(X)((X.data, X.indices, X.indptr), shape=X.shape)
            X.check_format(full_check=True)
            if (np.diff(X.indptr) < 0).any():
                raise ValueError("indptr must not decrease")
        elif X.format == "coo":
            X = sparse.coo_array((X.data, X.coords), shape=X.shape)
    except ValueError as error:
        raise ValueError(f"X is a malformed sparse matrix: {error}") from None
    X = sparse.csr_array(X.astype(np.float64, copy=False))
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if limit and len(bad := np.flatnonzero(~(np.abs(X.data) <= limit))):
        row = int(np.searchsorted(X.indptr, bad[0], side="right")) - 1
        raise _bad_value("X", X.data[bad[0]], [row, int(X.indices[bad[0]])], limit)
    return X


class Targets(NamedTuple):
    """The rows with positive weight, their classes, and each one's class number and weight."""

    rows: Ints
    classes: Any
    labels: Ints
    weights: Floats


def read_targets(y: Any, weights: Floats, class_weight: Any) -> Targets:
    """Check the labels, and fold the class weights into the (checked) row weights."""
    if class_weight is not None:
        classes, labels = encode_labels(y, len(weights))
        weights = weights * class_factors(class_weight, classes, labels, weights)[labels]
    (rows,) = weights.nonzero()
    classes, labels = encode_labels(y, len(weights), rows)
    if len(classes) < 2:
        found = f"one class, {classes.tolist()[0]!r}" if len(classes) else "no class"
        raise ValueError(f"at least two classes need positive weight, but y has {found}")
    return Targets(rows, classes, labels, weights[rows])


def read_preferences(y: Any, weights: Floats) -> Targets:
    """Check an n x K x K array that says which labels each row prefers to which."""
    above = np.asarray(y)
    if above.ndim != 3 or above.shape[1] != above.shape[2] or above.dtype != bool:
        raise ValueError(f"preferences must be n x K x K booleans, not shape {above.shape}")
    if len(above) != len(weights):
        raise ValueError(f"X has {len(weights)} rows, but the preferences have {len(above)}")
    if (both := above & above.transpose(0, 2, 1)).any():
        i, j, k = np.argwhere(both)[0]
        raise ValueError(f"row {i} prefers label {j} to {k}, and {k} to {j}")
    rows = np.flatnonzero(weights)
    if not above[rows].any():
        raise ValueError("no row with positive weight has a preference")
    return Targets(rows, np.arange(above.shape[1]), above[rows], weights[rows])


def encode_labels(y: Any, n_rows: int, rows: Ints | slice = slice(None)) -> tuple[Any, Ints]:
    """The sorted distinct labels of `rows`, and each of those rows' place among them."""
    labels = np.asarray(y := frames.as_labels(y))
    if labels.dtype.kind in "US" and not isinstance(y, np.ndarray):
        typed = np.asarray(y, dtype=object)  # NumPy would turn NaN and 1 into "nan" and "1"
        labels = labels if all(isinstance(v, str | bytes) for v in typed.flat) else typed
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(f"y must hold one label per row, but has shape {labels.shape}")
    if len(labels) != n_rows:
        raise ValueError(f"X and y differ in length: {n_rows} rows but {len(labels)} labels")
    try:
        if labels.dtype.kind not in "biuUS":
            missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else labels != labels
            if missing.any():
                raise ValueError(f"y contains NaN or infinity, at row {missing.argmax()}")
        ordered = np.sort(labels := labels[rows])  # `np.unique` would take several times as long
        classes = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
        return classes, classes.searchsorted(labels)
    except TypeError as error:
        raise ValueError(f"y has missing labels, or ones that cannot be sorted: {error}") from None


def as_weights(sample_weight: Any, n_rows: int, name: str = "sample_weight") -> Floats:
    """One non-negative weight per row, as a new array."""
    if sample_weight is None:
        return np.ones(n_rows)
    weights = as_floats(sample_weight, name)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(f"{name} must have length {n_rows}, but has shape {weights.shape}")
    if (weights < 0).any():
        raise ValueError(f"{name} has a negative weight, which would make the problem non-convex")
    if not weights.any():
        raise ValueError(f"every weight in {name} is zero, so there is nothing to fit")
    return np.full(n_rows, weights)


def class_factors(class_weight: Any, classes: Any, labels: Ints, weights: Floats) -> Floats:
    """Each class's weight. "balanced" gives the classes equal shares of the total weight."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        totals = np.bincount(labels, weights, len(classes))
        share = totals.sum() / np.count_nonzero(totals)
        return np.asarray(share / np.where(totals > 0, totals, np.inf))
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be 'balanced' or a dict, not {class_weight!r}")
    names = classes.tolist()
    unknown = set(class_weight) - set(names)
    # A fold may lack a class; a stray key beside an unweighted class is a misspelling.
    if unknown and not set(names) <= set(class_weight):
        raise ValueError(f"class_weight names {unknown.pop()!r}, which is not a label in y")
    return as_weights([class_weight.get(name, 1.0) for name in names], len(names), "class_weight")


def cost_by_label(cost: Mapping[Any, Any], classes: Any) -> Floats:
    """`cost[true][other]` as a matrix in the order of the classes."""
    names = classes.tolist()
    for true in names:
        if not isinstance(row := cost.get(true), Mapping):
            raise ValueError(f"cost has no row for the class {true!r}; it has {list(cost)[:8]}")
        if absent := [other for other in names if other != true and other not in row]:
            raise ValueError(f"cost's row for the class {true!r} has no entry for {absent[0]!r}")
    return as_floats([[cost[true].get(other, 0) for other in names] for true in names], "cost")


def positive(value: Any, name: str, *, zero: bool = False, finite: bool = False) -> float:
    """`value` as a float above zero (or at it, if `zero`)."""
    if (
        not isinstance(value, (float, numbers.Real))
        or not (float(value) >= 0 if zero else float(value) > 0)
        or (finite and math.isinf(value))
    ):
        kind = ("finite " if finite else "") + ("non-negative" if zero else "positive")
        raise ValueError(f"{name} must be a {kind} number, not {value!r}")
    return float(value)


def count(value: Any, name: str, least: int = 1) -> int:
    """`value` as a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def one_of(value: Any, name: str, choices: Any) -> Any:
    """`value`, if it is among `choices`."""
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
