"""ColdStartBandit-v0: items retire, and new ones take their places."""

import numpy as np

from ee_gym import checks
from ee_gym.bandits.problem import Problem
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int
from ee_gym.kernels.random import Noise, below, part, uniform, word


class ColdStart(Problem):
    """New items keep arriving, at low click rates.

    After each step, with probability `turnover`, one arm goes to a new item whose click rate is drawn from
    Beta(*prior). `info["replaced"]` marks it: pass that to `agent.reset(arms=...)`. The default prior has a mean of 2%.
    This is the setting of Chapelle and Li (2011), who use `n_arms=10, prior=(4, 4)`.
    """

    def __init__(
        self, n_arms: int = 20, horizon: int = 100_000, turnover: float = 0.001, prior: tuple[float, float] = (2, 98)
    ) -> None:
        super().__init__(n_arms, horizon, prior=prior)
        self.turnover = checks.probability("turnover", turnover)
        self.newcomer = self.per_lane(np.int64)

    def start(self, lane: Int, noise: Noise) -> None:
        for arm in range(uint64(self.n_arms)):
            self.means[arm, lane] = self.draw_mean(part(noise, arm))
        self.find_top(lane)

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        self.newcomer[lane] = -1
        if t > 0 and uniform(noise) < self.turnover:
            arm = below(word(noise, 1), self.n_arms)
            self.means[arm, lane] = self.draw_mean(part(noise, arm))
            self.newcomer[lane] = arm
            self.find_top(lane)

    def replaced(self, lane: Int) -> Int:
        return self.newcomer[lane]
