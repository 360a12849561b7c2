"""`auto`: choose a training run's recipes from its noisy gains."""

import numpy as np
from numpy.typing import ArrayLike

from ee_agents.agent import Action, Agent
from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask, Rewards
from ee_gym.describing import TaskLike
from ee_gym.retrieval.recipes import Recipe
from ee_gym.state import ARM, LANE
from ee_gym.task import Unsuitable

# Effects are in units of the noise in one gain.
TURNOVER = 0.3  # the share of the model's recent mix that one block replaces
LASTING = 0.05  # the share of an effect that goes on adding up, where the rest only shifts the score
MEMORY = 0.92  # from step to step, effects and the trend keep this share of their distance from the prior
TREND_SPREAD = 10.0  # of the trend, before any gain is seen
TREND_DRIFT = 0.6  # the variance that the trend gains in one step, at the start of a run
MISFIT = 0.3  # the relative error of a predicted effect
UNKNOWN = (0.0, 0.0, 5.0)  # the prior of a recipe that nothing is known of
PROBING, PROBE_EVERY = (0.2, 0.55), 3  # within this progress, so many steps apart, try a recipe not yet tried
SHOCK = 4.0  # a surprise of so many standard deviations means that the belief in the last recipe was wrong
LATE = 0.6  # the progress at which the early prior has given way to the late one


class Auto(Agent, name="auto"):
    """Thompson sampling on each recipe's effect, tracked by a Kalman filter. For NegativeSampling-v0's raw gains.

    A bad recipe lowers the score, and whichever follows wins that back, so a gain says little of the last recipe
    alone. The filter's model is `gain = trend + (change in mix) . effects + noise`, where the mix is that of the
    recipes that the model was lately trained on.

    Among sound recipes the differences are smaller than the noise. So with `informed=True` the agent starts from a
    prior on what each recipe is made of, and tries the others once so that evidence can overrule it.

    Where the log holds impressions, every `debias_every`-th block before the progress `debias_until` goes to
    uncorrected popular negatives, if there is such a recipe. They take away the lead of what the older system showed.
    """

    raw_reward = True

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        informed: bool = True,
        debias_every: int = 4,
        debias_until: float = 0.4,
    ) -> None:
        super().__init__(env, seed)
        if self.task.reward_kind not in ("gain", None):
            raise Unsuitable("auto needs the raw gains of NegativeSampling-v0; for a bandit, try 'thompson'")
        self.debias_every = checks.integer("debias_every", debias_every, 2)
        self.debias_until = checks.probability("debias_until", debias_until)
        self.early, self.late, self.spread = map(self._for_each_recipe, ("early", "late", "spread"))
        self.debiases = self._for_each_recipe("debiases", bool)
        self.early[:], self.late[:], self.spread[:] = UNKNOWN
        for arm, fields in enumerate(self.task.details.get("recipes", ()) if informed else ()):
            self.early[arm], self.late[arm], self.spread[arm] = prior(Recipe(**fields))
            self.debiases[arm] = debiases(Recipe(**fields)) and self.task.details["has_impressions"]
        size = self.n_arms + 1  # each effect's distance from its prior, then the trend
        self.mean = self.per_lane(shape=size, name="auto.mean")
        self.covariance = self.per_lane(shape=(size, size), name="auto.covariance")
        self.mix, self.noise = self.per_arm(name="auto.mix"), self.per_lane(name="auto.noise")
        self._forget(np.ones((size, self.lanes), bool))

    def _for_each_recipe(self, name: str, dtype: type = float) -> np.ndarray:
        return self.declare_state((self.n_arms,), (ARM, LANE), dtype, f"auto.{name}", restarts=False)

    def _forget(self, marked: Mask) -> None:
        """Return the marked effects, or the trend, to the prior."""
        self.mean[marked] = 0
        variances = np.vstack([self.spread, np.full(self.lanes, TREND_SPREAD)]) ** 2
        np.copyto(self.covariance, np.eye(len(marked))[:, :, None] * variances, where=marked[:, None] | marked)

    def reset(self, where: ArrayLike | None = None, arms: ArrayLike | None = None) -> None:
        lanes = self.check_where(where)
        with self._one_at_a_time:
            if arms is None:
                self._clock.restart(lanes)
                self._declared.restart(lanes)
                self._forget(np.broadcast_to(lanes, self.mean.shape))  # a loaded agent's prior is its file's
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
        allowed, acts = self.check_mask(mask), self._clock.acts
        left = self._left(acts)
        progress = 1 - left
        debiasing = (acts % self.debias_every == self.debias_every - 1) & (progress < self.debias_until)
        probing = (acts % PROBE_EVERY == 0) & (PROBING[0] <= progress) & (progress < PROBING[1])
        for due, arms in ((probing, self.mix.T == 0), (debiasing, self.debiases.T)):
            allowed &= arms | ~(due & (allowed & arms).any(axis=1))[:, None]
        mean = np.where(allowed, (self._prior(left) + self.mean[:-1]).T, -np.inf)
        return mean, np.sqrt(self.covariance.diagonal()[:, :-1] * left[:, None])

    def _prior(self, left: Floats) -> Floats:
        return self.early + (self.late - self.early) * np.minimum((1 - left) / LATE, 1)

    def _left(self, steps: Ints) -> Floats:
        """The share of the run still to come, which is also the step size as a share of the first."""
        return np.maximum(1 - steps / (self.task.horizon or np.inf), 0.01)

    def update(self, obs: ArrayLike | None, action: ArrayLike, reward: Rewards, where: ArrayLike | None = None) -> None:
        arms, gains, lanes = self.check_feedback(action, reward, where)
        self.check_ranges(arms, gains, lanes)
        with self._one_at_a_time:
            updates = self._clock.updates
            left = self._left(updates)
            priors = self._prior(left)
            for lane in np.flatnonzero(lanes).tolist():
                mix, change = self.mix[:, lane], (np.arange(self.n_arms) == arms[lane]) - self.mix[:, lane]
                if updates[lane] == 0:  # its gain is mostly that of learning what is popular, as any recipe does
                    mix += change
                else:
                    mix += TURNOVER * change
                    exposure, gain = TURNOVER * change + LASTING * mix, gains[lane] / left[lane] ** 0.5
                    self._filter(lane, arms[lane], exposure, gain, priors[:, lane], left[lane])
                updates[lane] += 1

    def _filter(self, lane: int, arm: int, exposure: Floats, gain: float, prior: Floats, left: float) -> None:
        """Let the beliefs drift toward the prior, then take in `gain = exposure . effects + trend + noise`."""
        mean, covariance, design = self.mean[:, lane], self.covariance[:, :, lane], np.append(exposure, 1)
        updates = self._clock.updates[lane]
        mean *= MEMORY
        covariance *= MEMORY**2
        covariance += np.diag(np.append((1 - MEMORY**2) * self.spread[:, lane] ** 2, TREND_DRIFT * left**2))
        if not self.noise[lane]:
            self.noise[lane] = abs(gain) / 2
            return
        effects = prior + mean[:-1]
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


def debiases(recipe: Recipe) -> bool:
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
