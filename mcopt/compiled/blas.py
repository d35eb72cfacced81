"""BLAS's symmetric product, for compiled loops. numba's general one takes twice the work."""

import numpy as np
from llvmlite import binding
from numba import types
from numba.extending import get_cython_function_address

from ..arrays import Floats
from .compiler import kernel

# By name, since a loop that holds an address cannot be cached.
binding.add_symbol("mcopt_dsyrk", get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))
_dsyrk = types.ExternalFunction("mcopt_dsyrk", types.void(*[types.voidptr] * 10))
UPPER, PLAIN = np.frombuffer(b"U", np.uint8), np.frombuffer(b"N", np.uint8)


@kernel
def add_gram(Z: Floats, factor: float, gram: Floats) -> None:
    """`gram += factor Z' Z`, on and below the diagonal."""
    sizes, factors = np.empty(2, np.int32), np.empty(2)
    sizes[0], sizes[1], factors[0], factors[1] = Z.shape[1], len(Z), factor, 1.0
    d, n = sizes.ctypes, sizes[1:].ctypes
    _dsyrk(
        UPPER.ctypes, PLAIN.ctypes, d, n, factors.ctypes, Z.ctypes, d, factors[1:].ctypes,
        gram.ctypes, d,
    )  # fmt: skip
