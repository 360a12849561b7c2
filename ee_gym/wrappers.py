"""Wrappers that fit an environment to a kind of agent."""

from collections import deque
from typing import Any, SupportsFloat

import gymnasium as gym

from ee_gym import checks


class RankReward(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Replace each reward by its rank in [0, 1] among the episode's last `window` rewards. The first ranks 0.5.

    Gains shrink as training goes on, so a bandit policy fed raw gains would favour whatever it tried first.
    `info["raw_reward"]` keeps the original.
    """

    reward_kind = "bernoulli"

    def __init__(self, env: gym.Env[Any, Any], window: int = 20) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, window=window)
        super().__init__(env)
        self._recent: deque[float] = deque(maxlen=checks.integer("window", window, 1, 10**6))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._recent.clear()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        raw = float(reward)
        self._recent.append(raw)
        beaten = sum((other < raw) + 0.5 * (other == raw) for other in self._recent)
        return observation, beaten / len(self._recent), terminated, truncated, {**info, "raw_reward": raw}
