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

_NOTHING, _ENDED, _IDLE, _BAD_ARM = -1, -2, -3, -4


@compiled(nogil=False, _nrt=False)
def _begin(state: Any, seed: int, episode: int) -> None:
    episodes, problem = unpack(state)
    episodes.begin(problem, uint64(0), seed, episode)


@compiled(nogil=False, _nrt=False)
def _pull(state: Any, arm: int) -> Any:
    """The reward, the regret, and what happened: the arm that was replaced, or one of the negative codes."""
    episodes, problem = unpack(state)
    if not 0 <= arm < problem.n_arms:
        return 0.0, 0.0, _BAD_ARM
    if episodes.t[0] == problem.horizon:
        return 0.0, 0.0, _IDLE
    reward, regret, replaced = episodes.pull(problem, uint64(0), uint64(arm))
    return reward, regret, _ENDED if episodes.t[0] == problem.horizon else replaced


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
        self._usual = _NOTHING if self.problem.has_regret and not self.problem.has_turnover else None
        self._seed, self._episode = int(checks.seeds(None, 1)[0]), -1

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
        return self._bound_obs(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        try:
            reward, regret, event = self._bound_pull(index(action))
        except (TypeError, OverflowError):
            event = _BAD_ARM
        if event == self._usual:
            return self._bound_obs(), reward, False, False, {"regret": regret}
        if event == _BAD_ARM:
            reward, regret, event = self._bound_pull(checks.indices("action", action, (), self.n_arms).item())
        if event == _IDLE:
            raise gym.error.ResetNeeded("no episode is in progress: call reset() first")
        info: dict[str, Any] = {"regret": regret} if self.problem.has_regret else {}
        if self.problem.has_turnover:
            info["replaced"] = np.zeros(self.n_arms, bool)
            if event >= 0:
                info["replaced"][event] = True
        return self._bound_obs(), reward, event == _ENDED, False, info

    def render(self) -> Any:
        return rendering.render(self._episodes, 0, self.render_mode)
