"""Stochastic gradient descent on a block of samples."""

from typing import NamedTuple

import numpy as np

from ee_gym.compiler.vector import WIDTH, load, splat, store
from ee_gym.kernels.casts import float32, uint32
from ee_gym.kernels.jit import compiled, kernel
from ee_gym.kernels.maths import INF, ONE, ZERO, Int, Real, exp
from ee_gym.retrieval.towers import Towers, fetch_ahead, score, scores

BATCH = 8  # samples scored together, so that their exponentials fill vector registers
ITEM_DECAY = 1 / 3  # an item's weight decay, as a share of a user's: each sample holds several items
BIAS_RATE = 0.3  # the biases' step, as a share of the embeddings'


class Block(NamedTuple):
    """Samples, one a row: a user, and in `items` a positive followed by its negatives (or by NONE)."""

    users: np.ndarray
    items: np.ndarray
    labels: np.ndarray  # of the positives: 1 for a click, less for a fuzzy positive
    weights: np.ndarray  # of the rows
    offsets: np.ndarray  # for each item of the catalogue: logit = score - offset
    softmax: bool  # sampled softmax over each row, or else a logistic loss on each item


def mean_loss(towers: Towers, block: Block, rows: int = 128) -> float:
    """The loss that `descend` follows, over the block's first rows."""
    items, labels = block.items[:rows], block.labels[:rows]
    logits = scores(towers, block.users[:rows], items) - block.offsets[items]
    if block.softmax:
        losses = labels * (np.logaddexp.reduce(logits, axis=1) - logits[:, 0])
    else:
        losses = np.logaddexp(0, logits).sum(axis=1) - labels * logits[:, 0]
    return float(np.mean(block.weights[:rows] * losses))


def descend(towers: Towers, block: Block, rate: float, decay: float) -> float:
    """One step on each sample, with weight decay on the rows that it touches. Returns the mean squared score."""
    values = np.zeros((BATCH, block.items.shape[1]), np.float32)
    return _descend(towers, block, rate, decay, values, values.ravel())


@compiled(_nrt=False)
def _descend(towers: Towers, block: Block, rate: float, decay: float, values: np.ndarray, flat: np.ndarray) -> Real:
    rows, slots = block.items.shape
    squares = ZERO
    for first in range(0, rows, BATCH):
        count = min(BATCH, rows - first)
        for row in range(count):
            fetch_ahead(towers, block.users, block.items, first + row)
            user = block.users[first + row]
            for slot in range(slots):
                item = block.items[uint32(first + row), slot]
                values[row, slot] = -INF
                if item >= 0:
                    value = score(towers, user, item)
                    values[row, slot] = value - block.offsets[uint32(item)]
                    squares += value * value
        for entry in range(len(flat)):
            odds = exp(min(flat[entry], float32(60)))
            flat[entry] = odds if block.softmax else odds / (ONE + odds)
        for row in range(count):
            step = float32(rate) * block.weights[first + row]
            _to_slopes(values, row, block.labels[first + row], block.softmax, step)
            _update(towers, block, uint32(first + row), values, row, step * float32(decay))
    return squares / block.items.size


@kernel
def _to_slopes(values: np.ndarray, row: Int, label: Real, softmax: bool, rate: Real) -> None:
    """Turn a row of probabilities (or for softmax, odds) into rate * d loss / d logit."""
    scale = rate
    if softmax:
        odds = ZERO
        for slot in range(values.shape[1]):
            odds += values[row, slot]
        scale *= label / odds
    for slot in range(values.shape[1]):
        values[row, slot] *= scale
    values[row, 0] -= rate * label


@kernel
def _update(towers: Towers, block: Block, sample: Int, slopes: np.ndarray, row: Int, shrink: Real) -> None:
    user, keep = block.users[sample], splat(ONE - shrink * float32(ITEM_DECAY))
    for column in range(0, towers.users.shape[1], WIDTH):
        before = load(towers.users, (user, column))
        after = before * splat(ONE - shrink)
        for slot in range(slopes.shape[1]):
            item = block.items[sample, slot]
            if item >= 0:
                vector, slope = load(towers.items, (item, column)), splat(slopes[row, slot])
                after = after - slope * vector
                store(towers.items, (item, column), keep * vector - slope * before)
        store(towers.users, (user, column), after)
    for slot in range(slopes.shape[1]):
        if block.items[sample, slot] >= 0:
            towers.bias[uint32(block.items[sample, slot])] -= float32(BIAS_RATE) * slopes[row, slot]
