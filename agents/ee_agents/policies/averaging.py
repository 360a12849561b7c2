"""The base of every policy whose score is a formula in each arm's mean reward and number of pulls."""

from typing import Any

from numpy import float32

from ee_agents.policy import Policy
from ee_gym.kernels.maths import INF, ONE, Int, Real, inverse_sqrt_of_count


class Averaging(Policy):
    """Keeps, for `score` to read, each arm's `mean` and its `width`, 1 / sqrt(pulls).

    An untried arm has an infinite mean and a width of 1, so it counts as the best.
    """

    def __init__(self, env: Any, seed: Any = None) -> None:
        super().__init__(env, seed)
        self.pulls, self.total = self.per_arm(), self.per_arm()
        self.mean, self.width = self.per_arm(float32), self.per_arm(float32)
        self.initial = INF

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.record(arm, lane, 1.0, reward)

    def forget(self, arm: Int, lane: Int) -> None:
        self.clear(arm, lane)

    def untried(self, arm: Int, lane: Int) -> bool:
        return self.mean[arm, lane] == INF

    def record(self, arm: Int, lane: Int, pulls: Real, reward: Real) -> None:
        """Add to an arm's number of pulls and its total reward."""
        self.pulls[arm, lane] = pulls = self.pulls[arm, lane] + pulls
        self.total[arm, lane] = total = self.total[arm, lane] + reward
        self.mean[arm, lane], self.width[arm, lane] = float32(total) / float32(pulls), self.width_of(pulls)

    def width_of(self, pulls: Real) -> Real:
        return inverse_sqrt_of_count(pulls)

    def clear(self, arm: Int, lane: Int) -> None:
        self.pulls[arm, lane] = self.total[arm, lane] = 0
        self.mean[arm, lane], self.width[arm, lane] = self.initial, ONE
