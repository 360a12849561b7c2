"""Put arrays back as they were, from compiled code."""

from collections.abc import Iterable

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ee_gym.compiler.lowering import BaseContext, Operands, Signature, Typed
from ee_gym.compiler.structs import Compilable


@intrinsic
def _copy_bytes(_: object, target: types.Integer, source: types.Integer, size: types.Integer) -> Typed:
    def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Operands) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, *pointers, args[2], 1)

    return types.none(target, source, size), emit


class Snapshot(Compilable):
    """The present contents of some contiguous arrays."""

    compiled_methods = ("restore",)

    def __init__(self, arrays: Iterable[np.ndarray]) -> None:
        self._pairs = [(array, array.copy("K")) for array in arrays]
        places = [(array.ctypes.data, copy.ctypes.data, array.nbytes) for array, copy in self._pairs]
        self.places = np.array(places, np.int64).reshape(-1, 3)

    def restore(self) -> None:
        for i in range(len(self.places)):
            _copy_bytes(self.places[i, 0], self.places[i, 1], self.places[i, 2])
