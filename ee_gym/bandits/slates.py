"""SlateBandit-v0: a page shows several items at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ee_gym import checks
from ee_gym.bandits.cold_start import ColdStart
from ee_gym.bandits.stationary import Stationary
from ee_gym.compiler.hints import unrolled_if
from ee_gym.compiler.structs import Constant
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, part
from ee_gym.task import Task

ROUNDING = 1e-14  # the same items in another order may differ by so much in their worth


class Slates(Stationary):
    """A page of `slots` items, with cascade clicks (Kveton et al. 2015) or position-based ones (Lagrée et al. 2016).

    An action is `slots` arms, first slot first, and a repeat of an arm is never clicked. An arm's mean is its chance of
    a click once it is seen. Under `click_model="cascade"` the user reads down and leaves at the first click; that is
    the default unless `attention` is given. Under `"position"` each slot is seen with its own chance, `attention`, by
    default 1 / log2(slot + 2). The reward is the number of clicks, `info["clicks"]` has a flag for each slot, and
    regret is against the best slate.

    `means` and `prior` are as in Bandit-v0, and `turnover` as in ColdStartBandit-v0.
    """

    compiled_methods = (*Stationary.compiled_methods, "browse")
    turn_over = ColdStart.advance

    def __init__(
        self,
        n_arms: int | None = None,
        horizon: int = 2000,
        slots: int = 3,
        click_model: str | None = None,
        attention: Sequence[float] | None = None,
        means: Sequence[float] | None = None,
        prior: tuple[float, float] | None = None,
        turnover: float = 0.0,
    ) -> None:
        super().__init__(n_arms, horizon, means, prior=prior)
        self.turnover = checks.probability("turnover", turnover)
        if self.turnover and means is not None:
            raise ValueError("turnover draws new items from a prior: give that in place of means")
        page = Task(self.n_arms, slots=checks.integer("slots", slots), click_model=click_model, attention=attention)
        self.slots, self.click_model = Constant(page.slots or 0), page.click_model
        self.attention = np.array(page.attention or [1.0] * self.slots)
        self.cascades, self.has_turnover = Constant(self.click_model == "cascade"), Constant(self.turnover > 0)  # type: ignore[assignment]
        self.newcomer = self.per_lane(np.int64)
        self.shown, self.clicks = self.per_lane(shape=int(self.slots)), self.per_lane(shape=int(self.slots))

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        if self.has_turnover:
            self.turn_over(lane, t, noise)  # type: ignore[misc]

    def replaced(self, lane: Int) -> Int:
        return self.newcomer[lane] if self.has_turnover else -1

    def find_top(self, lane: Int) -> None:
        """The best slate has the highest means, in order."""
        for slot in range(self.slots):
            self.shown[slot, lane] = 0
        for arm in range(uint64(self.n_arms)):
            mean = self.means[arm, lane]
            for slot in range(self.slots):
                self.shown[slot, lane], mean = max(self.shown[slot, lane], mean), min(self.shown[slot, lane], mean)
        self.top[lane] = self.worth(lane)

    def worth(self, lane: Int) -> Real:
        """The expected clicks on a page whose means are `shown`."""
        worth, reach = 0.0, 1.0
        for slot in range(self.slots):
            worth += reach * self.attention[slot] * self.shown[slot, lane]
            if self.cascades:
                reach *= 1 - self.shown[slot, lane]
            unrolled_if(self.slots)
        return worth

    def browse(self, lane: Int, noise: Noise) -> tuple[Real, Real]:
        """Set the `clicks` on a page whose means are `shown`. Returns their number, and the regret."""
        regret, total = self.top[lane] - self.worth(lane), 0.0
        for slot in range(self.slots):
            click = self.payout(self.attention[slot] * self.shown[slot, lane], part(noise, slot) if slot else noise)
            self.clicks[slot, lane] = click = click * (1 - total) if self.cascades else click
            total += click
            unrolled_if(self.slots)
        return total, regret if regret > ROUNDING else 0.0

    def describe(self) -> Task:
        return replace(
            super().describe(),
            has_turnover=bool(self.has_turnover),
            slots=self.slots,
            click_model=self.click_model,
            attention=None if self.cascades else self.attention,
        )
