"""`Pinned`, for a GPU: the same structs, with their arrays on the card."""

import functools
from typing import Any

import numba
import numpy as np
from numba import cuda
from numba.extending import intrinsic

from ee_gym.kernels.struct_type import StructType, copy_to_stack
from ee_gym.kernels.structs import Struct


class DeviceState:
    """Under numba's simulator, which runs kernels as Python, the structs are simply the objects themselves."""

    def __init__(self, *structs: Struct) -> None:
        self._structs = structs
        self._arrays: dict[int, Any] = {}
        if not numba.config.ENABLE_CUDASIM:
            words = b"".join(struct.words(self._upload) for struct in structs)
            self._words = cuda.to_device(np.frombuffer(words, np.int64).copy())

    def _upload(self, array: Any) -> int:
        if not array.size:
            return 0
        if not array.flags.forc:
            raise ValueError("device='cuda' needs every array of a policy or problem to be contiguous")
        if id(array) not in self._arrays:
            self._arrays[id(array)] = cuda.to_device(array.ravel("K"))
        return self._arrays[id(array)].__cuda_array_interface__["data"][0]

    def fetch(self, array: Any) -> None:
        """Bring one of the structs' arrays back from the card."""
        if id(array) in self._arrays:
            self._arrays[id(array)].copy_to_host(array.ravel("K"))

    def bind(self, function: Any, blocks: int, threads: int) -> Any:
        """A launcher for the `@kernel` `function`, which takes the tuple of structs and five more arguments."""
        if numba.config.ENABLE_CUDASIM:
            things = [struct.thing for struct in self._structs]  # a list, which the simulator passes as it is
            return functools.partial(cuda.jit(function)[blocks, threads], things)
        entry = entry_for(function, tuple(struct.type for struct in self._structs))
        return functools.partial(entry[blocks, threads], self._words)


@functools.cache
def entry_for(function: Any, members: tuple[StructType, ...]) -> Any:
    """The CUDA kernel that unpacks structs of these types from an array of words, and calls `function`."""

    @intrinsic
    def unpack(_: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
            return copy_to_stack(context, builder, members, context.make_array(words)(context, builder, args[0]).data)

        return numba.types.Tuple(members)(words), emit

    def entry(words: Any, a: Any, b: Any, c: Any, d: Any, e: Any) -> None:
        function(unpack(words), a, b, c, d, e)

    return cuda.jit(entry)
