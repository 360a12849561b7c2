"""How much a place on the page multiplies the click rate of whatever is shown there.

A logger that learns puts its best items first, so their clicks overstate them. Items that were shown in several
positions tell the two effects apart. Clicks are Poisson, each item's rate has a weak gamma prior and is integrated out,
and the posterior of the positions' logarithms is Laplace's approximation.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from ee_gym.arrays import Floats, Ints

_MOST_DRAWS, _MOST_ENTRIES = 2048, 10**7  # draws x items
_NEWTON_STEPS, _CLOSE = 50, 1e-6


class Attention(NamedTuple):
    likeliest: Floats  # for each position, with a mean of 1 over the log's rows
    factors: Floats  # (draws, items): an item's rate given other plausible attention, over its rate given `likeliest`


def number_of_draws(n_items: int) -> int:
    return min(_MOST_DRAWS, max(_MOST_ENTRIES // n_items, 32))


def fit_attention(
    items: Ints, slots: Ints, clicks: Floats, counts: Floats, shares: Floats, generator: np.random.Generator
) -> Attention:
    """`shares` is how common each position is."""
    shown = csr_array((counts, (items, slots)))
    by_slot, by_item = np.bincount(slots, counts * clicks), np.bincount(items, counts * clicks) + 1
    prior_rows = (counts.sum() + 1) / (by_slot.sum() + 0.5)  # that each item's one imagined click took
    logs = np.zeros(len(shares))  # whose prior is the standard normal
    for _ in range(_NEWTON_STEPS):
        seen = shown @ diags_array(np.exp(logs))
        parts = diags_array(1 / (seen.sum(1) + prior_rows)) @ seen  # of an item's clicks, in each position
        expected = by_item @ parts
        curvature = np.diag(expected + 1) - (parts.T @ diags_array(by_item) @ parts).toarray()
        step = np.linalg.solve(curvature, by_slot - expected - logs)
        logs += step / max(np.abs(step).max(), 1)
        if np.abs(step).max() < _CLOSE:
            break
    n_draws = number_of_draws(shown.shape[0])
    drawn = np.exp(generator.multivariate_normal(logs, np.linalg.inv(curvature), n_draws, method="cholesky"))
    likeliest, drawn = np.exp(logs) / (np.exp(logs) @ shares), drawn / (drawn @ shares)[:, None]
    return Attention(likeliest, (shown @ likeliest) / (shown @ drawn.T).T)
