"""A Normal posterior for each arm's mean, which learns whatever it is not told of the rewards' location and scale."""

import math

import numpy as np
from numpy.typing import DTypeLike

from ee_agents.engine.families import Normal
from ee_agents.policies.beta_belief import BELIEF_METHODS, MOST_REFITS
from ee_agents.policies.schedule import Postponement, Schedule
from ee_agents.policy import Policy
from ee_gym.arrays import Floats
from ee_gym.kernels.bounds import normal_upper_quantile
from ee_gym.kernels.casts import float32, uint64
from ee_gym.kernels.maths import TWO, Int, Real, sqrt
from ee_gym.kernels.random import PATIENT, Noise, normal
from ee_gym.state import Stateful

UNTRIED_SPREAD = 4.0  # a learnt prior is so many times wider for an untried arm, which may be unlike those seen so far
CAUTIOUS_PULLS = 4.0  # an arm's own variance starts as so many pulls that vary as much as all the rewards do


class NormalBelief(Stateful):
    """The methods are those of `BetaBelief`. Values are measured from each lane's `centre`, so float32 can hold them.

    The prior's mean and variance are those of the tried arms' averages, and its variance is at least the noise's.
    The noise's variance is the larger of that pooled over the arms and the arm's own. Every estimate moves with a
    shift or a scaling of the rewards, so neither changes a choice.
    """

    compiled_methods = BELIEF_METHODS
    family = Normal

    def __init__(
        self, policy: Policy, pulls_type: DTypeLike, mean: float | None, sd: float | None, noise: float | None
    ) -> None:
        self.share_state(policy)
        self.learns_mean, self.learns_sd, self.learns_noise = mean is None, sd is None, noise is None
        self.pulls, self.average = self.per_arm(pulls_type, name="arm.pulls"), self.per_arm(name="normal.average")
        self.scatter = self.per_arm(name="normal.scatter")  # the sum of squared differences from the average
        self.mean, self.sd = (
            self.per_arm(np.float32, name="normal.mean"),
            self.per_arm(np.float32, name="normal.sd"),
        )
        self.weight = self.per_arm(np.float32, name="normal.weight")

        def estimate(name: str, first: float) -> np.ndarray:
            values = self.per_lane(name=f"normal.{name}")
            values[:] = first
            return values

        self.centre, self.prior_mean = estimate("centre", mean or 0), estimate("prior_mean", mean or 0)
        self.prior_variance = estimate("prior_variance", (sd or 0) ** 2)
        self.noise_variance = estimate("noise_variance", (noise or 0) ** 2)
        self.total_variance = estimate("total_variance", 0)
        self.schedule = Schedule(policy, "normal")
        self.postponement = Postponement(policy)

    def prior(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """Its mean and its variance."""
        return self.prior_mean[lane], self.prior_variance[lane]

    def add(self, arm: Int, lane: Int, weight: Real, reward: Real) -> None:
        self.pulls[arm, lane] += weight
        surprise = reward - self.average[arm, lane]
        self.average[arm, lane] += surprise * (weight / self.pulls[arm, lane])
        self.scatter[arm, lane] = max(
            self.scatter[arm, lane] + weight * surprise * (reward - self.average[arm, lane]), 0.0
        )
        if weight > 0 and self.schedule.count(lane, reward):
            self.schedule.wait(lane, min(self.schedule.rewards[lane] / 8, 16.0 * self.n_arms))
            if not self.postponement.holds(lane):
                self._refit(lane, 1 / weight)  # the newest reward counts as one pull
        else:
            self._summarise(arm, lane)

    def expect(self, lane: Int, count: Int) -> None:
        for _ in range(min(self.postponement.switch(lane, count), MOST_REFITS)):
            self._refit(lane, 1.0)

    def clear(self, arm: Int, lane: Int) -> None:
        self.pulls[arm, lane] = self.average[arm, lane] = self.scatter[arm, lane] = 0
        self._summarise(arm, lane)

    def scale_down(self, arm: Int, lane: Int, factor: Real) -> None:
        self.pulls[arm, lane] *= factor
        self.scatter[arm, lane] *= factor

    def parameters(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        return self.mean[arm, lane], self.sd[arm, lane]

    def faded(self, arm: Int, lane: Int, fade: Real) -> tuple[Real, Real]:
        mean, sd, _ = self._posterior(arm, lane, fade)
        return float32(mean), float32(sd)

    def draw(self, parameters: tuple[Real, Real], noise: Noise) -> Real:
        return parameters[0] + parameters[1] * normal(noise)

    def quantile(self, arm: Int, lane: Int, tail: Real, effort: int = PATIENT) -> Real:
        return self.mean[arm, lane] + self.sd[arm, lane] * float32(normal_upper_quantile(tail))

    def evidence(self, arm: Int, lane: Int) -> Real:
        return self.weight[arm, lane]

    def kl_bound(self, arm: Int, lane: Int, budget: Real) -> Real:
        return self.mean[arm, lane] + self.sd[arm, lane] * sqrt(TWO * budget)

    def _summarise(self, arm: Int, lane: Int) -> None:
        mean, sd, weight = self._posterior(arm, lane, 1.0)
        self.mean[arm, lane], self.sd[arm, lane], self.weight[arm, lane] = mean, sd, min(max(weight, 1e-20), 1e30)

    def _posterior(self, arm: Int, lane: Int, fade: Real) -> tuple[Real, Real, Real]:
        """Its mean, its standard deviation, and its weight in pulls."""
        pulls, noise = self.pulls[arm, lane] * fade, self.noise_variance[lane]
        prior_mean, prior = self.prior(arm, lane)
        if self.learns_noise:
            scatter = self.scatter[arm, lane] * fade + CAUTIOUS_PULLS * self.total_variance[lane]
            noise = max(noise, scatter / (max(pulls - 1, 0.0) + CAUTIOUS_PULLS))
        if self.learns_sd:
            prior = max(prior, noise)
        if pulls == 0 and (self.learns_mean or self.learns_sd):
            prior *= UNTRIED_SPREAD**2
        prior_pulls = max(noise / prior, 1e-100) if prior > 0 else 1.0  # until rewards differ, all arms tie
        weight = prior_pulls + pulls
        shift = (self.average[arm, lane] - prior_mean) * (pulls / weight)
        return prior_mean - self.centre[lane] + shift, math.sqrt(prior * (prior_pulls / weight)), weight

    def _refit(self, lane: Int, fade: Real) -> None:
        tried = middle = between = within = freedom = 0.0
        best = -math.inf
        for arm in range(uint64(self.n_arms)):
            pulls, average = self.pulls[arm, lane] * fade, self.average[arm, lane]
            if pulls > 0:
                share, step = min(pulls, 1.0), average - middle
                tried += share
                middle += step * (share / tried)
                between += share * step * (average - middle)
                within += self.scatter[arm, lane] * fade
                freedom += pulls - share
                best = max(best, average)
        self.centre[lane], between = best, max(between, 0.0) / max(tried - 1, 1.0)
        noise = self.noise_variance[lane]
        if self.learns_noise:
            self.noise_variance[lane] = within / max(freedom, 1.0)
            self.total_variance[lane] = self.noise_variance[lane] + between
            noise = (within + CAUTIOUS_PULLS * self.total_variance[lane]) / (freedom + CAUTIOUS_PULLS)
        self._fit_prior(lane, middle, between, noise)
        for arm in range(uint64(self.n_arms)):
            self._summarise(arm, lane)

    def _fit_prior(self, lane: Int, middle: Real, between: Real, noise: Real) -> None:
        """Given the mean and the variance of the tried arms' averages, and the variance of the noise."""
        if self.learns_mean:
            self.prior_mean[lane] = middle
        if self.learns_sd:
            self.prior_variance[lane] = between + (middle - self.prior_mean[lane]) ** 2


class ArmwiseNormal(NormalBelief):
    """Each arm has a prior mean or a prior standard deviation of its own, kept relative to the arms' average."""

    def __init__(
        self,
        policy: Policy,
        pulls_type: DTypeLike,
        mean: float | Floats | None,
        sd: float | Floats | None,
        noise: float | None,
    ) -> None:
        usual_mean, usual_sd = (None if values is None else float(np.mean(values)) for values in (mean, sd))
        super().__init__(policy, pulls_type, usual_mean, usual_sd, noise)
        self.offsets = np.full(self.n_arms, 0.0 if mean is None else mean - np.mean(mean))
        self.ratios = np.full(self.n_arms, 1.0 if sd is None else (sd / np.mean(sd)) ** 2)

    def prior(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        return self.prior_mean[lane] + self.offsets[arm], self.prior_variance[lane] * self.ratios[arm]
