"""How much each row of a log says about its item's click rate among all users.

A logger that chose by user showed each item to users unlike the rest, and weights of 1 / propensity undo that. But they
would waste most rows of a logger that only changed over time, as Thompson sampling does. For such a log an item's rows
are put in strata by propensity, and weighted only as far as the strata's click rates differ: a random-effects model.
"""

import numpy as np

from ee_gym.arrays import Floats, Ints

_SMOOTH = 0.2  # the root mean square of the steps in an item's log propensity
_PLAIN = 4.0  # standard errors
_MOST_SPREAD = 10.0  # the variance of the strata's log-odds


def evidence(items: Ints, clicks: Floats, counts: Floats, propensity: Floats, predicted: Floats) -> Floats:
    """A weight for each row. An item's weights add up to the rows of a uniform logger that would say as much.

    `counts` is how many rows each stands for, and `predicted` is its click rate by a model without propensities.
    """
    if varies_by_user(items, propensity):
        return _importance_weights(items, counts, propensity)
    half_octaves = np.floor(-2 * np.log2(propensity)).astype(np.int64)
    span = int(half_octaves.max()) + 1
    keys, strata = np.unique(items.astype(np.int64) * span + half_octaves, return_inverse=True)
    owners = keys // span

    def by_item(values: Floats) -> Floats:
        return np.asarray(np.bincount(owners, values), np.float64)

    inverse = 2 ** (-half_octaves / 2) / propensity  # near 1, so that its square cannot overflow
    mass = np.bincount(strata, counts * inverse)
    sizes = mass**2 / np.bincount(strata, counts * inverse**2)
    shares = mass * 2 ** (keys % span / 2)
    shares /= by_item(shares)[owners]  # of the users, in each of an item's strata

    noise = np.bincount(items, counts * predicted * (1 - predicted)) / np.bincount(items, counts)
    residuals = np.bincount(strata, counts * inverse * (clicks - predicted)) / mass
    spread = _spread(owners, sizes, residuals, noise) * noise  # the strata's variance, over that of a row
    trust = sizes * spread[owners] / (1 + sizes * spread[owners])
    pooled = sizes * (1 - trust)
    parts = shares * trust + by_item(shares * (1 - trust))[owners] * pooled / by_item(pooled)[owners]
    worth = 1 / (by_item(parts**2 / sizes) + spread * by_item((parts - shares) ** 2))
    return (worth[owners] * parts / mass)[strata] * counts * inverse


def unreached(items: Ints, counts: Floats, propensity: Floats, clock: Floats) -> Floats:
    """For each item, the share of users whom its rows do not stand for. `clock` counts the users up to each row.

    Between an item's first and last rows, weights of 1 / propensity should add up to the users who came. A logger that
    chose by user leaves them short where it all but ruled the item out. For any other, only a plain shortfall counts.
    """
    first, last = np.full(items.max() + 1, np.inf), np.zeros(items.max() + 1)
    np.minimum.at(first, items, clock - counts)
    np.maximum.at(last, items, clock)
    inverse = 1 / np.maximum(propensity, 1e-30)
    short = np.maximum(last - first - np.bincount(items, counts * inverse), 0)
    if not varies_by_user(items, propensity):
        short[short < _PLAIN * np.sqrt(np.bincount(items, counts * inverse**2))] = 0
    return short / np.maximum(last - first, 1e-30)


def varies_by_user(items: Ints, propensity: Floats) -> bool:
    """Whether an item's propensity jumps from one showing to the next, as it does not if it follows only the time."""
    order = np.argsort(items, kind="stable")
    jumps = np.diff(np.log(propensity[order]))[np.diff(items[order]) == 0]
    return bool(jumps @ jumps > _SMOOTH**2 * len(jumps))


def _importance_weights(items: Ints, counts: Floats, propensity: Floats) -> Floats:
    """Scaled to each item's effective sample size."""
    lowest = np.ones(items.max() + 1)
    np.minimum.at(lowest, items, propensity)
    inverse = lowest[items] / propensity
    return counts * inverse * (np.bincount(items, counts * inverse) / np.bincount(items, counts * inverse**2))[items]


def _spread(owners: Ints, sizes: Floats, residuals: Floats, noise: Floats) -> Floats:
    """The variance of each item's log-odds between strata, by DerSimonian and Laird's moments.

    It is a standard error above the estimate from all items, or more for an item whose own strata plainly differ.
    """
    total = np.bincount(owners, sizes)
    centred = residuals - (np.bincount(owners, sizes * residuals) / total)[owners]
    freedom = np.bincount(owners) - 1
    excess = np.bincount(owners, sizes * centred**2) / noise - freedom
    information = np.maximum(noise * (total - np.bincount(owners, sizes**2) / total), 1e-12)
    shared = (max(excess.sum(), 0) + np.sqrt(2 * freedom.sum())) / information.sum()
    own = (excess - 3 * np.sqrt(2 * freedom)) / information
    return np.minimum(np.maximum(shared, own), _MOST_SPREAD)
