"""NegativeSampling-v0."""

import inspect
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ee_gym import checks
from ee_gym.env import Info, Observation, SeededEnv
from ee_gym.logs.header import Columns
from ee_gym.retrieval.dataset import Dataset, load_dataset, world_dataset
from ee_gym.retrieval.episode import GLOBAL_FEATURES, RECIPE_FEATURES, Episode
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, Recipe, parse_recipes
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.towers import check_size
from ee_gym.retrieval.training import Training
from ee_gym.retrieval.world import World
from ee_gym.task import Task

HORIZON, LONGEST_DEFAULT, MAX_HORIZON = 100, 1000, 10**7
READING = ("columns", "time_format", "encoding", "test_log", "split_seed")  # how a log becomes a Dataset


class NegativeSamplingEnv(SeededEnv):
    """Choose the negatives that a retrieval model is trained on, on your click log or a synthetic ad world.

    Episode: one training run of a two-tower model, in `horizon` blocks. It ends in `terminated`.

    Action: the index in `recipes` of the recipe that builds the next block.

    Observation: float32 in [-1, 1]. Four global values: progress, loss / (1 + loss), the validation score and the last
    gain. Then three for each recipe: its share of the horizon so far, its recent gain, and how lately it was used (1
    for the last step, falling by a fifth with each other). Gains appear as tanh(gain x horizon).

    Reward: the gain in a smooth recall of the validation clicks, weighted by bid and corrected for impressions.

    Info: "regret" is 1 minus the held-out quality: on a log, recall at `k` of the test clicks, weighted likewise;
    in a world, the expected revenue of the top `k` as a share of the ideal. The last step adds "metrics".

    Args:
        log: any source that `read_log` takes. Without one, each reset generates a world.
        columns: the log's own column names, as {"user": "visitor"} or "user=visitor,clicked=rating>=4".
        time_format: a strptime format, for dates that are ambiguous or unusual.
        encoding: that of text files which are not UTF-8.
        test_log: test clicks of your own, in place of a tenth of the log's.
        split_seed: seeds the split of a log without times. With None, each episode has its own split of any log.
        recipes: names such as "piecewise+nce", or `Recipe`s. By default, all that the log supports.
        horizon: steps in an episode. By default 100, or up to 1,000 if the log needs them for its epochs.
        dim, epochs, learning_rate, weight_decay, k: the model's size, its training, and the length of a ranking.
        n_users, n_items, n_impressions, click_rate: the size of a world.
        regret: False leaves "regret" out of the info, which makes steps faster.
    """

    metadata = {"render_modes": []}

    def __init__(
        self,
        log: object = None,
        columns: Columns = None,
        time_format: str | None = None,
        test_log: object = None,
        split_seed: int | None = 0,
        recipes: Sequence[str | Recipe] | str | None = None,
        horizon: int | None = None,
        dim: int = Training.dim,
        epochs: float | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        k: int = Training.k,
        n_users: int = World.n_users,
        n_items: int = World.n_items,
        n_impressions: int = World.n_impressions,
        click_rate: float = World.click_rate,
        regret: bool = True,
        render_mode: str | None = None,
        encoding: str | None = None,
    ) -> None:
        self.render_mode, self.regret = render_mode, bool(regret)
        self.training = Training(dim, epochs, learning_rate, weight_decay, k, context=0)
        self.world = World(n_users, n_items, n_impressions, click_rate)
        wanted = parse_recipes(DEFAULT_RECIPES if recipes is None else recipes)
        horizon = None if horizon is None else checks.integer("horizon", horizon, 1, MAX_HORIZON)
        if log is not None and self.world != World():
            raise ValueError("n_users, n_items, n_impressions and click_rate describe a synthetic world, not a log")
        reading = dict(zip(READING, (columns, time_format, encoding, test_log, split_seed), strict=True))
        self.data: Dataset | None = self.prepare({"log": log, "recipes": wanted, **reading})["log"]
        self.methods, notes = supported(wanted, self.data.rows) if self.data else (wanted, ())
        notes += self.data.notes if self.data else ()
        self.recipes = tuple(recipe.name for recipe in self.methods)

        rows = self.data.rows if self.data else None
        self.size: World | TrainingRows = rows or self.world
        check_size(self.size.n_users, self.size.n_items, self.training.dim)
        if self.data and not self.data.validation:
            raise ValueError(f"{self.data} has too few clicks for each user to hold any out for validation")
        if self.data and self.regret and not len(self.data.test):
            raise ValueError(f"{self.data} has no test click that is new and by a known user, so no regret to measure")
        clicks = len(rows.positives) if rows else int(0.8 * self.world.n_impressions * self.world.click_rate)
        needed = self.training.steps(clicks)
        self.horizon = horizon or min(max(HORIZON, needed), LONGEST_DEFAULT)
        if self.horizon < needed:
            notes += (f"{self.horizon:,} steps hold {self.horizon / needed:.0%} of the epochs; all need {needed:,}.",)
        self.notes, self.block = notes, self.training.block(clicks, self.horizon)

        width = len(GLOBAL_FEATURES) + len(RECIPE_FEATURES) * len(self.recipes)
        self.task = Task(
            len(self.recipes),
            horizon=self.horizon,
            reward_kind="gain",
            observation="recipes",
            observation_shape=(width,),
            action_names=self.recipes,
            has_regret=self.regret,
            has_best_arm=False,
            notes=notes,
            details={
                "global_features": len(GLOBAL_FEATURES),
                "corrected": rows is None or rows.impressions is not None,
                "spelt": [recipe.name for recipe in self.methods if recipe.is_spelt],
                "has_bids": self.data is None or self.data.test.has_bids,
            },
        )
        self.action_space = self.task.action_space
        self.observation_space = gym.spaces.Box(-1, 1, (width,), np.float32)
        self.episode: Episode | None = None
        self._fixed = {*inspect.signature(NegativeSamplingEnv).parameters, "task"} - {"render_mode"}

    @classmethod
    def prepare(cls, options: dict[str, Any]) -> dict[str, Any]:
        """`options` with the log read, split and indexed once, for any number of environments to share."""
        rest = {name: value for name, value in options.items() if name not in READING}
        usual = dict.fromkeys(READING) | {"split_seed": 0}
        reading = {name: options[name] for name in READING if name in options and not _same(options[name], usual[name])}
        log = options.get("log")
        if log is None or isinstance(log, Dataset):
            if reading:
                raise ValueError(f"{next(iter(reading))} needs log= to be a path or a data frame")
            return rest
        data = load_dataset(log, **reading)
        for recipe in supported(parse_recipes(options.get("recipes") or DEFAULT_RECIPES), data.rows)[0]:
            data.rows.plan(recipe)
        return {**rest, "log": data}

    def start(self, seed: int, episode: int) -> Episode:
        """A seed's `episode`-th run, apart from this environment's own."""
        data = self._split(self.data, seed, episode) if self.data else world_dataset(self.world, seed, episode)
        rng = np.random.default_rng(np.random.SeedSequence((seed, episode), spawn_key=(1,)))
        return Episode(data, self.methods, self.training, self.horizon, rng, self.regret)

    def _split(self, first: Dataset, seed: int, episode: int) -> Dataset:
        """The episode's own split, if it has one. In a tiny log that may lack what the first has."""
        own = first.source.episode(seed, episode) if first.source else first
        usable = own.validation and len(own.test) and not any(map(own.rows.obstacle, self.methods))
        return own if usable else first

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        seed, number = self._next_episode(seed)
        self.episode = None  # frees the last model first
        self.episode = self.start(seed, number)
        return self.episode.observe(), {}

    def _redraw(self, generator: np.random.Generator) -> None:
        if self.episode:
            self.episode.trainer.rng = generator

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        if self.episode is None or self.episode.ended:
            raise gym.error.ResetNeeded("call reset() before the first step, and after an episode ends")
        gain, info = self.episode.step(checks.indices("action", action, (), len(self.recipes)).item())
        return self.episode.observe(), gain, self.episode.ended, False, info

    def close(self) -> None:
        self.episode = None

    def render(self) -> None:
        """There is nothing to draw; `ee-gym compare` plots a run."""


def _same(value: object, usual: object) -> bool:
    return value is None if usual is None else value == usual


def supported(recipes: tuple[Recipe, ...], rows: TrainingRows) -> tuple[tuple[Recipe, ...], tuple[str, ...]]:
    """The recipes that a log can support, and notes on the others."""
    groups = defaultdict(list)
    for recipe in recipes:
        groups[rows.obstacle(recipe)].append(recipe)
    usable = tuple(groups.pop(None, ()))
    notes = tuple(f"Left out {', '.join(r.name for r in group)}: {reason}." for reason, group in groups.items())
    if not usable:
        raise ValueError(f"no recipe is left. {' '.join(notes)}")
    return usable, notes
