"""What numba knows of an object's fields and methods."""

from collections.abc import Callable
from typing import NamedTuple

from numba import types

from ee_gym.compiler.fingerprint import is_users

ARM, LANE, ROW = "arm", "lane", "row"
Function = Callable[..., object]
Axes = tuple[str, ...]  # what indexes an array of state: some of ARM, LANE and ROW


class Contract(NamedTuple):
    """What one of our methods takes and gives, which also binds a user's method of the same name."""

    parameters: tuple[str, ...]
    gives_number: bool


class Field(NamedTuple):
    name: str
    type: types.Type
    fixed: int | None = None  # a number, or an array's last dimension, that is compiled in
    axes: Axes = ()


class Method(NamedTuple):
    name: str
    function: Function
    contract: Contract | None


KNOWN: dict[str, "StructType"] = {}


class StructType(types.Type):
    """A pointer to 64-bit words. A number takes one, and an array its address, shape and strides.

    It is named after its fields and its methods' code, so that an edited method makes a new type.
    """

    def __init__(self, name: str, fields: tuple[Field, ...], methods: tuple[Method, ...]) -> None:
        super().__init__(name)
        self.fields = {field.name: field.type for field in fields}
        self.fixed = {field.name: field.fixed for field in fields if field.fixed is not None}
        self.axes = {field.name: field.axes for field in fields}
        self.methods = {method.name: method.function for method in methods}
        self.contracts = {method.function: method.contract for method in methods if method.contract}
        self.offsets: dict[str, int] = {}
        self.size = 0
        self.users_functions = list(filter(is_users, self.methods.values()))  # also in the structs inside it
        for field in fields:
            if isinstance(field.type, StructType):
                self.users_functions += field.type.users_functions
            self.offsets[field.name] = self.size
            self.size += _words(field.type)
        KNOWN[name] = self

    def __reduce__(self) -> tuple[object, ...]:
        return _known, (self.name,)  # a cached loop is only ever looked up once its structs exist


def _known(name: str) -> StructType:
    return KNOWN[name]


def _words(kind: types.Type) -> int:
    if isinstance(kind, StructType):
        return kind.size
    return 1 + 2 * kind.ndim if isinstance(kind, types.Array) else 1
