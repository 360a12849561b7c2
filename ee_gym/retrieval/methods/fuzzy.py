"""Fuzzy positives: ads that reached the final list with a high CPM, but were not shown, get a soft label."""

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks

THRESHOLD_QUANTILE = 0.8


def fuzzy_positives(cpm: ArrayLike, bid: ArrayLike, threshold: float | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the unshown rows whose CPM is above `threshold` (by default, the top fifth), and their labels.

    CPM / bid is 1000 x the predicted click rate. As a label that rate would train as a negative, so it is mapped into
    [0.5, 1): label = 1 - 0.5 m / (m + rate), where m is the chosen rows' median rate.
    """
    cpm, bid = np.asarray(cpm, float), np.asarray(bid, float)
    if cpm.shape != bid.shape or cpm.ndim != 1:
        raise ValueError(f"cpm and bid must be equally long lists, not of shapes {cpm.shape} and {bid.shape}")
    priced = (cpm > 0) & (bid > 0)
    if threshold is None:
        threshold = float(np.quantile(cpm[priced], THRESHOLD_QUANTILE)) if priced.any() else 0
    rows = np.flatnonzero(priced & (cpm > checks.number("threshold", threshold, 0, np.inf)))
    rate = cpm[rows] / bid[rows]
    median = np.median(rate) if len(rows) else 1
    return rows, np.minimum(1 - 0.5 * median / (median + rate), 1 - 2.0**-24).astype(np.float32)
