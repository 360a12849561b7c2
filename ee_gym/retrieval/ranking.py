"""Rank the catalogue for many users: their top K, and how far down given items come. Nothing is users x items."""

import numpy as np

from ee_gym.compiler.vector import WIDTH, load, splat, store
from ee_gym.kernels.casts import float32
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import INF, ZERO, Int, Real
from ee_gym.retrieval.lists import NONE, UserItems, position
from ee_gym.retrieval.towers import Towers, score

PANEL = 1024  # items scored at a time, which stay in cache while every user passes


@kernel
def _fill_panel(towers: Towers, items: np.ndarray, panel: np.ndarray) -> None:
    """Lay out the items' embeddings, then their biases, in groups of WIDTH items with one row for each dimension."""
    dim = towers.items.shape[1]
    for place in range(PANEL):
        top, lane = place // WIDTH * (dim + 1), place % WIDTH
        item = items[min(place, len(items) - 1)]
        for column in range(dim):
            panel[top + column, lane] = towers.items[item, column]
        panel[top + dim, lane] = towers.bias[item]


@kernel
def _score_two(towers: Towers, one: Int, other: Int, panel: np.ndarray, size: Int, out: np.ndarray) -> None:
    """Two users' scores for the panel's first `size` items. Two at once halves the loads."""
    dim = towers.users.shape[1]
    for place in range(0, size, WIDTH):
        top = place // WIDTH * (dim + 1)
        first = second = load(panel, (top + dim, 0))
        for column in range(dim):
            vector = load(panel, (top + column, 0))
            first = first + vector * splat(towers.users[np.uint32(one), column])
            second = second + vector * splat(towers.users[np.uint32(other), column])
        store(out, (0, place), first)
        store(out, (1, place), second)


@kernel
def _buffers(towers: Towers) -> tuple[np.ndarray, np.ndarray]:
    return np.empty((PANEL // WIDTH * (towers.items.shape[1] + 1), WIDTH), np.float32), np.empty((2, PANEL), np.float32)


@kernel
def _scan(
    towers: Towers,
    users: np.ndarray,
    row: Int,
    hidden: UserItems,
    owner: Int,
    span: tuple[Int, Int],
    panel: np.ndarray,
    out: np.ndarray,
) -> np.ndarray:
    """The scores of `users[row]` for the panel, at minus infinity where `owner`'s list hides one. Rows go in order."""
    first, last = span
    if row % 2 == 0:
        _score_two(towers, users[row], users[min(row + 1, len(users) - 1)], panel, last - first, out)
    values, stop = out[row % 2], hidden.starts[owner + 1]
    entry = position(hidden.items, hidden.starts[owner], stop, first)
    while entry < stop and hidden.items[entry] < last:
        values[hidden.items[entry] - first] = -INF
        entry += 1
    return values


@compiled
def top_items(towers: Towers, users: np.ndarray, hidden: UserItems, k: int, floors: np.ndarray) -> np.ndarray:
    """Each user's `k` best items outside their `hidden` list, best first, padded with NONE.

    Items that score no more than the user's floor are passed over, which saves most of the time given a good floor.
    """
    top, best = np.full((len(users), k), NONE, np.int32), np.empty((len(users), k), np.float32)
    for row in range(len(users)):
        for place in range(k):
            best[row, place] = floors[row]
    panel, out = _buffers(towers)
    passed = np.empty(PANEL, np.int32)
    for first in range(0, len(towers.items), PANEL):
        last = min(first + PANEL, len(towers.items))
        _fill_panel(towers, np.arange(first, last), panel)
        for row in range(len(users)):
            values = _scan(towers, users, row, hidden, users[row], (first, last), panel, out)
            floor, count = best[row, k - 1], np.uint64(0)
            for place in range(last - first):
                passed[count] = place
                count += np.uint64(values[place] > floor)
            for place in passed[:count]:
                _insert(top, best, row, first + place, values[place])
    return top


@kernel
def _insert(top: np.ndarray, best: np.ndarray, row: Int, item: Int, value: Real) -> None:
    place = top.shape[1] - 1
    if value > best[row, place]:
        while place and best[row, place - 1] < value:
            top[row, place], best[row, place] = top[row, place - 1], best[row, place - 1]
            place -= 1
        top[row, place], best[row, place] = item, value


@compiled(fastmath={"reassoc"})
def weight_above(
    towers: Towers, users: np.ndarray, targets: UserItems, rivals: np.ndarray, weights: np.ndarray, hidden: UserItems
) -> np.ndarray:
    """For each target, the total weight of the rival items that outscore it.

    Both lists have a row for each of `users`. `hidden` holds positions in `rivals`.
    """
    above, own = np.zeros(len(targets.items), np.float32), np.empty(len(targets.items), np.float32)
    for row in range(len(users)):
        for entry in range(targets.starts[row], targets.starts[row + 1]):
            own[entry] = score(towers, users[row], targets.items[entry])
    panel, out = _buffers(towers)
    for first in range(0, len(rivals), PANEL):
        last = min(first + PANEL, len(rivals))
        _fill_panel(towers, rivals[first:last], panel)
        stakes = weights[first:last]
        for row in range(len(users)):
            values = _scan(towers, users, row, hidden, row, (first, last), panel, out)
            for entry in range(targets.starts[row], targets.starts[row + 1]):
                weight, bar = ZERO, own[entry]
                for place in range(len(stakes)):
                    weight += stakes[place] * float32(values[place] > bar)
                above[entry] += weight
    return above
