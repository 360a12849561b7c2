"""What the values of an observation mean, as far as a network needs to know."""

from typing import Any, NamedTuple

from gymnasium.spaces import Box

from ee_agents.task import Task, describe
from ee_gym import checks


class Layout(NamedTuple):
    """`kind` is a bandit's observation ("stats", "last" or "none", perhaps after "features+"), "recipes" or "other"."""

    kind: str
    n_arms: int
    size: int  # values in all; 0 where the agent is given no observation
    n_global: int = 0  # those that concern no one arm, where the rest are the same few for each arm

    @classmethod
    def of(cls, env: Any) -> "Layout":
        """The layout of an env, a vector env or one of ours behind `VecEnv`. A `Task` shows only its features."""
        while hasattr(env, "step_wait") and not hasattr(env, "single_action_space"):
            env = env.unwrapped.envs[0] if hasattr(env.unwrapped, "envs") else _inside(env.unwrapped)
        task = Task.of(env)
        arms, prefix = task.n_arms, "features+" * bool(task.n_features)
        space = getattr(env, "single_observation_space", getattr(env, "observation_space", None))
        if space is None:
            return cls(prefix + "none", arms, task.n_features)
        if not isinstance(space, Box) or len(space.shape) != 1:
            raise ValueError(f"an RL agent needs observations that are a flat Box, not {space}")
        size, n_global = int(space.shape[0]), describe(env, "global_features")
        if n_global and size == n_global + arms * describe(env, "arm_features"):
            return cls("recipes", arms, size, n_global)
        kinds = {0 if prefix else 1: "none", arms + 1: "last", 2 * arms + 1: "stats"}
        if describe(env, "problem") is None or size - task.n_features not in kinds:
            return cls("other", arms, size)
        kind = prefix + kinds[size - task.n_features]
        return cls(kind, arms, size, int(kind == "stats"))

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

    def split(self, obs: Any) -> tuple[Any, Any]:
        """A batch of observations as global values, shaped (batch, 1, n), and each arm's, shaped (batch, arms, m)."""
        if self.kind == "stats":
            return obs[:, None, -1:], obs[:, :-1].reshape(len(obs), 2, -1).swapaxes(1, 2)
        return obs[:, None, : self.n_global], obs[:, self.n_global :].reshape(len(obs), self.n_arms, -1)


def _inside(env: Any) -> Any:
    if not hasattr(env, "env"):
        raise ValueError(f"cannot see inside a {type(env).__name__}: give Layout.of a single environment")
    return env.env
