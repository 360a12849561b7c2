"""Thompson sampling (Thompson 1933)."""

from ee_agents.engine.choosers import two_pass
from ee_agents.policies.posterior import Posterior
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise


class ThompsonSampling(Posterior, name="thompson"):
    """The highest draw from each arm's posterior."""

    steady = learns_armwise = True

    @two_pass
    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.belief.draw(self.draw_parameters(arm, lane, t), noise)

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        return self.belief.parameters(arm, lane)


class HierarchicalThompson(ThompsonSampling, name="hierarchical-thompson"):
    """Thompson sampling under a prior that it learns from the items, with narrower draws where items soon retire."""

    def __init__(
        self, env: TaskLike, seed: checks.Seed = None, *, reward: str | None = None, noise: float | None = None
    ) -> None:
        super().__init__(env, seed, reward=reward, noise=noise, hierarchical=True)
