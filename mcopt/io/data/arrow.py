"""Move data between Arrow and Python.

Arrow's own converters import pandas, which takes longer than the rest of `mcopt predict`.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def texts(items: Iterable[str]) -> Any:
    """Return strings as an Arrow array."""
    encoded = [item.encode() for item in items]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))
    return pa.StringArray.from_buffers(len(encoded), *buffers)


def stream(content: bytes | memoryview) -> Any:
    """Return a file for Arrow's readers, in memory that Arrow owns.

    Their threads may let go of it last. If it were Python's, and Python were exiting, they would
    abort the process.
    """
    copy = pa.allocate_buffer(len(content))
    memoryview(copy).cast("B")[:] = content
    return pa.BufferReader(copy)


def as_text(values: Any) -> Any:
    """Return Arrow values of any plain type as text, in which a null is empty."""
    return values.cast(pa.string()).fill_null(texts([""])[0])


def select(rows: Any, keep: NDArray[np.bool_]) -> Any:
    """Return the rows of an Arrow array or table that a NumPy mask keeps."""
    bits = pa.py_buffer(np.packbits(keep, bitorder="little"))
    return rows.filter(pa.Array.from_buffers(pa.bool_(), len(keep), [None, bits]))


def to_numpy(array: Any) -> NDArray[Any]:
    """Return an Arrow array of numbers or booleans, without nulls, as a read-only NumPy array."""
    if array.type == pa.bool_():
        return to_numpy(array.cast(pa.uint8())).view(bool)
    if len(array) == 0:
        return np.empty(0, np.uint8)
    return np.from_dlpack(array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array)
