"""The base of the Bayesian policies: a conjugate posterior for each arm's mean."""

from typing import ClassVar, TypedDict

import numpy as np
from numpy.typing import DTypeLike

from ee_agents.parameters import Parameter, optional
from ee_agents.policies.beta_belief import BetaBelief
from ee_agents.policies.normal_belief import NormalBelief
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.maths import Int, Real


class Prior(TypedDict, total=False):
    """The keywords of `Posterior`, for subclasses to pass on."""

    alpha: float | None
    beta: float | None
    reward: str | None
    prior_mean: float | None
    prior_sd: float | None
    noise: float | None


class Posterior(Policy):
    """Its `belief` is Beta(`alpha` + wins, `beta` + losses); `alpha` and `beta` default to 1.

    On real-valued rewards, or with `reward="gaussian"`, it is the Normal posterior under the prior
    Normal(`prior_mean`, `prior_sd`) and reward noise `noise`. Those that are not given are learnt from the rewards,
    except for a noise that the environment states.
    """

    pulls_type: ClassVar[DTypeLike] = np.int64
    alpha = Parameter(optional(checks.positive), fixed=True)
    beta = Parameter(optional(checks.positive), fixed=True)
    reward = Parameter(lambda name, value: checks.choice(name, value, ("bernoulli", "gaussian")), fixed=True)
    prior_mean = Parameter(optional(checks.number), fixed=True)
    prior_sd = Parameter(optional(checks.positive), fixed=True)
    noise = Parameter(optional(checks.non_negative), fixed=True)

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        alpha: float | None = None,
        beta: float | None = None,
        reward: str | None = None,
        prior_mean: float | None = None,
        prior_sd: float | None = None,
        noise: float | None = None,
    ) -> None:
        super().__init__(env, seed)
        kind, has_shapes = self.task.reward_kind, alpha is not None or beta is not None
        real_valued = kind == "gaussian" or (kind == "real" and not has_shapes)
        self.reward = reward or ("gaussian" if real_valued else "bernoulli")
        self.alpha, self.beta, self.prior_mean, self.prior_sd, self.noise = alpha, beta, prior_mean, prior_sd, noise
        self.belief: BetaBelief | NormalBelief
        if self.reward == "gaussian":
            if has_shapes:
                raise ValueError("alpha and beta are for rewards within [0, 1]: use prior_mean and prior_sd")
            self.noise = self.task.noise if noise is None else noise
            self.belief = NormalBelief(self, self.pulls_type, self.prior_mean, self.prior_sd, self.noise)
        else:
            if (prior_mean, prior_sd, noise) != (None, None, None):
                raise ValueError("prior_mean, prior_sd and noise need reward='gaussian': use alpha and beta")
            self.require_unit_rewards(". With reward='gaussian' it takes any")
            self.alpha, self.beta = shapes = self.alpha or 1.0, self.beta or 1.0
            self.belief = BetaBelief(self, self.pulls_type, *shapes)
        self.pulls = self.belief.pulls

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.belief.add(arm, lane, 1, reward)

    def forget(self, arm: Int, lane: Int) -> None:
        self.belief.clear(arm, lane)
