"""Wrappers that fit an environment to a kind of agent."""

from collections import deque
from dataclasses import replace
from typing import SupportsFloat, TypeVar

import gymnasium as gym

from ee_gym import checks
from ee_gym.env import Info
from ee_gym.task import Task

Obs = TypeVar("Obs")
Act = TypeVar("Act")


class RankReward(gym.Wrapper[Obs, Act, Obs, Act], gym.utils.RecordConstructorArgs):
    """Replace each reward by its rank in [0, 1] among the episode's last `window` rewards. The first ranks 0.5.

    Gains shrink as training goes on, so a bandit policy fed raw gains would favour whatever it tried first.
    `info["raw_reward"]` keeps the original.
    """

    def __init__(self, env: gym.Env[Obs, Act], window: int = 20) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, window=window)
        super().__init__(env)
        self._recent: deque[float] = deque(maxlen=checks.integer("window", window, 1, 10**6))

    def present(self, task: Task) -> Task:
        return replace(task, reward_kind="bernoulli", noise=None)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Obs, Info]:
        self._recent.clear()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Act) -> tuple[Obs, SupportsFloat, bool, bool, Info]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        raw = float(reward)
        self._recent.append(raw)
        beaten = sum((other < raw) + 0.5 * (other == raw) for other in self._recent)
        return observation, beaten / len(self._recent), terminated, truncated, {**info, "raw_reward": raw}
