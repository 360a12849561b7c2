"""The base of the Bayesian policies: a conjugate posterior for each arm's mean."""

from typing import Any

from numpy import float32

from ee_agents.policies.counting import Counting
from ee_gym import checks
from ee_gym.kernels.maths import Int, Real


class Posterior(Counting):
    """Beta(`alpha` + wins, `beta` + losses), in which a reward of 0.3 is 0.3 of a win; `alpha` and `beta` default to 1.

    On Gaussian rewards, or with `reward="gaussian"`, it is the Normal posterior under the prior
    Normal(`prior_mean`, `prior_sd`), by default (0, 1), and reward noise `noise`, by default the environment's.
    Either way it is kept as two numbers `a` and `b`: the Beta's shapes, or the Normal's mean and standard deviation.
    """

    settled = (*Counting.settled, "alpha", "beta", "prior_mean")

    def __init__(
        self,
        env: Any,
        seed: Any = None,
        *,
        alpha: float | None = None,
        beta: float | None = None,
        reward: str | None = None,
        prior_mean: float | None = None,
        prior_sd: float | None = None,
        noise: float | None = None,
    ) -> None:
        super().__init__(env, seed)
        usual = "gaussian" if self.task.reward_kind == "gaussian" else "bernoulli"
        self.gaussian = checks.choice("reward", reward or usual, ("bernoulli", "gaussian")) == "gaussian"
        self.a, self.b = self.per_arm(float32), self.per_arm(float32)
        self.posterior: Any
        if self.gaussian:
            if (alpha, beta) != (None, None):
                raise ValueError("alpha and beta are for rewards within [0, 1]: use prior_mean and prior_sd")
            self.prior_mean = checks.number("prior_mean", prior_mean or 0.0)
            self.variance = checks.positive("noise", max(self.task.noise, 1e-6) if noise is None else noise) ** 2
            self.prior_pulls = self.variance / checks.positive("prior_sd", 1 if prior_sd is None else prior_sd) ** 2
            self.posterior = self._normal
        else:
            if (prior_mean, prior_sd, noise) != (None, None, None):
                raise ValueError("prior_mean, prior_sd and noise need reward='gaussian': use alpha and beta")
            self.require_unit_rewards()
            self.alpha = checks.positive("alpha", 1 if alpha is None else alpha)
            self.beta = checks.positive("beta", 1 if beta is None else beta)
            self.posterior = self._beta

    def summarise(self, arm: Int, lane: Int, pulls: Real, total: Real) -> None:
        self.a[arm, lane], self.b[arm, lane] = self.posterior(pulls, total)

    def _beta(self, pulls: Real, total: Real) -> tuple[Real, Real]:
        return self.alpha + max(total, 0.0), self.beta + max(pulls - total, 0.0)

    def _normal(self, pulls: Real, total: Real) -> tuple[Real, Real]:
        weight = self.prior_pulls + pulls
        return (self.prior_pulls * self.prior_mean + total) / weight, (self.variance / weight) ** 0.5
