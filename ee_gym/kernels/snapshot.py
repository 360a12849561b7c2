"""Put arrays back as they were, from compiled code."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ee_gym.kernels.structs import Struct


@intrinsic
def _copy_bytes(_: Any, target: Any, source: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        pointers = (builder.inttoptr(address, cgutils.voidptr_t) for address in args[:2])
        cgutils.raw_memcpy(builder, *pointers, args[2], 1)

    return types.none(target, source, size), emit


class Snapshot:
    """The present contents of some contiguous arrays."""

    def __init__(self, arrays: Iterable[Any]) -> None:
        self._pairs = [(array, array.copy("K")) for array in arrays]
        places = [(array.ctypes.data, copy.ctypes.data, array.nbytes) for array, copy in self._pairs]
        self.places = np.array(places, np.int64).reshape(-1, 3)

    def struct(self) -> Struct:
        return Struct(self, ("restore",))

    def restore(self) -> None:
        for i in range(len(self.places)):
            _copy_bytes(self.places[i, 0], self.places[i, 1], self.places[i, 2])
