"""Whether the log holds the rows that a policy's value rests on.

If the logger could show an item, and its propensities are right, the weights of the item's rows add up to how often the
policy would show it. That holds for all users, and for any group of them. Where it plainly fails, the log cannot say
what that share of the policy's choices would earn.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import gammainc, gammaincc

from ee_bench.offline.log import Block, Log
from ee_bench.offline.users import Users
from ee_gym.arrays import Floats, Mask

FALSE_ALARMS = 0.001  # the chance, over all its tests, that a sound log fails one
TOLERANCE = 0.03  # propensities may be rounded, or found by simulation
_MOST_CELLS = 10**6  # groups x items: past this, users are not divided into groups


class Groups:
    """The ways of dividing the rows: not at all, by position, and by each feature."""

    def __init__(self, log: Log, users: Users) -> None:
        self._by_slot = log.n_slots if 1 < log.n_slots <= _MOST_CELLS // log.n_items else 0
        self._by_user = 0 < len(users.owners) <= _MOST_CELLS // log.n_items
        features = np.unique(users.owners, return_inverse=True)[1].tolist() if self._by_user else []
        self.divisions = np.array([-2] + [-1] * self._by_slot + features)  # the way that each group belongs to

    def members(self, block: Block, by_user: csr_array) -> csr_array:
        """Flags shaped (groups, rows)."""
        size = len(block.rows)
        places = np.tile([0, 1 + block.slot] if self._by_slot else [0], size)
        starts = np.arange(size + 1) * (len(places) // size)
        flags = csr_array((np.ones(len(places)), places, starts), shape=(size, 1 + self._by_slot))
        return csr_array(hstack([flags, by_user], "csr") if self._by_user else flags).T


class Gaps(NamedTuple):
    """Shares of a policy's choices, with an entry for each item."""

    unseen: Floats  # the log has too few rows for them
    surplus: Floats  # the log has more rows than its propensities allow
    total: float  # of both kinds, with any that show only when the items are taken together
    missing_squares: float  # the sum of squared weights of rows that may be missing by chance


class Support:
    """One policy's sums, for each group and item."""

    def __init__(self, log: Log, groups: Groups, propensity: Floats) -> None:
        self._log, self._divisions = log, groups.divisions
        self._expected, self._weights, self._squares = np.zeros((3, len(groups.divisions), log.n_items))
        self._highest_chance, self._lowest_propensity = np.zeros(log.n_items), np.ones(log.n_items)
        np.minimum.at(self._lowest_propensity, log.items, propensity)

    def add(self, block: Block, members: csr_array, chances: Floats, weights: Floats) -> None:
        size = len(block.rows)
        self._expected += members @ chances if len(chances) == size else members.sum(1)[:, None] * chances
        self._highest_chance = np.maximum(self._highest_chance, chances.max(0))
        shown = csr_array((weights, self._log.items[block.rows], np.arange(size + 1)), (size, self._log.n_items))
        self._weights += (members @ shown).toarray()
        self._squares += (members @ shown.power(2)).toarray()

    def gaps(self) -> Gaps:
        heaviest = self._highest_chance / self._lowest_propensity
        sums = (self._expected, self._weights, self._squares)
        unseen, surplus = self._mismatches(*sums, heaviest)
        expected, weights, squares = (each.sum(1, keepdims=True) for each in sums)
        together = self._mismatches(expected, weights, squares, heaviest.max(keepdims=True))
        total = max(np.maximum(unseen, surplus).sum(), *np.concatenate(together))
        missing = np.maximum(self._expected[0] - self._weights[0] - unseen * self._log.size, 0)
        typical = np.minimum(missing, heaviest) / 2  # a missing row could have any weight up to these
        return Gaps(unseen, surplus, float(total), float(missing @ typical))

    def _mismatches(
        self, expected: Floats, weights: Floats, squares: Floats, heaviest: Floats
    ) -> tuple[Floats, Floats]:
        """Each item's shares with too few rows and with too many, under the division that shows the most."""
        few, many = _implausible(expected, weights, squares, heaviest)
        unseen = np.where(few, expected - weights, 0)
        surplus = np.where(many, expected * (1 - expected / np.where(many, weights, 1)), 0)
        divisions = [self._divisions == division for division in np.unique(self._divisions)]
        unseen, surplus = (np.max([rows[own].sum(0) for own in divisions], axis=0) for rows in (unseen, surplus))
        return unseen / self._log.size, surplus / self._log.size


def _implausible(expected: Floats, weights: Floats, squares: Floats, heaviest: Floats) -> tuple[Mask, Mask]:
    """Where sums of weights are too low and too high, by Fay and Feuer's gamma limits for weighted counts."""
    level = FALSE_ALARMS / (4 * max(int(np.count_nonzero(expected)), 1))
    with np.errstate(divide="ignore", invalid="ignore"):  # an empty cell gives NaN, which fails neither test
        mean, variance = weights + heaviest, squares + heaviest**2
        few = gammaincc(mean**2 / variance, (1 - TOLERANCE) * expected * mean / variance) < level
        many = gammainc(weights**2 / squares, (1 + TOLERANCE) * expected * weights / squares) < level
    return few, many
