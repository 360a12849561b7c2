"""Posteriors under a prior that is learnt from the items themselves, retired ones too."""

import math

import numpy as np

from ee_agents.policies.beta_belief import MOST_REFITS, BetaBelief
from ee_agents.policies.empirical_bayes import fit_beta, fit_normal
from ee_agents.policies.normal_belief import UNTRIED_SPREAD, NormalBelief
from ee_agents.policies.population import Population
from ee_agents.policies.schedule import Postponement
from ee_agents.policy import Policy
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real

FIRST_FIT = 16  # rewards
ROUNDED_UP = 1 + 2.0**-20  # so that a shape times the sharpness is not below 1 in float32


class HierarchicalBeta(BetaBelief):
    """The prior starts flat, and is fitted again whenever there are a quarter more rewards.

    A draw has both shapes multiplied by `sharpness`. Neither is then below 1, which keeps draws on their fast path.
    """

    add_to_arm, clear_arm = BetaBelief.add, BetaBelief.clear

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy, np.int64, 1.0, 1.0)
        self.population = Population(policy)
        self.prior_a, self.prior_b = self.per_lane(name="beta.prior_a"), self.per_lane(name="beta.prior_b")
        self.sharpness = self.per_lane(np.float32, name="beta.sharpness")
        self.prior_a[:] = self.prior_b[:] = self.sharpness[:] = 1
        self.rewards, self.due = self.per_lane(name="beta.rewards"), self.per_lane(name="beta.due")
        self.due[:], self.postponement = FIRST_FIT, Postponement(policy)

    def prior(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        return self.prior_a[lane], self.prior_b[lane]

    def add(self, arm: Int, lane: Int, weight: Real, reward: Real) -> None:
        self.add_to_arm(arm, lane, weight, reward)
        self.rewards[lane] += 1
        if self.rewards[lane] >= self.due[lane]:
            self.due[lane] = self.rewards[lane] + min(FIRST_FIT + self.rewards[lane] / 4, 64.0 * self.population.memory)
            if not self.postponement.holds(lane):
                self._refit(lane)

    def expect(self, lane: Int, count: Int) -> None:
        for _ in range(min(self.postponement.switch(lane, count), MOST_REFITS)):
            self._refit(lane)

    def clear(self, arm: Int, lane: Int) -> None:
        if self.rewards[lane]:  # or the episode is only beginning
            self.population.retire(lane, self.pulls[arm, lane], self._average(arm, lane))
        self.clear_arm(arm, lane)

    def parameters(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        return self.a[arm, lane] * self.sharpness[lane], self.b[arm, lane] * self.sharpness[lane]

    def _average(self, arm: Int, lane: Int) -> Real:
        return self.wins[arm, lane] / max(self.pulls[arm, lane], 1)

    def _refit(self, lane: Int) -> None:
        self.population.begin(lane)
        for arm in range(uint64(self.n_arms)):
            self.population.include(lane, self.pulls[arm, lane], self._average(arm, lane))
        pulls, averages = self.population.items(lane)
        a, b = self.prior_a[lane], self.prior_b[lane]
        sharpness = self.population.sharpness(lane, self.rewards[lane], a + b)
        self.prior_a[lane], self.prior_b[lane] = fit_beta(pulls, averages, a, b, 1 / sharpness)
        self.sharpness[lane] = sharpness * ROUNDED_UP
        for arm in range(uint64(self.n_arms)):
            self.add_to_arm(arm, lane, 0, 0.0)


class HierarchicalNormal(NormalBelief):
    """The noise is learnt as in `NormalBelief`. A draw has its standard deviation multiplied by `narrowing`."""

    clear_arm = NormalBelief.clear

    def __init__(self, policy: Policy, noise: float | None) -> None:
        super().__init__(policy, np.int64, 0.0, 0.0, noise)
        self.population = Population(policy)
        self.narrowing = self.per_lane(np.float32, name="normal.narrowing")
        self.narrowing[:] = 1

    def clear(self, arm: Int, lane: Int) -> None:
        if self.schedule.rewards[lane]:  # or the episode is only beginning
            self.population.retire(lane, self.pulls[arm, lane], self.average[arm, lane])
        self.clear_arm(arm, lane)

    def parameters(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        return self.mean[arm, lane], self.sd[arm, lane] * self.narrowing[lane]

    def _fit_prior(self, lane: Int, middle: Real, between: Real, noise: Real) -> None:
        self.population.begin(lane)
        for arm in range(uint64(self.n_arms)):
            self.population.include(lane, self.pulls[arm, lane], self.average[arm, lane])
        pulls, averages = self.population.items(lane)
        widest = UNTRIED_SPREAD**2 * max(between, noise)
        if widest == 0:  # until rewards differ, all arms tie
            self.prior_mean[lane] = middle
            return
        mean, variance = fit_normal(pulls, averages, noise, self.prior_variance[lane], widest)
        self.prior_mean[lane], self.prior_variance[lane] = mean, variance
        self.narrowing[lane] = 1 / math.sqrt(
            self.population.sharpness(lane, self.schedule.rewards[lane], noise / variance)
        )
