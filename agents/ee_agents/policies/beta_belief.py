"""A Beta posterior for each arm's click rate."""

import numpy as np
from numpy.typing import DTypeLike

from ee_agents.engine.families import Beta
from ee_agents.policy import Policy
from ee_gym.arrays import Floats
from ee_gym.compiler.structs import Constant
from ee_gym.kernels.bounds import attempt_beta_quantile, beta_upper_quantile, kl_upper_bound
from ee_gym.kernels.casts import float32
from ee_gym.kernels.maths import NAN, Int, Real
from ee_gym.kernels.random import PATIENT, QUICK, Noise, attempt_beta
from ee_gym.state import Stateful

BELIEF_METHODS = (
    "add",
    "clear",
    "scale_down",
    "parameters",
    "faded",
    "draw",
    "quantile",
    "evidence",
    "kl_bound",
    "expect",
)
MOST_REFITS = 3  # after a run of rewards; each goes on from where the last one stopped


class BetaBelief(Stateful):
    """Beta(`alpha` + wins, `beta` + losses), in which a reward of 0.3 is 0.3 of a win."""

    compiled_methods = BELIEF_METHODS
    family = Beta

    def __init__(self, policy: Policy, pulls_type: DTypeLike, alpha: float, beta: float) -> None:
        self.share_state(policy)
        self.alpha, self.beta = alpha, beta
        self.any_shapes = Constant(min(alpha, beta) < 1)
        self.pulls, self.wins = self.per_arm(pulls_type, name="arm.pulls"), self.per_arm(name="arm.total")
        self.a, self.b = self.per_arm(np.float32, name="beta.a"), self.per_arm(np.float32, name="beta.b")

    def prior(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        return self.alpha, self.beta

    def add(self, arm: Int, lane: Int, weight: Real, reward: Real) -> None:
        """Take in a reward that counts as `weight` pulls. A weight of -1 takes one out again."""
        self.pulls[arm, lane] = pulls = self.pulls[arm, lane] + weight
        self.wins[arm, lane] = wins = self.wins[arm, lane] + weight * reward
        self.a[arm, lane], self.b[arm, lane] = self._shapes(arm, lane, pulls, wins)

    def clear(self, arm: Int, lane: Int) -> None:
        self.pulls[arm, lane] = self.wins[arm, lane] = 0
        self.a[arm, lane], self.b[arm, lane] = self.prior(arm, lane)

    def expect(self, lane: Int, count: Int) -> None:
        """As `Policy.expect_rewards`."""

    def scale_down(self, arm: Int, lane: Int, factor: Real) -> None:
        """Multiply the weight of all the arm's rewards, for `faded`."""
        self.pulls[arm, lane] *= factor
        self.wins[arm, lane] *= factor

    def parameters(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """Those of the distribution that Thompson sampling draws from."""
        return self.a[arm, lane], self.b[arm, lane]

    def faded(self, arm: Int, lane: Int, fade: Real) -> tuple[Real, Real]:
        """The same, with every reward's weight multiplied by `fade`."""
        a, b = self._shapes(arm, lane, self.pulls[arm, lane] * fade, self.wins[arm, lane] * fade)
        return float32(a), float32(b)

    def draw(self, parameters: tuple[Real, Real], noise: Noise) -> Real:
        return attempt_beta(noise, parameters[0], parameters[1], self.any_shapes)

    def quantile(self, arm: Int, lane: Int, tail: Real, effort: int = PATIENT) -> Real:
        """The value that the arm's mean exceeds with probability `tail`. Below full `effort`, it may be NaN."""
        a, b = self.a[arm, lane], self.b[arm, lane]
        if effort == PATIENT:
            return float32(beta_upper_quantile(a, b, tail))
        return attempt_beta_quantile(a, b, float32(tail)) if effort == QUICK else NAN

    def evidence(self, arm: Int, lane: Int) -> Real:
        """The arm's pulls, and what its prior is worth in pulls."""
        return self.a[arm, lane] + self.b[arm, lane]

    def kl_bound(self, arm: Int, lane: Int, budget: Real) -> Real:
        """The highest q with evidence * kl(posterior mean, q) <= budget."""
        n = self.evidence(arm, lane)
        return kl_upper_bound(self.a[arm, lane] / n, budget / n)

    def _shapes(self, arm: Int, lane: Int, pulls: Real, wins: Real) -> tuple[Real, Real]:
        alpha, beta = self.prior(arm, lane)
        return alpha + max(wins, 0.0), beta + max(pulls - wins, 0.0)


class ArmwiseBeta(BetaBelief):
    """Each arm has a prior of its own."""

    def __init__(self, policy: Policy, pulls_type: DTypeLike, alpha: float | Floats, beta: float | Floats) -> None:
        super().__init__(policy, pulls_type, float(np.min(alpha)), float(np.min(beta)))
        self.alphas, self.betas = np.full(self.n_arms, alpha), np.full(self.n_arms, beta)

    def prior(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        return self.alphas[arm], self.betas[arm]
