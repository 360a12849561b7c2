"""What an agent may know of an environment before it plays."""

import numbers
from dataclasses import dataclass
from typing import Any, cast

import gymnasium as gym
import numpy as np

from ee_gym import checks
from ee_gym.vector import MAX_COPIES


@dataclass(frozen=True)
class Task:
    """Any agent takes one of these in place of an environment, for use in your own program."""

    n_arms: int
    copies: int | None = None  # None for one environment, whose actions and rewards are not arrays
    horizon: int | None = None
    reward_kind: str | None = None  # "bernoulli" (within [0, 1]), "gaussian", "gain", or None if unknown
    noise: float = 1.0  # the standard deviation of Gaussian rewards
    n_features: int = 0  # how many values at the start of an observation describe the user

    def __post_init__(self) -> None:
        checked = vars(self)
        checked["n_arms"] = checks.integer("the number of arms", self.n_arms, 1, checks.MAX_ARMS)
        checked["n_features"] = checks.integer("n_features", self.n_features, 0)
        checked["noise"] = checks.number("noise", self.noise, 0)
        for name, most in (("copies", MAX_COPIES), ("horizon", checks.MAX_HORIZON)):
            if checked[name] is not None:
                checked[name] = checks.integer(name, checked[name], 1, most)
        if self.reward_kind is not None:
            checks.choice("reward_kind", self.reward_kind, ("bernoulli", "gaussian", "gain"))

    @property
    def action_space(self) -> gym.spaces.Discrete:
        return gym.spaces.Discrete(self.n_arms)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an action."""
        return () if self.copies is None else (self.copies,)

    @classmethod
    def of(cls, env: Any, seed: Any = None) -> "Task":
        """The task of an env, a vector env or a number of arms. With a number, a list of seeds asks for a batch."""
        if isinstance(env, Task):
            return env
        if isinstance(env, numbers.Real):
            return cls(cast(int, env), len(seed) if np.ndim(seed) else None)
        space = getattr(env, "single_action_space", getattr(env, "action_space", None))
        if not isinstance(space, gym.spaces.Discrete) or space.start != 0:
            raise ValueError(f"an agent needs a number of arms or an environment with Discrete actions, not {env!r}")
        problem = describe(env, "problem")
        return cls(
            n_arms=int(space.n),
            copies=getattr(env, "num_envs", None),
            horizon=describe(env, "horizon"),
            reward_kind=describe(env, "reward_kind", getattr(problem, "reward_kind", None)),
            noise=getattr(problem, "noise", 1.0),
            n_features=getattr(problem, "n_features", 0),
        )


def describe(env: Any, name: str, default: Any = None) -> Any:
    """An attribute of `env`, or of the outermost environment inside its wrappers that has it."""
    while env is not None:
        if hasattr(env, name):
            return getattr(env, name)
        if isinstance(env, gym.vector.AsyncVectorEnv):
            return env.call("get_wrapper_attr", name)[0] if env.call("has_wrapper_attr", name)[0] else default
        env = env.envs[0] if isinstance(env, gym.vector.SyncVectorEnv) else getattr(env, "env", None)
    return default
