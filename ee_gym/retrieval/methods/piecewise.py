"""Piece-wise weighted sampling: popular items by their counts, and the long tail uniformly."""

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.retrieval.methods.noise import Distribution, distribution

TAIL_SHARE = 0.7


def piecewise(counts: ArrayLike, alpha: float | None = None, power: float = 0.75) -> Distribution:
    """Items whose count f is at most `alpha` are the tail; by default that is the least seen 70%.

    With probability sum_tail f^t / sum_all f^t a draw is uniform over the tail, and otherwise it is from the head in
    proportion to f^t, where t is `power`. Only the head needs a table.
    """
    counts = checks.array("counts", counts, 1, 0)
    alpha = float(np.quantile(counts, TAIL_SHARE)) if alpha is None else checks.number("alpha", alpha, 0)
    return distribution(counts ** checks.number("power", power, 0, 4), in_tail=counts <= alpha)
