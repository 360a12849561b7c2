"""A ridge regression for each arm: LinUCB (Li, Chu, Langford and Schapire 2010) and linear Thompson sampling."""

import math

import numpy as np
from numpy.typing import NDArray

from ee_agents.engine.choosers import FEW_FEATURES
from ee_agents.engine.families import Normal
from ee_agents.parameters import Parameter, optional
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.compiler.hints import unrolled_if
from ee_gym.compiler.structs import Constant
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real, fma64, sqrt
from ee_gym.kernels.random import Noise, normal
from ee_gym.state import LANE, ROW


class Ridge(Policy):
    """Keeps each arm's weights A^-1 b, where A = ridge I + sum(x x') and b = sum(reward x). There is no intercept.

    A^-1 is kept as L' D L, with D diagonal and L unit lower triangular, and follows each reward by Bierman's update
    (1977). Unlike A^-1 itself, these factors keep their digits when features differ in size by many orders.
    """

    contextual = True
    ridge = Parameter(checks.positive, fixed=True)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, ridge: float = 1.0) -> None:
        super().__init__(env, seed)
        self.ridge, d = ridge, self.n_features
        self.packed = Constant(d * (d + 1) // 2)  # L row by row, with D in place of its diagonal
        self.few = Constant(d <= FEW_FEATURES)
        self.factors = self.per_arm(each=self.packed, name="ridge.factors")
        self.weights = self.per_arm(each=d, name="ridge.weights")
        self.x = self.declare_state((d,), (ROW, LANE), np.float64, restarts=False, saved=False)
        self.terms = self.declare_state((d, 2), (LANE, ROW, ROW), np.float64, restarts=False, saved=False)

    def see(self, lane: Int, features: NDArray[np.floating]) -> None:
        for i in range(self.n_features):
            self.x[i, lane] = features[i]

    def predict(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """The expected reward, weights . x, and its uncertainty, sqrt(x' A^-1 x)."""
        mean = variance = 0.0
        for i in range(self.n_features):
            row = self.row_times_x(arm, lane, i)
            mean = fma64(self.weights[self.weight_at(arm, i), lane], self.x[i, lane], mean)
            variance = fma64(self.factors[self.at(arm, i, i), lane] * row, row, variance)
            unrolled_if(self.few)
        return mean, sqrt(variance)

    def row_times_x(self, arm: Int, lane: Int, i: Int) -> Real:
        """Entry i of L x."""
        total = self.x[i, lane]
        for j in range(i):
            total = fma64(self.factors[self.at(arm, i, j), lane], self.x[j, lane], total)
        return total

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.regress(arm, lane, reward)

    def regress(self, arm: Int, lane: Int, reward: Real) -> Real:
        """Take in a reward. Returns its squared error over 1 + x' A^-1 x, which estimates the noise's variance."""
        error, spread, inverse = reward, 1.0, 1.0  # spread grows to 1 + x' A^-1 x
        for i in range(self.n_features):
            row, diagonal = self.row_times_x(arm, lane, i), self.factors[self.at(arm, i, i), lane]
            self.terms[lane, i, 0], self.terms[lane, i, 1] = diagonal * row, -row * inverse
            before, spread = spread, fma64(diagonal * row, row, spread)
            inverse = 1 / spread
            self.factors[self.at(arm, i, i), lane] = diagonal * before * inverse
            error -= self.weights[self.weight_at(arm, i), lane] * self.x[i, lane]
            unrolled_if(self.few)
        for j in range(self.n_features):
            gain = self.terms[lane, j, 0]  # which grows to entry j of A^-1 x
            for i in range(j + 1, self.n_features):
                entry = self.factors[self.at(arm, i, j), lane]
                self.factors[self.at(arm, i, j), lane] = fma64(self.terms[lane, i, 1], gain, entry)
                gain = fma64(entry, self.terms[lane, i, 0], gain)
            self.weights[self.weight_at(arm, j), lane] += gain * (error * inverse)
            unrolled_if(self.few)
        return error * error * inverse

    def forget(self, arm: Int, lane: Int) -> None:
        for i in range(self.n_features):
            self.weights[self.weight_at(arm, i), lane] = 0
            for j in range(i + 1):
                self.factors[self.at(arm, i, j), lane] = (i == j) / self.ridge

    def weight_at(self, arm: Int, i: Int) -> Int:
        return arm * uint64(self.n_features) + uint64(i)

    def at(self, arm: Int, i: Int, j: Int) -> Int:
        """Where an arm's entry (i, j) is, for j <= i."""
        return arm * uint64(self.packed) + uint64(i * (i + 1) >> 1) + uint64(j)


class LinUCB(Ridge, name="linucb"):
    """The highest weights . x + alpha sqrt(x' A^-1 x)."""

    randomised = False
    alpha = Parameter(checks.non_negative)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, alpha: float = 1.0, ridge: float = 1.0) -> None:
        super().__init__(env, seed, ridge=ridge)
        self.alpha = alpha

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        mean, width = self.predict(arm, lane)
        return mean + self.alpha * width


class LinearThompson(Ridge, name="linear-thompson"):
    """The highest w . x, with w drawn from Normal(weights, scale^2 A^-1) for each arm.

    `scale` defaults to 0.25 for rewards within [0, 1], or the noise that the environment states. Otherwise it is learnt
    from the regressions' errors.
    """

    draw_family = Normal
    scale = Parameter(optional(checks.non_negative))

    def __init__(
        self, env: TaskLike, seed: checks.Seed = None, *, scale: float | None = None, ridge: float = 1.0
    ) -> None:
        super().__init__(env, seed, ridge=ridge)
        self.scale = scale
        self.rewards, self.variance = self.per_lane(name="ridge.rewards"), self.per_lane(name="ridge.variance")

    def apply_parameters(self) -> None:
        usual = 0.25 if self.task.reward_kind == "bernoulli" else self.task.noise
        told = usual if self.scale is None else self.scale
        self.learns_scale, self.told_scale = Constant(told is None), told or 0.0

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        mean, sd = self.draw_parameters(arm, lane, t)
        return mean + sd * normal(noise)

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        mean, width = self.predict(arm, lane)
        scale = math.sqrt(self.variance[lane]) if self.learns_scale else self.told_scale
        return mean, scale * width

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.rewards[lane] += 1
        self.variance[lane] += (self.regress(arm, lane, reward) - self.variance[lane]) / self.rewards[lane]
