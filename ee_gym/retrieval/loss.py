"""The sampled softmax over cosines, and its gradient for one batch.

A sample's loss is `weight * (log(sum over its negatives of exp(logit)) - the positive's logit)`, where a logit is
`query . item / temperature - offset`. The query is the user's vector plus those of its context items, at unit length.
The gradients here are those of the loss times the temperature, so that all recipes' are of one size.
"""

from typing import NamedTuple

import numpy as np

from ee_gym.compiler.products import multiply
from ee_gym.compiler.vector import WIDTH, aligned_zeros, load, padded, splat, store
from ee_gym.kernels.casts import float32, uint32
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import INF, ONE, ZERO, Int, Real, exp, log1p, sqrt
from ee_gym.retrieval.batch import Batches, Places, empty_places, fill_places, rule_out
from ee_gym.retrieval.lists import UserItems
from ee_gym.retrieval.towers import Towers, dot, fetch_row


class Objective(NamedTuple):
    """What the loss takes besides the samples."""

    weights: np.ndarray  # of the samples, labels included
    context: np.ndarray  # for each sample, other items that its user clicked, or NONE. They get no gradient from it
    temperature: float
    softmax: bool  # whether the positive is in the sum too
    pull: float  # adds `weight * pull * |query - positive|^2 / (2 temperature)`


class Gradients(NamedTuple):
    """For the batches that are worked on together. That of `own[row, slot]` is `slopes[row, slot] * queries[row]`."""

    users: np.ndarray
    queries: np.ndarray
    slopes: np.ndarray
    shared: np.ndarray


class Scratch(NamedTuple):
    """One thread's room for a tile of WIDTH samples, which lie across the lanes of a vector."""

    items: np.ndarray  # the shared items' vectors
    queries: np.ndarray  # transposed
    scores: np.ndarray  # (shared items, WIDTH)
    lengths: np.ndarray  # of the queries, before they are scaled
    sums: np.ndarray
    places: Places


def empty_gradients(batches: Batches, together: int, dim: int) -> Gradients:
    rows, shared = together * tiled(batches.size), together * batches.shared.shape[1]
    slopes = np.zeros((rows, batches.own.shape[1]), np.float32)
    return Gradients(aligned_zeros(rows, dim), aligned_zeros(rows, dim), slopes, aligned_zeros(shared, dim))


def empty_scratch(batches: Batches, dim: int) -> Scratch:
    shared = batches.shared.shape[1]
    items, queries, scores = aligned_zeros(shared, dim), aligned_zeros(padded(dim), WIDTH), aligned_zeros(shared, WIDTH)
    lengths, sums = aligned_zeros(2, WIDTH)
    return Scratch(items, queries, scores, lengths, sums, empty_places(batches))


@kernel
def tiled(size: Int) -> Int:
    """The rows of `Gradients` that a batch takes."""
    return -(-size // WIDTH) * WIDTH


@compiled(_nrt=False)
def differentiate(
    towers: Towers,
    batches: Batches,
    objective: Objective,
    clicks: UserItems,
    batch: int,
    out: Gradients,
    place: int,
    scratch: Scratch,
) -> Real:
    """Write a batch's gradients at its `place` in `out`. Returns its samples' total cross-entropy, unweighted."""
    shared, start = batches.shared[batch], batch * batches.size
    stop, loss = min(start + batches.size, len(batches.users)), ZERO
    for item in shared:
        fetch_row(towers.items, item)
    for row in range(len(shared)):
        for column in range(0, towers.items.shape[1], WIDTH):
            store(scratch.items, (row, column), load(towers.items, (max(shared[row], 0), column)))
    fill_places(shared, scratch.places)
    for first in range(start, stop, WIDTH):
        count, top = min(WIDTH, stop - first), place * tiled(batches.size) + first - start
        queries, slopes = out.queries[top : top + WIDTH], out.slopes[top : top + WIDTH]
        _fill_queries(towers, batches, objective.context, first, count, queries, scratch)
        multiply(scratch.items, scratch.queries, scratch.scores, False)
        rule_out(batches, first, clicks, scratch.places, scratch.scores, count)
        _to_odds(shared, batches.offsets, objective.temperature, scratch)
        for lane in range(WIDTH):
            if lane < count:
                loss += _own_slopes(towers, batches, objective, first + lane, lane, queries, slopes, scratch.sums)
            else:
                scratch.sums[lane] = ZERO
        scales = load(scratch.sums, 0)
        for row in range(len(shared)):
            store(scratch.scores, (row, 0), load(scratch.scores, (row, 0)) * scales)
        users = out.users[top : top + WIDTH]
        multiply(scratch.scores.T, scratch.items, users, False)
        multiply(scratch.scores, queries, out.shared[place * len(shared) :], first > start)
        for lane in range(count):
            _finish_user(towers, batches.own[first + lane], lane, queries, slopes, scratch.lengths[lane], users)
    return loss


@kernel
def _fill_queries(
    towers: Towers, batches: Batches, context: np.ndarray, first: Int, count: Int, queries: np.ndarray, scratch: Scratch
) -> None:
    dim = queries.shape[1]
    for lane in range(count):
        sample = first + lane
        later = min(sample + WIDTH // 2, len(batches.users) - 1)
        fetch_row(towers.users, batches.users[later])
        for item in batches.own[later]:
            fetch_row(towers.items, item)
        for item in context[later]:
            fetch_row(towers.items, item)
        for column in range(0, dim, WIDTH):
            query = load(towers.users, (batches.users[sample], column))
            for item in context[sample]:
                if item >= 0:
                    query = query + load(towers.items, (item, column))
            store(queries, (lane, column), query)
        scratch.lengths[lane] = max(sqrt(dot(queries, lane, queries, lane)), float32(1e-3))
        for column in range(0, dim, WIDTH):
            store(queries, (lane, column), load(queries, (lane, column)) * splat(ONE / scratch.lengths[lane]))
    for column in range(dim):
        for lane in range(WIDTH):
            scratch.queries[column, lane] = queries[lane, column]


@kernel
def _odds(score: Real, temperature: Real, offset: Real) -> Real:
    return exp(score * (ONE / float32(temperature)) - offset) if score > -INF else ZERO


@kernel
def _to_odds(shared: np.ndarray, offsets: np.ndarray, temperature: Real, scratch: Scratch) -> None:
    """Turn the scores into the exponentials of their logits, and sum each sample's."""
    sums = splat(0.0)
    for row in range(len(shared)):
        offset = offsets[uint32(max(shared[row], 0))]
        for lane in range(WIDTH):
            scratch.scores[row, lane] = _odds(scratch.scores[row, lane], temperature, offset)
        sums = sums + load(scratch.scores, (row, 0))
    store(scratch.sums, 0, sums)


@kernel
def _own_slopes(
    towers: Towers,
    batches: Batches,
    objective: Objective,
    sample: Int,
    lane: Int,
    queries: np.ndarray,
    slopes: np.ndarray,
    sums: np.ndarray,
) -> Real:
    """Fill a sample's slopes, and replace its sum by the factor from odds to slope. Returns its cross-entropy."""
    negatives = sums[lane]
    for slot in range(slopes.shape[1]):
        item = batches.own[sample, slot]
        slopes[lane, slot] = ZERO
        if item >= 0:
            score = dot(queries, lane, towers.items, item)
            slopes[lane, slot] = _odds(score, objective.temperature, batches.offsets[uint32(item)])
        if slot:
            negatives += slopes[lane, slot]
    positive = slopes[lane, 0]
    weight = objective.weights[sample] if negatives > ZERO else ZERO  # a user may have clicked everything
    total = negatives + positive if objective.softmax or negatives == ZERO else negatives
    sums[lane] = weight / total
    for slot in range(1, slopes.shape[1]):
        slopes[lane, slot] *= sums[lane]
    slopes[lane, 0] = -weight * (negatives / total + float32(objective.pull))
    return log1p(min(negatives / positive, float32(1e30)))


@kernel
def _finish_user(
    towers: Towers, own: np.ndarray, lane: Int, queries: np.ndarray, slopes: np.ndarray, length: Real, out: np.ndarray
) -> None:
    """Add the sample's own items to its query's gradient, and take that back through the scaling to unit length."""
    for column in range(0, out.shape[1], WIDTH):
        gradient = load(out, (lane, column))
        for slot in range(len(own)):
            gradient = gradient + splat(slopes[lane, slot]) * load(towers.items, (max(own[slot], 0), column))
        store(out, (lane, column), gradient)
    along = splat(dot(out, lane, queries, lane))
    for column in range(0, out.shape[1], WIDTH):
        across = load(out, (lane, column)) - along * load(queries, (lane, column))
        store(out, (lane, column), across * splat(ONE / length))
