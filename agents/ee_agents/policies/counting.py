"""The base of the policies that need only each arm's number of pulls and total reward."""

from typing import Any

import numpy as np

from ee_agents.policy import Policy
from ee_gym.kernels.maths import Int, Real


class Counting(Policy):
    """A subclass turns those two numbers into whatever its `score` reads, in `summarise`."""

    pulls_type: Any = np.int64

    def __init__(self, env: Any, seed: Any = None) -> None:
        super().__init__(env, seed)
        self.pulls, self.total = self.per_arm(self.pulls_type), self.per_arm()

    def summarise(self, arm: Int, lane: Int, pulls: Real, total: Real) -> None:
        raise NotImplementedError

    def summarise_untried(self, arm: Int, lane: Int) -> None:
        self.summarise(arm, lane, 0, 0.0)

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.record(arm, lane, 1, reward)

    def forget(self, arm: Int, lane: Int) -> None:
        self.clear(arm, lane)

    def record(self, arm: Int, lane: Int, pulls: Real, reward: Real) -> None:
        """Add to an arm's number of pulls and its total reward."""
        self.pulls[arm, lane] = pulls = self.pulls[arm, lane] + pulls
        self.total[arm, lane] = total = self.total[arm, lane] + reward
        self.summarise(arm, lane, pulls, total)

    def clear(self, arm: Int, lane: Int) -> None:
        self.pulls[arm, lane] = self.total[arm, lane] = 0
        self.summarise_untried(arm, lane)
