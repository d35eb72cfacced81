"""Eight doubles as one value, for loops too short for LLVM's own vectoriser.

LLVM maps the type to whatever vector registers the processor has. Offsets count elements from
the start of a contiguous array, and `count` says how many lanes (eight at most) touch memory.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INT = ir.IntType(32)


class Lanes(types.Type):
    """The numba type of the vectors."""


_lanes = Lanes("Lanes")
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _repeat(builder: Any, scalar: Any) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, LANES), None))


def _window(context: Any, builder: Any, kind: Any, array: Any, offset: Any, count: Any) -> Any:
    """The address, alignment and mask of a masked load or store."""
    address = builder.gep(context.make_array(kind)(context, builder, array).data, [offset])
    lanes = ir.Constant(ir.VectorType(_INT, LANES), list(range(LANES)))
    mask = builder.icmp_signed("<", lanes, _repeat(builder, builder.trunc(count, _INT)))
    return builder.bitcast(address, _VECTOR.as_pointer()), _INT(8), mask


def _instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(typer)  # type: ignore[no-any-return]


@_instruction
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """`array.flat[offset : offset + count]`, padded with zeros."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        window = _window(context, builder, signature.args[0], *arguments)
        return _call(builder, "llvm.masked.load.v8f64.p0", _VECTOR, *window, _VECTOR(None))

    return _lanes(array, types.int64, types.int64), emit


@_instruction
def store(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """`array.flat[offset : offset + count] = vector[:count]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        window = _window(context, builder, signature.args[0], *arguments[:3])
        _call(builder, "llvm.masked.store.v8f64.p0", ir.VoidType(), arguments[3], *window)

    return types.void(array, types.int64, types.int64, _lanes), emit


@_instruction
def splat(_: Any, scalar: Any) -> Any:
    """`scalar` in every lane."""
    return _lanes(types.float64), lambda _, builder, __, values: _repeat(builder, values[0])


@_instruction
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, "llvm.fmuladd.v8f64", _VECTOR, *arguments)

    return _lanes(_lanes, _lanes, _lanes), emit


@_instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero = ir.DoubleType()(-0.0)
        result = _call(builder, "llvm.vector.reduce.fadd.v8f64", zero.type, zero, arguments[0])
        result.fastmath.add("reassoc")
        return result

    return types.float64(_lanes), emit
