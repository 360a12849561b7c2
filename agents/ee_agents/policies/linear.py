"""A ridge regression for each arm: LinUCB (Li, Chu, Langford and Schapire 2010) and linear Thompson sampling."""

from typing import Any

from numpy import uint64

from ee_agents.engine.choosers import FEW_FEATURES
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.kernels.hints import unrolled_if
from ee_gym.kernels.maths import Int, Real, fma64, sqrt
from ee_gym.kernels.random import Noise, normal
from ee_gym.kernels.structs import Constant


class Ridge(Policy):
    """Keeps each arm's weights A^-1 b, and A^-1, where A = ridge I + sum(x x') and b = sum(reward x).

    Both follow each reward by Sherman-Morrison, in float64. There is no intercept: give a constant feature for one.
    """

    contextual = True

    def __init__(self, env: Any, seed: Any = None, *, ridge: float = 1.0) -> None:
        super().__init__(env, seed)
        self.ridge = checks.positive("ridge", ridge)
        d = self.n_features
        self.packed = Constant(d * (d + 1) // 2)  # A^-1 is symmetric, so only its lower triangle is kept, row by row
        self.few = Constant(d <= FEW_FEATURES)
        self.inverse, self.weights = self.per_arm(each=self.packed), self.per_arm(each=d)
        self.x, self.solved = checks.zeros((d, self.lanes), order=self.order), checks.zeros((self.lanes, d))

    def see(self, lane: Int, features: Any) -> None:
        for i in range(self.n_features):
            self.x[i, lane] = features[i]

    def predict(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """The expected reward, weights . x, and its uncertainty, sqrt(x' A^-1 x)."""
        mean = half_variance = 0.0
        for i in range(self.n_features):
            x = self.x[i, lane]
            row = 0.5 * x * self.inverse[self.at(arm, i, i), lane]
            for j in range(i):
                row = fma64(self.inverse[self.at(arm, i, j), lane], self.x[j, lane], row)
            mean = fma64(self.weights[self.weight_at(arm, i), lane], x, mean)
            half_variance = fma64(row, x, half_variance)
            unrolled_if(self.few)
        return mean, sqrt(max(2 * half_variance, 0.0))

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        """With gain = A^-1 x / (1 + x' A^-1 x): weights += gain * error, and A^-1 -= gain (A^-1 x)'."""
        error, scale = reward, 1.0
        for i in range(self.n_features):
            total = 0.0
            for j in range(self.n_features):
                total = fma64(self.inverse[self.at(arm, max(i, j), min(i, j)), lane], self.x[j, lane], total)
                unrolled_if(self.few)
            self.solved[lane, i], scale = total, fma64(total, self.x[i, lane], scale)
            error -= self.weights[self.weight_at(arm, i), lane] * self.x[i, lane]
            unrolled_if(self.few)
        for i in range(self.n_features):
            gain = self.solved[lane, i] * (1 / scale)
            self.weights[self.weight_at(arm, i), lane] += gain * error
            for j in range(i + 1):
                place = self.at(arm, i, j)
                self.inverse[place, lane] = fma64(-gain, self.solved[lane, j], self.inverse[place, lane])
            unrolled_if(self.few)

    def forget(self, arm: Int, lane: Int) -> None:
        for i in range(self.n_features):
            self.weights[self.weight_at(arm, i), lane] = 0
            for j in range(i + 1):
                self.inverse[self.at(arm, i, j), lane] = (i == j) / self.ridge

    def weight_at(self, arm: Int, i: Int) -> Int:
        return arm * uint64(self.n_features) + uint64(i)

    def at(self, arm: Int, i: Int, j: Int) -> Int:
        """Where an arm's entry (i, j) is, for j <= i."""
        return arm * uint64(self.packed) + uint64(i * (i + 1) >> 1) + uint64(j)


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
