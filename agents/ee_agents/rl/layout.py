"""What the values of an observation mean, as far as a network needs to know."""

from typing import TYPE_CHECKING, NamedTuple

import gymnasium as gym

from ee_gym import checks
from ee_gym.describing import TaskLike, task_of
from ee_gym.task import Task, Unsuitable

if TYPE_CHECKING:
    from stable_baselines3.common.vec_env import VecEnv
    from torch import Tensor


class Layout(NamedTuple):
    """`kind` is a bandit's observation ("stats", "last" or "none", perhaps after "features+"), "recipes" or "other"."""

    kind: str
    n_arms: int
    size: int  # values in all; 0 where the agent is given no observation
    n_global: int = 0  # those that concern no one arm, where the rest are the same few for each arm

    @classmethod
    def of(cls, env: "TaskLike | VecEnv") -> "Layout":
        """The layout of an environment, also behind `VecEnv`. A `Task` made by hand shows only its features."""
        if isinstance(env, gym.Env | gym.vector.VectorEnv | Task | int):
            task = task_of(env)
        else:
            from ee_gym.sb3 import task_of_vec_env

            task = task_of_vec_env(env)
        if task.slots:
            raise Unsuitable("ppo, a2c and dqn choose one arm at a time. Give slates to Stable-Baselines3 directly")
        prefix = "features+" if task.n_features and task.observation != "other" else ""
        if task.observation is None:
            return cls(prefix + "none", task.n_arms, task.n_features)
        if task.observation_shape is None or len(task.observation_shape) != 1:
            raise ValueError("an RL agent needs observations that are a flat Box: see FlattenObservation")
        kind = prefix + task.observation
        n_global = task.details["global_features"] if kind == "recipes" else int(kind == "stats")
        return cls(kind, task.n_arms, task.observation_shape[0], n_global)

    @classmethod
    def stats(cls, n_arms: int) -> "Layout":
        """A bandit's default observation."""
        return cls("stats", n_arms, 2 * n_arms + 1, 1)

    def network(self, wanted: str | None) -> str:
        """`wanted` if it suits this observation. By default, "shared" wherever that does."""
        if wanted is None:
            return "shared" if self.n_global else "mlp"
        if checks.choice("network", wanted, ("shared", "mlp")) == "shared" and not self.n_global:
            raise ValueError(f"the shared network needs the observation 'stats' or 'recipes', not {self.kind!r}")
        return wanted

    def split(self, obs: "Tensor") -> tuple["Tensor", "Tensor"]:
        """A batch of observations as global values, shaped (batch, 1, n), and each arm's, shaped (batch, arms, m)."""
        if self.kind == "stats":
            return obs[:, None, -1:], obs[:, :-1].reshape(len(obs), 2, -1).swapaxes(1, 2)
        return obs[:, None, : self.n_global], obs[:, self.n_global :].reshape(len(obs), self.n_arms, -1)
