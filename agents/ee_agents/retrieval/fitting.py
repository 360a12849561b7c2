"""Train a retrieval model on all the clicks of a log, with an agent choosing the recipe."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ee_agents import Agent, play
from ee_agents.retrieval.auto import prior
from ee_agents.specs import parse_spec
from ee_gym import checks
from ee_gym.logs import read_log
from ee_gym.logs.header import Columns
from ee_gym.retrieval.dataset import load_dataset, reading_notes
from ee_gym.retrieval.env import NegativeSamplingEnv, supported
from ee_gym.retrieval.model import Model
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, WORDS, Recipe, parse_recipes
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.towers import check_size
from ee_gym.retrieval.trainer import Trainer, Training
from ee_gym.wrappers import RankReward

STEPS_PER_EPOCH, FEWEST_STEPS = 10 / 3, 20

AgentAndOptions = tuple[type[Agent], dict[str, object]]


def fit(
    log: object,
    policy: str | Recipe = "auto",
    seed: int = 0,
    *,
    columns: Columns = None,
    time_format: str | None = None,
    encoding: str | None = None,
    recipes: Sequence[str | Recipe] | str | None = None,
    progress: Callable[[int, int], None] | None = None,
    **training: Any,
) -> Model:
    """Train on a log, as `read_log` reads it. `policy` is "auto", another agent's name, or a recipe.

    An agent first gets half a trial run, judged on a tenth of the clicks, to learn how to choose among `recipes`.
    The model is then trained afresh on every click, by the agent's choices. A recipe needs no trial.

    `training` takes `dim`, `epochs`, `learning_rate` and `weight_decay`. `progress(steps just done, total)` is called
    as training goes.
    """
    for name in training:
        checks.choice("option", name, inspect.signature(Training).parameters)
    settings, seed = Training(**training), checks.integer("seed", seed, 0, 2**64 - 1)
    recipe, agent = (policy, None) if isinstance(policy, Recipe) else _parse_policy(policy)
    wanted = (recipe,) if recipe else parse_recipes(DEFAULT_RECIPES if recipes is None else recipes)
    whole = read_log(log, columns, time_format, encoding=encoding)
    check_size(len(whole.user_ids), len(whole.item_ids), settings.dim)
    rows = TrainingRows(whole)
    usable, notes = supported(wanted, rows)
    clicks = len(rows.positives)
    steps = max(FEWEST_STEPS, round(STEPS_PER_EPOCH * settings.passes(clicks)), settings.steps(clicks))

    trial = load_dataset(whole, test_share=0) if agent and len(usable) > 1 else None
    total = steps + (steps // 2 if trial and trial.validation else 0)
    tick = partial(progress or (lambda done, total: None), 1, total)
    schedule = [max(usable, key=prior)] * steps
    if agent and trial and trial.validation:
        env = NegativeSamplingEnv(trial, recipes=usable, horizon=steps, regret=False, **training)
        schedule, notes = _choices(env, agent, seed, tick), notes + env.notes
    elif trial:
        notes += (f"The log has too few clicks to validate on, so {schedule[0].name} was used.",)

    trainer = Trainer(rows, settings, np.random.default_rng(seed))
    for step, chosen in enumerate(schedule):
        trainer.step(chosen, step, steps, measure=False)
        tick()
    trainer.towers.users[np.diff(rows.clicks.starts) == 0] = 0  # with no click to go by, rank by the bias alone
    names = tuple(chosen.name for chosen in schedule)
    notes = tuple(dict.fromkeys([*reading_notes(whole), *notes]))
    return Model(whole.user_ids, whole.item_ids, trainer.towers, settings.dim, rows.clicks, names, notes)


def _parse_policy(policy: str) -> tuple[Recipe | None, AgentAndOptions | None]:
    """A recipe, or else an agent's class and options."""
    if policy in WORDS or "+" in str(policy).partition(":")[0]:
        return Recipe.named(policy), None
    return None, parse_spec(str(policy), WORDS)


def _choices(env: NegativeSamplingEnv, agent: AgentAndOptions, seed: int, tick: Callable[[], None]) -> list[Recipe]:
    """A recipe for each step: those of the first half as the agent played them, and the rest from what it learnt."""
    kind, options = agent
    played: gym.Env = env if kind.raw_reward else RankReward(env)
    player, actions, gains = kind(played, seed, **options), [], []
    for step in play(played, player, env.horizon // 2, seed):
        actions.append(step.action)
        gains.append(step.info.get("raw_reward", step.reward))
        tick()
    env.close()
    # With no more feedback, an agent that is still exploring could stay on a ruinous recipe to the end.
    tries, totals = (np.bincount(actions[1:], weights, len(env.methods)) for weights in (None, gains[1:]))
    means = totals / np.maximum(tries, 1)
    harmless = means >= min(-np.median(np.abs(gains)), means.max())
    actions += [player.act(step.obs, harmless) for _ in range(env.horizon - len(actions))]
    return [env.methods[action] for action in actions]
