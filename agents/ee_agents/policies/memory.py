"""Two ways to forget old rewards, for any statistics that can weigh them."""

import math
from typing import Protocol

import numpy as np

from ee_agents.policy import Policy
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import LANE, ROW, Stateful

_FADED = 1e-9  # where weights are brought back to scale, well before float32 overflows


class Statistics(Protocol):
    pulls: np.ndarray

    def add(self, arm: Int, lane: Int, weight: Real, reward: Real) -> None: ...
    def clear(self, arm: Int, lane: Int) -> None: ...


class Scalable(Statistics, Protocol):
    def scale_down(self, arm: Int, lane: Int, factor: Real) -> None: ...


class Discount(Stateful):
    """Each reward multiplies the weight of all earlier ones by `discount`.

    It is the new reward's weight that grows instead, so an update touches one arm: `fade` undoes the growth.
    """

    compiled_methods = ("learn",)

    def __init__(self, policy: Policy, discount: float) -> None:
        self.share_state(policy)
        self.discount = discount
        self.length = 1 / (1 - discount) if discount < 1 else math.inf
        self.fade = self.per_lane(name="discount.fade")
        self.fade[:] = 1

    def learn(self, statistics: Scalable, arm: Int, lane: Int, reward: Real) -> None:
        self.fade[lane] *= self.discount
        if self.fade[lane] < _FADED:
            for each in range(uint64(self.n_arms)):
                if statistics.pulls[each, lane] * self.fade[lane] > _FADED**2:
                    statistics.scale_down(each, lane, self.fade[lane])
                else:
                    statistics.clear(each, lane)
            self.fade[lane] = 1
        statistics.add(arm, lane, 1 / self.fade[lane], reward)


class Window(Stateful):
    """Only the last `length` rewards count."""

    compiled_methods = ("learn", "forget")

    def __init__(self, policy: Policy, length: int) -> None:
        self.share_state(policy)
        self.length = length
        # `born` hides what an earlier episode left in these two.
        self.arms = self.declare_state((length,), (LANE, ROW), np.uint32, "window.arms", restarts=False)
        self.rewards = self.declare_state((length,), (LANE, ROW), np.float64, "window.rewards", restarts=False)
        self.count = self.per_lane(np.int64, name="window.count")  # how many rewards there have been
        self.born = self.per_arm(np.int64, name="window.born")  # rewards from before this are an arm's former item's

    def learn(self, statistics: Statistics, arm: Int, lane: Int, reward: Real) -> None:
        oldest, slot = self.count[lane] - self.length, uint64(self.count[lane]) % uint64(self.length)
        leaver = uint64(self.arms[lane, slot])
        if oldest >= self.born[leaver, lane]:
            if statistics.pulls[leaver, lane] > 1:
                statistics.add(leaver, lane, -1, self.rewards[lane, slot])
            else:
                statistics.clear(leaver, lane)
        self.arms[lane, slot], self.rewards[lane, slot] = arm, reward
        self.count[lane] += 1
        statistics.add(arm, lane, 1, reward)

    def forget(self, statistics: Statistics, arm: Int, lane: Int) -> None:
        statistics.clear(arm, lane)
        self.born[arm, lane] = self.count[lane]
