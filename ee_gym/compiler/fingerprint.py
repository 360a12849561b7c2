"""A digest of everything that compiled code depends on, so that a cached copy is never stale."""

import dataclasses
import dis
import hashlib
import sys
from collections.abc import Iterable, Iterator
from enum import Enum
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numpy as np

_LIBRARIES = {"numba", "numpy", "scipy", "llvmlite", *sys.stdlib_module_names}
_OURS = {"ee_gym", "ee_agents", "ee_bench"}
_Seen = dict[object, object]
_AS_COMPILED: dict[FunctionType, str] = {}


def fingerprint(*things: object) -> str:
    """Digest `things` and all the functions, constants and arrays that they refer to, however indirectly."""
    seen: _Seen = {}
    text = "\0".join(part for thing in things for part in _describe(thing, (), seen))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:20]


def require_unchanged(functions: Iterable[object]) -> None:
    """numba compiles a function's globals in, once a process. Refuse to run or cache a user's after one has changed."""
    seen: _Seen = {}
    for function in filter(is_users, functions):
        list(_describe(function, (), seen))
    for function in [key for key in reversed(seen) if isinstance(key, FunctionType) and is_users(key)]:
        digest = fingerprint(function)
        if _AS_COMPILED.setdefault(function, digest) != digest:
            raise ValueError(
                f"a global that {function.__qualname__} uses has changed since it was compiled. "
                "Define it again, with its callers, or keep the value in an attribute."
            )


def is_users(thing: object) -> bool:
    """Whether this is a function or a class from outside ee-gym."""
    return isinstance(thing, FunctionType | type) and (thing.__module__ or "").partition(".")[0] not in _OURS


@cache
def names_in(code: CodeType) -> tuple[str, ...]:
    """The global and attribute names that `code`, or a function nested in it, uses."""
    nested = (name for const in code.co_consts if isinstance(const, CodeType) for name in names_in(const))
    return (*code.co_names, *nested)


def reads(code: CodeType, variable: str) -> bool:
    """Whether `code` uses one of its local variables. An instruction may name two at once."""
    named = (one.argval for one in dis.get_instructions(code) if "FAST" in one.opname or one.opname == "MAKE_CELL")
    return any(variable in (names if isinstance(names, tuple) else (names,)) for names in named)


def _describe(thing: object, attributes: tuple[str, ...], seen: _Seen) -> Iterator[str]:
    """`attributes` are the names that the referring code might look up on `thing`."""
    if not isinstance(thing, ModuleType | type):
        thing = getattr(thing, "py_func", None) or getattr(thing, "_defn", thing)  # a dispatcher, an intrinsic
    inner: list[object] = []
    if isinstance(thing, FunctionType | ModuleType | type):
        module = thing.__name__ if isinstance(thing, ModuleType) else thing.__module__ or ""
        yield thing.__name__
        key = thing if isinstance(thing, FunctionType) else (thing, attributes)
        if key in seen or module.partition(".")[0] in _LIBRARIES:
            return
        seen[key] = thing
        if isinstance(thing, FunctionType):
            attributes = names_in(thing.__code__)
            yield file_digest(thing.__code__.co_filename)  # covers overloads registered beside the function
            inner = [thing.__code__, thing.__defaults__, *(cell.cell_contents for cell in thing.__closure__ or ())]
            inner += [thing.__globals__[name] for name in attributes if name in thing.__globals__]
        else:
            inner = [vars(thing)[name] for name in ("_fields", *attributes) if name in vars(thing)]
            inner += vars(thing).get("_member_map_", {}).values()  # an Enum's
    elif isinstance(thing, Enum):
        inner = [thing.name, thing.value]
    elif isinstance(thing, CodeType):
        yield thing.co_code.hex()
        inner = [thing.co_names, thing.co_consts, thing.co_varnames]
        inner += [Path(thing.co_filename).name, thing.co_firstlineno, thing.co_linetable]  # errors quote these
    elif isinstance(thing, np.ndarray):
        yield f"{thing.dtype}{thing.shape}{hashlib.sha256(thing.tobytes()).hexdigest()}"
    elif isinstance(thing, tuple):
        inner = [type(thing), *thing]
    elif isinstance(thing, frozenset):
        inner = sorted(thing, key=repr)
    elif isinstance(thing, bool | int | float | complex | str | bytes | np.generic | np.dtype | None):
        yield repr(thing)
    elif dataclasses.is_dataclass(thing):
        inner = list(vars(thing).values())
    else:
        yield getattr(thing, "__name__", type(thing).__name__)
    for part in inner:
        yield from _describe(part, attributes, seen)


@cache
def file_digest(filename: str) -> str:
    try:
        return hashlib.sha256(Path(filename).read_bytes()).hexdigest()
    except OSError:  # typed at a prompt: its bytecode is all there is
        return ""
