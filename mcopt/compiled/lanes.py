"""Eight doubles, or sixteen singles, as one value, for loops too short for LLVM's vectoriser.

LLVM maps the type to whatever vector registers the processor has. Offsets count elements from
the start of a contiguous array, and `count` says how many lanes (at most all) touch memory.
Those that deal in bits take only doubles, and the others either precision.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from .compiler import array_data, declared, on_stack, target_features

LANES = 8
_INT = ir.IntType(32)
_LANES_OF_BITS = b"".join(
    bytes(lane for lane in range(LANES) if bits >> lane & 1).ljust(LANES) for bits in range(256)
)


class Lanes(types.Type):
    """The numba type of the vectors of one kind of number."""

    def __init__(self, number: Any, vector: Any) -> None:
        self.number, self.vector = number, vector
        super().__init__(f"Lanes({number})")


_lanes = Lanes(types.float64, ir.VectorType(ir.DoubleType(), LANES))
_LANES_OF = {
    types.float64: _lanes,
    types.float32: Lanes(types.float32, ir.VectorType(ir.FloatType(), 2 * LANES)),
}
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def _suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _numbers(count: int) -> Any:
    return ir.VectorType(_INT, count)(list(range(count)))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(declared(builder.module, signature, name), arguments)


def _repeat(builder: Any, scalar: Any, count: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, count), None)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, count), None))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any) -> Any:
    return builder.gep(array_data(context, builder, kind, array), [offset])


def _window(builder: Any, address: Any, count: Any, vector: Any) -> Any:
    """The address, alignment and mask of a masked load or store."""
    counts = _repeat(builder, builder.trunc(count, _INT), vector.count)
    mask = builder.icmp_signed("<", _numbers(vector.count), counts)
    return builder.bitcast(address, vector.as_pointer()), _INT(4), mask


def _masks_are_free(context: Any) -> bool:
    """Without AVX-512 a branch on the count is cheaper than a mask, above all for a store."""
    return "+avx512f" in target_features(context)


def _if_reaches(builder: Any, count: Any, lanes: int) -> Any:
    return builder.if_else(builder.icmp_signed(">=", count, count.type(lanes)))


def _store_pieces(
    builder: Any, address: Any, count: Any, vector: Any, first: int, size: int
) -> None:
    """Store the lanes from `first` to `count`: all, or else in pieces of ever half the size."""
    if not size:
        return
    with _if_reaches(builder, count, first + size) as (then, otherwise):
        with then:
            lanes = ir.VectorType(_INT, size)(list(range(first, first + size)))
            piece = builder.shuffle_vector(vector, vector, lanes)
            place = builder.bitcast(builder.gep(address, [_INT(first)]), piece.type.as_pointer())
            builder.store(piece, place, align=4)
            next_size = size % vector.type.count // 2
            _store_pieces(builder, address, count, vector, first + size, next_size)
        with otherwise:
            _store_pieces(builder, address, count, vector, first, size // 2)


def _instruction(typer: Callable[..., Any]) -> Callable[..., Any]:
    return intrinsic(typer)  # type: ignore[no-any-return]


def _load(vector: Any, context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, count = _address(context, builder, signature.args[0], *arguments[:2]), arguments[2]

    def masked() -> Any:
        window = _window(builder, address, count, vector)
        return _call(
            builder, f"llvm.masked.load.{_suffix(vector)}.p0", vector, *window, vector(None)
        )

    if _masks_are_free(context):
        return masked()
    result = on_stack(builder, vector)
    with _if_reaches(builder, count, vector.count) as (then, otherwise):
        with then:
            builder.store(builder.load(builder.bitcast(address, result.type), align=4), result)
        with otherwise:
            builder.store(masked(), result)
    return builder.load(result)


@_instruction
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """`array.flat[offset : offset + count]`, padded with zeros."""
    kind = _LANES_OF[array.dtype]
    return kind(array, types.int64, types.int64), partial(_load, kind.vector)


@_instruction
def load_widened(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """The same for eight singles, as doubles."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        singles = _load(
            ir.VectorType(ir.FloatType(), LANES), context, builder, signature, arguments
        )
        return builder.fpext(singles, _lanes.vector)

    return _lanes(array, types.int64, types.int64), emit


@_instruction
def lanes_of(_: Any, array: Any) -> Any:
    """How many of the array's numbers a vector holds."""
    return types.int64(array), lambda *_: ir.IntType(64)(_LANES_OF[array.dtype].vector.count)


@_instruction
def store(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """`array.flat[offset : offset + count] = vector[:count]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        array, offset, count, vector = arguments
        address = _address(context, builder, signature.args[0], array, offset)
        if _masks_are_free(context):
            name = f"llvm.masked.store.{_suffix(vector.type)}.p0"
            window = _window(builder, address, count, vector.type)
            _call(builder, name, ir.VoidType(), vector, *window)
        else:
            _store_pieces(builder, address, count, vector, 0, vector.type.count)

    return types.void(array, types.int64, types.int64, _LANES_OF[array.dtype]), emit


@_instruction
def splat(_: Any, scalar: Any) -> Any:
    """`scalar` in every lane."""
    kind = _LANES_OF.get(scalar, _lanes)
    return kind(kind.number), lambda _, builder, __, of: _repeat(builder, of[0], kind.vector.count)


@_instruction
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """`left * right + addend`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.{_suffix(left.vector)}", left.vector, *arguments)

    return left(left, left, left), emit


@_instruction
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zero, name = (
            vector.vector.element(-0.0),
            f"llvm.vector.reduce.fadd.{_suffix(vector.vector)}",
        )
        result = _call(builder, name, zero.type, zero, arguments[0])
        result.fastmath.add("reassoc")
        return result

    return vector.number(vector), emit


@_instruction
def totals(_: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The `total` of each of four vectors of doubles, in the first four lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def folded(left: Any, right: Any, lanes: list[int], apart: int) -> Any:
            picks = (ir.VectorType(_INT, LANES)([lane + by for lane in lanes]) for by in (0, apart))
            return builder.fadd(*(builder.shuffle_vector(left, right, pick) for pick in picks))

        a, b, c, d = arguments
        by_ones, by_twos = [0, 8, 2, 10, 4, 12, 6, 14], [0, 1, 8, 9, 4, 5, 12, 13]
        halves = folded(folded(a, b, by_ones, 1), folded(c, d, by_ones, 1), by_twos, 2)
        return folded(halves, halves, [0, 1, 2, 3] * 2, 4)

    return _lanes(*[_lanes] * 4), emit


@_instruction
def maximum(_: Any, left: Any, right: Any) -> Any:
    """The larger in each lane; `right` where either is NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return left(left, left), emit


@_instruction
def peak(_: Any, vector: Any) -> Any:
    """The largest lane. None may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.{_suffix(vector.vector)}"
        result = _call(builder, name, vector.vector.element, *arguments)
        result.fastmath.add("nnan")
        return result

    return vector.number(vector), emit


def _kept(comparison: str, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        size = vector.vector.count
        limit = _repeat(builder, builder.trunc(arguments[0], _INT), size)
        mask = builder.icmp_signed(comparison, _numbers(size), limit)
        return builder.select(mask, arguments[1], vector.vector(None))

    return vector(types.int64, vector), emit


@_instruction
def first(_: Any, count: Any, vector: Any) -> Any:
    """The first `count` lanes, and zeros."""
    return _kept("<", vector)


@_instruction
def without(_: Any, lane: Any, vector: Any) -> Any:
    """With a zero in this lane, if there is such a lane."""
    return _kept("!=", vector)


@_instruction
def exceeds(_: Any, left: Any, right: Any) -> Any:
    """An integer with a bit for each lane where `left > right`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *arguments), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(_lanes, _lanes), emit


@_instruction
def where(_: Any, bits: Any, left: Any, right: Any) -> Any:
    """`left` in the lanes that have a bit, and `right` in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.trunc(arguments[0], ir.IntType(LANES))
        mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), LANES))
        return builder.select(mask, *arguments[1:])

    return _lanes(types.int64, _lanes, _lanes), emit


@_instruction
def compress(_: Any, indices: Any, offset: Any, first: Any, bits: Any) -> Any:
    """Write `first + lane` for the lanes that have a bit, from `indices[offset]` on; count them.

    `indices` needs room for eight, however few they are.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table = context.insert_const_bytes(builder.module, _LANES_OF_BITS)
        line = builder.gep(table, [builder.mul(arguments[3], arguments[3].type(LANES))])
        line = builder.bitcast(line, ir.VectorType(ir.IntType(8), LANES).as_pointer())
        lanes = builder.zext(builder.load(line, align=1), ir.VectorType(_INT, LANES))
        lanes = builder.add(lanes, _repeat(builder, builder.trunc(arguments[2], _INT)))
        address = _address(context, builder, signature.args[0], *arguments[:2])
        builder.store(lanes, builder.bitcast(address, lanes.type.as_pointer()), align=4)
        return builder.ctpop(arguments[3])

    return types.int64(types.uint32[::1], types.int64, types.int64, types.int64), emit


@_instruction
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to bring `array.flat[offset]` into the cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature.args[0], *arguments)
        address = builder.bitcast(address, ir.IntType(8).as_pointer())
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT(0), _INT(3), _INT(1))

    return types.void(array, types.int64), emit
