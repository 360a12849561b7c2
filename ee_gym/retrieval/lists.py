"""A list of items for each user, in memory that grows with the entries and never with users x items."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ee_gym.kernels.casts import int64, uint32
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import Int

if TYPE_CHECKING:
    from scipy.sparse import csr_array

NONE = -1  # in place of an item, where there is none to give


class UserItems(NamedTuple):
    """User u's items are `items[starts[u] : starts[u + 1]]`, in order."""

    starts: np.ndarray
    items: np.ndarray
    n_items: int

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)

    @property
    def users(self) -> np.ndarray:
        """The user of each entry of `items`."""
        return np.arange(len(self.starts) - 1, dtype=np.int32).repeat(self.sizes)

    def of(self, users: np.ndarray) -> "UserItems":
        """The lists of these users, in their order."""
        sizes = self.starts[users + 1] - self.starts[users]
        starts = np.concatenate([[0], np.cumsum(sizes)])
        entries = np.arange(starts[-1]) + (self.starts[users] - starts[:-1]).repeat(sizes)
        return UserItems(starts, self.items[entries], self.n_items)

    def matrix(self, values: np.ndarray | None = None) -> "csr_array":
        """Users by items, with ones or `values` as the entries."""
        from scipy.sparse import csr_array

        values = np.ones(len(self.items), np.float32) if values is None else values
        return csr_array((values, self.items, self.starts.astype(np.int32)), (len(self.starts) - 1, self.n_items))


def user_items(users: ArrayLike, items: ArrayLike, n_users: int, n_items: int) -> UserItems:
    """Group (user, item) pairs by user. Repeats are kept."""
    users, items = codes("users", users, n_users), codes("items", items, n_items)
    if users.shape != items.shape:
        raise ValueError(f"got {len(users)} users and {len(items)} items")
    starts = np.concatenate([[0], np.cumsum(np.bincount(users, minlength=n_users))])
    ordered = (np.sort(pair_keys(users, items)) & 0xFFFFFFFF).astype(np.int32)
    return UserItems(starts, ordered, int(n_items))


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
def holds(lists: UserItems, user: Int, item: Int) -> bool:
    start, stop = span(lists, user)
    return stop > start and lists.items[position(lists.items, start, stop - 1, item)] == item


@compiled
def contains(lists: UserItems, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Whether each user's list holds the item beside them."""
    found = np.empty(len(users), np.bool_)
    for row in range(len(users)):
        found[row] = holds(lists, users[row], items[row])
    return found
