"""The base of the Bayesian policies: a conjugate posterior for each arm's mean."""

from typing import ClassVar, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ee_agents.engine.sieve import LARGEST_SHAPE
from ee_agents.parameters import Parameter, one_or_each, optional
from ee_agents.policies.beta_belief import ArmwiseBeta, BetaBelief
from ee_agents.policies.hierarchical_belief import HierarchicalBeta, HierarchicalNormal
from ee_agents.policies.normal_belief import ArmwiseNormal, NormalBelief
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.maths import Int, Real

PRIORS = ("alpha", "beta", "prior_mean", "prior_sd")


class Prior(TypedDict, total=False):
    """The keywords of `Posterior`, for subclasses to pass on."""

    alpha: ArrayLike | None
    beta: ArrayLike | None
    reward: str | None
    prior_mean: ArrayLike | None
    prior_sd: ArrayLike | None
    noise: float | None
    hierarchical: bool


class Posterior(Policy):
    """Its `belief` is Beta(`alpha` + wins, `beta` + losses); `alpha` and `beta` default to 1.

    On real-valued rewards, or with `reward="gaussian"`, it is the Normal posterior under the prior
    Normal(`prior_mean`, `prior_sd`) and reward noise `noise`. Those that are not given are learnt from the rewards,
    except for a noise that the environment states.

    Each part of a prior may be a list, with a value for each arm. `hierarchical` learns the whole prior from the items,
    retired ones too.
    """

    pulls_type: ClassVar[DTypeLike] = np.int64
    forgets: ClassVar[bool] = False  # True if old rewards leave its belief
    alpha = Parameter(optional(one_or_each(checks.positive)), fixed=True)
    beta = Parameter(optional(one_or_each(checks.positive)), fixed=True)
    reward = Parameter(lambda name, value: checks.choice(name, value, ("bernoulli", "gaussian")), fixed=True)
    prior_mean = Parameter(optional(one_or_each(checks.number)), fixed=True)
    prior_sd = Parameter(optional(one_or_each(checks.positive)), fixed=True)
    noise = Parameter(optional(checks.non_negative), fixed=True)
    hierarchical = Parameter(checks.flag, fixed=True)

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        alpha: ArrayLike | None = None,
        beta: ArrayLike | None = None,
        reward: str | None = None,
        prior_mean: ArrayLike | None = None,
        prior_sd: ArrayLike | None = None,
        noise: float | None = None,
        hierarchical: bool = False,
    ) -> None:
        super().__init__(env, seed)
        kind, has_shapes = self.task.reward_kind, alpha is not None or beta is not None
        real_valued = kind == "gaussian" or (kind == "real" and not has_shapes)
        self.reward = reward or ("gaussian" if real_valued else "bernoulli")
        self.alpha, self.beta, self.prior_mean, self.prior_sd, self.noise = alpha, beta, prior_mean, prior_sd, noise
        self.hierarchical = hierarchical
        given = [name for name in PRIORS if getattr(self, name) is not None]
        if self.hierarchical and self.forgets:
            raise ValueError(f"{self.name} forgets rewards, so it cannot learn a prior from them")
        if self.hierarchical and given:
            raise ValueError(f"hierarchical=True learns the prior, so leave out {' and '.join(given)}")
        armwise = [name for name in given if np.ndim(getattr(self, name))]
        for name in armwise:
            if (size := len(getattr(self, name))) != self.n_arms:
                raise ValueError(f"{name} must be one number, or one for each of the {self.n_arms} arms, not {size}")
        self.belief = self._normal(bool(armwise)) if self.reward == "gaussian" else self._beta(bool(armwise))
        self.pulls, self.draw_family = self.belief.pulls, self.belief.family

    def _beta(self, armwise: bool) -> BetaBelief:
        if any(value is not None for value in (self.prior_mean, self.prior_sd, self.noise)):
            raise ValueError("prior_mean, prior_sd and noise need reward='gaussian': use alpha and beta")
        self.require_unit_rewards(". With reward='gaussian' it takes any")
        if self.hierarchical:
            return HierarchicalBeta(self)
        self.alpha, self.beta = alpha, beta = [1.0 if shape is None else shape for shape in (self.alpha, self.beta)]
        return (ArmwiseBeta if armwise else BetaBelief)(self, self.pulls_type, alpha, beta)

    def _normal(self, armwise: bool) -> NormalBelief:
        if self.alpha is not None or self.beta is not None:
            raise ValueError("alpha and beta are for rewards within [0, 1]: use prior_mean and prior_sd")
        if self.noise is None:
            self.noise = self.task.noise
        if self.hierarchical:
            return HierarchicalNormal(self, self.noise)
        kind = ArmwiseNormal if armwise else NormalBelief
        return kind(self, self.pulls_type, self.prior_mean, self.prior_sd, self.noise)

    def _suits_sieve(self) -> bool:
        shapes = [np.max(shape) for shape in (self.alpha, self.beta) if shape is not None]
        return super()._suits_sieve() and max(shapes, default=1) <= LARGEST_SHAPE

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.belief.add(arm, lane, 1, reward)

    def expect_rewards(self, lane: Int, count: Int) -> None:
        if not self.forgets:
            self.belief.expect(lane, count)

    def forget(self, arm: Int, lane: Int) -> None:
        self.belief.clear(arm, lane)
