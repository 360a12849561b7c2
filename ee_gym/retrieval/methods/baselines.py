"""Negatives from a user's own shown rows, from the rest of the batch, and from what the model ranks highest."""

from typing import Any

import numpy as np
from numpy import uint64

from ee_gym.kernels.jit import compiled
from ee_gym.kernels.maths import INF, Int
from ee_gym.kernels.random import below, mix64
from ee_gym.retrieval.lists import NONE, UserItems, has
from ee_gym.retrieval.methods.noise import TRIES, random_bits
from ee_gym.retrieval.towers import Towers, score


@compiled
def fill_from_lists(pool: UserItems, users: Any, out: Any, first: int, last: int, seed: Int) -> None:
    """Fill `out[:, first:last]` with uniform draws from each user's own list, or NONE if it is empty."""
    for row in range(len(users)):
        start, size = pool.starts[users[row]], pool.starts[users[row] + 1] - pool.starts[users[row]]
        for slot in range(first, last):
            bits = random_bits(mix64(seed), row * last + slot)
            out[row, slot] = pool.items[start + below(bits >> uint64(32), size)] if size else NONE


@compiled
def fill_from_batch(positives: Any, clicks: UserItems, users: Any, out: Any, first: int, last: int, seed: Int) -> None:
    """Fill `out[:, first:last]` with other rows' positives that the user has not clicked, or NONE if none turns up."""
    key, counter = mix64(seed), 0
    for row in range(len(users)):
        start, stop = clicks.starts[users[row]], clicks.starts[users[row] + 1]
        slot, limit = first, counter + TRIES * (last - first)
        while slot < last and counter < limit:
            counter += 1
            item = positives[below(random_bits(key, counter) >> uint64(32), len(positives))]
            out[row, slot] = item
            slot += not has(clicks, start, stop, item)
        for unfilled in range(slot, last):
            out[row, unfilled] = NONE


@compiled
def fill_hardest(towers: Towers, users: Any, candidates: Any, out: Any, first: int, last: int) -> None:
    """Fill `out[:, first:last]` with the best scored of each row's candidates, best first (Shi et al. 2023)."""
    values = np.empty(candidates.shape[1], np.float32)
    for row in range(len(users)):
        for slot in range(len(values)):
            values[slot] = score(towers, users[row], candidates[row, slot]) if candidates[row, slot] >= 0 else -INF
        for slot in range(first, last):
            best, highest = 0, -INF
            for other in range(len(values)):
                best, highest = other if values[other] > highest else best, max(highest, values[other])
            out[row, slot] = candidates[row, best] if highest > -INF else NONE
            values[best] = -INF
