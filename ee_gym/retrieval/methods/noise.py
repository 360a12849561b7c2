"""Draw items from a distribution over the catalogue, or from a list for each user."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.kernels.casts import int32, int64, uint32, uint64
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import Int
from ee_gym.kernels.random import below, mix64
from ee_gym.retrieval.lists import NONE, UserItems, codes, span

Seed = int | np.random.Generator | None  # without one, every call gives other draws
TAIL = -1  # in the alias table, stands for the whole tail
_GOLDEN = 0x9E3779B97F4A7C15


class Distribution(NamedTuple):
    """A weighted head, held in an alias table (Walker 1977), and a uniform tail that needs no table."""

    table: np.ndarray  # one bucket a row: the chance of its first item out of 2^31, that item, and the other
    tail: np.ndarray
    n_items: int

    def draw(self, size: int, seed: Seed = None) -> np.ndarray:
        """`size` items, with no regard to any user."""
        return _draw(self, checks.integer("size", size, 0), _bits(seed))

    def spread(self, size: int, seed: Seed = None) -> np.ndarray:
        """The same by systematic sampling, shuffled: each item comes close to its expected number of times."""
        return _spread(self, checks.integer("size", size, 0), _bits(seed))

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


def popularity(counts: ArrayLike, power: float = 0.5) -> Distribution:
    """In proportion to (count + 1)^power, so that an item never seen can still be a negative."""
    return distribution((checks.array("counts", counts, 1, 0) + 1) ** power)


def draw_from_lists(pool: UserItems, users: ArrayLike, k: int, seed: Seed = None) -> np.ndarray:
    """`k` uniform draws from each user's own list, such as their unclicked rows, or NONE if it is empty."""
    return _draw_from_lists(pool, codes("users", users, len(pool.starts) - 1), checks.integer("k", k, 0), _bits(seed))


def _bits(seed: Seed) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return uint64(np.random.default_rng(seed).bit_generator.random_raw())
    return uint64(checks.integer("seed", seed, 0, 2**64 - 1))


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
def _random_bits(key: Int, counter: Int) -> Int:
    """The `counter`-th output of SplitMix64, started from `key`."""
    return mix64(key + uint64(counter) * uint64(_GOLDEN))


@kernel
def _item_at(noise: Distribution, point: float) -> Int:
    """The item that covers a point of [0, 1)."""
    bucket = min(int64(point * len(noise.table)), len(noise.table) - 1)
    within, first = point * len(noise.table) - bucket, noise.table[bucket, 0] / (2**31 - 1)
    second = within >= first
    item = noise.table[bucket, uint32(1 + second)]
    if item != TAIL:
        return item
    within = (within - first) / max(1 - first, 1e-12) if second else within / first
    return noise.tail[min(int64(within * len(noise.tail)), len(noise.tail) - 1)]


@kernel
def _point(key: Int, counter: Int) -> float:
    return (_random_bits(key, counter) >> uint64(11)) * 2.0**-53


@compiled
def _draw(noise: Distribution, size: int, seed: Int) -> np.ndarray:
    items = np.empty(size, np.int32)
    for index in range(size):
        items[index] = _item_at(noise, _point(mix64(seed), index))
    return items


@compiled
def _spread(noise: Distribution, size: int, seed: Int) -> np.ndarray:
    items, key = np.empty(size, np.int32), mix64(seed)
    shift = _point(key, size)
    for index in range(size):
        place = below(_random_bits(key, index) >> uint64(32), index + 1)  # Fisher and Yates's shuffle, inside out
        items[index] = items[place]
        items[place] = _item_at(noise, (index + shift) / size)
    return items


@compiled
def _draw_from_lists(pool: UserItems, users: np.ndarray, k: int, seed: Int) -> np.ndarray:
    items = np.empty((len(users), k), np.int32)
    for row in range(len(users)):
        for slot in range(k):
            start, stop = span(pool, users[row])
            bits = _random_bits(mix64(seed), row * k + slot)
            items[row, slot] = pool.items[start + below(bits >> uint64(32), stop - start)] if stop > start else NONE
    return items
