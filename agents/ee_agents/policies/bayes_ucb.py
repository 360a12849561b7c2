"""Bayes-UCB (Kaufmann, Cappé and Garivier 2012)."""

from typing import Any

from ee_agents.policies.posterior import Posterior
from ee_gym.kernels.bounds import beta_upper_quantile, normal_upper_quantile
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise


class BayesUCB(Posterior, name="bayes-ucb"):
    """The highest posterior quantile, of order 1 - 1 / (t + 1); the first pull uses the median."""

    randomised = False

    def __init__(self, env: Any, seed: Any = None, **prior: Any) -> None:
        super().__init__(env, seed, **prior)
        self.quantile = self._normal_quantile if self.gaussian else self._beta_quantile

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.quantile(self.a[arm, lane], self.b[arm, lane], 1 / max(t + 1, 2))

    def _beta_quantile(self, wins: Real, losses: Real, tail: Real) -> Real:
        return beta_upper_quantile(wins, losses, tail)

    def _normal_quantile(self, mean: Real, sd: Real, tail: Real) -> Real:
        return mean + sd * normal_upper_quantile(tail)
