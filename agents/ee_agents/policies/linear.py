"""A ridge regression for each arm: LinUCB (Li, Chu, Langford and Schapire 2010) and linear Thompson sampling."""

import math
from typing import Any

from numpy import uint64

from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, normal


class Ridge(Policy):
    """Keeps each arm's weights A^-1 b, and A^-1, where A = ridge I + sum(x x') and b = sum(reward x).

    Both follow each reward by Sherman-Morrison, in float64. There is no intercept: give a constant feature for one.
    """

    contextual = True

    def __init__(self, env: Any, seed: Any = None, *, ridge: float = 1.0) -> None:
        super().__init__(env, seed)
        self.ridge = checks.positive("ridge", ridge)
        d = self.n_features
        self.inverse = checks.zeros((self.lanes, self.n_arms, d, d))
        self.weights = checks.zeros((self.lanes, self.n_arms, d))
        self.x, self.gain = checks.zeros((self.lanes, d)), checks.zeros((self.lanes, d))

    def see(self, lane: Int, features: Any) -> None:
        for i in range(uint64(self.n_features)):
            self.x[lane, i] = features[i]

    def predict(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """The expected reward, weights . x, and its uncertainty, sqrt(x' A^-1 x)."""
        mean, variance, d = 0.0, 0.0, uint64(self.n_features)
        for i in range(d):
            row = 0.5 * self.inverse[lane, arm, i, i] * self.x[lane, i]
            for j in range(i):
                row += self.inverse[lane, arm, i, j] * self.x[lane, j]
            mean += self.weights[lane, arm, i] * self.x[lane, i]
            variance += 2 * row * self.x[lane, i]
        return mean, math.sqrt(max(variance, 0.0))

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        error, scale, d = reward, 1.0, uint64(self.n_features)
        for i in range(d):
            gain = 0.0
            for j in range(d):
                gain += self.inverse[lane, arm, i, j] * self.x[lane, j]
            self.gain[lane, i] = gain
            scale += gain * self.x[lane, i]
            error -= self.weights[lane, arm, i] * self.x[lane, i]
        scale = 1 / scale
        for i in range(d):
            self.weights[lane, arm, i] += self.gain[lane, i] * error * scale
            for j in range(d):
                self.inverse[lane, arm, i, j] -= self.gain[lane, i] * self.gain[lane, j] * scale

    def forget(self, arm: Int, lane: Int) -> None:
        for i in range(uint64(self.n_features)):
            self.weights[lane, arm, i] = 0
            for j in range(uint64(self.n_features)):
                self.inverse[lane, arm, i, j] = (i == j) / self.ridge


class LinUCB(Ridge, name="linucb"):
    """The highest weights . x + alpha sqrt(x' A^-1 x)."""

    randomised = False

    def __init__(self, env: Any, seed: Any = None, *, alpha: float = 1.0, **options: Any) -> None:
        super().__init__(env, seed, **options)
        self.alpha = checks.number("alpha", alpha, 0)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        mean, width = self.predict(arm, lane)
        return mean + self.alpha * width


class LinearThompson(Ridge, name="linear-thompson"):
    """The highest w . x, with w drawn from Normal(weights, scale^2 A^-1) for each arm.

    `scale` defaults to the noise of Gaussian rewards, and to 0.25 for rewards within [0, 1].
    """

    def __init__(self, env: Any, seed: Any = None, *, scale: float | None = None, **options: Any) -> None:
        super().__init__(env, seed, **options)
        usual = 0.25 if self.task.reward_kind == "bernoulli" else self.task.noise
        self.scale = checks.number("scale", usual if scale is None else scale, 0)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        mean, width = self.predict(arm, lane)
        return mean + self.scale * width * normal(noise)
