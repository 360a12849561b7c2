"""Carry an ordinary Python object into compiled code, methods and all.

There, its public arrays, numbers and `Compilable` parts are attributes of `self`, and its methods can be called. The
arrays are shared, so the object sees what the methods write.
"""

import functools
import inspect
import struct
from collections.abc import Callable, Hashable
from types import FunctionType, MethodType
from typing import Any, ClassVar, Generic, TypeVar, cast

import numba
import numpy as np

from ee_gym.compiler.errors import CompileError, at
from ee_gym.compiler.fingerprint import fingerprint, is_users, names_in, require_unchanged
from ee_gym.compiler.guards import Failure, FailureType
from ee_gym.compiler.jit import Compiled
from ee_gym.compiler.layout import KNOWN, Axes, Contract, Field, Method, StructType
from ee_gym.compiler.struct_type import local
from ee_gym.compiler.vector import TILE, WIDTH
from ee_gym.memo import memoised

__all__ = ["Compilable", "Constant", "Pinned", "Pinning", "Struct", "is_number", "local", "pinned"]

T = TypeVar("T")
Address = Callable[[np.ndarray], int]
_Sketch = tuple[str, Hashable, int | None, Axes]  # a `Field`, with plain values, which hash faster, for its type
Aliases = tuple[tuple[str, Callable[..., object]], ...]


class Constant(int):
    """An attribute whose value is compiled in, so that loops over it unroll. Each value costs a compilation."""


class Compilable:
    """An object whose `compiled_methods`, and whatever methods those call, can run as machine code."""

    compiled_methods: ClassVar[tuple[str, ...]] = ()

    def axes_of(self, array: np.ndarray) -> Axes | None:
        """What indexes one of its arrays, as far as that is declared. None if its methods may only read the array."""
        return ()


def is_number(value: object) -> bool:
    if isinstance(value, (int, float)):
        return True
    return isinstance(value, (np.generic, np.ndarray)) and value.ndim == 0 and value.dtype.kind in "biuf"


class Struct:
    """The type and the values of a `Compilable`."""

    def __init__(self, thing: Compilable) -> None:
        self.values: list[np.ndarray | bytes | Struct] = []
        self._sketches: list[_Sketch] = []
        aliases = []
        for name, value in vars(thing).items():
            if type(value) is MethodType:
                aliases.append((name, value.__func__))
            elif name[0] != "_":
                self._add(thing, name, value)
        kind, names = type(thing), tuple([sketch[0] for sketch in self._sketches])
        find = _members if is_users(kind) else _our_members  # a user may edit a class
        methods, constants = find(kind, names, tuple(aliases))
        for name, value in constants.items():
            self._add(thing, name, value)
        self.type = _struct_type(kind.__name__, tuple(self._sketches), methods)

    def _add(self, thing: Compilable, name: str, value: object) -> None:
        """Make a field of `value`, if it is of a kind that compiled code can see."""
        kind: Hashable
        fixed, axes = None, None
        if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
            axes = thing.axes_of(value)
            kind, fixed = (value.dtype, value.ndim, _layout(value), axes is None), _tile_width(value)
            self.values.append(value)
        elif isinstance(value, Compilable):
            part = Struct(value)
            kind = part.type.name
            self.values.append(part)
        elif isinstance(value, Failure):
            kind = value
            self.values.append(bytes(8))
        elif is_number(value):
            number = np.asarray(value)
            kind, fixed = number.dtype, int(number) if isinstance(value, Constant) else None
            self.values.append(number.tobytes().ljust(8, b"\0"))
        else:
            return
        self._sketches.append((name, kind, fixed, axes or ()))

    def words(self, address: Address = lambda array: array.ctypes.data) -> bytes:
        """The values in machine form, with each array at the place that `address` gives."""
        words = []
        for value in self.values:
            if isinstance(value, np.ndarray):
                words.append(struct.pack(f"{1 + 2 * value.ndim}q", address(value), *value.shape, *value.strides))
            else:
                words.append(value if isinstance(value, bytes) else value.words(address))
        return b"".join(words)


def _members(
    kind: type[Compilable], fields: tuple[str, ...], aliases: Aliases
) -> tuple[tuple[Method, ...], dict[str, object]]:
    """The methods and class constants that the compiled methods reach. `aliases` are an instance's own methods."""
    methods: dict[str, Method] = {}
    constants: dict[str, object] = {}
    wanted = list(kind.compiled_methods)
    for name in wanted:
        if name in fields and name in kind.compiled_methods and callable(getattr(kind, name, None)):
            raise CompileError(f"{kind.__name__} sets self.{name}, which is the name of a rule: give it another")
        if name in methods or name in fields:
            continue
        member = dict(aliases).get(name, inspect.getattr_static(kind, name, None))
        if isinstance(member, FunctionType):
            methods[name] = Method(name, member, _contract(kind, name, member))
            wanted += names_in(member.__code__)
        elif name[0] != "_" and member is not None:
            constants[name] = Constant(member) if isinstance(member, int) else member
    return tuple(methods.values()), constants


_our_members = memoised(_members)


def _contract(kind: type, name: str, function: FunctionType) -> Contract | None:
    """That of our own method `name`, which `function` is or overrides."""
    ours = [vars(base)[name] for base in kind.__mro__ if name in vars(base)] if is_users(function) else [function]
    ours = [method for method in ours if isinstance(method, FunctionType) and not is_users(method)]
    if not ours:
        return None
    parameters = ours[0].__code__.co_varnames[: ours[0].__code__.co_argcount]
    own = function.__code__.co_varnames[: function.__code__.co_argcount]
    reordered = any(given in parameters and given != usual for given, usual in zip(own, parameters, strict=False))
    if len(own) != len(parameters) or reordered:
        raise CompileError(at(function, f"write it as def {name}({', '.join(parameters)})."))
    return Contract(parameters, ours[0].__annotations__.get("return") in (float, int, bool))


def _tile_width(array: np.ndarray) -> int | None:
    """Rows as long as a tile have their length compiled in, which spares a multiplication for each."""
    return array.shape[1] if array.shape[1:] in ((WIDTH,), (TILE,)) else None


def _layout(array: np.ndarray) -> str:
    flags = array.flags
    if array.shape[1:] == (1,) and flags.f_contiguous:  # so that loops down a single column know their stride
        return "F"
    return "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"


def _numba_type(kind: Hashable) -> numba.types.Type:
    if isinstance(kind, tuple):
        dtype, ndim, layout, readonly = kind
        return numba.types.Array(numba.from_dtype(dtype), ndim, layout, readonly)
    if isinstance(kind, str):
        return KNOWN[kind]
    return FailureType(kind) if isinstance(kind, Failure) else numba.from_dtype(kind)


@memoised
def _struct_type(name: str, sketches: tuple[_Sketch, ...], methods: tuple[Method, ...]) -> StructType:
    fields = tuple(Field(field, _numba_type(kind), fixed, axes) for field, kind, fixed, axes in sketches)
    require_unchanged(method.function for method in methods)
    name = f"struct_{name}_{fingerprint(str(fields), methods)}"
    return KNOWN.get(name) or StructType(name, fields, methods)


class Pinned:
    """An object converted to machine form once. Passing its arrays anew would cost more than a bandit's step.

    Its numbers are copied, so it must be pinned again after one has changed.
    """

    def __init__(self, thing: Compilable) -> None:
        self._struct = Struct(thing)  # keeps the arrays alive
        self._memory = np.frombuffer(self._struct.words(), np.int64).copy()
        self.type = self._struct.type

    def bind(self, function: Compiled, *types: numba.types.Type) -> Callable[..., Any]:
        """`function`, with the object as its first argument. The others must have exactly `types`."""
        code, address = self.entry(function, *types)
        bound = functools.partial(code, address)
        bound.owner = self  # type: ignore[attr-defined]
        return bound

    def entry(self, function: Compiled, *types: numba.types.Type) -> tuple[Callable[..., Any], int]:
        """What `bind` joins: the machine code, and its first argument, which is valid while this object lives."""
        require_unchanged(self.type.users_functions)
        return function.entry_point(self.type, *types), self._memory.ctypes.data


class pinned(Generic[T]):
    """A cached property that holds machine addresses. It takes no lock, which a fork could find held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, owner: object, kind: type) -> T:
        if owner is None:
            return cast(T, self)
        value = vars(owner)[self.compute.__name__] = self.compute(owner)
        return value


class Pinning:
    """A copy or a pickle of this object leaves its `pinned` properties behind, and pins its own arrays on first use."""

    def __getstate__(self) -> dict[str, object]:
        attributes = cast(dict[str, object], super().__getstate__())
        return {name: value for name, value in attributes.items() if name not in _pinned_names(type(self))}

    def _unpin(self) -> None:
        for name in _pinned_names(type(self)):
            vars(self).pop(name, None)


@memoised
def _pinned_names(kind: type) -> set[str]:
    return {name for base in kind.__mro__ for name, member in vars(base).items() if isinstance(member, pinned)}
