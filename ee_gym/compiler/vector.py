"""Explicit vectors of 32 numbers, for the few loops that LLVM cannot vectorise well by itself. CPU only.

LLVM splits them into whatever registers the processor has. float32 vectors have `+`, `-` and `*`. An `index` is an
integer or a tuple of them, as for one element, and nothing here checks bounds.
"""

import operator
from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel import DataModelManager
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import DTypeLike

from ee_gym.compiler.lowering import BaseContext, Operands, Signature, Typed

WIDTH = 32
TILE = 2 * WIDTH  # the most lanes that are worked on together
_I32 = ir.IntType(32)
_WORDS = ir.VectorType(_I32, WIDTH)


class Vector(types.Type):
    def __init__(self, dtype: types.Number) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: DataModelManager, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def padded(size: int) -> int:
    """`size` rounded up to whole vectors."""
    return -(-size // WIDTH) * WIDTH


def aligned_zeros(rows: int, columns: int, dtype: DTypeLike = np.float32) -> np.ndarray:
    """A matrix of whole vectors that starts on a cache line, so that no load straddles two."""
    size = rows * padded(columns) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + size].view(dtype).reshape(rows, padded(columns))


def address(
    context: BaseContext, builder: ir.IRBuilder, kind: types.Array, array: ir.Value, index: Operands
) -> ir.Value:
    """That of `array[index]`."""
    fields = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, fields, index, wraparound=False)


def _address(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> ir.Value:
    """That of the vector at `array[index]`, the first two arguments."""
    array_type, index_type = signature.args[:2]
    if isinstance(index_type, types.BaseTuple):
        parts = list(zip(cgutils.unpack_tuple(builder, args[1]), index_type, strict=True))
    else:
        parts = [(args[1], index_type)]
    index = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    first = address(context, builder, array_type, args[0], index)
    return builder.bitcast(first, context.get_value_type(Vector(array_type.dtype)).as_pointer())


def spread(builder: ir.IRBuilder, number: ir.Value) -> ir.Value:
    """A vector of copies of `number`."""
    empty = ir.Constant(ir.VectorType(number.type, WIDTH), None)
    return _shuffle(builder, builder.insert_element(empty, number, _I32(0)), [0] * WIDTH)


def _larger(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _shuffle(builder: ir.IRBuilder, vector: ir.Value, picks: Sequence[int]) -> ir.Value:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, len(picks)), list(picks)))


def _operation(signature: Signature, write: Callable[..., ir.Value]) -> Typed:
    """An intrinsic whose instructions `write(builder, *operands)` gives."""
    return signature, lambda context, builder, _, operands: write(builder, *operands)


@intrinsic
def load(_: object, array: types.Array, index: types.Type) -> Typed:
    """The WIDTH entries that lie in memory from `array[index]` on."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> ir.Value:
        return builder.load(_address(context, builder, signature, args), align=1)

    return Vector(array.dtype)(array, index), emit


@intrinsic
def store(_: object, array: types.Array, index: types.Type, vector: Vector) -> Typed:
    """The reverse of `load`."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> None:
        builder.store(args[2], _address(context, builder, signature, args), align=1)

    return types.none(array, index, vector), emit


@intrinsic
def prefetch(_: object, array: types.Array, index: types.Type) -> Typed:
    """Start fetching the cache line of `array[index]`. Harmless out of bounds."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> None:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _I32(0), _I32(3), _I32(1)])

    return types.none(array, index), emit


@intrinsic
def splat(_: object, number: types.Number) -> Typed:
    """A vector of copies of `number`. A real number gives float32."""
    element = types.float32 if isinstance(number, types.Float) else number
    return _operation(Vector(element)(element), spread)


@intrinsic
def larger(_: object, a: Vector, b: Vector) -> Typed:
    """The elementwise maximum of float vectors. A NaN in `b` is passed over."""
    return _operation(a(a, b), _larger)


@intrinsic
def strike_out(_: object, floats: Vector, a: Vector, b: Vector) -> Typed:
    """`floats`, with minus infinity wherever the integers a and b are equal."""

    def write(builder: ir.IRBuilder, floats: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.select(builder.icmp_signed("==", a, b), spread(builder, ir.FloatType()(-np.inf)), floats)

    return _operation(floats(floats, a, b), write)


@intrinsic
def largest(_: object, vector: Vector) -> Typed:
    """The maximum of a float vector's entries."""

    def write(builder: ir.IRBuilder, rest: ir.Value) -> ir.Value:
        while half := rest.type.count // 2:
            low, high = _shuffle(builder, rest, range(half)), _shuffle(builder, rest, range(half, 2 * half))
            rest = _larger(builder, low, high)
        return builder.extract_element(rest, _I32(0))

    return _operation(vector.dtype(vector), write)


@intrinsic
def total(_: object, vector: Vector) -> Typed:
    """The sum of a float32 vector's entries."""

    def write(builder: ir.IRBuilder, values: ir.Value) -> ir.Value:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), values.type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(function, [ir.FloatType()(0), values], fastmath=("reassoc", "nsz"))

    return _operation(types.float32(vector), write)


@intrinsic
def count_equal(_: object, counts: Vector, a: Vector, b: Vector) -> Typed:
    """counts + (a == b), for uint8 counts and float a and b."""

    def write(builder: ir.IRBuilder, counts: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.sub(counts, builder.sext(builder.fcmp_ordered("==", a, b), counts.type))

    return _operation(counts(counts, a, b), write)


@intrinsic
def count_up_to(_: object, counts: Vector, a: Vector, b: Vector) -> Typed:
    """counts + (a <= b), for uint8 vectors."""

    def write(builder: ir.IRBuilder, counts: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
        return builder.sub(counts, builder.sext(builder.icmp_unsigned("<=", a, b), counts.type))

    return _operation(counts(counts, a, b), write)


@intrinsic
def below(_: object, bits: Vector, n: Vector) -> Typed:
    """`random.below`, for a vector of words and one of uint8. It goes by half words, so no product needs 64 bits."""

    def write(builder: ir.IRBuilder, bits: ir.Value, n: ir.Value) -> ir.Value:
        size, half = builder.zext(n, _WORDS), ir.Constant(_WORDS, [16] * WIDTH)
        low = builder.mul(builder.and_(bits, ir.Constant(_WORDS, [0xFFFF] * WIDTH)), size)
        product = builder.add(builder.mul(builder.lshr(bits, half), size), builder.lshr(low, half))
        return builder.trunc(builder.lshr(product, half), n.type)

    return _operation(n(bits, n), write)


@intrinsic
def widen(_: object, vector: Vector) -> Typed:
    """A vector of uint8 as int32."""
    return _operation(Vector(types.int32)(vector), lambda builder, values: builder.zext(values, _WORDS))


@intrinsic
def equal_bits(_: object, a: Vector, b: Vector) -> Typed:
    """A uint32 whose bit i says whether the floats a[i] and b[i] are equal."""
    return _operation(types.uint32(a, b), lambda builder, a, b: builder.bitcast(builder.fcmp_ordered("==", a, b), _I32))


@intrinsic
def popcount(_: object, bits: types.Integer) -> Typed:
    """How many bits of a uint32 are set."""
    return _operation(types.uint32(types.uint32), lambda builder, bits: builder.ctpop(bits))


@intrinsic
def lowest_bit(_: object, bits: types.Integer) -> Typed:
    """The place of the lowest set bit of a uint32."""
    return _operation(types.uint32(types.uint32), lambda builder, bits: builder.cttz(bits, ir.IntType(1)(0)))


@intrinsic
def local_floats(_: object) -> Typed:
    """A pointer to TILE float32s on the stack. LLVM knows that no array overlaps them, so it can vectorise gathers."""
    pointer = types.CPointer(types.float32)
    return _operation(pointer(), lambda builder: cgutils.alloca_once(builder, ir.FloatType(), TILE))


def _define(symbol: Callable[..., object], instruction: str) -> None:
    floats = Vector(types.float32)

    @intrinsic
    def apply(_: object, left: Vector, right: Vector) -> Typed:
        def write(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
            return getattr(builder, instruction)(a, b, flags=("contract",))

        return _operation(floats(left, right), write)

    @overload(symbol)
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda left, right: apply(left, right)) if left == right == floats else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
