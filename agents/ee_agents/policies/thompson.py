"""Thompson sampling (Thompson 1933)."""

from typing import Any

from ee_agents.policies.posterior import Posterior
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, beta, normal


class ThompsonSampling(Posterior, name="thompson"):
    """The highest draw from each arm's posterior."""

    def __init__(self, env: Any, seed: Any = None, **prior: Any) -> None:
        super().__init__(env, seed, **prior)
        self.draw = self._draw_normal if self.gaussian else self._draw_beta

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.draw(noise, self.a[arm, lane], self.b[arm, lane])

    def _draw_beta(self, noise: Noise, wins: Real, losses: Real) -> Real:
        return beta(noise, wins, losses)

    def _draw_normal(self, noise: Noise, mean: Real, sd: Real) -> Real:
        return mean + sd * normal(noise)
