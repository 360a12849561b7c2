"""Argument checks whose errors name the cause, and the stated limits."""

import difflib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ee_gym.arrays import Floats, Ints, Mask

MAX_ARMS = 10**6
MAX_SLOTS = 100
MAX_HORIZON = 10**10
MAX_COPIES = 10**7
MAX_FEATURES = 4096
MAX_RUNS = 10**8
MAX_ENTRIES = 5 * 10**8  # in any one array of state: 4 GB of float64
MAX_REWARD = 1e15  # its square still fits float32, in which scores are computed

Order = Literal["C", "F"]
Seed: TypeAlias = int | np.integer | Sequence[int | None] | NDArray[np.integer] | None


def integer(name: str, value: object, low: int = 1, high: float = math.inf) -> int:
    """`value` as an int in [low, high]. A whole float, such as 1e6, is accepted."""
    if type(value) is int and low <= value <= high:
        return value
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and _is_whole(value):
        whole = int(value) if isinstance(value, numbers.Integral) else int(float(value))
        if low <= whole <= high:
            return whole
    limits = f"of {low} or more" if high == math.inf else f"from {low} to {high:,}"
    raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")


def _is_whole(value: numbers.Real) -> bool:
    return isinstance(value, numbers.Integral) or float(value).is_integer()


def number(name: str, value: object, low: float = -MAX_REWARD, high: float = MAX_REWARD) -> float:
    """`value` as a float in [low, high]."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool) or not low <= float(value) <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def positive(name: str, value: object, high: float = MAX_REWARD) -> float:
    """`value` as a float above zero, and large enough to divide by."""
    return number(name, value, 1 / MAX_REWARD, high)


def non_negative(name: str, value: object) -> float:
    return number(name, value, 0)


def probability(name: str, value: object) -> float:
    return number(name, value, 0, 1)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def horizon(name: str, value: object) -> int:
    return integer(name, value, 1, MAX_HORIZON)


def array(name: str, value: object, ndim: int, low: float = -MAX_REWARD, high: float = MAX_REWARD) -> Floats:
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


def choice(kind: str, value: object, options: Iterable[str]) -> str:
    """`value` if it is one of `options`; otherwise an error with the nearest of them."""
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    lowered = {option.lower(): option for option in options}
    near = difflib.get_close_matches(str(value).lower(), lowered, n=1, cutoff=0.5)
    hint = f" Did you mean {lowered[near[0]]!r}?" if near else ""
    raise ValueError(f"unknown {kind} {value!r}.{hint} Choose from: {', '.join(options) or '(none)'}")


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64, order: Order = "C") -> np.ndarray:
    """An array of zeros, refused before allocation if it is past the limit."""
    if math.prod(shape) > MAX_ENTRIES:
        sizes = " x ".join(f"{size:,}" for size in shape)
        raise ValueError(f"this needs an array of {sizes} entries, and the limit is {MAX_ENTRIES:,}")
    return np.zeros(shape, dtype, order)


def seeds(seed: Seed, copies: int) -> NDArray[np.uint64]:
    """One 64-bit seed for each copy: a list as it is, an int as seed + i, and None as fresh entropy."""
    if seed is None:
        return np.random.SeedSequence().generate_state(copies, np.uint64) >> np.uint64(1)
    given = seed if isinstance(seed, np.ndarray) else np.array(seed, object)
    if given.ndim == 0:
        first = integer("seed", given.item(), 0) % 2**64  # Gymnasium's own seeds have 128 bits
        return np.uint64(first) + np.arange(copies, dtype=np.uint64)
    if len(given) != copies:
        raise ValueError(f"got {len(given)} seeds for {copies} copies")
    if given.ndim == 1 and given.dtype.kind in "iu" and given.min() >= 0:
        return given.astype(np.uint64)
    return np.concatenate([seeds(one, 1) for one in given])


def unseeded(seed: Seed, copies: int) -> Mask:
    """Which copies `seed` leaves to fresh entropy."""
    return np.broadcast_to(np.equal(np.array(seed, object), np.array(None)), (copies,))


def indices(name: str, values: ArrayLike, shape: tuple[int, ...], size: int | None = None) -> Ints:
    """`values`, which must have `shape`, as a flat int64 array. With `size`, each must lie in [0, size)."""
    given = np.asarray(values)
    if given.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {given.shape}")
    if given.dtype.kind not in "iu" or size is not None and not 0 <= given.min() <= given.max() < size:
        for value in given.ravel().tolist():
            integer(name, value, 0, MAX_ARMS if size is None else size - 1)
    return np.ascontiguousarray(given, np.int64)


def flags(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Mask:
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
