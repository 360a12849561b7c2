"""Carry an ordinary Python object into compiled code, methods and all.

There, its public arrays and numbers are attributes of `self`, and its methods can be called. The arrays are shared,
so the object sees what the methods write.
"""

import functools
from array import array
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any

import numba
import numpy as np

from ee_gym.kernels.fingerprint import fingerprint, is_users, names_in, require_unchanged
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
        chosen = tuple((name, value.__func__) for name, value in vars(thing).items() if isinstance(value, MethodType))
        members: Any = _members.__wrapped__ if is_users(type(thing)) else _members  # a user may edit a class
        functions, constants = members(type(thing), tuple(methods), tuple(self.fields), chosen)
        self.fields |= constants
        kinds = tuple((name, _type_of(value)) for name, value in self.fields.items())
        fixed = tuple((name, size) for name, value in self.fields.items() if (size := _fixed(value)) is not None)
        self.type = _struct_type(type(thing).__name__, kinds, fixed, functions)

    def words(self, address: Callable[[Any], int] = lambda values: values.ctypes.data) -> bytes:
        """The fields in machine form, with each array at the place that `address` gives."""
        return b"".join(
            array("q", (address(value), *value.shape, *value.strides)).tobytes()
            if getattr(value, "ndim", 0)
            else np.asarray(value).tobytes().ljust(8, b"\0")
            for value in self.fields.values()
        )


@functools.cache
def _members(kind: type, roots: tuple[str, ...], fields: tuple[str, ...], chosen: tuple[Any, ...]) -> tuple[Any, Any]:
    """The methods and class constants that `roots` reach. `chosen` are an instance's aliases for methods."""
    functions: dict[str, FunctionType] = {}
    constants: dict[str, Any] = {}
    wanted = list(roots)
    for name in wanted:
        member = None if name in functions or name in fields else dict(chosen).get(name, getattr(kind, name, None))
        if isinstance(member, FunctionType):
            functions[name] = member
            wanted += names_in(member.__code__)
        elif is_field(name, member):
            constants[name] = Constant(member) if isinstance(member, int) else member
    return tuple(functions.items()), constants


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
