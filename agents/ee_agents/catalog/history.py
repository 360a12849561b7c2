"""A log of impressions as the arguments of `Catalog.learn`."""

import numpy as np

from ee_gym import checks
from ee_gym.arrays import Floats, Ints
from ee_gym.logs.features import Feature
from ee_gym.logs.impressions import Impressions
from ee_gym.logs.parts import check_size

ROLES = ("clicked", "reward", "shown", "position", "weight")


def rows_to_learn(log: Impressions) -> tuple[np.ndarray, Floats, Ints | None, dict[str, Feature]]:
    """The items, rewards, positions from 0, and contexts."""
    rows, positions = _by_weight(log.weight), None
    if log.position is not None:
        positions = log.position[rows] - np.int64(min(log.position.min(), 1))  # a log may count from 1
        if positions.max() >= checks.MAX_SLOTS:
            raise ValueError(
                f"the log has positions up to {log.position.max():,}, and the limit is {checks.MAX_SLOTS} slots: "
                "leave out the lower rows, or pass columns='position=' to ignore the column"
            )
    items = np.array(log.item_ids, str)[log.items[rows]]
    return items, log.reward[rows], positions, {name: cells[rows] for name, cells in log.features.items()}


def _by_weight(weights: Floats | None) -> Ints | slice:
    """Each row as many times as its weight, shuffled. Fractions are carried over to the next row."""
    if weights is None:
        return slice(None)
    check_size("the log, with each row counted by its weight,", int(weights.sum()))
    copies = np.diff(np.round(np.cumsum(weights)), prepend=0).astype(np.int64)
    return np.random.default_rng(0).permutation(np.arange(len(weights)).repeat(copies))
