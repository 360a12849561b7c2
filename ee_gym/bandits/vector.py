"""Many copies of a bandit problem as a native Gymnasium vector environment: one compiled call a step."""

from functools import cached_property
from typing import Any

import gymnasium as gym
import numba
import numpy as np
from gymnasium.vector import AutoresetMode
from numpy import uint64

from ee_gym import checks
from ee_gym.bandits import rendering
from ee_gym.bandits.episodes import Episodes
from ee_gym.bandits.problem import make_problem
from ee_gym.kernels.jit import compiled
from ee_gym.kernels.structs import Bindable, unpack
from ee_gym.vector import MAX_COPIES, Info, LaneVectorEnv, Mask

_INTS, _FLOATS, _FLAGS = numba.int64[::1], numba.float64[::1], numba.boolean[::1]


@compiled(_nrt=False)
def _begin(state: Any, where: Any, seeds: Any, numbers: Any) -> None:
    episodes, problem = unpack(state)
    for lane in range(uint64(len(where))):
        if where[lane]:
            episodes.begin(problem, lane, seeds[lane], numbers[lane])


@compiled(_nrt=False)
def _pull(state: Any, arms: Any, where: Any, rewards: Any, regrets: Any, ended: Any, replaced: Any) -> bool:
    """False, with nothing changed, if an arm is out of range."""
    episodes, problem = unpack(state)
    invalid: Any = False
    for lane in range(uint64(len(arms))):
        invalid |= uint64(arms[lane]) >= uint64(problem.n_arms)
    if invalid:
        return False
    for lane in range(uint64(len(arms))):
        if where[lane]:
            rewards[lane], regrets[lane], newcomer = episodes.pull(problem, lane, uint64(arms[lane]))
            ended[lane] = episodes.t[lane] == problem.horizon
            if newcomer >= 0:
                replaced[lane, newcomer] = True
    return True


class BanditVectorEnv(Bindable, LaneVectorEnv):
    """`num_envs` copies of `BanditEnv`. Under the same seed, each gives exactly what the single environment does."""

    metadata = rendering.METADATA

    def __init__(
        self,
        problem: Any,
        num_envs: int = 1,
        observation: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        lanes = checks.integer("num_envs", num_envs, 1, MAX_COPIES)
        self._episodes = Episodes(make_problem(problem, options), lanes, observation)
        self.problem = self._episodes.problem
        self.n_arms, self.horizon = self.problem.n_arms, self.problem.horizon
        actions = gym.spaces.Discrete(self.n_arms)
        super().__init__(lanes, self._episodes.space, actions, autoreset_mode, rendering.check_mode(render_mode))
        self._no_turnover = np.zeros((0, 0), bool)

    @property
    def means(self) -> Any:
        """The arms' true means now, shaped (copies, arms). For analysis: an agent must not read them."""
        return self.problem.means.T.copy()

    @cached_property
    def _bound_begin(self) -> Any:
        return self._episodes.bind(_begin, _FLAGS, numba.uint64[::1], _INTS)

    @cached_property
    def _bound_pull(self) -> Any:
        return self._episodes.bind(_pull, _INTS, _FLAGS, _FLOATS, _FLOATS, _FLAGS, numba.boolean[:, ::1])

    def _reset_lanes(self, where: Mask) -> None:
        self._bound_begin(where, self.seeds, self.episodes)

    def _step_lanes(self, actions: Any, where: Mask) -> tuple[Any, Mask, Info]:
        lanes, problem = self.num_envs, self.problem
        rewards, regrets, ended = np.zeros(lanes), np.zeros(lanes), np.zeros(lanes, bool)
        info: Info = {"regret": regrets} if problem.has_regret else {}
        if problem.has_turnover:
            info["replaced"] = np.zeros((lanes, self.n_arms), bool)
        if not self._bound_pull(actions, where, rewards, regrets, ended, info.get("replaced", self._no_turnover)):
            checks.indices("action", actions, (lanes,), self.n_arms)
        return rewards, ended, info

    def _observe(self) -> Any:
        return self._episodes.obs.copy()

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return tuple(rendering.render(self._episodes, lane, self.render_mode) for lane in range(self.num_envs))
