"""Let an agent choose a run's recipes, by playing half a run of NegativeSampling-v0."""

import gymnasium as gym
import numpy as np

from ee_agents import Agent, play
from ee_agents.retrieval.runs import FEWEST_STEPS, Runner
from ee_gym.logs import ClickLog
from ee_gym.retrieval.dataset import Dataset
from ee_gym.retrieval.env import NegativeSamplingEnv
from ee_gym.retrieval.recipes import Recipe
from ee_gym.retrieval.training import Training
from ee_gym.wrappers import RankReward

STEPS_PER_EPOCH = 10 / 3

AgentAndOptions = tuple[type[Agent], dict[str, object]]


def agents_schedule(
    agent: AgentAndOptions, log: ClickLog, recipes: tuple[Recipe, ...], training: Training, seed: int, runner: Runner
) -> list[Recipe]:
    """A recipe for each step: those of the first half as the agent played them, and the rest from what it learnt."""
    data = Dataset(log, log.take(np.zeros(0, int)), None, 0)
    if data.validation is None or all(map(data.rows.obstacle, recipes)):
        return [recipes[0]]
    clicks = len(data.rows.positives)
    epochs = training.passes(clicks)
    horizon = max(FEWEST_STEPS, round(STEPS_PER_EPOCH * epochs), training.steps(clicks))
    settings = {name: value for name, value in vars(training).items() if name != "context"}
    env = NegativeSamplingEnv(data, recipes=recipes, horizon=horizon, regret=False, **settings)
    kind, options = agent
    played: gym.Env = env if kind.raw_reward else RankReward(env)
    player, actions, gains = kind(played, seed, **options), [], []
    for step in play(played, player, horizon // 2, seed):
        actions.append(step.action)
        gains.append(step.info.get("raw_reward", step.reward))
        runner.advance(epochs / horizon)
    # With no more feedback, an agent that is still exploring could stay on a ruinous recipe to the end.
    tries, totals = (np.bincount(actions[1:], weights, len(env.methods)) for weights in (None, gains[1:]))
    means = totals / np.maximum(tries, 1)
    harmless = means >= min(-np.median(np.abs(gains)), means.max())
    actions += [player.act(step.obs, harmless) for _ in range(horizon - len(actions))]
    return [env.methods[action] for action in actions]
