"""The one rule that turns a value into an id, for logs, test logs and the ids that a model is asked about."""

import re
from collections.abc import Iterable, Sequence, Sized
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

WHOLE = re.compile(r"(0|-?[1-9]\d*)(\.0+)?")
EXPONENT = re.compile(r"-?\d([.,]\d+[eE]\+?|[eE]\+)\d+")  # 1e5 may be a hash
LOST_DIGITS = (
    "a spreadsheet or a column of floats has rounded this id, so different ids may have merged: keep ids as text"
)


def cell_text(value: object) -> str | None:
    """A value of a data frame as text, or None if it is missing. A whole float is written as an integer."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating) and value.is_integer():
        # A large float skips some integers. Written with an exponent, it is still a number but never an id.
        exact = abs(float(value)) < 2.0 ** (np.finfo(type(value)).nmant + 1)
        return str(int(value)) if exact else np.format_float_scientific(value, trim="-")
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.ndarray):
        return str(value.tolist())
    if isinstance(value, Sized):  # such as a Series, which would compare item by item
        return str(value)
    try:
        return None if value != value else str(value)  # NaN and NaT differ from themselves
    except TypeError:  # and pandas' NA is neither equal nor unequal
        return None


def id_text(value: object) -> str:
    """Ids match by their text, so 7, 7.0 and "7" are one."""
    return (cell_text(value) or "").strip()


def as_ids(texts: Iterable[str]) -> list[str]:
    """The id of each cell of a column, or "" where it is empty.

    Where the column holds only whole numbers, "3.0" is "3": floats were saved as text. Among other ids, such as
    versions, it stays as it is.
    """
    ids = list(map(str.strip, texts))
    if "." in "".join(ids) and all(WHOLE.fullmatch(text) for text in ids if text):
        return [text if has_lost_digits(text) else bare(text) for text in ids]
    return ids


def bare(text: str) -> str:
    """A whole number without its ".0", and any other text as it is."""
    whole = WHOLE.fullmatch(text) if "." in text else None
    return whole[1] if whole else text


def any_lost_digits(ids: list[str]) -> bool:
    joined = "".join(ids)
    return ("+" in joined or "." in joined) and any(map(has_lost_digits, ids))


def has_lost_digits(text: str) -> bool:
    """Whether this is a number with an exponent, or one that was saved from a float too large to be exact."""
    if EXPONENT.fullmatch(text):
        return True
    return len(text) > 17 and bare(text) != text and abs(float(text)) >= 2**53


class IdIndex:
    """Finds values among known ids. An id that is not there exactly matches itself with or without a ".0"."""

    def __init__(self, ids: Sequence[str]) -> None:
        self._ids = ids
        self._exact = {name: code for code, name in enumerate(ids)}

    @cached_property
    def _fractional(self) -> dict[str, int]:
        return {bare(name): code for name, code in self._exact.items() if "." in name}

    def codes(self, values: Iterable[object], unknown: int = -1) -> NDArray[np.int32]:
        """Each value's position among the ids."""
        return np.array([self._code(id_text(value), unknown) for value in values], np.int32)

    def extended(self, others: np.ndarray) -> tuple[np.ndarray, NDArray[np.int32]]:
        """The ids followed by those of the distinct `others` that are new, and the position of each of `others`."""
        codes = self.codes(others)
        new = codes < 0
        codes[new] = len(self._ids) + np.arange(new.sum())
        return np.concatenate([np.array(self._ids, object), others[new]]), codes

    def _code(self, name: str, unknown: int) -> int:
        if name in self._exact:
            return self._exact[name]
        if has_lost_digits(name):
            raise ValueError(f"{name!r}: {LOST_DIGITS}")
        return self._exact.get(bare(name), self._fractional.get(bare(name), unknown))
