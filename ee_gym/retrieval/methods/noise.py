"""Draw negatives from a distribution over the catalogue, leaving out each user's own clicks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.compiler.vector import prefetch
from ee_gym.kernels.casts import int32, int64, uint32, uint64
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import Int
from ee_gym.kernels.random import below, mix64
from ee_gym.retrieval.lists import NONE, UserItems, codes, confirm, may_have, span

TRIES = 32  # after so many of a user's own clicks in a row, draw uniformly from the rest
TAIL = -1  # in the alias table, stands for the whole tail
_CACHED, _AHEAD = 1 << 15, 4  # in a larger catalogue, tables are fetched so many rows early
_GOLDEN = 0x9E3779B97F4A7C15


class Distribution(NamedTuple):
    """A weighted head, held in an alias table (Walker 1977), and a uniform tail that needs no table."""

    table: np.ndarray  # one bucket a row: the chance of its first item out of 2^31, that item, and the other
    tail: np.ndarray
    n_items: int

    def draw(self, size: int, seed: int = 0) -> np.ndarray:
        """`size` items, with no regard to any user."""
        return _draw(self, checks.integer("size", size, 0), uint64(seed))

    def negatives(self, clicks: UserItems, users: ArrayLike, k: int, seed: int = 0) -> np.ndarray:
        """`k` items for each user that they have not clicked, or NONE for a user who has clicked every item."""
        if clicks.n_items != self.n_items:
            raise ValueError(f"the clicks are among {clicks.n_items} items, and the distribution has {self.n_items}")
        out = np.empty((np.size(users), k), np.int32)
        fill_negatives(self, clicks, codes("users", users, len(clicks.starts) - 1), out, range(k), seed)
        return out

    def probabilities(self) -> np.ndarray:
        """q, each item's chance of being drawn."""
        first = self.table[:, 0] / (2**31 - 1)
        mass = np.bincount(self.table[:, 1:].T.ravel() - TAIL, np.append(first, 1 - first), self.n_items + 1)
        np.add.at(mass, self.tail - TAIL, mass[0] / max(len(self.tail), 1))
        return mass[1:] / len(self.table)


def distribution(weights: ArrayLike, in_tail: ArrayLike = False) -> Distribution:
    """Draws in proportion to `weights`, except that the items marked `in_tail` share their total weight equally."""
    weights = checks.array("weights", weights, 1, 0, np.finfo(float).max)
    if not weights.any():
        raise ValueError("weights must not all be zero")
    in_tail = checks.flags("in_tail", in_tail, weights.shape)
    entries, mass = np.append(np.flatnonzero(~in_tail), TAIL), np.append(weights[~in_tail], weights[in_tail].sum())
    entries, mass = entries[mass > 0], mass[mass > 0]
    table = _alias_table(entries, mass * (len(mass) / mass.sum()))
    return Distribution(table, np.flatnonzero(in_tail).astype(np.int32), len(weights))


def uniform(n_items: int) -> Distribution:
    return distribution(np.ones(n_items), True)


def in_batch(positives: ArrayLike, n_items: int) -> Distribution:
    """The positive of any row in a batch. A row's own is rejected with the rest of its user's clicks."""
    return Distribution(np.array([[2**31 - 1, TAIL, TAIL]], np.int32), codes("positives", positives, n_items), n_items)


def popularity(counts: ArrayLike, power: float = 0.5) -> Distribution:
    """In proportion to (count + 1)^power, so that an item never seen can still be a negative."""
    return distribution((checks.array("counts", counts, 1, 0) + 1) ** power)


@compiled
def _alias_table(entries: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """`mass` has mean 1. Each light entry's bucket is topped up from a heavy one, which may become light in turn."""
    table = np.empty((len(mass), 3), np.int32)
    for bucket in range(len(mass)):
        table[bucket, 0], table[bucket, 1], table[bucket, 2] = 2**31 - 1, entries[bucket], entries[bucket]
    heavy = 0
    for bucket in range(len(mass)):
        light = bucket
        while light <= bucket and mass[light] < 1:
            while heavy < len(mass) and mass[heavy] < 1:
                heavy += 1
            if heavy == len(mass):  # all that is left is rounding error
                return table
            table[light, 0], table[light, 2] = int32(max(mass[light], 0.0) * (2**31 - 1)), entries[heavy]
            mass[heavy] -= 1 - mass[light]
            light = heavy
    return table


@kernel
def random_bits(key: Int, counter: Int) -> Int:
    """The `counter`-th output of SplitMix64, started from `key`."""
    return mix64(key + uint64(counter) * uint64(_GOLDEN))


@kernel
def _bucket(noise: Distribution, bits: Int) -> Int:
    return below(bits >> uint64(32), len(noise.table))


@kernel
def _item(noise: Distribution, bits: Int) -> Int:
    bucket = _bucket(noise, bits)
    item = noise.table[bucket, uint32(1 + (int64(bits & uint64(2**31 - 1)) > noise.table[bucket, 0]))]
    if len(noise.tail):
        other = noise.tail[below((bits * uint64(_GOLDEN)) >> uint64(32), len(noise.tail))]
        item ^= (item ^ other) & (item >> 31)  # `other` if item is TAIL; a branch here could not be predicted
    return item


@compiled
def _draw(noise: Distribution, size: int, seed: Int) -> np.ndarray:
    items = np.empty(size, np.int32)
    for index in range(size):
        items[index] = _item(noise, random_bits(mix64(seed), index))
    return items


def fill_negatives(
    noise: Distribution, clicks: UserItems, users: np.ndarray, out: np.ndarray, slots: range, seed: Int
) -> None:
    """Fill these slots of `out` with draws that the row's user has not clicked. Nothing is checked."""
    pending = np.empty((len(users) * len(slots), 2), np.uint32)
    _fill(noise, clicks, users, out, slots.start, slots.stop, uint64(seed), pending)


@compiled(_nrt=False)
def _fill(
    noise: Distribution,
    clicks: UserItems,
    users: np.ndarray,
    out: np.ndarray,
    first: int,
    last: int,
    seed: Int,
    pending: np.ndarray,
) -> None:
    """Draws everything once, then goes over the (row, slot) places still `pending`: rejection without branches."""
    key, drawn, count = mix64(seed), uint64(0), uint64(0)
    for row in range(len(users)):
        if clicks.n_items > _CACHED and row + 2 * _AHEAD < len(users):
            prefetch(clicks.starts, users[row + 2 * _AHEAD])
            prefetch(clicks.sketch, clicks.starts[users[row + _AHEAD]])
            for later in range(_AHEAD * (last - first), (_AHEAD + 1) * (last - first)):
                prefetch(noise.table, _bucket(noise, random_bits(key, drawn + uint64(later))))
        own = span(clicks, users[row])
        for slot in range(uint64(first), uint64(last)):
            out[row, slot] = item = _item(noise, random_bits(key, drawn))
            count, drawn = _keep(pending, count, (row, slot), may_have(clicks, own, item)), drawn + uint64(1)
    for tries in range(1, TRIES + 1):
        suspects, count = count, uint64(0)
        for index in range(suspects):
            place = pending[index, 0], pending[index, 1]
            count = _keep(pending, count, place, confirm(clicks, users[place[0]], out[place]))
        clicked, count = count, uint64(0)
        for index in range(clicked):
            place, bits = (pending[index, 0], pending[index, 1]), random_bits(key, drawn + index)
            own = span(clicks, users[place[0]])
            out[place] = item = _item(noise, bits) if tries < TRIES else _any_other(clicks, own, bits)
            count = _keep(pending, count, place, tries < TRIES and may_have(clicks, own, item))
        drawn += clicked


@kernel
def _keep(pending: np.ndarray, count: Int, place: tuple[Int, Int], wanted: Int) -> Int:
    pending[count, 0], pending[count, 1] = place
    return count + uint64(wanted)


@kernel
def _any_other(clicks: UserItems, own: tuple[Int, Int], bits: Int) -> Int:
    """A uniform draw from the items outside a list of distinct items."""
    start, stop = own
    item = int64(below(bits >> uint64(32), max(clicks.n_items - (stop - start), 0)))
    for entry in range(start, stop):
        item += clicks.items[entry] <= item
    return item if item < clicks.n_items else NONE
