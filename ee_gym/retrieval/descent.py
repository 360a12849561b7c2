"""Adagrad on the unit sphere, on any number of threads.

Batches are taken a round at a time. Threads first share out the round's batches and find their gradients, while no
vector changes. They then share out the vectors, and each applies its own vectors' gradients in the order of the
samples. So no result depends on the number of threads.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from ee_gym.compiler.vector import WIDTH, load, prefetch, splat, store, total
from ee_gym.kernels.casts import float32, int64, uint32
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import ONE, ZERO, Int, Real, sqrt
from ee_gym.retrieval.batch import Batches
from ee_gym.retrieval.lists import UserItems
from ee_gym.retrieval.loss import Gradients, Objective, Scratch, differentiate, empty_gradients, empty_scratch, tiled
from ee_gym.retrieval.towers import Towers, dot, fetch_row
from ee_gym.threads import Threads

STEP = 16  # the length of a vector's first step, as a multiple of the learning rate
_AHEAD = 8


class Learner(NamedTuple):
    """Unit vectors, and for each the sum of its gradients' squared lengths."""

    towers: Towers
    user_squares: np.ndarray
    item_squares: np.ndarray


class _Job(NamedTuple):
    learner: Learner
    batches: Batches
    objective: Objective
    clicks: UserItems
    gradients: Gradients
    losses: np.ndarray  # of each batch
    together: int  # the batches in a round
    rate: float
    shares: int


def descend(
    learner: Learner,
    batches: Batches,
    objective: Objective,
    clicks: UserItems,
    rate: float,
    together: int,
    threads: Threads,
) -> float:
    """Take a step on each sample, in rounds of `together` batches. Returns the mean cross-entropy."""
    dim, count = learner.towers.users.shape[1], len(batches.shared)
    together = min(together, count)
    gradients, shares = empty_gradients(batches, together, dim), min(threads.count, together)
    job = _Job(learner, batches, objective, clicks, gradients, np.zeros(count), together, float(STEP * rate), shares)
    most = max(batches.size * batches.own.shape[1], batches.shared.shape[1])
    rooms = [(empty_scratch(batches, dim), np.empty(most, np.uint32)) for _ in range(shares)]

    def work(first: int, last: int, share: int) -> None:
        _work(job, first, last, share, *rooms[share])

    halves = 2 * -(-count // together)
    if shares == 1:
        work(0, halves, 0)
    else:
        for half in range(halves):
            threads.map(partial(work, half, half + 1), range(shares))
    return float(job.losses.sum() / len(batches.users))


@compiled(_nrt=False)
def _work(job: _Job, first: int, last: int, share: int, scratch: Scratch, picked: np.ndarray) -> None:
    """One thread's share of these halves of rounds."""
    towers, batches = job.learner.towers, job.batches
    for half in range(first, last):
        opening = half // 2 * job.together
        for place in range(min(job.together, len(batches.shared) - opening)):
            batch = opening + place
            if half % 2:
                _apply_batch(job, batch, place, share, picked)
            elif place % job.shares == share:
                loss = differentiate(towers, batches, job.objective, job.clicks, batch, job.gradients, place, scratch)
                job.losses[batch] = loss


@kernel
def _apply_batch(job: _Job, batch: Int, place: Int, share: Int, picked: np.ndarray) -> None:
    (towers, user_squares, item_squares), batches, found = job.learner, job.batches, job.gradients
    samples, top = slice(batch * batches.size, (batch + 1) * batches.size), place * tiled(batches.size)
    users, shared = batches.users[samples], batches.shared[batch]
    mine, no_slopes = (share, job.shares, job.rate), found.slopes[:0]
    _apply(towers.users, user_squares, users[:, None], found.users[top:], no_slopes, mine, picked)
    _apply(towers.items, item_squares, batches.own[samples], found.queries[top:], found.slopes[top:], mine, picked)
    _apply(towers.items, item_squares, shared[:, None], found.shared[place * len(shared) :], no_slopes, mine, picked)


@kernel
def _apply(
    table: np.ndarray,
    squares: np.ndarray,
    rows: np.ndarray,
    vectors: np.ndarray,
    slopes: np.ndarray,
    mine: tuple[Int, Int, Real],
    picked: np.ndarray,
) -> None:
    """Step those of `rows` that are this thread's. The gradient of `rows[i, j]` is `vectors[i]`, times any slope."""
    share, shares, rate = mine
    count = 0
    for source in range(len(rows)):
        for slot in range(rows.shape[1]):
            row = rows[source, slot]
            picked[uint32(count)] = source << 16 | slot
            count += int64((row >= 0) & ((row >> 4 & 1023) * shares >> 10 == share))  # 16 squares fill a cache line
    for entry in range(count):
        later = picked[min(entry + _AHEAD, count - 1)]
        fetch_row(table, rows[later >> 16, later & 0xFFFF])
        prefetch(squares, rows[later >> 16, later & 0xFFFF])
        source, slot = picked[entry] >> 16, picked[entry] & 0xFFFF
        slope = slopes[source, slot] if len(slopes) else ONE
        _step(table, squares, uint32(rows[source, slot]), vectors, source, slope, float32(rate))


@kernel
def _step(
    table: np.ndarray, squares: np.ndarray, row: Int, vectors: np.ndarray, source: Int, slope: Real, rate: Real
) -> None:
    """Move a unit vector against the part of its gradient that lies along the sphere, and back onto the sphere."""
    outward = slope * dot(vectors, source, table, row)
    square = max(slope * slope * dot(vectors, source, vectors, source) - outward * outward, ZERO)
    squares[row] += square
    step = rate / sqrt(squares[row] + float32(1e-8))
    kept, moved, squared = splat(ONE + step * outward), splat(step * slope), splat(0.0)
    for column in range(0, table.shape[1], WIDTH):
        vector = kept * load(table, (row, column)) - moved * load(vectors, (source, column))
        store(table, (row, column), vector)
        squared = squared + vector * vector
    shrink = splat(ONE / sqrt(total(squared) + float32(1e-20)))
    for column in range(0, table.shape[1], WIDTH):
        store(table, (row, column), shrink * load(table, (row, column)))
