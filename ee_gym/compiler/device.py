"""`Pinned`, for a GPU: the same struct, with its arrays on the card."""

import functools
import importlib.util
from collections.abc import Callable

import numba
import numpy as np
from llvmlite import ir
from numba import cuda, types
from numba.extending import intrinsic

from ee_gym.compiler.layout import StructType
from ee_gym.compiler.lowering import BaseContext, Operands, Signature, Typed
from ee_gym.compiler.struct_type import copy_to_stack
from ee_gym.compiler.structs import Compilable, Struct

SIMULATED = bool(numba.config.ENABLE_CUDASIM)  # numba's simulator runs kernels as Python, on the objects themselves
Kernel = Callable[..., None]


def has_gpu() -> bool:
    """numba's own CUDA target may find a card too, but only numba-cuda can compile our structs."""
    return SIMULATED or importlib.util.find_spec("numba_cuda") is not None and cuda.is_available()


class OnDevice:
    def __init__(self, thing: Compilable) -> None:
        self._thing, self._struct = thing, Struct(thing)
        self._arrays: dict[int, cuda.devicearray.DeviceNDArray] = {}
        if not SIMULATED:
            self._words = cuda.to_device(np.frombuffer(self._struct.words(self._upload), np.int64).copy())

    def _upload(self, array: np.ndarray) -> int:
        if not array.size:
            return 0
        if not array.flags.forc:
            raise ValueError("device='cuda' needs every array of a policy or problem to be contiguous")
        if id(array) not in self._arrays:
            self._arrays[id(array)] = cuda.to_device(array.ravel("K"))
        return self._arrays[id(array)].__cuda_array_interface__["data"][0]

    def fetch(self, array: np.ndarray) -> None:
        """Bring one of the object's arrays back from the card."""
        if id(array) in self._arrays:
            self._arrays[id(array)].copy_to_host(array.ravel("K"))

    def bind(self, function: Kernel, blocks: int, threads: int) -> Kernel:
        """A launcher for the `@kernel` `function`, which takes the object and five more arguments."""
        if SIMULATED:
            return functools.partial(cuda.jit(function)[blocks, threads], self._thing)
        return functools.partial(entry_for(function, self._struct.type)[blocks, threads], self._words)


@functools.cache
def entry_for(function: Kernel, struct: StructType) -> "cuda.dispatcher.CUDADispatcher":
    """The CUDA kernel that reads a struct of this type from an array of words, and calls `function`."""

    @intrinsic
    def unpack(_: object, words: types.Array) -> Typed:
        def emit(context: BaseContext, builder: ir.IRBuilder, _: Signature, args: Operands) -> ir.Value:
            return copy_to_stack(builder, struct, context.make_array(words)(context, builder, args[0]).data)

        return struct(words), emit

    def entry(words: np.ndarray, a: object, b: object, c: object, d: object, e: object) -> None:
        function(unpack(words), a, b, c, d, e)

    return cuda.jit(entry)
