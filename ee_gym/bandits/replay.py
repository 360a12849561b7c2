"""ReplayBandit-v0: play a policy against a real impression log."""

from typing import TYPE_CHECKING

import numpy as np
from numpy import uint64
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.bandits.problem import Problem
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, part, word

if TYPE_CHECKING:
    from ee_gym.logs import Impressions
    from ee_gym.logs.header import Columns

_SHUFFLE = 0x5EED_0F_F1A7_10C5  # not a small seed, which a simulated log may have been drawn with too


class Replay(Problem):
    """Replay of an impression log: a pull of an item pays the click of one logged impression of that item.

    `log` has `item`, `clicked` and perhaps `propensity`, `shown` and `weight`; `columns` and `encoding` are as for
    `read_impressions`. Rows that were not shown are left out, and a row counts as many times as its weight.

    An item's rows are drawn in proportion to 1 / propensity, which undoes the logging policy's preferences, and
    no run sees a row twice. So that no policy can run out of rows, `horizon` is at most what the scarcest item can
    supply, which is also its default. Items with fewer than `min_rows` usable rows are left out. There is no regret.
    """

    has_regret = False

    def __init__(
        self,
        log: object = None,
        horizon: int | None = None,
        min_rows: int = 1,
        columns: "Columns" = None,
        encoding: str | None = None,
    ) -> None:
        from ee_gym.logs import read_impressions

        if log is None:
            raise ValueError("ReplayBandit-v0 needs log=, a file or data frame of impressions with item and clicked")
        rows = read_impressions(log, columns, encoding=encoding, roles=("clicked", "shown", "propensity", "weight"))
        items, rewards, weights = _weighted_rows(rows)
        supply = np.bincount(items, weights)
        kept = np.flatnonzero(supply >= checks.integer("min_rows", min_rows))
        if not len(kept):
            raise ValueError(f"no item has min_rows={min_rows} usable rows: the most is {int(supply.max())}")
        self.item_ids = [str(rows.item_ids[item]) for item in kept]
        self.supply = supply[kept]
        most = int(self.supply.min())
        super().__init__(len(kept), most if horizon is None else horizon)
        limit = f"item {self.item_ids[self.supply.argmin()]!r} has only {most:,} usable rows"
        if self.horizon > most:
            raise ValueError(f"horizon={horizon} is too long: {limit}. min_rows={horizon} leaves out such items")

        # Each row is a stretch of one line, as long as its weight, grouped by item and shuffled within each.
        order = np.lexsort((np.random.default_rng(_SHUFFLE).random(len(weights)), items))
        ends, clicked = np.concatenate([[0], np.cumsum(weights[order])]), np.flatnonzero(rewards[order])
        self.origin = (np.cumsum(supply) - supply)[kept]
        self.click_edges = np.append(np.column_stack([ends[clicked], ends[clicked + 1]]).ravel(), np.inf)

        notes = [*rows.notes, f"Each run uses {self.horizon:,} of the log's {len(weights):,} rows; {limit}."]
        if most < 3 * len(kept):
            middle = int(np.median(self.supply))
            advice = f"min_rows={middle} would keep the better covered half of the items, for {middle:,} steps or more."
            notes.append(f"That is too few to learn from. {advice}")
        if len(kept) < len(supply):
            notes.append(f"Left out {len(supply) - len(kept):,} items below min_rows={min_rows}.")
        if rows.propensity is None:
            notes.append("The log has no propensities, so its items are taken to be shown at random.")
        self.notes = tuple(notes)
        self.place = self.per_arm()
        self.top[:] = np.nan

    def start(self, lane: Int, noise: Noise) -> None:
        for arm in range(uint64(self.n_arms)):
            self.place[arm, lane] = (word(part(noise, arm), 0) + 0.5) * 2.0**-32 * self.supply[arm]

    def expected(self, arm: Int, lane: Int) -> Real:
        """Systematic sampling: steps of 1 round the item's stretch, from a random start. No row is longer than 1."""
        place = self.place[arm, lane]
        self.place[arm, lane] = place + 1 if place + 1 < self.supply[arm] else place + 1 - self.supply[arm]
        passed, size = 0, len(self.click_edges)
        while size > 1:  # binary search for the number of edges passed, which is odd inside a clicked row
            passed += size // 2 * (self.click_edges[passed + size // 2 - 1] <= self.origin[arm] + place)
            size -= size // 2
        return float(passed & 1)


def _weighted_rows(rows: "Impressions") -> tuple[NDArray[np.int32], Floats, Floats]:
    """Each row's item, reward and 1 / propensity, scaled so that each item's largest is 1.

    A row with a weight becomes that many rows, so that they are shuffled apart; 2.5 becomes three of 5/6 each.
    """
    from ee_gym.logs.parts import check_size

    weights = np.ones(len(rows.items))
    if rows.propensity is not None:
        lowest = np.ones(len(rows.item_ids))
        np.minimum.at(lowest, rows.items, rows.propensity)
        weights = lowest[rows.items] / rows.propensity
    if rows.weight is None:
        return rows.items, rows.reward, weights
    check_size("the log, with each row counted by its weight,", int(np.ceil(rows.weight).sum()))
    copies = np.ceil(rows.weight).astype(np.int64)
    return rows.items.repeat(copies), rows.reward.repeat(copies), (weights * rows.weight / copies).repeat(copies)
