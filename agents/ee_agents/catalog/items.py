"""Which item is behind each arm."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from ee_gym.arrays import Ints
from ee_gym.kernels.distinct import distinct
from ee_gym.logs.ids import LOST_DIGITS, has_lost_digits, id_text

Id: TypeAlias = str | int
Ids: TypeAlias = Iterable[Id] | Id
REMOVED = -1


def listed(ids: Ids) -> Sequence[Id] | np.ndarray:
    """One id, or any collection of them, as a sequence."""
    if isinstance(ids, list | tuple):
        return ids
    if isinstance(ids, str | bytes) or not np.iterable(ids):
        return [ids]  # type: ignore[list-item]
    if not hasattr(ids, "__array__"):
        return list(ids)  # type: ignore[arg-type]
    values = np.asarray(ids)
    if values.ndim != 1:
        raise ValueError(f"items must be a list of ids, not of shape {values.shape}")
    return values


def checked(ids: Ids) -> dict[str, Id]:
    """New ids by their text, as plain values that a file can hold."""
    found: dict[str, Id] = {}
    for given in listed(ids):
        item, text = given.item() if isinstance(given, np.generic) else given, id_text(given)
        if isinstance(item, float) and item.is_integer():
            if has_lost_digits(text):
                raise ValueError(f"{item!r}: {LOST_DIGITS}")
            item = int(item)
        if not isinstance(item, str | int) or isinstance(item, bool) or not text:
            raise ValueError(f"an item's id must be text or a whole number, not {given!r}")
        if text in found:
            raise ValueError(f"the item {item!r} is listed twice")
        found[text] = item
    return found


class _Arms(dict[Id, int]):
    """By each id, and by its text."""

    def __missing__(self, item: object) -> int:
        arm = self.get(id_text(item))
        if arm is None:
            raise ValueError(f"the catalog has never had an item {item!r}: add it first")
        return arm


class Items:
    """A removed item's arm goes to a later one, so its id is kept, to tell a late click on it from a mistake."""

    def __init__(self, ids: list[Id | None], free: list[int], removed: Iterable[str] = ()) -> None:
        self.ids, self.arms = ids, _Arms(dict.fromkeys(removed, REMOVED))  # `ids` has None for a free arm
        self.live = np.array([[item is not None for item in ids]], bool)
        self.free = free  # the next to be used comes last
        for arm, item in enumerate(ids):
            if item is not None:
                self.arms[item] = self.arms[id_text(item)] = arm

    def removed(self) -> list[str]:
        return [text for text, arm in self.arms.items() if arm == REMOVED and isinstance(text, str)]

    def has(self, text: str) -> bool:
        return self.arms.get(text, REMOVED) != REMOVED

    def grow(self, n_arms: int) -> None:
        self.free[:0] = range(n_arms - 1, len(self.ids) - 1, -1)
        self.live = np.pad(self.live, ((0, 0), (0, n_arms - len(self.ids))))
        self.ids += [None] * (n_arms - len(self.ids))

    def add(self, text: str, item: Id) -> int:
        """Returns its arm."""
        arm = self.arms[item] = self.arms[text] = self.free.pop()
        self.ids[arm], self.live[0, arm] = item, True
        return arm

    def remove(self, arm: int) -> None:
        item = self.ids[arm]
        assert item is not None
        self.arms.pop(item)
        self.arms[id_text(item)], self.ids[arm], self.live[0, arm] = REMOVED, None, False
        self.free.append(arm)

    def arms_of(self, ids: Ids) -> Ints:
        """Each one's arm, or REMOVED."""
        values = listed(ids)
        if len(values) and isinstance(values[0], bool | np.bool_):  # which a dict would take for the ids 0 and 1
            raise ValueError("give the ids of items, not a True or False for each")
        if isinstance(values, np.ndarray) and values.dtype.kind in "iufU":
            firsts, codes = distinct(values)
            return self.arms_of(values[firsts].tolist())[codes]
        try:
            return np.fromiter(map(self.arms.__getitem__, values), np.int64, len(values))
        except TypeError as error:
            raise ValueError(f"items must be a flat list of ids: {error}") from None
