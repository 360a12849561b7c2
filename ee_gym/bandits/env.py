"""One bandit problem as a Gymnasium environment."""

from functools import cached_property
from operator import index
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from numpy import uint64

from ee_gym import checks
from ee_gym.bandits import rendering
from ee_gym.bandits.episodes import Episodes
from ee_gym.bandits.problem import make_problem
from ee_gym.kernels.jit import compiled
from ee_gym.kernels.structs import Bindable, unpack


@compiled(nogil=False, _nrt=False)
def _begin(state: Any, seed: int, episode: int) -> None:
    episodes, problem = unpack(state)
    episodes.begin(problem, uint64(0), seed, episode)


@compiled(nogil=False, _nrt=False)
def _pull(state: Any, arm: int) -> Any:
    episodes, problem = unpack(state)
    return episodes.pull(problem, uint64(0), uint64(arm))


class BanditEnv(Bindable, gym.Env[Any, Any]):
    """Plays a `Problem`, which takes `options`, for `horizon` pulls; `Episodes` describes the observations.

    `info["regret"]` is the step's best expected reward minus the chosen arm's.
    """

    metadata = rendering.METADATA

    def __init__(
        self, problem: Any, observation: str | None = None, render_mode: str | None = None, **options: Any
    ) -> None:
        self.render_mode = rendering.check_mode(render_mode)
        self.metadata = dict(self.metadata)
        self._episodes = Episodes(make_problem(problem, options), 1, observation)
        self.problem = self._episodes.problem
        self.n_arms, self.horizon = self.problem.n_arms, self.problem.horizon
        self.observation_space, self.action_space = self._episodes.space, gym.spaces.Discrete(self.n_arms)
        self._plain_info = self.problem.has_regret and not self.problem.has_turnover
        self._seed, self._episode, self._left = int(checks.seeds(None, 1)[0]), -1, 0

    @property
    def means(self) -> Any:
        """The arms' true means now. For analysis: an agent must not read them."""
        return self.problem.means[:, 0].copy()

    @cached_property
    def _bound_begin(self) -> Any:
        return self._episodes.bind(_begin, numba.uint64, numba.int64)

    @cached_property
    def _bound_pull(self) -> Any:
        return self._episodes.bind(_pull, numba.int64)

    @cached_property
    def _bound_obs(self) -> Any:
        return self._episodes.obs[0].copy

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seed, self._episode = checks.integer("seed", seed, 0, 2**64 - 1), -1
            super().reset(seed=self._seed)
        self._episode += 1
        self._bound_begin(self._seed, self._episode)
        self._left = self.horizon
        return self._bound_obs(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            arm = index(action)
        except TypeError:
            arm = -1
        if not 0 <= arm < self.n_arms:
            arm = checks.indices("action", action, (), self.n_arms).item()
        if not self._left:
            raise gym.error.ResetNeeded("no episode is in progress: call reset() first")
        reward, regret, replaced = self._bound_pull(arm)
        self._left = left = self._left - 1
        info = {"regret": regret} if self._plain_info else self._info(regret, replaced)
        return self._bound_obs(), reward, not left, False, info

    def _info(self, regret: float, replaced: int) -> dict[str, Any]:
        info: dict[str, Any] = {"regret": regret} if self.problem.has_regret else {}
        if self.problem.has_turnover:
            info["replaced"] = marks = np.zeros(self.n_arms, bool)
            marks[replaced] = replaced >= 0
        return info

    def render(self) -> Any:
        return rendering.render(self._episodes, 0, self.render_mode)
