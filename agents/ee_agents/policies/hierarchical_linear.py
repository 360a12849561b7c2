"""Linear Thompson sampling that learns its prior, its noise and the scales of its features."""

import math

import numpy as np
from numpy.typing import NDArray

from ee_agents.engine.families import Normal
from ee_agents.parameters import Parameter
from ee_agents.policies.caution import Caution
from ee_agents.policies.empirical_bayes import fit_normal
from ee_agents.policies.normal_belief import CAUTIOUS_PULLS, UNTRIED_SPREAD
from ee_agents.policies.population import Population
from ee_agents.policies.regressions import Regressions
from ee_agents.policies.schedule import Postponement, Schedule
from ee_agents.policies.weight_prior import WeightPrior
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, normal
from ee_gym.state import LANE, ROW


class HierarchicalLinear(Policy, name="hierarchical-linear"):
    """Linear Thompson sampling with an intercept, for rewards and features of any scale.

    The arms share a prior, which is fitted by marginal likelihood, so a feature counts only as far as the rewards
    support it. A draw has `scale` times the posterior's standard deviation.
    """

    contextual = True
    draw_family = Normal
    scale = Parameter(checks.non_negative)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, scale: float = 0.5) -> None:
        super().__init__(env, seed)
        self.scale, self.regressions = scale, Regressions(self)
        self.weight_prior, self.caution = WeightPrior(self, self.regressions.size), Caution(self)
        self.population, self.schedule = Population(self), Schedule(self, "fit")
        self.postponement = Postponement(self)
        self.origin = self.per_lane(name="fit.origin")  # the first reward, from which all are measured
        self.total = self.per_lane(name="fit.total")  # the variance of the rewards, within and between arms
        self.pooled = self.per_lane(name="fit.pooled")  # that of the noise, over all arms
        self.own_noise = self.declare_state((self.n_arms,), (LANE, ROW), restarts=False, saved=False)

    def see(self, lane: Int, features: NDArray[np.floating]) -> None:
        self.regressions.see(lane, features)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        mean, sd = self.draw_parameters(arm, lane, t)
        return mean + sd * normal(noise)

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        mean, sd = self.predict(arm, lane)
        return mean, self.scale * sd

    def predict(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """The arm's expected reward, measured from `origin`, and the standard deviation of that."""
        mean, variance = self.regressions.predict(arm, lane)
        return mean, math.sqrt(self.caution.widen(arm, lane, mean, variance, self.regressions.noise[arm, lane]))

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        fits, rewards = self.regressions, self.schedule.rewards[lane]
        if not rewards:
            self.origin[lane] = reward
        self.weight_prior.see_row(fits, lane)
        self.caution.note(lane, reward - self.origin[lane])
        fits.add(arm, lane, reward - self.origin[lane])
        if self.schedule.count(lane, reward):
            cost = self.n_arms * fits.size / 8  # of a fit, in steps
            self.schedule.wait(lane, max(rewards / 5, min(rewards, cost)))
            if not self.postponement.holds(lane):
                self._refit(lane)

    def expect_rewards(self, lane: Int, count: Int) -> None:
        """For many, it is cheaper to find the posteriors anew than to follow each."""
        self.regressions.catch_up(lane)
        self.regressions.lags[lane] = count > self.n_arms * self.regressions.size
        for _ in range(self.postponement.switch(lane, count)):
            self._refit(lane)

    def forget(self, arm: Int, lane: Int) -> None:
        if self.total[lane] > 0:  # or there is nothing yet to learn from it
            pulls, level = self._evidence(arm, lane)
            self.population.retire(lane, pulls, level)
        self.regressions.clear(arm, lane, self.total[lane])
        self.caution.clear(arm, lane)

    def _refit(self, lane: Int) -> None:
        """One step toward the likeliest prior and noise, from the posteriors under the last ones."""
        total = self._total_variance(lane)
        if not total > 0:  # until rewards differ, all arms tie
            return
        self._weigh_arms(lane, total)
        self._fit_levels(lane, total)
        self.weight_prior.step(self.regressions, lane, total)
        self.total[lane], per_weight = total, self.schedule.rewards[lane] / (self.n_arms * self.regressions.size)
        for arm in range(uint64(self.n_arms)):
            noise = max(self.pooled[lane], self.own_noise[lane, arm])
            self.regressions.rebuild(arm, lane, noise)
            self.caution.adjust(arm, lane, noise, per_weight)

    def _total_variance(self, lane: Int) -> Real:
        tried = middle = between = within = freedom = 0.0
        for arm in range(uint64(self.n_arms)):
            pulls, average = self.regressions.pulls(arm, lane), self.regressions.average(arm, lane)
            if pulls:
                tried, step = tried + 1, average - middle
                middle += step / tried
                between += step * (average - middle)
                within, freedom = within + self.regressions.scatter(arm, lane), freedom + pulls - 1
        return within / max(freedom, 1.0) + between / max(tried - 1, 1.0)

    def _weigh_arms(self, lane: Int, total: Real) -> None:
        """Show each arm to the weights' prior, and set the noises from what the regressions leave unexplained."""
        fits, residuals, freedoms = self.regressions, 0.0, 0.0
        self.weight_prior.begin(fits, lane)
        for arm in range(uint64(self.n_arms)):
            residual, freedom = 0.0, fits.pulls(arm, lane)
            if freedom:
                residual = fits.residual(arm, lane)
            if freedom and self.total[lane] > 0:
                freedom = max(freedom - self.weight_prior.include(fits, arm, lane) - fits.level(arm, lane)[1], 0.0)
            self.own_noise[lane, arm] = (residual + CAUTIOUS_PULLS * total) / (freedom + CAUTIOUS_PULLS)
            residuals, freedoms = residuals + residual, freedoms + freedom
        self.pooled[lane] = (residuals + CAUTIOUS_PULLS * total) / (freedoms + CAUTIOUS_PULLS)

    def _evidence(self, arm: Int, lane: Int) -> tuple[Real, Real]:
        """The pulls and the average reward, with no features, that would say as much of the arm's level.

        The fit gives them all the pooled noise. With its own, an arm that was clicked would count for less.
        """
        fits = self.regressions
        if not (fits.pulls(arm, lane) and self.total[lane] > 0):
            return fits.pulls(arm, lane), fits.average(arm, lane)
        level, trust = fits.level(arm, lane)
        pulls = fits.noise[arm, lane] / fits.prior[lane, 0] * trust / (1 - trust)
        return pulls, fits.usual[lane, 0] + (level - fits.usual[lane, 0]) / trust

    def _fit_levels(self, lane: Int, total: Real) -> None:
        fits = self.regressions
        self.population.begin(lane)
        for arm in range(uint64(self.n_arms)):
            pulls, level = self._evidence(arm, lane)
            self.population.include(lane, pulls, level)
        all_pulls, levels = self.population.items(lane)
        fits.usual[lane, 0], fits.prior[lane, 0] = fit_normal(
            all_pulls, levels, self.pooled[lane], fits.prior[lane, 0], UNTRIED_SPREAD**2 * total
        )
