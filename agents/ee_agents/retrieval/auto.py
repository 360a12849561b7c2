"""`auto`: choose a training run's recipes from its noisy gains."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ee_agents.agent import Agent
from ee_agents.task import describe
from ee_gym import checks
from ee_gym.retrieval.recipes import Recipe

# Effects are in units of the noise in one gain.
TURNOVER = 0.3  # the share of the model's recent diet that one block replaces
LASTING = 0.05  # the share of an effect that goes on adding up, where the rest only shifts the score
MEMORY = 0.92  # from step to step, effects and the trend keep this share of their distance from the prior
TREND_DRIFT = 0.6  # the variance that the trend gains in one step, at the start of a run
MISFIT = 0.3  # the relative error of a predicted effect
UNKNOWN = (0.0, 0.0, 5.0)  # the prior of a recipe that nothing is known of
PROBING, PROBE_EVERY = (0.2, 0.55), 3  # within this progress, so many steps apart, try a recipe not yet tried
SHOCK = 4.0  # a surprise of so many standard deviations means that the belief in the last recipe was wrong
LATE = 0.6  # the progress at which the early prior has given way to the late one


class Auto(Agent, name="auto"):
    """Thompson sampling on each recipe's effect, tracked by a Kalman filter. For NegativeSampling-v0's raw gains.

    A bad recipe lowers the score, and whichever follows wins that back, so a gain says little of the last recipe
    alone. The filter's model is `gain = trend + (change in diet) . effects + noise`, where the diet is the mix of
    recipes that the model was lately trained on.

    Among sound recipes the differences are smaller than the noise. So with `informed=True` the agent starts from a
    prior on what each recipe is made of, and tries the others once so that evidence can overrule it.

    Where the log holds impressions, every `stir`-th block before the progress `stir_until` goes to uncorrected popular
    negatives, if there is such a recipe. They take away the head start of whatever the older system showed most.
    """

    raw_reward = thread_safe = True

    def __init__(
        self, env: Any, seed: Any = None, *, informed: bool = True, stir: int = 4, stir_until: float = 0.4
    ) -> None:
        super().__init__(env, seed)
        if self.task.reward_kind not in ("gain", None):
            raise ValueError("auto needs the raw gains of NegativeSampling-v0; for a bandit, try 'thompson'")
        self.stir, self.stir_until = checks.integer("stir", stir, 2), checks.number("stir_until", stir_until, 0, 1)
        recipes = describe(env, "methods", ()) if informed else ()
        self.early, self.late, self.spread = np.array([*map(prior, recipes)] or [UNKNOWN] * self.n_arms).T.copy()
        self.stirs = np.array([*map(stirs, recipes)] or [False] * self.n_arms)
        self.stirs &= describe(env, "has_impressions", False)
        size = self.n_arms + 1  # each effect's distance from its prior, then the trend
        self.mean, self.covariance = checks.zeros((self.lanes, size)), checks.zeros((self.lanes, size, size))
        self.diet, self.noise = np.zeros((self.lanes, self.n_arms)), np.zeros(self.lanes)
        self.acts, self.updates = np.zeros(self.lanes, np.int64), np.zeros(self.lanes, np.int64)
        self.episodes = np.full(self.lanes, -1)
        self.reset()

    def reset(self, where: Any = None, arms: Any = None) -> None:
        lanes = self.check_where(where)
        chosen = self.check_arms(np.ones(self.n_arms, bool) if arms is None else arms)
        forget = np.pad(chosen, ((0, 0), (0, 1)), constant_values=arms is None) & lanes[:, None]
        self.mean[forget] = 0
        start = np.diag(np.append(self.spread, 10) ** 2)
        np.copyto(self.covariance, start, where=forget[:, :, None] | forget[:, None, :])
        if arms is None:
            self.episodes += lanes
            for state in (self.diet, self.noise, self.acts, self.updates):
                state[lanes] = 0

    def act(self, obs: Any, mask: Any = None) -> Any:
        mean, spread = self._beliefs(mask)
        keys = zip(self.seeds.tolist(), self.episodes.tolist(), self.acts.tolist(), strict=True)
        draws = [np.random.default_rng((*key, 1)).standard_normal(self.n_arms) for key in keys]
        self.acts += 1
        actions = np.argmax(mean + spread * draws, axis=1)
        return actions if self.task.copies else int(actions[0])

    def probabilities(self, obs: Any, mask: Any = None) -> NDArray[np.float64]:
        from scipy.special import ndtr, ndtri

        mean, spread = self._beliefs(mask)
        quantiles, chances = ndtri((np.arange(512) + 0.5) / 512)[:, None, None], np.zeros_like(mean)
        for arm in range(self.n_arms):
            draws = np.nan_to_num(mean[:, [arm]], neginf=-1e30) + spread[:, [arm]] * quantiles
            chances[:, arm] = np.delete(ndtr((draws - mean) / spread), arm, axis=2).prod(axis=2).mean(axis=0)
        return (chances / chances.sum(axis=1, keepdims=True)).reshape(*self.task.shape, self.n_arms)

    def _beliefs(self, mask: Any) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The mean and spread of each arm's draw. Exploring fades with the time left to gain from it."""
        allowed, left = self.check_mask(mask), self._left(self.acts)
        progress = 1 - left
        stirring = (self.acts % self.stir == self.stir - 1) & (progress < self.stir_until)
        probing = (self.acts % PROBE_EVERY == 0) & (PROBING[0] <= progress) & (progress < PROBING[1])
        for due, arms in ((probing, self.diet == 0), (stirring, self.stirs)):
            allowed &= arms | ~(due & (allowed & arms).any(axis=1))[:, None]
        variance = self.covariance.diagonal(axis1=1, axis2=2)[:, :-1]
        return np.where(allowed, self._prior(left[:, None]) + self.mean[:, :-1], -np.inf), np.sqrt(
            variance * left[:, None]
        )

    def _prior(self, left: Any) -> NDArray[np.float64]:
        return self.early + (self.late - self.early) * np.minimum((1 - left) / LATE, 1)

    def _left(self, steps: NDArray[np.int64]) -> NDArray[np.float64]:
        """The share of the run still to come, which is also the step size as a share of the first."""
        return np.maximum(1 - steps / (self.task.horizon or np.inf), 0.01)

    def update(self, obs: Any, action: Any, reward: Any, where: Any = None) -> None:
        actions = checks.indices("action", action, self.task.shape, self.n_arms).reshape(-1)
        lanes = np.flatnonzero(self.check_where(where))
        if np.shape(reward) != self.task.shape:
            raise ValueError(f"reward must have shape {self.task.shape}, not {np.shape(reward)}")
        gains = [checks.number("reward", gain) for gain in np.reshape(reward, -1)[lanes].tolist()]
        left = self._left(self.updates)
        for lane, gain in zip(lanes.tolist(), gains, strict=True):
            first = self.updates[lane] == 0  # its gain is mostly that of learning what is popular, as any recipe does
            change = ((np.arange(self.n_arms) == actions[lane]) - self.diet[lane]) * (1 if first else TURNOVER)
            self.diet[lane] += change
            if not first:
                self._filter(
                    lane, actions[lane], change + LASTING * self.diet[lane], gain / left[lane] ** 0.5, left[lane]
                )
            self.updates[lane] += 1

    def _filter(self, lane: int, arm: int, exposure: NDArray[np.float64], gain: float, left: float) -> None:
        """Let the beliefs drift toward the prior, then take in `gain = exposure . effects + trend + noise`."""
        mean, covariance, design = self.mean[lane], self.covariance[lane], np.append(exposure, 1)
        mean *= MEMORY
        covariance *= MEMORY**2
        covariance += np.diag(np.append((1 - MEMORY**2) * self.spread**2, TREND_DRIFT * left**2))
        if not self.noise[lane]:
            self.noise[lane] = abs(gain) / 2
            return
        effects = self._prior(left) + mean[:-1]
        error = gain / self.noise[lane] - exposure @ effects - mean[-1]
        scatter = 1 + (MISFIT * np.abs(exposure) @ np.abs(effects)) ** 2
        surprise = error / (design @ covariance @ design + scatter) ** 0.5
        if abs(surprise) > SHOCK and self.updates[lane] > 5:  # by when the noise level is known
            covariance[arm, arm] += (error / TURNOVER) ** 2
        variance = design @ covariance @ design + scatter
        pull = covariance @ design / variance**0.5
        mean += pull * np.clip(error / variance**0.5, -SHOCK, SHOCK)
        covariance -= np.outer(pull, pull)
        # The noise level follows the surprises, whose geometric mean would be 0.53 if it were right.
        self.noise[lane] *= np.clip(abs(surprise) / 0.53, 0.2, 5) ** (1 / min(self.updates[lane], 15))


def stirs(recipe: Recipe) -> bool:
    """Whether a recipe's negatives are popular items, with no correction for that and nothing else."""
    return recipe.noise != "uniform" and not (recipe.nce or recipe.real or recipe.fuzzy or recipe.hard)


def prior(recipe: Recipe) -> tuple[float, float, float]:
    """A recipe's expected effect early and late in a run, and the spread of either, from its parts.

    Any recipe should do worse the further it is from estimating P(item | user). Early on, popular and hard negatives
    teach fastest. Later the two together overfit, and either alone is enough.
    """
    real, hard, popular = recipe.real / recipe.negatives, recipe.hard / recipe.negatives, recipe.noise != "uniform"
    distortion = 10 * (popular and not recipe.nce) + (15 if recipe.nce else 30) * real + 15 * recipe.fuzzy
    cost = distortion + (recipe.noise == "in-batch") + (hard > 0.5)
    early = 3 * (not popular) + 2 * (not hard)
    late = 2 * (not popular and not hard) + 1 * (popular and hard > 0) + 0.5 * (popular and not hard)
    return -cost - early, -cost - late, 0.7 + distortion / 3
