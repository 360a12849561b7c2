"""Bayes-UCB (Kaufmann, Cappé and Garivier 2012)."""

from ee_agents.engine.choosers import two_pass
from ee_agents.policies.posterior import Posterior
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise


class BayesUCB(Posterior, name="bayes-ucb"):
    """The highest posterior quantile, of order 1 - 1 / (t + 1); the first pull uses the median."""

    randomised = False

    @two_pass
    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.belief.quantile(arm, lane, 1 / max(t + 1, 2), noise.effort)
