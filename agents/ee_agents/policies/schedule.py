"""When to estimate again what all the arms share, which takes a look at each of them."""

import math

import numpy as np

from ee_agents.policy import Policy
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import LANE, Stateful


class Schedule(Stateful):
    """A refit is due once its wait is over, or at a reward unlike the others. `name` starts those of its state."""

    compiled_methods = ("count", "wait")

    def __init__(self, policy: Policy, name: str) -> None:
        self.share_state(policy)
        self.rewards, self.due = self.per_lane(name=f"{name}.rewards"), self.per_lane(name=f"{name}.due")
        self.low, self.high = self.per_lane(name=f"{name}.low"), self.per_lane(name=f"{name}.high")
        self.low[:], self.high[:] = math.inf, -math.inf

    def count(self, lane: Int, reward: Real) -> bool:
        """Note a reward. True if a refit is due."""
        self.rewards[lane] += 1
        if self.low[lane] <= reward <= self.high[lane]:
            return self.rewards[lane] >= self.due[lane]
        low, high = min(self.low[lane], reward), max(self.high[lane], reward)
        self.low[lane], self.high[lane] = low - (high - low) / 8, high + (high - low) / 8
        return True

    def wait(self, lane: Int, rewards: Real) -> None:
        self.due[lane] = self.rewards[lane] + rewards


class Postponement(Stateful):
    """Holds refits back until the end of a run of rewards, so that they do not depend on its order."""

    compiled_methods = ("holds", "switch")

    def __init__(self, policy: Policy) -> None:
        self.share_state(policy)
        # During a run, 1 more than their number.
        self.held = self.declare_state((), (LANE,), np.int64, "refits.held", saved=False)

    def holds(self, lane: Int) -> bool:
        """Whether the refit that is due must wait."""
        self.held[lane] += self.held[lane] > 0
        return self.held[lane] > 0

    def switch(self, lane: Int, count: Int) -> Int:
        """As `Policy.expect_rewards`. Returns how many refits were held back."""
        held, self.held[lane] = self.held[lane] - 1, count > 0
        return max(held, 0)
