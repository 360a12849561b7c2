"""Argument checks whose errors name the cause, and the stated limits."""

import difflib
import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_ARMS = 10**6
MAX_HORIZON = 10**10
MAX_RUNS = 10**8
MAX_ENTRIES = 5 * 10**8  # in any one array of state: 4 GB of float64
MAX_REWARD = 1e15  # its square still fits float32, in which scores are computed


def integer(name: str, value: Any, low: int = 1, high: float = math.inf) -> int:
    """`value` as an int in [low, high]. A whole float, such as 1e6, is accepted."""
    whole = isinstance(value, numbers.Integral) or isinstance(value, numbers.Real) and float(value).is_integer()
    if not whole or isinstance(value, bool) or not low <= value <= high:
        limits = f"of {low} or more" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(value)


def number(name: str, value: Any, low: float = -MAX_REWARD, high: float = MAX_REWARD) -> float:
    """`value` as a float in [low, high]."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def positive(name: str, value: Any, high: float = MAX_REWARD) -> float:
    """`value` as a float above zero, and large enough to divide by."""
    return number(name, value, 1 / MAX_REWARD, high)


def array(name: str, value: Any, ndim: int, low: float = -MAX_REWARD, high: float = MAX_REWARD) -> NDArray[np.float64]:
    """A float64 copy of `value`, which must have `ndim` dimensions, not be empty, and lie in [low, high]."""
    try:
        values = np.array(value, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers, in rows of equal length: {error}") from None
    if values.ndim != ndim or not values.size:
        raise ValueError(f"{name} must be a {'list' if ndim == 1 else 'table'} of numbers, not of shape {values.shape}")
    for place in np.argwhere(~((low <= values) & (values <= high)))[:1]:
        number(f"{name}{place.tolist()}", values[tuple(place)].item(), low, high)
    return values


def choice(kind: str, value: Any, options: Iterable[str]) -> str:
    """`value` if it is one of `options`; otherwise an error with the nearest of them."""
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    lowered = {option.lower(): option for option in options}
    near = difflib.get_close_matches(str(value).lower(), lowered, n=1, cutoff=0.5)
    hint = f" Did you mean {lowered[near[0]]!r}?" if near else ""
    raise ValueError(f"unknown {kind} {value!r}.{hint} Choose from: {', '.join(options) or '(none)'}")


def zeros(shape: tuple[int, ...], dtype: Any = np.float64, order: Any = "C") -> NDArray[Any]:
    """An array of zeros, refused before allocation if it is past the limit."""
    if math.prod(shape) > MAX_ENTRIES:
        sizes = " x ".join(f"{size:,}" for size in shape)
        raise ValueError(f"this needs an array of {sizes} entries, and the limit is {MAX_ENTRIES:,}")
    return np.zeros(shape, dtype, order)


def seeds(seed: Any, copies: int) -> NDArray[np.uint64]:
    """One seed for each copy: a list as it is, an int as seed + i, and None as fresh entropy."""
    if seed is None:
        return np.random.SeedSequence().generate_state(copies, np.uint64) >> np.uint64(1)
    if np.ndim(seed) == 0:
        return np.uint64(integer("seed", np.asarray(seed).item(), 0, 2**64 - 1)) + np.arange(copies, dtype=np.uint64)
    if len(seed) != copies:
        raise ValueError(f"got {len(seed)} seeds for {copies} copies")
    if isinstance(seed, np.ndarray) and seed.ndim == 1 and seed.dtype.kind in "iu" and seed.min() >= 0:
        return seed.astype(np.uint64)
    return np.concatenate([seeds(one, 1) for one in seed])


def indices(name: str, values: Any, shape: tuple[int, ...], size: int | None = None) -> NDArray[np.int64]:
    """`values`, which must have `shape`, as a flat int64 array. With `size`, each must lie in [0, size)."""
    given = np.asarray(values)
    if given.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {given.shape}")
    if given.dtype.kind not in "iu" or size is not None and not 0 <= given.min() <= given.max() < size:
        for value in given.ravel().tolist():
            integer(name, value, 0, MAX_ARMS if size is None else size - 1)
    return np.ascontiguousarray(given, np.int64)


def flags(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """`values`, booleans or zeros and ones, as a bool array of `shape`. One row may serve for all rows."""
    given = np.asarray(values)
    if given.dtype == bool and given.shape == shape:
        return given.copy()
    if given.dtype != bool and not (given.dtype.kind in "iuf" and np.isin(given, (0, 1)).all()):
        raise ValueError(f"{name} must hold True or False, not {values!r}")
    if given.shape != shape[len(shape) - given.ndim :]:
        raise ValueError(f"{name} must have shape {shape}, not {given.shape}")
    result = np.empty(shape, bool)
    result[...] = given
    return result
