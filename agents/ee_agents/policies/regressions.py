"""A Bayesian linear regression for each arm, under a prior that may change."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ee_agents.policy import Policy
from ee_gym.arrays import Floats
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.factors import add_scaled, diagonal, dot, invert, multiply, observe, variance_at, variance_of
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import ARM, LANE, ROW, Stateful


class Regressions(Stateful):
    """Entry 0 of `x` is 1, for the intercept. An arm's level is its expected reward at the features `centre`.

    Under the prior, the level and the other weights are independent, with the means `usual` and the variances `prior`.
    The posterior follows each reward, and `rebuild` finds it anew from the arm's sums.
    """

    compiled_methods = (
        "see", "predict", "add", "clear", "admit", "rebuild", "pulls", "average", "scatter", "residual", "level",
        "trust", "information", "catch_up",
    )  # fmt: skip

    def __init__(self, policy: Policy) -> None:
        self.share_state(policy)
        self.size = size = policy.n_features + 1

        def for_arms(name: str, length: int) -> np.ndarray:
            return self.declare_state((self.n_arms, length), (LANE, ARM, ROW), np.float64, f"regression.{name}")

        def scratch(dtype: DTypeLike = np.float64) -> np.ndarray:
            return self.declare_state((size,), (LANE, ROW), dtype, restarts=False, saved=False)

        self.usual = self.declare_state((size,), (LANE, ROW), np.float64, "regression.usual")
        self.centre = self.declare_state((size,), (LANE, ROW), np.float64, "regression.centre")
        self.prior = self.declare_state((size,), (LANE, ROW), np.float64, "regression.prior")
        self.noise = self.per_arm(name="regression.noise")  # its variance; 0 until there is a prior
        self.weights, self.factors = for_arms("weights", size), for_arms("factors", diagonal(size, size))
        # The sums of x x', of reward x, and of reward^2.
        self.products, self.moments = for_arms("products", diagonal(size, size)), for_arms("moments", size)
        self.squares = self.per_arm(name="regression.squares")
        self.x, self.projected, self.spare, self.precision = scratch(), scratch(), scratch(), scratch()
        self.places = scratch(np.int64)  # starts with those where x is not zero
        self.filled = self.declare_state((), (LANE,), np.int64, restarts=False, saved=False)  # how many those are
        self.lags = self.declare_state((), (LANE,), bool, saved=False)  # while set, only the sums follow rewards
        self.everywhere = np.arange(size)

    def see(self, lane: Int, features: NDArray[np.floating]) -> None:
        self.x[lane, 0], filled = 1, uint64(1)
        for j in range(1, self.size):
            self.x[lane, j], self.places[lane, filled] = features[j - 1], j
            filled += uint64(features[j - 1] != 0)
        self.filled[lane] = filled

    def predict(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """The posterior mean and variance of the arm's expected reward at `x`."""
        places, mean = self.places[lane, : self.filled[lane]], 0.0
        for j in places:
            mean += self.weights[lane, arm, uint64(j)] * self.x[lane, uint64(j)]
        return mean, variance_of(self.factors[lane, arm], places, self.x[lane], self.projected[lane])

    def add(self, arm: Int, lane: Int, reward: Real) -> None:
        x, size = self.x[lane], self.size
        for i in self.places[lane, : self.filled[lane]]:
            add_scaled(self.products[lane, arm], diagonal(i, size), x[i], x, i, size - i)
            self.moments[lane, arm, i] += reward * x[i]
        self.squares[arm, lane] += reward * reward
        if self.noise[arm, lane] > 0 and not self.lags[lane]:
            mean, _ = self.predict(arm, lane)
            observe(self.factors[lane, arm], self.projected[lane], self.noise[arm, lane], self.spare[lane])
            add_scaled(self.weights[lane, arm], 0, reward - mean, self.spare[lane], 0, size)

    def clear(self, arm: Int, lane: Int, noise: Real) -> None:
        """Drop the arm's rewards. Its posterior is then the prior, with an intercept of level - weights . centre."""
        for k in range(uint64(diagonal(self.size, self.size))):
            self.products[lane, arm, k] = self.factors[lane, arm, k] = 0
        for j in range(self.size):
            self.moments[lane, arm, j], self.weights[lane, arm, j] = 0, self.usual[lane, j]
            self.factors[lane, arm, j] = -self.centre[lane, j]
            self.factors[lane, arm, diagonal(j, self.size)] = self.prior[lane, j]
        self.weights[lane, arm, 0] -= dot(self.usual[lane], 1, self.centre[lane], 1, self.size - 1)
        self.squares[arm, lane], self.noise[arm, lane] = 0, noise

    def admit(self, lane: Int, j: Int, variance: Real) -> None:
        """Give a prior to the weight of a feature that has always been zero, on which nothing else depends yet."""
        self.prior[lane, j] = variance
        for arm in range(uint64(self.n_arms)):
            self.factors[lane, arm, diagonal(j, self.size)] = variance

    def rebuild(self, arm: Int, lane: Int, noise: Real) -> None:
        """The level's prior counts as one more reward, at the features `centre`."""
        if not self.pulls(arm, lane):
            self.clear(arm, lane, noise)
            return
        matrix, centre, target, size = self.factors[lane, arm], self.centre[lane], self.spare[lane], self.size
        self.noise[arm, lane], weight = noise, 1 / noise
        for k in range(uint64(len(matrix))):
            matrix[k] = weight * self.products[lane, arm, k]
        for i in range(size):
            self.precision[lane, i] = 1 / self.prior[lane, i]
            pull = centre[i] * self.precision[lane, 0]
            add_scaled(matrix, diagonal(i, size), pull, centre, i, size - i)
            target[i] = weight * self.moments[lane, arm, i] + pull * self.usual[lane, 0]
            if i:
                matrix[diagonal(i, size)] += self.precision[lane, i]
                target[i] += self.usual[lane, i] * self.precision[lane, i] if self.prior[lane, i] else 0.0
        invert(matrix, self.precision[lane], self.projected[lane])
        variance_of(matrix, self.everywhere, target, self.projected[lane])
        multiply(matrix, self.projected[lane], self.weights[lane, arm])

    def catch_up(self, lane: Int) -> None:
        if self.lags[lane]:
            for arm in range(uint64(self.n_arms)):
                if self.noise[arm, lane] > 0 and self.pulls(arm, lane):
                    self.rebuild(arm, lane, self.noise[arm, lane])

    # What an arm's rewards say of the prior and the noise

    def pulls(self, arm: Int, lane: Int) -> Real:
        return self.products[lane, arm, 0]

    def average(self, arm: Int, lane: Int) -> Real:
        return self.moments[lane, arm, 0] / max(self.pulls(arm, lane), 1.0)

    def scatter(self, arm: Int, lane: Int) -> Real:
        """The sum of the rewards' squared differences from their average."""
        return max(self.squares[arm, lane] - self.average(arm, lane) * self.moments[lane, arm, 0], 0.0)

    def residual(self, arm: Int, lane: Int) -> Real:
        """The sum of their squared differences from the posterior mean."""
        weights, products, total = self.weights[lane, arm], self.products[lane, arm], self.squares[arm, lane]
        for i in range(self.size):
            own = diagonal(i, self.size)
            beyond = dot(products, own + 1, weights, i + 1, self.size - i - 1)
            total += weights[i] * (products[own] * weights[i] + 2 * (beyond - self.moments[lane, arm, i]))
        return max(total, 0.0)

    def level(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """The level's posterior mean, and the share of that which comes from the arm's rewards."""
        variance = variance_of(self.factors[lane, arm], self.everywhere, self.centre[lane], self.projected[lane])
        mean = dot(self.weights[lane, arm], 0, self.centre[lane], 0, self.size)
        return mean, min(max(1 - variance / self.prior[lane, 0], 1e-6), 1 - 1e-12)

    def trust(self, arm: Int, lane: Int, j: Int) -> Real:
        """The share of a weight's prior variance that the rewards have removed."""
        return max(1 - variance_at(self.factors[lane, arm], j, self.size) / self.prior[lane, j], 0.0)

    def information(self, arm: Int, lane: Int, shift: Floats) -> Real:
        """How sharply the rewards' likelihood curves as the weights' prior mean moves along `shift`."""
        scaled, total = self.spare[lane], 0.0
        for j in range(self.size):
            scaled[j] = shift[j] / self.prior[lane, j] if j and self.prior[lane, j] else 0.0
            total += scaled[j] * shift[j]
        return max(total - variance_of(self.factors[lane, arm], self.everywhere, scaled, self.projected[lane]), 0.0)
