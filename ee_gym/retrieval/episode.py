"""One training run, with its reward, observation and regret."""

import math

import numpy as np

from ee_gym.env import Info
from ee_gym.retrieval.dataset import Dataset
from ee_gym.retrieval.finishing import Finish, Terms, tune
from ee_gym.retrieval.ranking import top_items
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.towers import scores
from ee_gym.retrieval.trainer import Trainer
from ee_gym.retrieval.training import Training

GLOBAL_FEATURES = ("progress", "loss", "validation score", "last gain")
RECIPE_FEATURES = ("use", "recent gain", "recency")
TEST_SCORES = 4_000_000  # user-item scores that measuring regret may cost per step, on average


class Episode:
    """Without `regret`, test data is not looked at until the last step."""

    def __init__(
        self,
        data: Dataset,
        recipes: tuple[Recipe, ...],
        training: Training,
        horizon: int,
        rng: np.random.Generator,
        regret: bool,
    ) -> None:
        if data.validation is None:
            raise ValueError(f"{data} has too few clicks for each user to hold any out for validation")
        self.data, self.validation, self.recipes = data, data.validation, recipes
        self.training, self.horizon, self.regret = training, horizon, regret
        self.trainer = Trainer(data.rows, training, rng)
        self._block = training.block(len(data.rows.positives), horizon)
        self.steps, self.quality = 0, 0.0
        self.score = self.validation.smooth_recall(self.trainer.towers, training.k)
        self._test_every = math.ceil(len(data.test.users) * data.rows.n_items / TEST_SCORES)
        self._top: np.ndarray | None = None
        self._observation = np.zeros(len(GLOBAL_FEATURES) + len(RECIPE_FEATURES) * len(recipes))
        self._observation[2] = self.score

    @property
    def ended(self) -> bool:
        return self.steps == self.horizon

    def observe(self) -> np.ndarray:
        return self._observation.astype(np.float32)

    def step(self, action: int) -> tuple[float, Info]:
        """Train one block. Returns the gain in the validation score, and the info."""
        loss = self.trainer.step(self.recipes[action], self._block, 1 - self.steps / self.horizon)
        score = self.validation.smooth_recall(self.trainer.towers, self.training.k)
        gain, self.score = score - self.score, score
        self.steps += 1
        self._record(action, loss, gain)
        info: Info = {}
        if len(self.data.test) and (self.ended or self.regret and (self.steps - 1) % self._test_every == 0):
            self.quality = self.data.quality(self._rank_test_users())
        if self.regret:
            info["regret"] = 1 - self.quality
        if self.ended:
            info["metrics"] = self._metrics()
        return gain, info

    def _record(self, action: int, loss: float, gain: float) -> None:
        pace = math.tanh(gain * self.horizon)  # gains are about 1 / horizon at most
        self._observation[: len(GLOBAL_FEATURES)] = self.steps / self.horizon, loss / (1 + loss), self.score, pace
        use, recent, recency = self._observation[len(GLOBAL_FEATURES) :].reshape(-1, len(RECIPE_FEATURES)).T
        recent[action] += (pace - recent[action]) * (0.5 if use[action] else 1)
        use[action] += 1 / self.horizon
        recency *= 0.8
        recency[action] = 1

    def _rank_test_users(self) -> np.ndarray:
        towers, users = self.trainer.towers, self.data.test.users
        floors = None
        if self._top is not None:  # the new top items score at least what the last ones do now, give or take rounding
            floors = scores(towers, users, self._top).min(axis=1)
            floors -= 1e-3 * (1 + np.abs(floors))
        self._top = top_items(towers, users, self.data.rows.clicks, self.training.k, floors)
        return self._top

    def _metrics(self) -> dict[str, float]:
        data, top = self.data, self._top
        if top is None:
            return {}
        measured = data.test.metrics(top)
        del measured["coverage"]
        metrics = {"quality": self.quality, "click_recall": measured.pop("recall"), **measured}
        metrics["auc"] = data.test_ranks.auc(self.trainer.towers)
        if data.truth is not None:
            return metrics | {"cpm": 1000 * float(data.truth.revenue(data.test.users, top)[top >= 0].mean(dtype=float))}
        popular = data.test.popular_items(self.training.k)
        return metrics | {
            "finished_quality": data.quality(self._finished_top()),
            "popular_quality": data.quality(popular),
        }

    def _finished_top(self) -> np.ndarray:
        """The test users' top items once the model is finished as `fit` would, which can change the best recipe."""
        towers, rows, held, k = self.trainer.towers, self.data.rows, self.validation.held, self.training.k
        finish, _ = tune([(Terms(towers, rows, held.users), held)], Finish(), k)
        return Terms(towers, rows, self.data.test.users).top(finish, k)
