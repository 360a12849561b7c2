"""Negatives from a user's own shown rows, and from what the model ranks highest."""

from typing import Any

import numpy as np
from numpy import int64, uint64

from ee_gym.kernels.jit import compiled
from ee_gym.kernels.maths import Int, bits_of
from ee_gym.kernels.random import below, mix64
from ee_gym.retrieval.lists import NONE, UserItems, span
from ee_gym.retrieval.methods.noise import random_bits
from ee_gym.retrieval.towers import Towers, scores


def fill_from_lists(pool: UserItems, users: Any, out: Any, slots: range, seed: Int) -> None:
    """Fill these slots of `out` with uniform draws from each user's own list, or NONE if it is empty."""
    _fill_from_lists(pool, users, out, slots.start, slots.stop, uint64(seed))


@compiled(_nrt=False)
def _fill_from_lists(pool: UserItems, users: Any, out: Any, first: int, last: int, seed: Int) -> None:
    for row in range(len(users)):
        start, stop = span(pool, users[row])
        for slot in range(first, last):
            bits = random_bits(mix64(seed), row * last + slot)
            out[row, slot] = pool.items[start + below(bits >> uint64(32), stop - start)] if stop > start else NONE


def fill_hardest(towers: Towers, users: Any, candidates: Any, out: Any, slots: range) -> None:
    """Fill these slots of `out` with the best scored of each row's candidates, best first (Shi et al. 2023)."""
    _fill_highest(scores(towers, users, candidates), candidates, out, slots.start, slots.stop)


@compiled
def _fill_highest(values: Any, candidates: Any, out: Any, first: int, last: int) -> None:
    keys = np.empty(values.shape[1], int64)  # a value's bits, made to sort as integers, then its place
    for row in range(len(values)):
        for place in range(len(keys)):
            bits = int64(bits_of(values[row, place]))
            keys[place] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 16 | place
        ceiling = 1 << 62
        for slot in range(first, last):
            highest = -1 << 62
            for key in keys:
                highest = max(highest, key if key < ceiling else -1 << 62)
            out[row, slot], ceiling = candidates[row, highest & 0xFFFF], highest
