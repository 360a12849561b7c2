"""Negatives from a user's own shown rows, and from what the model ranks highest."""

import numpy as np
from numpy.typing import ArrayLike

from ee_gym.kernels.casts import int64, uint64
from ee_gym.kernels.jit import compiled
from ee_gym.kernels.maths import Int, bits_of
from ee_gym.kernels.random import below, mix64
from ee_gym.retrieval.lists import NONE, UserItems, codes, span
from ee_gym.retrieval.methods.noise import random_bits
from ee_gym.retrieval.towers import Towers, scores


def shown_negatives(pool: UserItems, users: ArrayLike, k: int, seed: int = 0) -> np.ndarray:
    """`k` uniform draws from each user's own list of unclicked rows, or NONE if it is empty."""
    out = np.empty((np.size(users), k), np.int32)
    fill_from_lists(pool, codes("users", users, len(pool.starts) - 1), out, range(k), seed)
    return out


def hardest(towers: Towers, users: ArrayLike, candidates: ArrayLike, k: int) -> np.ndarray:
    """The `k` best scored of each user's row of candidates, best first (Shi et al. 2023)."""
    users, candidates = codes("users", users, len(towers.users)), codes("candidates", candidates, len(towers.items))
    if candidates.ndim != 2 or len(candidates) != len(users) or not 1 <= k <= candidates.shape[1] < 2**16:
        raise ValueError(f"need a row of {k} to 65,535 candidates for each user, not the shape {candidates.shape}")
    out = np.empty((np.size(users), k), np.int32)
    fill_hardest(towers, users, candidates, out, range(k))
    return out


def fill_from_lists(pool: UserItems, users: np.ndarray, out: np.ndarray, slots: range, seed: Int) -> None:
    """Fill these slots of `out` as `shown_negatives` does. Nothing is checked."""
    _fill_from_lists(pool, users, out, slots.start, slots.stop, uint64(seed))


@compiled(_nrt=False)
def _fill_from_lists(pool: UserItems, users: np.ndarray, out: np.ndarray, first: int, last: int, seed: Int) -> None:
    for row in range(len(users)):
        start, stop = span(pool, users[row])
        for slot in range(first, last):
            bits = random_bits(mix64(seed), row * last + slot)
            out[row, slot] = pool.items[start + below(bits >> uint64(32), stop - start)] if stop > start else NONE


def fill_hardest(towers: Towers, users: np.ndarray, candidates: np.ndarray, out: np.ndarray, slots: range) -> None:
    """Fill these slots of `out` as `hardest` does. Nothing is checked."""
    _fill_highest(scores(towers, users, candidates), candidates, out, slots.start, slots.stop)


@compiled
def _fill_highest(values: np.ndarray, candidates: np.ndarray, out: np.ndarray, first: int, last: int) -> None:
    keys = np.empty(values.shape[1], np.int64)  # a value's bits, made to sort as integers, then its place
    for row in range(len(values)):
        for place in range(len(keys)):
            bits = int64(bits_of(values[row, place]))
            keys[place] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 16 | place
        ceiling = 1 << 62
        for slot in range(first, last):
            highest = -1 << 62
            for key in keys:
                highest = max(highest, int64(key) if key < ceiling else -1 << 62)
            out[row, slot], ceiling = candidates[row, highest & 0xFFFF], highest
