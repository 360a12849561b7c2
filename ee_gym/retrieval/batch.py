"""Samples whose negatives are shared, and the rules for which of those count against which user."""

from typing import NamedTuple

import numpy as np

from ee_gym.compiler.vector import prefetch
from ee_gym.kernels.casts import int64, uint32, uint64
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import INF, Int
from ee_gym.retrieval.lists import NONE, UserItems, holds, span

_BUCKETS = 8192
_SEARCH_COST = 16  # the clicks that can be looked up in the time of one binary search


class Batches(NamedTuple):
    """Samples, one a row. Each run of `size` rows is a batch, and has a row of `shared`. NONE marks a gap."""

    users: np.ndarray
    own: np.ndarray  # for each sample its positive, then its negatives from the user's shown rows
    labels: np.ndarray  # of the positives: 1 for a click, less for a fuzzy positive
    shared: np.ndarray  # `easy` negatives, then `hard` sets of `best_of` candidates
    offsets: np.ndarray  # for each item of the catalogue, what to take from its logit
    size: int
    easy: int
    hard: int
    best_of: int


class Places(NamedTuple):
    """A hash table from an item to its places among one batch's shared items."""

    heads: np.ndarray
    links: np.ndarray


def empty_places(batches: Batches) -> Places:
    return Places(np.empty(_BUCKETS, np.int16), np.empty(batches.shared.shape[1], np.int16))


@compiled(_nrt=False)
def fill_places(shared: np.ndarray, places: Places) -> None:
    for bucket in range(_BUCKETS):
        places.heads[bucket] = NONE
    for place in range(len(shared)):
        bucket = uint32(shared[place] & (_BUCKETS - 1))
        places.links[place] = places.heads[bucket]
        places.heads[bucket] = place


@kernel
def _hide(item: Int, shared: np.ndarray, places: Places, scores: np.ndarray, column: Int) -> None:
    place = int64(places.heads[uint32(item & (_BUCKETS - 1))])
    while place >= 0:
        if shared[uint32(place)] == item:
            scores[uint32(place), column] = -INF
        place = places.links[uint32(place)]


@compiled(_nrt=False)
def rule_out(batches: Batches, first: int, clicks: UserItems, places: Places, scores: np.ndarray, count: int) -> None:
    """Set to minus infinity each score that is not that of a negative.

    `scores` has a row for each shared item, and a column for each of `count` samples of one batch from `first` on.
    Ruled out are a sample's positive, its user's clicks, and all but the best of each set of candidates.
    """
    shared = batches.shared[first // batches.size]
    for column in range(count):
        prefetch(clicks.items, clicks.starts[batches.users[first + column]])
    for column in range(count):
        user = batches.users[first + column]
        start, stop = span(clicks, user)
        _hide(batches.own[first + column, 0], shared, places, scores, column)
        if stop - start < _SEARCH_COST * len(shared):
            for entry in range(start, stop):
                _hide(clicks.items[uint64(entry)], shared, places, scores, column)
        else:
            for place in range(len(shared)):
                if holds(clicks, user, shared[place]):
                    scores[place, column] = -INF
    for place in range(len(shared)):
        if shared[place] == NONE:
            for column in range(scores.shape[1]):
                scores[place, column] = -INF
    for best in range(batches.easy, batches.easy + batches.hard * batches.best_of, batches.best_of):
        _keep_best(scores[best : best + batches.best_of])


@kernel
def _keep_best(scores: np.ndarray) -> None:
    """In each column, rule out all but the first of the highest scores."""
    for column in range(scores.shape[1]):
        best, highest = 0, scores[0, column]
        for row in range(len(scores)):
            score = scores[row, column]
            best, highest = row if score > highest else best, max(score, highest)
            scores[row, column] = -INF
        scores[uint64(best), column] = highest
