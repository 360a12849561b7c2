"""When to estimate again what all the arms share, which takes a look at each of them."""

import math

from ee_agents.policy import Policy
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import Stateful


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
