"""`functools.cache`, with the function's own signature for the type checker."""

import functools
from collections.abc import Callable
from typing import TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])


def memoised(function: F) -> F:
    return cast(F, functools.cache(function))
