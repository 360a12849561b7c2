"""The base of every policy whose score is a formula in each arm's mean reward and number of pulls."""

from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ee_agents.policy import Policy
from ee_gym.checks import Seed
from ee_gym.compiler.guards import Failure, guarded_by, require
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import float32
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import INF, ONE, Int, Real, inverse_sqrt_of_count


@kernel
def _check_pulls(policy: Policy, arm: Int, lane: Int, pulls: Real, reward: Real, failure: Failure) -> None:
    require(pulls == int(pulls), failure)


class Averaging(Policy):
    """Keeps, for `score` to read, each arm's `mean` and its `width`, 1 / sqrt(pulls).

    An untried arm has an infinite mean and a width of 1, so it counts as the best.
    """

    pulls_type: ClassVar[DTypeLike] = np.int64

    def __init__(self, env: TaskLike, seed: Seed = None) -> None:
        super().__init__(env, seed)
        self.pulls, self.total = self.per_arm(self.pulls_type, name="arm.pulls"), self.per_arm(name="arm.total")
        self.mean, self.width = self.per_arm(np.float32, name="arm.mean"), self.per_arm(np.float32, name="arm.width")
        self.untried_mean = INF

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.record(arm, lane, 1, reward)

    def forget(self, arm: Int, lane: Int) -> None:
        self.clear(arm, lane)

    def untried(self, arm: Int, lane: Int) -> bool:
        return self.mean[arm, lane] == INF

    @guarded_by(_check_pulls, "record counts whole pulls. For weights, keep state of your own.")
    def record(self, arm: Int, lane: Int, pulls: Real, reward: Real) -> None:
        """Add to an arm's number of pulls and its total reward."""
        self.pulls[arm, lane] = pulls = self.pulls[arm, lane] + pulls
        self.total[arm, lane] = total = self.total[arm, lane] + reward
        self.mean[arm, lane], self.width[arm, lane] = float32(total) / float32(pulls), self.width_of(pulls)

    def clear(self, arm: Int, lane: Int) -> None:
        self.pulls[arm, lane] = self.total[arm, lane] = 0
        self.mean[arm, lane], self.width[arm, lane] = self.untried_mean, ONE

    def width_of(self, pulls: Real) -> Real:
        return inverse_sqrt_of_count(pulls)
