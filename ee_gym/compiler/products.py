"""float32 matrix products for compiled code, on the calling thread alone. CPU only.

A BLAS would bring its own threads, which only a setting for the whole process can stop. Here each entry is also summed
in one fixed order, so a result depends on neither the threads nor the width of the registers.
"""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

from ee_gym.compiler.jit import kernel
from ee_gym.compiler.lowering import BaseContext, Operands, Signature, Typed
from ee_gym.compiler.vector import WIDTH, Vector, address, spread

ROWS = 8  # a product has a multiple of so many rows, and a multiple of WIDTH columns
_AT_ONCE = ROWS if "+avx512f" in get_host_cpu_features() else 2  # the rows whose sums fit in registers


@intrinsic
def _tile(
    _: object, a: types.Array, b: types.Array, out: types.Array, corner: types.UniTuple, add: types.Boolean
) -> Typed:
    """_AT_ONCE rows and WIDTH columns of the product, from `out[corner]` on."""

    def emit(context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Operands) -> None:
        vector = context.get_value_type(Vector(types.float32))

        def entry(operand: int, *index: ir.Value) -> ir.Value:
            return address(context, builder, signature.args[operand], args[operand], index)

        top, column = cgutils.unpack_tuple(builder, args[3])
        rows = [builder.add(top, top.type(row)) for row in range(_AT_ONCE)]
        places = [builder.bitcast(entry(2, row, column), vector.as_pointer()) for row in rows]
        firsts = [builder.select(args[4], builder.load(place, align=1), vector(None)) for place in places]
        sums = [cgutils.alloca_once_value(builder, first) for first in firsts]
        depth = builder.extract_value(context.make_array(a)(context, builder, args[0]).shape, 1)
        with cgutils.for_range(builder, depth) as loop:
            right = builder.load(builder.bitcast(entry(1, loop.index, column), vector.as_pointer()), align=1)
            for row, total in zip(rows, sums, strict=True):
                left = spread(builder, builder.load(entry(0, row, loop.index)))
                term = builder.fmul(left, right, flags=("contract",))
                builder.store(builder.fadd(builder.load(total), term, flags=("contract",)), total)
        for place, total in zip(places, sums, strict=True):
            builder.store(builder.load(total), place, align=1)

    return types.none(a, b, out, types.UniTuple(types.intp, 2), types.boolean), emit


@kernel
def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, add: bool) -> None:
    """`out = a @ b`, or with `add`, `out += a @ b`. `a` may be transposed. Nothing is checked."""
    for row in range(0, len(a), _AT_ONCE):
        for column in range(0, b.shape[1], WIDTH):
            _tile(a, b, out, (row, column), add)
