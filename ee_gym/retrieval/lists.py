"""A list of items for each user, in memory that grows with the entries and never with users x items."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ee_gym.kernels.casts import int64, uint32
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import Int

NONE = -1  # in place of an item, where there is none to give


class UserItems(NamedTuple):
    """User u's items are `items[starts[u] : starts[u + 1]]`, in order.

    The same slice of `sketch` is a bitmap of the catalogue, squeezed if it must be into 64 bits for each entry. It
    answers most questions of membership without a search.
    """

    starts: np.ndarray
    items: np.ndarray
    sketch: np.ndarray
    n_items: int
    squeeze: float


def user_items(users: ArrayLike, items: ArrayLike, n_users: int, n_items: int) -> UserItems:
    """Group (user, item) pairs by user. Repeats are kept."""
    users, items = codes("users", users, n_users), codes("items", items, n_items)
    if users.shape != items.shape:
        raise ValueError(f"got {len(users)} users and {len(items)} items")
    starts = np.concatenate([[0], np.cumsum(np.bincount(users, minlength=n_users))])
    ordered = (np.sort(pair_keys(users, items)) & 0xFFFFFFFF).astype(np.int32)
    lists = UserItems(starts, ordered, np.zeros(len(ordered) + 1, np.int64), int(n_items), 64 / n_items)
    _fill_sketch(lists)
    return lists


def codes(name: str, values: ArrayLike, size: int) -> np.ndarray:
    """`values` as an int32 array, checked to lie in [0, size), since compiled code checks no bounds."""
    array = np.asarray(values)
    if array.size and (array.dtype.kind not in "iu" or array.min() < 0 or array.max() >= size):
        raise ValueError(f"{name} must be whole numbers from 0 to {size - 1}, not {array.min()} to {array.max()}")
    return np.require(array, np.int32, ("C", "W"))


def pair_keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """One int64 for each pair, which sorts by user and then by item."""
    return users.astype(np.int64) << 32 | items


def key_pairs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The users and items of `pair_keys`."""
    return (keys >> 32).astype(np.int32), keys.astype(np.int32)


def distinct(keys: np.ndarray) -> np.ndarray:
    """The distinct keys in order. A sort is many times faster here than the hashing of `np.unique`."""
    keys = np.sort(keys)
    return keys[np.diff(keys, prepend=-1) != 0]


@kernel
def _bit(lists: UserItems, start: Int, size: Int, item: Int) -> Int:
    return start * 64 + int64((item + 0.5) * (lists.squeeze * size))


@kernel
def position(items: np.ndarray, start: Int, stop: Int, item: Int) -> Int:
    """The first place in the ordered `items[start:stop]` that holds `item` or more."""
    while start < stop:
        middle = (start + stop) >> 1
        below = -int64(items[np.uint64(middle)] < item)  # as a mask, since a branch here could not be predicted
        start, stop = start + ((middle + 1 - start) & below), middle + ((stop - middle) & below)
    return start


@kernel
def span(lists: UserItems, user: Int) -> tuple[Int, Int]:
    """Where a user's list starts and stops."""
    return lists.starts[uint32(user)], lists.starts[uint32(user + 1)]


@kernel
def may_have(lists: UserItems, own: tuple[Int, Int], item: Int) -> Int:
    """0 if the item is surely not in the list with this span, and otherwise 1. It takes no branch."""
    start, stop = own
    bit = _bit(lists, start, stop - start, item)
    return lists.sketch[np.uint64(bit >> 6)] >> (bit & 63) & (stop > start)


@kernel
def confirm(lists: UserItems, user: Int, item: Int) -> bool:
    """Whether an item that the user may have is in their list."""
    start, stop = span(lists, user)
    if (stop - start) * 63 >= lists.n_items:  # no two items share a bit
        return True
    return lists.items[position(lists.items, start, stop - 1, item)] == item


@compiled
def _fill_sketch(lists: UserItems) -> None:
    for user in range(len(lists.starts) - 1):
        start, stop = span(lists, user)
        for entry in range(start, stop):
            bit = _bit(lists, start, stop - start, lists.items[entry])
            lists.sketch[bit >> 6] |= 1 << (bit & 63)


@compiled
def contains(lists: UserItems, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each user's list holds the item beside them."""
    found = np.empty(len(users), np.bool_)
    for row in range(len(users)):
        user, item = users[row], items[row]
        found[row] = item >= 0 and may_have(lists, span(lists, user), item) and confirm(lists, user, item)
    return found
