"""Rank the catalogue for many users: their top K, and how far down given items come. Nothing is users x items."""

from typing import NamedTuple

import numpy as np

from ee_gym.compiler.products import ROWS, multiply
from ee_gym.compiler.vector import WIDTH, aligned_zeros, equal_bits, larger, load, lowest_bit, splat, store
from ee_gym.kernels.casts import float32, uint32
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import INF, ZERO, Int, Real
from ee_gym.retrieval.lists import NONE, UserItems, position
from ee_gym.retrieval.towers import Towers, score
from ee_gym.threads import ONE_THREAD, Threads

PANEL = 1024  # items scored at a time, which stay in cache while every user passes
_FEWEST_USERS = 256  # for a thread of their own, since each thread lays out every panel


class _Room(NamedTuple):
    panel: np.ndarray  # the items' embeddings, in groups of WIDTH items with one row for each dimension
    bias: np.ndarray  # minus infinity past the panel's last item
    users: np.ndarray  # ROWS embeddings
    scores: np.ndarray  # theirs, for the panel


def _room(towers: Towers) -> _Room:
    dim = towers.items.shape[1]
    panel, bias = aligned_zeros(PANEL // WIDTH * dim, WIDTH), aligned_zeros(1, PANEL)[0]
    return _Room(panel, bias, aligned_zeros(ROWS, dim), aligned_zeros(ROWS, PANEL + WIDTH))


@kernel
def _fill_panel(towers: Towers, items: np.ndarray, room: _Room) -> None:
    dim = towers.items.shape[1]
    for place in range(len(items)):
        top, lane, item = place // WIDTH * dim, place % WIDTH, uint32(items[place])
        for column in range(dim):
            room.panel[top + column, lane] = towers.items[item, column]
        room.bias[place] = towers.bias[item]
    for place in range(len(items), PANEL):
        room.bias[place] = -INF


@kernel
def _scan(
    towers: Towers, users: np.ndarray, row: Int, hidden: UserItems, owner: Int, span: tuple[Int, Int], room: _Room
) -> None:
    """Fill `room.scores[row % ROWS]`, with minus infinity where `owner`'s list hides an item. Rows go in order."""
    (first, last), dim = span, towers.users.shape[1]
    if row % ROWS == 0:
        for other in range(min(ROWS, len(users) - row)):
            for column in range(0, dim, WIDTH):
                store(room.users, (other, column), load(towers.users, (users[row + other], column)))
        for place in range(0, last - first, WIDTH):
            for other in range(ROWS):
                store(room.scores, (other, place), load(room.bias, place))
            multiply(room.users, room.panel[place // WIDTH * dim :], room.scores[:, place:], True)
    values, stop = room.scores[row % ROWS], hidden.starts[owner + 1]
    entry = position(hidden.items, hidden.starts[owner], stop, first)
    while entry < stop and hidden.items[entry] < last:
        values[hidden.items[entry] - first] = -INF
        entry += 1


def top_items(
    towers: Towers,
    users: np.ndarray,
    hidden: UserItems,
    k: int,
    floors: np.ndarray | None = None,
    threads: Threads = ONE_THREAD,
) -> np.ndarray:
    """Each user's `k` best items outside their `hidden` list, best first, padded with NONE.

    Items that score no more than the user's floor are passed over, which saves time given a good floor.
    """
    top, best = np.full((len(users), k), NONE, np.int32), np.empty((len(users), k), np.float32)
    best[:] = -np.inf if floors is None else floors[:, None]
    size, items = max(-(-len(users) // threads.count), _FEWEST_USERS), np.arange(len(towers.items))

    def fill(first: int) -> None:
        part = slice(first, first + size)
        _fill_top(towers, users[part], items, hidden, top[part], best[part], _room(towers))

    threads.map(fill, range(0, len(users), size))
    return top


@compiled(_nrt=False)
def _fill_top(
    towers: Towers,
    users: np.ndarray,
    items: np.ndarray,
    hidden: UserItems,
    top: np.ndarray,
    best: np.ndarray,
    room: _Room,
) -> None:
    for first in range(0, len(items), PANEL):
        last = min(first + PANEL, len(items))
        _fill_panel(towers, items[first:last], room)
        for row in range(len(users)):
            _scan(towers, users, row, hidden, users[row], (first, last), room)
            values = room.scores[row % ROWS]
            for place in range(0, last - first, WIDTH):
                floor = splat(best[row, top.shape[1] - 1])
                passed = uint32(~equal_bits(larger(floor, load(values, place)), floor))
                while passed:
                    own = place + lowest_bit(passed)
                    _insert(top, best, row, first + own, values[own])
                    passed = uint32(passed & (passed - uint32(1)))


@kernel
def _insert(top: np.ndarray, best: np.ndarray, row: Int, item: Int, value: Real) -> None:
    one, place = np.uint64(1), np.uint64(top.shape[1] - 1)
    if value > best[row, place]:
        while place and best[row, place - one] < value:
            top[row, place], best[row, place] = top[row, place - one], best[row, place - one]
            place -= one
        top[row, place], best[row, place] = item, value


def weight_above(
    towers: Towers, users: np.ndarray, targets: UserItems, rivals: np.ndarray, weights: np.ndarray, hidden: UserItems
) -> np.ndarray:
    """For each target, the total weight of the rival items that outscore it.

    Both lists have a row for each of `users`. `hidden` holds positions in `rivals`.
    """
    above = np.zeros(len(targets.items), np.float32)
    _add_weights(towers, users, targets, rivals, weights, hidden, above, _room(towers))
    return above


@compiled(fastmath={"reassoc"}, _nrt=False)
def _add_weights(
    towers: Towers,
    users: np.ndarray,
    targets: UserItems,
    rivals: np.ndarray,
    weights: np.ndarray,
    hidden: UserItems,
    above: np.ndarray,
    room: _Room,
) -> None:
    for first in range(0, len(rivals), PANEL):
        last = min(first + PANEL, len(rivals))
        _fill_panel(towers, rivals[first:last], room)
        stakes = weights[first:last]
        for row in range(len(users)):
            _scan(towers, users, row, hidden, row, (first, last), room)
            values = room.scores[row % ROWS]
            for entry in range(targets.starts[row], targets.starts[row + 1]):
                weight, bar = ZERO, score(towers, users[row], targets.items[entry])
                for place in range(len(stakes)):
                    weight += stakes[place] * float32(values[place] > bar)
                above[entry] += weight
