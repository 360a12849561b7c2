"""Train a retrieval model on all the clicks of a log, with an agent choosing the recipe."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ee_agents import play
from ee_agents.auto import prior
from ee_agents.specs import parse_spec
from ee_bench.model import Model
from ee_gym import checks
from ee_gym.logs import read_log
from ee_gym.logs.header import Columns
from ee_gym.retrieval.dataset import load_dataset
from ee_gym.retrieval.env import HORIZON, NegativeSamplingEnv, supported
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, WORDS, Recipe, parse_recipes
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.towers import check_size
from ee_gym.retrieval.trainer import Trainer, Training
from ee_gym.wrappers import RankReward

Progress = Callable[[int, int], None]


def fit(
    log: Any,
    policy: str | Recipe = "auto",
    seed: int = 0,
    *,
    columns: Columns = None,
    time_format: str | None = None,
    recipes: Sequence[str | Recipe] | str | None = None,
    progress: Progress | None = None,
    **training: Any,
) -> Model:
    """Train on a path or a data frame. `policy` is "auto", another agent's name, or a recipe.

    An agent chooses among `recipes` for the first half of the run, judged on a tenth of the clicks. Those then join
    the rest, and the recipe that it settled on finishes the run. A recipe trains on every click from the start.

    `training` takes `dim`, `epochs`, `learning_rate` and `weight_decay`. `progress(steps just done, total)` is called
    as training goes.
    """
    for name in training:
        checks.choice("option", name, inspect.signature(Training).parameters)
    settings, seed = Training(**training), checks.integer("seed", seed, 0, 2**64 - 1)
    recipe, agent = (policy, None) if isinstance(policy, Recipe) else _parse_policy(policy)
    wanted = (recipe,) if recipe else parse_recipes(DEFAULT_RECIPES if recipes is None else recipes)
    whole = read_log(log, columns, time_format)
    check_size(len(whole.user_ids), len(whole.item_ids), settings.dim)
    rows = TrainingRows(whole)
    usable, notes = supported(wanted, rows)
    steps = max(HORIZON, settings.steps(len(rows.positives)))
    report = progress or (lambda done, total: None)

    data = load_dataset(whole, test_share=0) if agent else None
    if agent and data and data.validation:
        env = NegativeSamplingEnv(data, recipes=usable, horizon=steps, regret=False, **training)
        trainer, schedule = _let_choose(env, agent, seed, steps // 2, report)
        trainer.use(rows)
        recipe = Counter(schedule[len(schedule) // 2 :]).most_common(1)[0][0]
        notes += env.notes
    else:
        trainer, schedule, recipe = Trainer(rows, settings, np.random.default_rng(seed)), [], max(usable, key=prior)
        notes += (f"The log has too few clicks to validate on, so {recipe.name} was used.",) if agent else ()
    for step in range(len(schedule), steps):
        trainer.step(recipe, step, steps)
        schedule.append(recipe)
        report(1, steps)
    trainer.towers.users[np.diff(rows.clicks.starts) == 0] = 0  # with no click to go by, rank by the bias alone
    names = tuple(recipe.name for recipe in schedule)
    return Model(whole.user_ids, whole.item_ids, trainer.towers, settings.dim, rows.clicks, names, notes)


def _parse_policy(policy: str) -> tuple[Recipe | None, Any]:
    """A recipe, or else an agent's class and options."""
    if policy in WORDS or "+" in str(policy).partition(":")[0]:
        return Recipe.named(policy), None
    return None, parse_spec(str(policy), WORDS)


def _let_choose(
    env: NegativeSamplingEnv, agent: Any, seed: int, steps: int, report: Progress
) -> tuple[Trainer, list[Recipe]]:
    """Play the start of an episode. Returns the model in training, and the recipe of each step."""
    kind, options = agent
    played: Any = env if kind.raw_reward else RankReward(env)
    schedule = []
    for step in play(played, kind(played, seed, **options), steps, seed):
        schedule.append(env.methods[step.action])
        report(1, env.horizon)
    assert env.episode is not None
    return env.episode.trainer, schedule
