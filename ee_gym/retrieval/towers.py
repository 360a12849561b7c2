"""The two-tower model: a user's score for an item is a dot product plus the item's bias."""

from typing import NamedTuple

import numpy as np

from ee_gym import checks
from ee_gym.compiler.vector import WIDTH, aligned_zeros, load, padded, prefetch, splat, total
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import INF, Int, Real

MAX_DIM = 1024
INITIAL_NORM = 0.32
_CACHED, _AHEAD = 1 << 20, 8


class Towers(NamedTuple):
    """float32 embeddings, with rows padded by zeros to whole vectors. Training keeps the padding at zero."""

    users: np.ndarray
    items: np.ndarray
    bias: np.ndarray


def check_size(n_users: int, n_items: int, dim: int, copies: int = 1) -> None:
    """Refuse embeddings past the limit, before allocating them."""
    entries = copies * (n_users + n_items) * padded(dim)
    if entries > 4 * checks.MAX_ENTRIES:
        raise ValueError(
            f"{copies:,} model(s) of {n_users:,} users and {n_items:,} items at dim={dim} "
            f"need {entries * 4e-9:,.0f} GB, and the limit is {checks.MAX_ENTRIES * 16e-9:.0f} GB"
        )


def towers_of(users: np.ndarray, items: np.ndarray, bias: np.ndarray) -> Towers:
    """A model with copies of these embeddings."""
    towers = Towers(aligned_zeros(*users.shape), aligned_zeros(*items.shape), np.array(bias, np.float32))
    towers.users[:, : users.shape[1]], towers.items[:, : items.shape[1]] = users, items
    return towers


def random_towers(n_users: int, n_items: int, dim: int, rng: np.random.Generator) -> Towers:
    """An untrained model. Its scores are near log(1 / n_items), as NCE reads a score as log P(item | user)."""
    bias = np.full(n_items, -np.log(n_items), np.float32)
    towers = Towers(aligned_zeros(n_users, dim), aligned_zeros(n_items, dim), bias)
    for table in towers[:2]:
        rng.random(dtype=np.float32, out=table)
        table -= 0.5
        table *= INITIAL_NORM * (12 / dim) ** 0.5
        table[:, dim:] = 0
    return towers


@kernel
def score(towers: Towers, user: Int, item: Int) -> Real:
    product = splat(0.0)
    for column in range(0, towers.users.shape[1], WIDTH):
        product = product + load(towers.users, (user, column)) * load(towers.items, (item, column))
    return total(product) + towers.bias[np.uint32(item)]


@kernel
def fetch_ahead(towers: Towers, users: np.ndarray, items: np.ndarray, row: Int) -> None:
    """Start fetching what a later row will need, if the model is too large to stay in cache."""
    row += _AHEAD
    if towers.users.size + towers.items.size > _CACHED and row < len(users):
        for slot in range(items.shape[1]):
            prefetch(towers.bias, items[row, slot])
        for column in range(0, towers.users.shape[1], 16):
            prefetch(towers.users, (users[row], column))
            for slot in range(items.shape[1]):
                prefetch(towers.items, (items[row, slot], column))


def scores(towers: Towers, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each user's score for each item in their row of `items`; minus infinity where the row has none."""
    result = np.empty(items.shape, np.float32)
    _fill_scores(towers, users, items, result)
    return result


@compiled(_nrt=False)
def _fill_scores(towers: Towers, users: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(users)):
        fetch_ahead(towers, users, items, row)
        for slot in range(items.shape[1]):
            out[row, slot] = score(towers, users[row], items[row, slot]) if items[row, slot] >= 0 else -INF
