"""Real-negative subsampling: shown but unclicked rows are negatives, thinned where the item is shown often."""

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.retrieval.lists import codes
from ee_gym.retrieval.methods.noise import Seed


def keep_probabilities(counts: ArrayLike, beta: float | None = None, power: float = 0.5) -> np.ndarray:
    """min(1, (beta / share)^power) for each item, where share is its share of all impressions.

    `beta` defaults to the mean share of the items that were shown at all.
    """
    counts = checks.array("counts", counts, 1, 0)
    if not counts.any():
        raise ValueError("counts must not all be zero")
    beta = 1 / int(np.count_nonzero(counts)) if beta is None else checks.positive("beta", beta, 1)
    return (beta / np.maximum(counts / counts.sum(), beta)) ** checks.number("power", power, 0, 4)


def subsample(
    items: ArrayLike, counts: ArrayLike, beta: float | None = None, power: float = 0.5, seed: Seed = None
) -> np.ndarray:
    """Which unclicked rows to keep, given each row's item and each item's count of impressions."""
    keep = keep_probabilities(counts, beta, power)
    return np.random.default_rng(seed).random(np.size(items)) < keep[codes("items", items, len(keep))]
