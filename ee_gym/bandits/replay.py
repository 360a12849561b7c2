"""ReplayBandit-v0: play a policy that learns in the worlds that an impression log makes plausible."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ee_gym import checks
from ee_gym.arrays import Mask
from ee_gym.bandits.sparse_users import SparseUsers
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real, exp
from ee_gym.kernels.random import Noise, below, beta, part, word
from ee_gym.task import Task

if TYPE_CHECKING:
    from ee_gym.bandits.worlds.posterior import Rates, Regressions, Rows
    from ee_gym.logs import Impressions
    from ee_gym.logs.encoder import Encoder
    from ee_gym.logs.header import Columns, Features

_ROLES = ("clicked", "shown", "propensity", "weight")


class Replay(SparseUsers):
    """Clicks at rates that a real impression log makes plausible.

    `log` has `item`, `clicked` and perhaps `propensity`, `position`, `shown` and `weight`; `columns` and `encoding` are
    as for `read_impressions`. Each reset draws the items' click rates, in an average position, from their posterior
    given the log. With `features`, the names of columns that describe the user, each step brings one of the log's users
    and the rates depend on them.

    The horizon is by default the log's number of rows. Items with fewer than `min_rows` rows are left out. There is no
    regret.
    """

    has_regret = False

    def __init__(
        self,
        log: object = None,
        horizon: int | None = None,
        min_rows: int = 1,
        columns: "Columns" = None,
        encoding: str | None = None,
        features: "Features" = None,
    ) -> None:
        from ee_gym.bandits.worlds.posterior import plausible_rates, plausible_regressions

        if log is None:
            raise ValueError("ReplayBandit-v0 needs log=, a file or data frame of impressions with item and clicked")
        min_rows = checks.integer("min_rows", min_rows)
        horizon = None if horizon is None else checks.horizon("horizon", horizon)
        read = _read(log, columns, features, encoding)
        supply = np.ceil(np.bincount(read.items, read.weight))
        kept = supply >= min_rows
        if not kept.any():
            raise ValueError(f"no item has min_rows={min_rows} rows: the most is {supply.max():,.0f}")
        self.item_ids = read.item_ids[kept].tolist()
        rows, notes = _rows_of(read, kept), list(read.notes)
        size = checks.horizon("the number of rows, each counted by its weight,", max(round(rows.counts.sum()), 1))
        self.encoder: Encoder | None = None
        if rows.features:
            self._use_regressions(horizon or size, plausible_regressions(rows, notes))
        else:
            self._use_rates(horizon or size, plausible_rates(rows))
        self.top[:] = np.nan
        if not kept.all():
            notes.append(f"Left out {np.count_nonzero(~kept):,} items below min_rows={min_rows}.")
        self.notes = (*notes, *_cautions(rows, size))

    def _use_rates(self, horizon: int, rates: "Rates") -> None:
        super().__init__(len(self.item_ids), horizon)
        self.priors, self.clicks, self.misses, self.factors = rates
        self.draw_world, self.meet_user, self.rate = self._draw_rates, self._meet_nobody, self._rate_for_all

    def _use_regressions(self, horizon: int, regressions: "Regressions") -> None:
        self.weights, users, self.encoder = regressions
        super().__init__(len(self.item_ids), horizon, n_features=users.shape[1])
        self._keep_sparse(users)
        self.feature_bound, self.default_observation = float(abs(users).max()), "none"
        self.world, self.user = self.per_lane(np.uint32), self.per_lane(np.uint32)
        self.means[:] = np.nan  # they differ by user, and only the pulled arm's is worked out
        self.draw_world, self.meet_user, self.rate = self._draw_regressions, self._meet_user, self._rate_for_user

    def describe(self) -> Task:
        """The encoder goes with the task, and so into a saved agent."""
        return replace(super().describe(), details={"encoder": self.encoder.to_json()} if self.encoder else {})

    def start(self, lane: Int, noise: Noise) -> None:
        self.draw_world(lane, noise)

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        self.meet_user(lane, noise)

    def expected(self, arm: Int, lane: Int) -> Real:
        return self.rate(arm, lane)

    def _draw_rates(self, lane: Int, noise: Noise) -> None:
        prior = below(word(noise, 0), len(self.priors))
        draw = below(word(noise, 1), len(self.factors))
        for arm in range(uint64(self.n_arms)):
            a, b = self.priors[prior, 0] + self.clicks[arm], self.priors[prior, 1] + self.misses[arm]
            self.means[arm, lane] = min(beta(part(noise, arm), a, b) * self.factors[draw, arm], 1.0)

    def _meet_nobody(self, lane: Int, noise: Noise) -> None:
        pass

    def _rate_for_all(self, arm: Int, lane: Int) -> Real:
        return self.means[arm, lane]

    def _draw_regressions(self, lane: Int, noise: Noise) -> None:
        self.world[lane] = below(word(noise, 0), len(self.weights))

    def _meet_user(self, lane: Int, noise: Noise) -> None:
        self.user[lane] = below(word(noise, 0), len(self.starts) - 1)
        self._show_sparse(lane, self.user[lane])

    def _rate_for_user(self, arm: Int, lane: Int) -> Real:
        world, user = self.world[lane], self.user[lane]
        log_odds = self.weights[world, arm, 0]
        for entry in range(self.starts[user], self.starts[user + 1]):
            log_odds += self.weights[world, arm, 1 + self.places[entry]] * self.entries[entry]
        return 1 / (1 + exp(-log_odds))


def _read(log: object, columns: "Columns", features: "Features", encoding: str | None) -> "Impressions":
    """A column named `position` that does not hold places on a page is left out, with a note."""
    from ee_gym.logs.impressions import MAX_POSITIONS, read_impressions

    read = partial(read_impressions, log, columns, features=features, encoding=encoding)
    try:
        rows = read(roles=(*_ROLES, "position"))
    except ValueError as error:
        try:
            rows = read(roles=_ROLES)
        except ValueError:
            raise error from None
        return replace(rows, notes=(*rows.notes, f"Positions are left out: {error}."))
    if rows.position is not None and len(np.unique(rows.position)) > MAX_POSITIONS:
        note = f"Positions are left out, as there are over {MAX_POSITIONS:,}."
        return replace(rows, position=None, notes=(*rows.notes, note))
    return rows


def _rows_of(read: "Impressions", kept: Mask) -> "Rows":
    """Those of the kept items."""
    from ee_gym.bandits.worlds.posterior import Rows

    rows = slice(None) if kept.all() else kept[read.items]
    items = (np.cumsum(kept) - 1)[read.items[rows]]
    slots = None
    if read.position is not None and np.ptp(read.position[rows]) and "position" not in read.features:
        slots = np.unique(read.position[rows], return_inverse=True)[1]
    return Rows(
        items=items,
        clicks=read.reward[rows],
        counts=np.ones(len(items)) if read.weight is None else read.weight[rows],
        propensity=None if read.propensity is None else read.propensity[rows],
        features={name: cells[rows] for name, cells in read.features.items()},
        slots=slots,
    )


def _cautions(rows: "Rows", size: int) -> list[str]:
    clicks = rows.counts @ rows.clicks
    notes = [f"Each run meets its own world, drawn to fit the log's {size:,} rows and {clicks:,.0f} clicks."]
    if rows.slots is not None:
        notes.append("Rates are for an average position: each position is taken to scale all items' rates alike.")
    beyond = " beyond these features" if rows.features else ""
    if rows.propensity is None:
        notes.append(f"The log has no propensities, so its logger is taken to have known nothing of the user{beyond}.")
    elif rows.propensity.min() == 1:
        notes.append("Every propensity is 1, so an item's rate among users who never got it is only a guess.")
    return notes
