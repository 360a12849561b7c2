"""The two-tower model: a user's score for an item is a dot product plus the item's bias."""

from typing import NamedTuple

import numpy as np

from ee_gym import checks
from ee_gym.compiler.vector import WIDTH, aligned_zeros, load, padded, prefetch, splat, total
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import INF, Int, Real
from ee_gym.retrieval.lists import UserItems

MAX_DIM = 1024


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


def most_popular(clicks: UserItems) -> Towers:
    """The model that scores an item by the users who clicked it."""
    counts = np.bincount(clicks.items, minlength=clicks.n_items)
    return towers_of(np.zeros((len(clicks.starts) - 1, 0)), np.zeros((clicks.n_items, 0)), counts)


def random_towers(n_users: int, n_items: int, dim: int, rng: np.random.Generator) -> Towers:
    """An untrained model: unit vectors, and no bias."""
    check_size(n_users, n_items, dim)
    towers = Towers(aligned_zeros(n_users, dim), aligned_zeros(n_items, dim), np.zeros(n_items, np.float32))
    for table in towers[:2]:
        rng.random(dtype=np.float32, out=table)
        table -= 0.5
        table[:, dim:] = 0
        to_unit_length(table)
    return towers


def to_unit_length(vectors: np.ndarray) -> np.ndarray:
    """Scale the rows in place. A row of zeros stays so."""
    vectors /= np.maximum(np.sqrt(np.einsum("ij,ij->i", vectors, vectors)), 1e-30)[:, None]
    return vectors


@kernel
def dot(left: np.ndarray, row: Int, right: np.ndarray, other: Int) -> Real:
    """`left[row] @ right[other]`, for rows of whole vectors."""
    product = splat(0.0)
    for column in range(0, left.shape[1], WIDTH):
        product = product + load(left, (row, column)) * load(right, (other, column))
    return total(product)


@kernel
def score(towers: Towers, user: Int, item: Int) -> Real:
    return dot(towers.users, user, towers.items, item) + towers.bias[np.uint32(item)]


@kernel
def fetch_row(table: np.ndarray, row: Int) -> None:
    """Start fetching a row that will be needed soon."""
    for column in range(0, table.shape[1], 16):
        prefetch(table, (row, column))


def scores(towers: Towers, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Each user's score for each item in their row of `items`; minus infinity where the row has none."""
    result = np.empty(items.shape, np.float32)
    _fill_scores(towers, users, items, result)
    return result


@compiled(_nrt=False)
def _fill_scores(towers: Towers, users: np.ndarray, items: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(users)):
        for slot in range(items.shape[1]):
            out[row, slot] = score(towers, users[row], items[row, slot]) if items[row, slot] >= 0 else -INF
