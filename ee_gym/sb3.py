"""The native vector environments behind Stable-Baselines3's `VecEnv` interface. Importing this imports torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

import ee_gym
from ee_gym import checks
from ee_gym.describing import observing, task_of
from ee_gym.env import Info
from ee_gym.task import Task

try:
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
    from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn
except ModuleNotFoundError as error:
    raise ImportError(f"RL needs Stable-Baselines3 ({error}): in ee-gym's folder, run pip install '.[rl]'") from None


def make_vec_env(id: str, n_envs: int = 1, seed: int | None = None, **env_kwargs: Any) -> "VecAdapter":
    """`n_envs` copies of one of our environments. At the first reset, copy i gets the seed `seed + i`."""
    name = checks.choice("environment", str(id).removeprefix("ee_gym:").removeprefix("ee_gym/"), ee_gym.ENVIRONMENTS)
    env = VecAdapter(gym.make_vec(f"ee_gym/{name}", checks.integer("n_envs", n_envs), **env_kwargs))
    if seed is not None:
        env.seed(seed)
    return env


def task_of_vec_env(env: VecEnv) -> Task:
    """`task_of`, through Stable-Baselines3's vector environments and their wrappers."""
    if isinstance(env, VecEnvWrapper):
        task = task_of_vec_env(env.venv)
        return observing(task, env.observation_space) if env.observation_space != env.venv.observation_space else task
    if isinstance(env, VecAdapter):
        return env.task
    if isinstance(env, DummyVecEnv):
        return replace(task_of(env.envs[0]), copies=env.num_envs)
    raise ValueError(f"cannot see inside a {type(env).__name__}: give a single environment")


class VecAdapter(VecEnv):
    """Gives what `DummyVecEnv` gives for the same seeds, from one call of a Gymnasium vector environment a step."""

    def __init__(self, env: VectorEnv) -> None:
        if AutoresetMode(env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)) is AutoresetMode.SAME_STEP:
            raise ValueError("the adapter resets ended copies itself, in the same step: leave autoreset_mode out")
        self.env = env
        super().__init__(env.num_envs, env.single_observation_space, env.single_action_space)

    @property
    def task(self) -> Task:
        return task_of(self.env)

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Takes effect at the next reset."""
        self._seeds = checks.seeds(seed, self.num_envs).tolist()
        return self._seeds

    def reset(self) -> np.ndarray:
        if any(self._options):
            raise ValueError("these environments take no reset options")
        obs, _ = self.env.reset(seed=None if self._seeds[0] is None else self._seeds)  # type: ignore[arg-type]
        self._reset_seeds()
        return obs

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, terminated, truncated, info = self.env.step(self._actions)
        dones = terminated | truncated
        infos = self._infos(info)
        if np.count_nonzero(dones):
            for lane, last in zip(np.flatnonzero(dones).tolist(), obs[dones], strict=True):
                infos[lane]["terminal_observation"] = last
            for lane in np.flatnonzero(truncated & ~terminated).tolist():
                infos[lane]["TimeLimit.truncated"] = True
            obs, _ = self.env.reset(options={"reset_mask": dones.copy()})
        return obs, rewards.astype(np.float32), dones, infos

    def _infos(self, info: Info | list[Info]) -> list[Info]:
        """One dict for each copy. Making these costs more than the step, so the usual key goes in with the literal."""
        if isinstance(info, list):
            return [{**one, "TimeLimit.truncated": False} for one in info]
        if "regret" in info and info["_regret"].all():
            infos = [{"regret": regret, "TimeLimit.truncated": False} for regret in info.pop("regret").tolist()]
        else:
            infos = [{"TimeLimit.truncated": False} for _ in range(self.num_envs)]
        return _scatter(info, infos)

    def close(self) -> None:
        self.env.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return cast(Sequence[np.ndarray], self.env.render())

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """What each copy, as a single environment, would answer."""
        lanes = self._get_indices(indices)
        name = f"single_{attr_name}" if attr_name in ("observation_space", "action_space") else attr_name
        value = getattr(self.env if hasattr(self.env, name) else self.env.unwrapped, name)
        return [value[lane] if name == "means" else value for lane in lanes]

    def set_attr(self, attr_name: str, value: object, indices: VecEnvIndices = None) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise ValueError(f"the copies are one object, so {attr_name} can only be set for all of them")
        inner = self.env.unwrapped
        if isinstance(inner, SyncVectorEnv | AsyncVectorEnv):
            inner.set_attr(attr_name, [value] * self.num_envs)
        else:
            setattr(inner, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == "get_wrapper_attr":
            return self.get_attr(*args, *kwargs.values(), indices=indices)  # type: ignore[misc]
        if method_name != "render":
            raise ValueError(f"the copies are one object, with no {method_name}() for each: use its attribute `env`")
        frames = self.env.render()
        return [frames[lane] if frames else None for lane in self._get_indices(indices)]

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _scatter(info: Info, infos: list[Info]) -> list[Info]:
    """Hand a vector environment's info out to the dicts of the copies that it concerns."""
    everyone = np.ones(len(infos), bool)  # for the entries of a nested dict, which may have no masks of their own
    for key, values in info.items():
        if key[0] != "_":
            if isinstance(values, dict):
                values = _scatter(values, [{} for _ in infos])
            else:
                values = values.tolist() if values.ndim == 1 else list(values)
            for lane in np.flatnonzero(info.get("_" + key, everyone)).tolist():
                infos[lane][key] = values[lane]
    return infos
