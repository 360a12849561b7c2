"""Carry an ordinary Python object into compiled code, methods and all.

There, its public arrays and numbers are attributes of `self`, and its methods can be called. The arrays are shared,
so the object sees what the methods write.
"""

import functools
from array import array
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numba
import numpy as np

from ee_gym.kernels.fingerprint import fingerprint, names_in, require_unchanged
from ee_gym.kernels.jit import Compiled
from ee_gym.kernels.simd import TILE, WIDTH
from ee_gym.kernels.struct_type import KNOWN, StateType, StructType, unpack

__all__ = ["Bindable", "Constant", "Pinned", "Struct", "is_field", "unpack"]


class Constant(int):
    """An attribute whose value is compiled in, so that loops over it unroll. Each value costs a compilation."""


def is_field(name: str, value: Any) -> bool:
    """Whether an attribute is visible to compiled code."""
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf" and name[0] != "_"
    return isinstance(value, int | float) and name[0] != "_"


class Struct:
    """`thing` for compiled code, which may call `methods` and whatever methods those call."""

    def __init__(self, thing: Any, methods: Iterable[str]) -> None:
        self.thing = thing
        self.fields = {name: value for name, value in vars(thing).items() if is_field(name, value)}
        functions: dict[str, FunctionType] = {}
        wanted = dict.fromkeys(methods)
        while wanted:
            name, _ = wanted.popitem()
            if name in functions or name in self.fields:
                continue
            member = vars(thing).get(name, getattr(type(thing), name, None))
            if isinstance(function := getattr(member, "__func__", member), FunctionType):
                functions[name] = function
                wanted |= dict.fromkeys(names_in(function.__code__))
            elif is_field(name, member):  # a constant of the class
                self.fields[name] = Constant(member) if isinstance(member, int) else member
        kinds = tuple((name, _type_of(value)) for name, value in self.fields.items())
        fixed = tuple((name, size) for name, value in self.fields.items() if (size := _fixed(value)) is not None)
        self.type = _struct_type(type(thing).__name__, kinds, fixed, tuple(functions.items()))

    def words(self, address: Callable[[Any], int] = lambda values: values.ctypes.data) -> bytes:
        """The fields in machine form, with each array at the place that `address` gives."""
        return b"".join(
            array("q", (address(value), *value.shape, *value.strides)).tobytes()
            if getattr(value, "ndim", 0)
            else np.asarray(value).tobytes().ljust(8, b"\0")
            for value in self.fields.values()
        )


def _fixed(value: Any) -> int | None:
    """What to compile in: a `Constant`, or the row length of a table with a column for each lane of a tile."""
    if isinstance(value, Constant):
        return int(value)
    return value.shape[1] if getattr(value, "shape", ())[1:] in ((WIDTH,), (TILE,)) else None


def _type_of(value: Any) -> Any:
    """A single column counts as column-major, so that loops down it know their stride."""
    if not getattr(value, "ndim", 0):
        return _array_type(np.asarray(value).dtype, 1, "C", False).dtype
    layout = "C" if value.flags.c_contiguous else "F" if value.flags.f_contiguous else "A"
    layout = "F" if layout == "C" and value.shape[1:] == (1,) else layout
    return _array_type(value.dtype, value.ndim, layout, not value.flags.writeable)


@functools.cache
def _array_type(dtype: Any, ndim: int, layout: str, readonly: bool) -> Any:
    return numba.types.Array(numba.from_dtype(dtype), ndim, layout, readonly)


@functools.cache
def _struct_type(name: str, fields: tuple[Any, ...], fixed: tuple[Any, ...], methods: tuple[Any, ...]) -> StructType:
    require_unchanged(function for _, function in methods)
    name = f"{name}_{fingerprint(str(fields), fixed, methods)}"
    return KNOWN.get(name) or StructType(name, dict(fields), dict(fixed), dict(methods))


class Pinned:
    """Structs converted to machine form once. Passing their arrays anew would cost more than a bandit's step."""

    def __init__(self, *structs: Struct) -> None:
        self._structs = structs  # keeps the arrays alive
        self._memory = np.frombuffer(b"".join(struct.words() for struct in structs), np.int64).copy()
        self._type = StateType(tuple(struct.type for struct in structs))

    def bind(self, function: Compiled, *types: Any) -> Callable[..., Any]:
        """`function`, given a first argument to `unpack`. The others must have exactly `types`."""
        require_unchanged(method for struct in self._structs for method in struct.type.methods.values())
        bound = functools.partial(function.entry_point(self._type, *types), self._memory.ctypes.data)
        bound.owner = self  # type: ignore[attr-defined]
        return bound


class Bindable:
    """An object that keeps pinned functions in cached properties whose names start with "_bound"."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle leaves the addresses behind, and pins its own arrays on first use."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_bound")}
