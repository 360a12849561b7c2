"""Agents as users write them, for the saved samples. They must stay as they are."""

import numpy as np

from ee_agents import Agent, Policy
from ee_gym.kernels.random import normal


class Moody(Policy):
    def __init__(self, env, seed=None, *, rate=0.1):
        super().__init__(env, seed)
        self.rate, self.jitter = rate, 0.05
        self.value, self.bids = self.per_arm(np.float32), np.linspace(1, 2, self.n_arms)

    def score(self, arm, lane, t, noise):
        return self.bids[arm] * self.value[arm, lane] + self.jitter * normal(noise)

    def learn(self, arm, lane, reward):
        self.value[arm, lane] += self.rate * (reward - self.value[arm, lane])

    def forget(self, arm, lane):
        self.value[arm, lane] = 1


class Tallying(Agent):
    """Plays the arm that has paid least."""

    def __init__(self, env, seed=None):
        super().__init__(env, seed)
        self.paid = np.zeros(self.n_arms)

    def act(self, obs, mask=None):
        return int(self.paid.argmin())

    def update(self, obs, action, reward, where=None):
        self.paid[action] += reward + 0.1

    def reset(self, where=None, arms=None):
        self.paid[:] = 0

    def probabilities(self, obs, mask=None):
        return np.eye(self.n_arms)[self.act(obs)]
