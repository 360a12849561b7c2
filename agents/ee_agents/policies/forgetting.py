"""Thompson sampling and UCB for means that change: old rewards fade, or leave a window (Garivier and Moulines 2011)."""

from typing import Any

import numpy as np
from numpy import float32, uint64

from ee_agents.policies.counting import Counting
from ee_agents.policies.posterior import Posterior
from ee_agents.policies.thompson import ThompsonSampling
from ee_agents.policies.ucb import UCB
from ee_gym import checks
from ee_gym.kernels.maths import ONE, Int, Real, log, sqrt
from ee_gym.kernels.random import Noise

_FADED = 1e-9  # where weights are brought back to scale, well before float32 overflows


class Discounting(Counting):
    """Each reward multiplies the weight of all earlier ones by `discount`.

    It is the new reward's weight that grows instead, so an update touches one arm: `fade` undoes the growth.
    """

    pulls_type = np.float64

    def __init__(self, env: Any, seed: Any = None, *, discount: float = 0.998, **options: Any) -> None:
        super().__init__(env, seed, **options)
        self.discount = checks.positive("discount", discount, 1)
        self.memory = 1 / (1 - self.discount) if self.discount < 1 else np.inf
        self.fade = self.per_lane()
        self.fade[:] = 1

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.fade[lane] *= self.discount
        if self.fade[lane] < _FADED:
            for each in range(uint64(self.n_arms)):
                pulls, total = self.pulls[each, lane] * self.fade[lane], self.total[each, lane] * self.fade[lane]
                self.clear(each, lane)
                if pulls > _FADED**2:
                    self.record(each, lane, pulls, total)
            self.fade[lane] = 1
        weight = 1 / self.fade[lane]
        self.record(arm, lane, weight, weight * reward)


class Windowed(Counting):
    """Only the last `window` rewards count."""

    settled = (*Posterior.settled, "memory")

    def __init__(self, env: Any, seed: Any = None, *, window: int = 1000, **options: Any) -> None:
        super().__init__(env, seed, **options)
        self.memory = checks.integer("window", window)
        self.past_arms = checks.zeros((self.lanes, self.memory), np.uint32)
        self.past_rewards = checks.zeros((self.lanes, self.memory))
        self.rewards = self.per_lane(np.int64)  # how many there have been
        self.born = self.per_arm(np.int64)  # rewards from before this count belong to an arm's former item

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        oldest, slot = self.rewards[lane] - self.memory, uint64(self.rewards[lane]) % uint64(self.memory)
        leaver = uint64(self.past_arms[lane, slot])
        if oldest >= self.born[leaver, lane]:
            if self.pulls[leaver, lane] > 1:
                self.record(leaver, lane, -1, -self.past_rewards[lane, slot])
            else:
                self.clear(leaver, lane)
        self.past_arms[lane, slot], self.past_rewards[lane, slot] = arm, reward
        self.rewards[lane] += 1
        self.record(arm, lane, 1, reward)

    def forget(self, arm: Int, lane: Int) -> None:
        self.clear(arm, lane)
        self.born[arm, lane] = self.rewards[lane]


class RecentUCB(UCB):
    """UCB whose t stops at the length of its memory."""

    memory: Real

    def __init__(self, env: Any, seed: Any = None, *, c: float = 0.25) -> None:
        super().__init__(env, seed, c=c)

    def radius(self, t: Int) -> Real:
        return sqrt(self.c * log(min(float32(t + 1), float32(self.memory))))


class DiscountedThompson(Discounting, ThompsonSampling, name="discounted-thompson"):
    """Thompson sampling in which each reward multiplies the weight of all earlier ones by `discount`."""

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        a, b = self.posterior(self.pulls[arm, lane] * self.fade[lane], self.total[arm, lane] * self.fade[lane])
        return self.draw(noise, float32(a), float32(b))


class SlidingWindowThompson(Windowed, ThompsonSampling, name="sliding-window-thompson"):
    """Thompson sampling on the last `window` rewards."""


class DiscountedUCB(Discounting, RecentUCB, name="discounted-ucb"):
    """UCB in which each reward multiplies the weight of all earlier ones by `discount`."""

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.mean[arm, lane] + self.radius(t) * self.width[arm, lane] / sqrt(self.fade[lane])

    def width_of(self, pulls: Real) -> Real:
        return ONE / sqrt(pulls)


class SlidingWindowUCB(Windowed, RecentUCB, name="sliding-window-ucb"):
    """UCB on the last `window` rewards."""

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.mean[arm, lane] + self.radius(t) * self.width[arm, lane]
