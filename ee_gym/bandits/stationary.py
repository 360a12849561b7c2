"""Bandit-v0: each arm's mean stays the same for the whole episode."""

from collections.abc import Sequence

import numpy as np

from ee_gym import checks
from ee_gym.bandits.problem import Problem
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int
from ee_gym.kernels.random import Noise, part


class Stationary(Problem):
    """The classic multi-armed bandit.

    An action pulls an arm, and the episode ends after `horizon` pulls. Arms pay 0 or 1 (`reward="bernoulli"`) or their
    mean plus `noise` times a standard normal (`"gaussian"`). Unless `means` fixes them, each reset draws `n_arms` (10)
    means from `prior`: Beta(1, 1) for Bernoulli rewards, and Normal(0, 1) for Gaussian ones.
    """

    def __init__(
        self,
        n_arms: int | None = None,
        horizon: int = 2000,
        means: Sequence[float] | None = None,
        reward: str = "bernoulli",
        noise: float | None = None,
        prior: tuple[float, float] | None = None,
    ) -> None:
        if means is not None and prior is not None:
            raise ValueError("give fixed means or a prior to draw them from, not both")
        if n_arms is None:
            n_arms = 10 if means is None else len(checks.array("means", means, 1))
        super().__init__(n_arms, horizon, reward, noise, prior)
        self.fixed = np.zeros(0) if means is None else self.check_means(means, 1)

    def start(self, lane: Int, noise: Noise) -> None:
        for arm in range(uint64(self.n_arms)):
            self.means[arm, lane] = self.fixed[arm] if len(self.fixed) else self.draw_mean(part(noise, arm))
        self.find_top(lane)
