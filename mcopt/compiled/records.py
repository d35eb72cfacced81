"""Named numbers that Python and kernels both read and update."""

import ctypes
from functools import cache
from typing import Any, Self

import numpy as np

_TYPES = {float: ctypes.c_double, int: ctypes.c_int64, bool: ctypes.c_bool}


class Record(ctypes.Structure):
    """A subclass lists its numbers as annotations. Kernels take `packed`, which shares them."""

    packed: Any

    @classmethod
    def of(cls, **values: float) -> Self:
        """A record with these values, and zero for the others."""
        memory = bytearray(ctypes.sizeof(cls))
        record = cls.from_buffer(memory)
        record.packed = np.frombuffer(memory, _layout(cls))[0]
        for name, value in values.items():
            setattr(record, name, value)
        return record


@cache
def _layout(kind: type[Record]) -> np.dtype[Any]:
    return np.dtype(kind)


def record(kind: Any) -> Any:
    """Turn the annotations of a `Record` into its fields."""
    kind._fields_ = [(name, _TYPES[type_]) for name, type_ in kind.__annotations__.items()]
    return kind
