"""An agent's parameters: the keywords of its `__init__`, and the checks on them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.compiler.structs import Constant, is_number
from ee_gym.memo import memoised

T = TypeVar("T")
Check = Callable[[str, Any], T]  # takes a name and whatever was given, and returns the value to keep


class Parameter(Generic[T]):
    """An attribute that `check` passes whenever it is set: in `__init__` and, unless it is `fixed`, on a live agent."""

    def __init__(self, check: Check[T], *, fixed: bool = False) -> None:
        self.check, self.fixed = check, fixed

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __set__(self, agent: object, value: object) -> None:
        vars(agent)[self.name] = self.check(self.name, value)

    if TYPE_CHECKING:  # at run time, the value is read straight from the instance

        def __get__(self, agent: object, owner: type) -> T: ...


def optional(check: Check[T]) -> Check[T | None]:
    return lambda name, value: None if value is None else check(name, value)


def one_or_each(check: Check[float]) -> Check[Any]:
    """For a number that may instead be a list, which is kept as a read-only array."""

    def checked(name: str, value: object) -> float | Floats:
        if isinstance(value, str) or not np.iterable(value):
            return check(name, value)
        values = checks.array(name, value, 1)
        for place in (values.argmin(), values.argmax()):
            check(f"{name}[{place}]", values[place].item())
        values.flags.writeable = False
        return values

    return checked


def as_float32(check: Check[float]) -> Check[float]:
    """For a number that a score reads, where float64 would halve the width of the vectors."""
    return lambda name, value: np.float32(check(name, value))  # type: ignore[return-value]


def like(present: object, value: Any) -> object:
    """`value`, as the same type of number as `present` if that type affects compiled code."""
    return type(present)(value) if isinstance(present, np.floating | Constant) and is_number(value) else value


@memoised
def keywords(kind: type) -> dict[str, object]:
    """What an agent class takes after `env` and `seed`, with the defaults."""
    found: dict[str, object] = {}
    for base in kind.__mro__:
        if "__init__" not in vars(base):
            continue
        listed = list(inspect.signature(vars(base)["__init__"]).parameters.values())
        for place, one in enumerate(listed):
            if one.kind is one.KEYWORD_ONLY or (one.kind is one.POSITIONAL_OR_KEYWORD and place >= 3):
                found.setdefault(one.name, one.default)
        if not any(one.kind is one.VAR_KEYWORD for one in listed):  # otherwise it passes the rest to its base
            break
    return found


def named_arguments(kind: type, positional: Sequence[object], given: Mapping[str, object]) -> dict[str, object]:
    """The parameters in a call of `kind`, by name. A `Parameter` that the call left out gets its default."""
    usual = keywords(kind)
    defaults = {name: value for name, value in usual.items() if isinstance(getattr(kind, name, None), Parameter)}
    named = {name: value for name, value in given.items() if name not in ("env", "seed")}
    return defaults | dict(zip(usual, positional[2:], strict=False)) | named
