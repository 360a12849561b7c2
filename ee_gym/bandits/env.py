"""One bandit problem as a Gymnasium environment."""

from collections.abc import Callable
from operator import index

import gymnasium as gym
import numpy as np

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.bandits import rendering
from ee_gym.bandits.episodes import Episodes
from ee_gym.bandits.problem import ProblemLike, make_problem
from ee_gym.compiler.argument_types import INT, SEED
from ee_gym.compiler.jit import over_struct_with_gil
from ee_gym.compiler.structs import Pinning, local, pinned
from ee_gym.env import Info, Observation, SeededEnv
from ee_gym.kernels.casts import uint64

_NOTHING, _ENDED, _IDLE, _BAD_ARM = -1, -2, -3, -4
_THE_LANE = np.ones(1, bool)
_Stepping = tuple[Callable[[int, int], tuple[float, float, int]], int, Callable[[], Observation], int | None]


@over_struct_with_gil
def _begin(episodes: Episodes, seed: int, episode: int) -> None:
    local(episodes).begin(uint64(0), seed, episode)


@over_struct_with_gil
def _step(pointer: Episodes, arm: int) -> tuple[float, float, int]:
    """The reward, the regret, and what happened: the arm that was replaced, or one of the negative codes."""
    episodes = local(pointer)
    if not 0 <= arm < episodes.n_arms:
        return 0.0, 0.0, _BAD_ARM
    if episodes.t[0] == episodes.horizon:
        return 0.0, 0.0, _IDLE
    reward, regret, retired = episodes.step(uint64(0), uint64(arm))
    return reward, regret, _ENDED if episodes.t[0] == episodes.horizon else retired


class BanditEnv(Pinning, SeededEnv):
    """Plays a `Problem`, which takes `options`, for `horizon` pulls; `Episodes` describes the observations.

    `info["regret"]` is the step's best expected reward minus the chosen arm's.
    """

    metadata = rendering.METADATA
    episodes_class: type[Episodes] = Episodes

    def __init__(
        self, problem: ProblemLike, observation: str | None = None, render_mode: str | None = None, **options: object
    ) -> None:
        self.render_mode = rendering.check_mode(render_mode)
        self.metadata = dict(self.metadata)
        self._episodes = self.episodes_class(make_problem(problem, options), 1, observation)
        self.problem, self.task = self._episodes.simulator.problem, self._episodes.task
        self.n_arms, self.horizon = self.problem.n_arms, self.problem.horizon
        self.observation_space, self.action_space = self._episodes.space, self.task.action_space
        self._fixed = self._episodes.fixed_names()

    @property
    def means(self) -> Floats:
        """The arms' true means now. For analysis: an agent must not read them."""
        return self._episodes.true_means()[0]

    @pinned
    def _begin(self) -> Callable[[int, int], None]:
        return self._episodes.machine_form.bind(_begin, SEED, INT)

    @pinned
    def _stepping(self) -> _Stepping:
        """All that a usual step needs, in one attribute, as more look-ups and a `partial` would add a tenth to it."""
        usual_event = _NOTHING if self.task.has_regret and not self.task.has_turnover else None
        return *self._episodes.machine_form.entry(_step, INT), self._observe, usual_event

    @pinned
    def _observe(self) -> Callable[[], Observation]:
        return self._episodes.obs[0].copy

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Observation, Info]:
        seed, episode = self._next_episode(seed)
        self._episodes.simulator.restart(_THE_LANE)
        self._begin(seed, episode)
        return self._observe(), {}

    def step(self, action: int) -> tuple[Observation, float, bool, bool, Info]:
        step, address, observe, usual_event = self._stepping
        try:
            reward, regret, event = step(address, index(action))
        except (TypeError, OverflowError):
            event = _BAD_ARM
        if event == usual_event:
            return observe(), reward, False, False, {"regret": regret}
        if event == _BAD_ARM:
            reward, regret, event = step(address, checks.indices("action", action, (), self.n_arms).item())
        if event == _IDLE:
            raise gym.error.ResetNeeded("no episode is in progress: call reset() first")
        info: Info = {"regret": regret} if self.task.has_regret else {}
        if self.task.has_turnover:
            info["replaced"] = replaced = np.zeros(self.n_arms, bool)
            if event >= 0:
                replaced[event] = True
        return observe(), reward, event == _ENDED, False, info

    def render(self) -> rendering.Frame:  # type: ignore[override]
        return rendering.render(self._episodes, 0, self.render_mode)

    def _redraw(self, generator: np.random.Generator) -> None:
        self._episodes.simulator.redraw(generator)
