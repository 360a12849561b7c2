"""Carry an ordinary Python object into compiled code, methods and all.

`as_struct(thing)` is a named tuple of the object's public arrays and numbers. Compiled code can call the object's
methods on it, with the tuple as `self`. The arrays are shared, so the object sees what the methods write.
"""

import collections
import functools
import threading
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import NativeValue, models, overload_method, register_model, unbox

from ee_gym.kernels.fingerprint import fingerprint, names_in
from ee_gym.kernels.jit import INLINED, Compiled, compiled, kernel

_LOCK = threading.Lock()


def is_field(name: str, value: Any) -> bool:
    """Whether an attribute is visible to compiled code."""
    return isinstance(value, np.ndarray | np.generic | int | float) and not name.startswith("_")


def as_struct(thing: Any, methods: Iterable[str]) -> Any:
    """`thing` for compiled code, which may call `methods` and whatever methods those call."""
    fields = {name: value for name, value in vars(thing).items() if is_field(name, value)}
    functions: dict[str, FunctionType] = {}
    wanted = list(methods)
    for name in wanted:
        if name in functions or name in fields:
            continue
        member = vars(thing).get(name, getattr(type(thing), name, None))
        function = getattr(member, "__func__", member)
        if isinstance(function, FunctionType):
            functions[name] = function
            wanted += names_in(function.__code__)
        elif is_field(name, member):  # a constant of the class
            fields[name] = member
    # numba keeps a bool in memory and in a register in different forms, and `Pinned` needs one.
    fields |= {name: np.uint8(value) for name, value in fields.items() if isinstance(value, bool | np.bool_)}
    with _LOCK:
        return _struct_class(type(thing).__name__, tuple(fields), tuple(functions.items()))(**fields)


@functools.cache
def _struct_class(name: str, fields: tuple[str, ...], methods: tuple[tuple[str, FunctionType], ...]) -> type:
    # Named after its code, so that an edited method is a new type; kept in this module, where numba's cache finds it.
    name = f"{name}_{fingerprint(fields, methods)}"
    if name not in globals():
        struct = globals()[name] = collections.namedtuple(name, fields)  # type: ignore[misc]
        struct._methods = dict(methods)  # type: ignore[attr-defined]
        for method, function in methods:
            setattr(struct, method, function)
            declare_method(method, overload_method)
    return globals()[name]


@functools.cache
def declare_method(name: str, overload: Any) -> None:
    """Teach one compiler, given its `overload_method`, to find `name` on any struct that has such a method."""

    @overload(numba.types.BaseNamedTuple, name, jit_options=INLINED, strict=False)
    def resolve(self: Any, *args: Any) -> Any:
        function = getattr(self.instance_class, "_methods", {}).get(name)
        return function and _forward(function)


@functools.cache
def _forward(function: FunctionType) -> Any:
    kernel(function)
    return lambda self, *args: function(self, *args)


def type_of(value: Any) -> Any:
    """`numba.typeof`, except that a single column counts as column-major, so loops down it know their stride."""
    if isinstance(value, tuple):
        return numba.types.BaseTuple.from_types([type_of(member) for member in value], type(value))
    kind = numba.typeof(value)
    return kind.copy(layout="F") if getattr(value, "shape", ())[1:] == (1,) else kind


class _Address(numba.types.CPointer):
    """A pointer that Python passes as an int."""

    def __init__(self, pointee: Any) -> None:
        super().__init__(pointee)
        self.pointee = pointee


register_model(_Address)(models.PointerModel)


@unbox(_Address)
def _unbox_address(kind: Any, number: Any, c: Any) -> NativeValue:
    return NativeValue(c.builder.bitcast(c.pyapi.long_as_voidptr(number), c.context.get_value_type(kind)))


@compiled(_nrt=False)
def _store(address: Any, value: Any) -> None:
    address[0] = value


class Pinned:
    """A tuple of structs, converted to machine form once. Passing it anew would cost more than a bandit's step."""

    def __init__(self, *structs: Any) -> None:
        self._structs = structs  # keeps the arrays alive
        self._memory = np.zeros(32 * sum(map(len, structs)), np.int64)  # room for any array's descriptor
        self._type = _Address(type_of(structs))
        _store.entry_point(self._type, self._type.pointee)(self._memory.ctypes.data, structs)

    def bind(self, function: Compiled, *types: Any) -> Callable[..., Any]:
        """`function` with a pointer to the structs as its first argument; the others must have exactly `types`."""
        bound = functools.partial(function.entry_point(self._type, *types), self._memory.ctypes.data)
        bound.owner = self  # type: ignore[attr-defined]
        return bound


class Bindable:
    """An object that keeps pinned functions in cached properties whose names start with "_bound"."""

    def __getstate__(self) -> dict[str, Any]:
        """A copy or a pickle leaves the addresses behind, and pins its own arrays on first use."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_bound")}
