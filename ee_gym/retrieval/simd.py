"""Rows of embeddings as the float32 vectors of `ee_gym.kernels.simd`, with `+`, `-` and `*`.

numba's own vectoriser wraps each short loop over an embedding in alias checks and a scalar tail, which cost more than
the arithmetic. LLVM lowers these vectors to whatever registers the machine has. Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from ee_gym.kernels import simd
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.simd import WIDTH

VECTOR = simd.Vector(types.float32)
_INT = ir.IntType(32)
_IR = ir.VectorType(ir.FloatType(), WIDTH)


def padded(size: int) -> int:
    """`size` rounded up to whole vectors."""
    return -(-size // WIDTH) * WIDTH


def aligned_zeros(rows: int, columns: int) -> np.ndarray:
    """A float32 matrix of whole vectors whose rows start on cache lines."""
    size = rows * padded(columns)
    buffer = np.zeros(size + 16, np.float32)
    start = -buffer.ctypes.data % 64 // 4
    return buffer[start : start + size].reshape(rows, padded(columns))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """The address of `array[row, column]`, the first three arguments. A flat array has no use for the column."""
    kind = signature.args[0]
    index = [context.cast(builder, args[1 + axis], signature.args[1 + axis], types.intp) for axis in range(kind.ndim)]
    array = context.make_array(kind)(context, builder, args[0])
    return cgutils.get_item_pointer(context, builder, kind, array, index, wraparound=False)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + WIDTH]"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(builder.bitcast(_address(context, builder, signature, args), _IR.as_pointer()), align=4)

    return VECTOR(matrix, row, column), emit


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """matrix[row, column : column + WIDTH] = vector"""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(args[3], builder.bitcast(_address(context, builder, signature, args), _IR.as_pointer()), align=4)

    return types.void(matrix, row, column, vector), emit


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start fetching the cache line of matrix[row, column]. Harmless out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT(0), _INT(3), _INT(1)])

    return types.void(matrix, row, column), emit


@kernel
def splat(value: Any) -> Any:
    """A vector of copies of a number, as float32."""
    return simd.splat(np.float32(value))


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of a vector's values."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _IR])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(function, [ir.FloatType()(0), args[0]], fastmath=("reassoc", "nsz"))

    return types.float32(vector), emit


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=("contract",))

        return VECTOR(left, right), emit

    @overload(symbol)
    def for_vectors(left, right):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda left, right: apply(left, right)) if left == right == VECTOR else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
