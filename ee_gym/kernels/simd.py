"""Explicit vectors of 32 numbers, for the few loops that LLVM cannot vectorise well by itself. CPU only.

LLVM splits them into whatever registers the processor has.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDTH = 32
TILE = 2 * WIDTH  # the most lanes that are worked on together
_I32 = ir.IntType(32)


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), WIDTH))


def _pointer(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), context.get_value_type(Vector(kind.dtype)).as_pointer())


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _shuffle(builder: Any, vector: Any, picks: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_I32, len(picks)), list(picks)))


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """WIDTH entries of a contiguous array, from flat index `start`."""
    return Vector(array.dtype)(array, types.intp), lambda c, b, _, args: b.load(_pointer(c, b, array, *args), align=1)


@intrinsic
def store(_: Any, array: Any, start: Any, vector: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, array, *args[:2]), align=1)

    return types.none(array, types.intp, vector), emit


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """A vector of copies of `number`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        empty = ir.Constant(context.get_value_type(signature.return_type), None)
        return _shuffle(builder, builder.insert_element(empty, args[0], _I32(0)), [0] * WIDTH)

    return Vector(number)(number), emit


@intrinsic
def larger(_: Any, a: Any, b: Any) -> Any:
    """The elementwise maximum of float vectors. A NaN in `b` is passed over."""
    return a(a, b), lambda _, builder, __, args: _larger(builder, *args)


@intrinsic
def note_nans(_: Any, notes: Any, vector: Any) -> Any:
    """`notes`, with NaN wherever `vector` has one."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        marks = builder.sext(builder.fcmp_unordered("uno", *args), ir.VectorType(_I32, WIDTH))
        return builder.bitcast(marks, args[0].type)

    return notes(notes, vector), emit


@intrinsic
def largest(_: Any, vector: Any) -> Any:
    """The maximum of a float vector's entries."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        rest = args[0]
        while half := rest.type.count // 2:
            rest = _larger(
                builder, _shuffle(builder, rest, range(half)), _shuffle(builder, rest, range(half, 2 * half))
            )
        return builder.extract_element(rest, _I32(0))

    return vector.dtype(vector), emit


@intrinsic
def count_equal(_: Any, counts: Any, a: Any, b: Any) -> Any:
    """counts + (a == b), for uint8 counts and float a and b."""
    return counts(counts, a, b), lambda _, b, __, x: b.sub(x[0], b.sext(b.fcmp_ordered("==", *x[1:]), x[0].type))


@intrinsic
def count_up_to(_: Any, counts: Any, a: Any, b: Any) -> Any:
    """counts + (a <= b), for uint8 vectors."""
    return counts(counts, a, b), lambda _, b, __, x: b.sub(x[0], b.sext(b.icmp_unsigned("<=", *x[1:]), x[0].type))


@intrinsic
def below(_: Any, bits: Any, n: Any) -> Any:
    """`random.below`, for a vector of words and one of uint8."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        wide = ir.VectorType(_I32, WIDTH)  # by halves of the word, so that no product needs 64 bits
        size, half = builder.zext(args[1], wide), ir.Constant(wide, [16] * WIDTH)
        low = builder.mul(builder.and_(args[0], ir.Constant(wide, [0xFFFF] * WIDTH)), size)
        total = builder.add(builder.mul(builder.lshr(args[0], half), size), builder.lshr(low, half))
        return builder.trunc(builder.lshr(total, half), args[1].type)

    return n(bits, n), emit


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """A vector of uint8 as int32."""
    return Vector(types.int32)(vector), lambda _, builder, __, args: builder.zext(args[0], ir.VectorType(_I32, WIDTH))


@intrinsic
def equal_bits(_: Any, a: Any, b: Any) -> Any:
    """A uint32 whose bit i says whether the floats a[i] and b[i] are equal."""
    return types.uint32(a, b), lambda _, builder, __, args: builder.bitcast(builder.fcmp_ordered("==", *args), _I32)


@intrinsic
def popcount(_: Any, bits: Any) -> Any:
    """How many bits of a uint32 are set."""
    return types.uint32(types.uint32), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest set bit of a uint32."""
    return types.uint32(types.uint32), lambda _, builder, __, args: builder.cttz(args[0], ir.IntType(1)(0))


@intrinsic
def local_floats(_: Any) -> Any:
    """A pointer to TILE float32s on the stack. LLVM knows that no array overlaps them, so it can vectorise gathers."""
    return types.CPointer(types.float32)(), lambda _, builder, __, ___: cgutils.alloca_once(
        builder, ir.FloatType(), TILE
    )
