"""What all our environments share: options that stay as they were made, and seeding as Gymnasium's own do it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.task import Task

Info = dict[str, Any]
Observation = NDArray[np.float32]


class FixedOptions:
    """Setting one of the attributes in `_fixed` would have no effect, so it is an error."""

    _fixed: Collection[str] = ()

    def __setattr__(self, name: str, value: object) -> None:
        if name in self._fixed:
            raise AttributeError(f"{name} is fixed once the environment is made: pass it to gym.make")
        super().__setattr__(name, value)


class SettableGenerator(ABC):
    """Setting a Gymnasium environment's `np_random` takes effect at once, in the middle of an episode too."""

    @abstractmethod
    def _redraw(self, generator: np.random.Generator) -> None:
        """Take the rest of the luck of any episodes in progress from `generator`."""

    @property
    def np_random(self) -> np.random.Generator:
        return super().np_random  # type: ignore[misc]

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        self._set_generator(generator)

    def _set_generator(self, generator: np.random.Generator) -> None:
        self._np_random: np.random.Generator | None = generator
        self._np_random_seed: int | None = -1
        self._redraw(fork(generator))


class SeededEnv(FixedOptions, SettableGenerator, gym.Env[np.ndarray, Any]):
    """An episode's luck follows from a seed and the episode's number, which `np_random` decides."""

    task: Task
    observation_space: gym.spaces.Box
    _generator: np.random.Generator | None = None
    _episode = -1

    def _next_episode(self, seed: int | None) -> tuple[int, int]:
        """The 64-bit seed and the number of the episode that `reset(seed=seed)` starts."""
        if seed is not None:
            super().reset(seed=checks.integer("seed", seed, 0))
        if self.np_random_seed == -1:  # the generator was set by hand
            return int(self.np_random.integers(2**63)), 0
        if self._generator is not self._np_random:
            self._generator, self._episode = self._np_random, -1
        self._episode += 1
        return self.np_random_seed % 2**64, self._episode


def fork(generator: np.random.Generator) -> np.random.Generator:
    """A generator whose draws follow from `generator`'s, without moving it on or repeating them."""
    return np.random.default_rng(copy.deepcopy(generator).integers(2**63, size=2))
