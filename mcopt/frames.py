"""Data frames and series of any library, read through narwhals so that all behave alike.

What is no frame or series passes through each function, and does not import narwhals.
"""

import sys
from typing import Any

import numpy as np
from scipy import sparse


def frame_of(value: Any) -> Any:
    """Return a frame as a narwhals one, collected if it is lazy; or else None."""
    data = _wrapped(value)
    return data if hasattr(data, "iter_columns") else None


def collected(value: Any) -> Any:
    """Return a frame in its own library's form that has rows to count and to select."""
    return value if (frame := frame_of(value)) is None else frame.to_native()


def as_labels(value: Any) -> Any:
    """Return a series or a frame as an array of its values, whatever their type."""
    return value if (data := _wrapped(value)) is None else data.to_numpy()


def as_numbers(value: Any, name: str) -> Any:
    """Return a series or a frame as an array of numbers, with NaN for a missing one."""
    if (data := _wrapped(value)) is None:
        return value
    if not hasattr(data, "iter_columns"):
        return _numbers(data, name)
    # Polars would turn dates into numbers. pandas does not, and is slow to list its types.
    plain = data.implementation.is_pandas() or all(map(_is_numeric, data.schema.values()))
    if plain and (values := np.asarray(data.to_native())).dtype.kind in "biufc":
        return values
    return np.transpose([_numbers(s, f"column {s.name!r} of {name}") for s in data.iter_columns()])


def _is_numeric(kind: Any) -> bool:
    return bool(kind.is_numeric() or kind.is_boolean())


def _numbers(series: Any, name: str) -> Any:
    import narwhals.stable.v2 as nw

    try:
        if series.dtype.is_temporal() or series.dtype.is_nested():
            raise TypeError(f"its type is {series.dtype.base_type()}")
        values = series.cast(nw.Float64) if _is_numeric(series.dtype) else series
        return np.asarray(values.to_numpy(), dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers ({error}); encode it, or drop it") from None


def _wrapped(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | tuple | int | float) or sparse.issparse(value):
        return None
    import narwhals.stable.v2 as nw

    if (arrow := sys.modules.get("pyarrow")) and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)  # narwhals knows Arrow's tables, but not their parts
    try:
        data = nw.from_native(value, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError:  # columns that share a name count by position
        return None
    if isinstance(data, nw.LazyFrame):
        return data.collect()
    return data if isinstance(data, nw.DataFrame | nw.Series) else None
