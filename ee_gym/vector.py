"""What every native vector environment shares: autoreset modes, seed lists and partial resets."""

from abc import abstractmethod
from dataclasses import replace

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask
from ee_gym.env import FixedOptions, Info, Observation, SettableGenerator
from ee_gym.task import Task


class LaneVectorEnv(FixedOptions, SettableGenerator, VectorEnv):
    """Copies ("lanes") of an environment whose episodes end in `terminated`. Subclasses supply the dynamics.

    `seeds` and `episodes` say which episode of which seed each lane plays: a reset with a seed starts episode 0, and
    any other reset the next one.
    """

    def __init__(
        self,
        num_envs: int,
        task: Task,
        observation_space: gym.spaces.Box,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
    ) -> None:
        self.num_envs = checks.integer("num_envs", num_envs, 1, checks.MAX_COPIES)
        if not isinstance(autoreset_mode, AutoresetMode):
            checks.choice("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**self.metadata, "autoreset_mode": self.autoreset_mode}
        self.render_mode, self.task = render_mode, replace(task, copies=self.num_envs)
        self.single_observation_space, self.single_action_space = observation_space, task.action_space
        self.observation_space = batch_space(observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.seeds = np.zeros(self.num_envs, np.uint64)
        self.episodes = np.full(self.num_envs, -1)
        self._all = np.ones(self.num_envs, bool)
        self._ended: Mask | None = None  # the lanes that await a reset, if any do
        self._started = self._seeded = False

    @abstractmethod
    def _reset_lanes(self, where: Mask) -> None:
        """Start the episode given by `seeds` and `episodes` in the marked lanes."""

    @abstractmethod
    def _step_lanes(self, actions: Ints, where: Mask) -> tuple[Floats, Mask, Info]:
        """Step the marked lanes. Returns new arrays of rewards, ends and info, which are zero in the other lanes.

        An action out of range must raise before any lane moves. Info keys without a `_key` mask get `where` as theirs.
        """

    @abstractmethod
    def _observe(self) -> Observation:
        """A new array of every lane's observation."""

    def _set_generator(self, generator: np.random.Generator) -> None:
        super()._set_generator(generator)
        self.seeds[:], self.episodes[:], self._seeded = generator.integers(2**63, size=self.num_envs), -1, True

    def reset(self, *, seed: checks.Seed = None, options: Info | None = None) -> tuple[Observation, Info]:
        """`seed` is an int (copy i gets seed + i) or a list. `options["reset_mask"]` marks the copies to reset."""
        where = checks.flags("reset_mask", (options or {}).get("reset_mask", True), (self.num_envs,))
        if not (self._started or where.all()):
            raise gym.error.ResetNeeded("the first reset must cover every copy")
        if not self._seeded:
            self.seeds[:], self._seeded = checks.seeds(self.np_random_seed, self.num_envs), True
        if seed is not None:
            seeds = checks.seeds(seed, self.num_envs)
            seeded = where & ~checks.unseeded(seed, self.num_envs)
            self.seeds[seeded], self.episodes[seeded] = seeds[seeded], -1
            super().reset(seed=seed if isinstance(seed, int) else int(seeds[0]))
        self._restart(where)
        self._started = True
        if self._ended is not None:
            waiting = self._ended & ~where
            self._ended = waiting if waiting.any() else None
        return self._observe(), {}

    def step(self, actions: ArrayLike) -> tuple[Observation, Floats, Mask, Mask, Info]:
        if not self._started:
            raise gym.error.ResetNeeded("call reset() before step()")
        waiting, mode = self._ended, self.autoreset_mode
        if waiting is not None and mode is AutoresetMode.DISABLED:
            raise gym.error.ResetNeeded(
                f"copy {waiting.argmax()} has ended: reset it with options={{'reset_mask': ...}}"
            )
        where = self._all if waiting is None else ~waiting
        rewards, ended, info = self._step_lanes(checks.indices("action", actions, self.task.action_shape), where)
        for key in tuple(info):
            if key[0] != "_" and "_" + key not in info:
                info["_" + key] = where.copy()
        if waiting is not None:
            self._restart(waiting)
            self._ended = None
        if np.count_nonzero(ended):
            if mode is AutoresetMode.SAME_STEP:
                info = self._with_finals(info, ended)
                self._restart(ended)
            else:
                self._ended = ended.copy()
        return self._observe(), rewards, ended, np.zeros(self.num_envs, bool), info

    def _restart(self, where: Mask) -> None:
        self.episodes[:] += where
        self._reset_lanes(where)

    def _with_finals(self, info: Info, ended: Mask) -> Info:
        """Move the ended lanes' info and observations to where same-step autoreset keeps them."""
        final_obs = np.full(self.num_envs, None, object)
        final_obs[ended] = np.fromiter(self._observe()[ended], object)
        finals = {"final_obs": final_obs, "_final_obs": ended.copy(), "_final_info": ended.copy()}
        return {**_only(info, ~ended), **finals, "final_info": _only(info, ended)}


def _only(info: Info, where: Mask) -> Info:
    """`info` with the other lanes zeroed, and without the keys that then concern no lane."""
    kept: Info = {}
    for key, values in info.items():
        if key[0] != "_" and (present := info["_" + key] & where).any():
            if isinstance(values, dict):
                kept[key] = _only(values, where)
            else:
                kept[key] = np.zeros_like(values)
                kept[key][where] = values[where]
            kept["_" + key] = present
    return kept
