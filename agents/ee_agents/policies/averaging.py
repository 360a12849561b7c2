"""The base of every policy whose score is a formula in each arm's mean reward and number of pulls."""

from typing import Any

from numpy import float32

from ee_agents.policies.counting import Counting
from ee_gym.kernels.maths import INF, ONE, Int, Real, inverse_sqrt_of_count


class Averaging(Counting):
    """Keeps, for `score` to read, each arm's `mean` and its `width`, 1 / sqrt(pulls).

    An untried arm has an infinite mean and a width of 1, so it counts as the best.
    """

    def __init__(self, env: Any, seed: Any = None) -> None:
        super().__init__(env, seed)
        self.mean, self.width = self.per_arm(float32), self.per_arm(float32)
        self.initial = INF

    def summarise(self, arm: Int, lane: Int, pulls: Real, total: Real) -> None:
        self.mean[arm, lane], self.width[arm, lane] = float32(total) / float32(pulls), self.width_of(pulls)

    def summarise_untried(self, arm: Int, lane: Int) -> None:
        self.mean[arm, lane], self.width[arm, lane] = self.initial, ONE

    def untried(self, arm: Int, lane: Int) -> bool:
        return self.mean[arm, lane] == INF

    def width_of(self, pulls: Real) -> Real:
        return inverse_sqrt_of_count(pulls)
