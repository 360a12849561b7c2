"""`auto`: choose a training run's recipes from its noisy gains."""

import numpy as np
from numpy.typing import ArrayLike

from ee_agents.agent import Action, Agent
from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask, Rewards
from ee_gym.describing import TaskLike
from ee_gym.task import Unsuitable

# Effects are in units of the noise in one gain.
TURNOVER = 0.3  # the share of the model's recent mix that one block replaces
LASTING = 0.05  # the share of an effect that goes on adding up, where the rest only shifts the score
MEMORY = 0.92  # from step to step, effects and the trend keep this share of their size
EFFECT_SPREAD, TREND_SPREAD = 5.0, 10.0  # before any gain is seen
TREND_DRIFT = 0.6  # the variance that the trend gains in one step, at the start of a run
MISFIT = 0.3  # the relative error of a predicted effect
SHOCK = 4.0  # a surprise of so many standard deviations means that the belief in the last recipe was wrong


class Auto(Agent, name="auto"):
    """Thompson sampling on each recipe's effect, tracked by a Kalman filter. For NegativeSampling-v0's raw gains.

    A bad recipe lowers the score, and whichever follows wins that back, so a gain says little of the last recipe
    alone. The filter's model is `gain = trend + (change in mix) . effects + noise`, where the mix is that of the
    recipes that the model was lately trained on.

    It starts with no view of any recipe. Old evidence fades, since the best recipe changes as the model does, and so it
    also finds mixtures that beat every recipe alone.
    """

    raw_reward = True

    def __init__(self, env: TaskLike, seed: checks.Seed = None) -> None:
        super().__init__(env, seed)
        if self.task.reward_kind not in ("gain", None):
            raise Unsuitable("auto needs the raw gains of NegativeSampling-v0; for a bandit, try 'thompson'")
        size = self.n_arms + 1  # each recipe's effect, then the trend
        self.mean = self.per_lane(shape=size, name="auto.mean")
        self.covariance = self.per_lane(shape=(size, size), name="auto.covariance")
        self.mix, self.noise = self.per_arm(name="auto.mix"), self.per_lane(name="auto.noise")
        self._forget(np.ones((size, self.lanes), bool))

    def _variances(self) -> Floats:
        """Of the effects and the trend, with no evidence."""
        return np.append(np.full(self.n_arms, EFFECT_SPREAD), TREND_SPREAD) ** 2

    def _forget(self, marked: Mask) -> None:
        """Drop the evidence on the marked effects, or on the trend."""
        self.mean[marked] = 0
        np.copyto(self.covariance, np.diag(self._variances())[:, :, None], where=marked[:, None] | marked)

    def reset(self, where: ArrayLike | None = None, arms: ArrayLike | None = None) -> None:
        lanes = self.check_where(where)
        with self._one_at_a_time:
            if arms is None:
                self._clock.restart(lanes)
                self._declared.restart(lanes)
                self._forget(np.broadcast_to(lanes, self.mean.shape))
            else:
                self._forget(np.pad(self.check_arms(arms).T, ((0, 1), (0, 0))) & lanes)

    def act(self, obs: ArrayLike | None, mask: ArrayLike | None = None) -> Action:
        with self._one_at_a_time:
            (mean, spread), clock = self._beliefs(mask), self._clock
            keys = zip(clock.seeds.tolist(), clock.episodes.tolist(), clock.acts.tolist(), strict=True)
            draws = [np.random.default_rng((*key, 1)).standard_normal(self.n_arms) for key in keys]
            clock.acts += 1
        actions = np.argmax(mean + spread * draws, axis=1)
        return actions if self.task.copies else int(actions[0])

    def probabilities(self, obs: ArrayLike | None, mask: ArrayLike | None = None) -> Floats:
        from scipy.special import ndtr, ndtri

        with self._one_at_a_time:
            mean, spread = self._beliefs(mask)
        quantiles, chances = ndtri((np.arange(512) + 0.5) / 512)[:, None, None], np.zeros_like(mean)
        for arm in range(self.n_arms):
            draws = np.nan_to_num(mean[:, [arm]], neginf=-1e30) + spread[:, [arm]] * quantiles
            chances[:, arm] = np.delete(ndtr((draws - mean) / spread), arm, axis=2).prod(axis=2).mean(axis=0)
        return (chances / chances.sum(axis=1, keepdims=True)).reshape(*self.task.shape, self.n_arms)

    def _beliefs(self, mask: ArrayLike | None) -> tuple[Floats, Floats]:
        """The mean and spread of each draw, shaped (lanes, arms). Exploring fades with the time left."""
        mean = np.where(self.check_mask(mask), self.mean[:-1].T, -np.inf)
        return mean, np.sqrt(self.covariance.diagonal()[:, :-1] * self._left(self._clock.acts)[:, None])

    def _left(self, steps: Ints) -> Floats:
        """The share of the run still to come, which is also the step size as a share of the first."""
        return np.maximum(1 - steps / (self.task.horizon or np.inf), 0.01)

    def update(self, obs: ArrayLike | None, action: ArrayLike, reward: Rewards, where: ArrayLike | None = None) -> None:
        arms, gains, lanes = self.check_feedback(action, reward, where)
        self.check_ranges(arms, gains, lanes)
        with self._one_at_a_time:
            updates = self._clock.updates
            left = self._left(updates)
            for lane in np.flatnonzero(lanes).tolist():
                mix, change = self.mix[:, lane], (np.arange(self.n_arms) == arms[lane]) - self.mix[:, lane]
                if updates[lane] == 0:  # its gain is mostly that of learning what is popular, as any recipe does
                    mix += change
                else:
                    mix += TURNOVER * change
                    exposure, gain = TURNOVER * change + LASTING * mix, gains[lane] / left[lane] ** 0.5
                    self._filter(lane, arms[lane], exposure, gain, left[lane])
                updates[lane] += 1

    def _filter(self, lane: int, arm: int, exposure: Floats, gain: float, left: float) -> None:
        """Let the beliefs fade, then take in `gain = exposure . effects + trend + noise`."""
        mean, covariance, design = self.mean[:, lane], self.covariance[:, :, lane], np.append(exposure, 1)
        updates = self._clock.updates[lane]
        mean *= MEMORY
        covariance *= MEMORY**2
        covariance += np.diag(np.append((1 - MEMORY**2) * self._variances()[:-1], TREND_DRIFT * left**2))
        if not self.noise[lane]:
            self.noise[lane] = abs(gain) / 2
            return
        effects = mean[:-1]
        error = gain / self.noise[lane] - exposure @ effects - mean[-1]
        scatter = 1 + (MISFIT * np.abs(exposure) @ np.abs(effects)) ** 2
        surprise = error / (design @ covariance @ design + scatter) ** 0.5
        if abs(surprise) > SHOCK and updates > 5:  # by when the noise level is known
            covariance[arm, arm] += (error / TURNOVER) ** 2
        variance = design @ covariance @ design + scatter
        pull = covariance @ design / variance**0.5
        mean += pull * np.clip(error / variance**0.5, -SHOCK, SHOCK)
        covariance -= np.outer(pull, pull)
        # The noise level follows the surprises, whose geometric mean would be 0.53 if it were right.
        self.noise[lane] *= np.clip(abs(surprise) / 0.53, 0.2, 5) ** (1 / min(updates, 15))
