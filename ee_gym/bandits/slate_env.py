"""The single and the vector environment for a problem whose action is a slate."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask
from ee_gym.bandits.env import BanditEnv
from ee_gym.bandits.episodes import Episodes
from ee_gym.bandits.problem import Problem
from ee_gym.bandits.slates import Slates
from ee_gym.bandits.vector import BanditVectorEnv
from ee_gym.compiler.argument_types import FLAG_TABLE, FLAGS, INT_TABLE, INTS, REALS
from ee_gym.compiler.jit import over_struct, over_struct_with_gil
from ee_gym.compiler.structs import local, pinned
from ee_gym.env import Info, Observation
from ee_gym.kernels.casts import float32, uint64
from ee_gym.kernels.maths import ONE, Int, Real, sqrt
from ee_gym.kernels.slates import is_repeat

_IDLE, _BAD_ARM = -2, -3


class SlateEpisodes(Episodes):
    """In "stats", an arm's pulls are the looks that it has had: none below a cascade's click, or its slot's attention.

    "last" flags the arms of the previous slate, and gives the share of its slots that were clicked.
    """

    compiled_methods = ("begin", "step_slate", "are_arms")

    def __init__(self, problem: Problem, lanes: int, observation: str | None) -> None:
        super().__init__(problem, lanes, observation)
        self.has_last = self.task.observation == "last"

    def step_slate(self, lane: Int, arms: Ints, clicks: Mask) -> tuple[Real, Real, Int]:
        """As `step`, and it fills `clicks`."""
        problem: Slates = self.simulator.problem  # type: ignore[assignment]
        for slot in range(problem.slots):
            problem.shown[slot, lane] = 0.0 if is_repeat(arms, slot) else self.simulator.pull(uint64(arms[slot]), lane)
        reward, regret = self.simulator.pay_slate(lane, self.t[lane])
        reading = True
        for slot in range(problem.slots):
            clicks[slot] = problem.clicks[slot, lane] > 0
            if reading and not is_repeat(arms, slot):
                self.record(lane, uint64(arms[slot]), problem.attention[slot], problem.clicks[slot, lane])
            reading &= not (problem.cascades and clicks[slot])
        if self.has_last:
            for arm in range(uint64(self.n_arms)):
                self.obs[lane, arm] = 0
            for arm in arms:
                self.obs[lane, arm] = 1
            self.obs[lane, self.n_arms] = reward / problem.slots
        return reward, regret, self.end_step(lane)

    def summarise(self, pulls: Real, total: Real) -> tuple[Real, Real]:
        return min(float32(total) / float32(pulls), ONE), ONE / sqrt(pulls + 1.0)


@over_struct_with_gil
def _step(pointer: SlateEpisodes, arms: Ints, clicks: Mask) -> tuple[float, float, int, bool]:
    """The reward, the regret, the arm that was replaced or a negative code, and whether the episode has ended."""
    episodes = local(pointer)
    if not episodes.are_arms(arms):
        return 0.0, 0.0, _BAD_ARM, False
    if episodes.t[0] == episodes.horizon:
        return 0.0, 0.0, _IDLE, False
    reward, regret, retired = episodes.step_slate(uint64(0), arms, clicks)
    return reward, regret, retired, episodes.t[0] == episodes.horizon


@over_struct
def _step_all(
    pointer: SlateEpisodes,
    arms: Ints,
    where: Mask,
    rewards: Floats,
    regrets: Floats,
    ended: Mask,
    replaced: Mask,
    clicks: Mask,
) -> bool:
    """False, with nothing changed, if an arm is out of range."""
    episodes = local(pointer)
    for lane in range(uint64(len(arms))):
        if not episodes.are_arms(arms[lane]):
            return False
    for lane in range(uint64(len(arms))):
        if where[lane]:
            rewards[lane], regrets[lane], retired = episodes.step_slate(lane, arms[lane], clicks[lane])
            ended[lane] = episodes.t[lane] == episodes.horizon
            if retired >= 0:
                replaced[lane, retired] = True
    return True


class SlateEnv(BanditEnv):
    """Plays `Slates`. `info["clicks"]` has a flag for each slot."""

    episodes_class = SlateEpisodes

    @pinned
    def _step_slate(self) -> Callable[[Ints, Mask], tuple[float, float, int, bool]]:
        return self._episodes.machine_form.bind(_step, INTS, FLAGS)

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, Info]:
        shape = self.task.action_shape
        arms, clicks = checks.indices("action", action, shape), np.empty(shape, bool)
        reward, regret, event, ended = self._step_slate(arms, clicks)
        if event == _BAD_ARM:
            checks.indices("action", arms, shape, self.n_arms)
        if event == _IDLE:
            raise gym.error.ResetNeeded("no episode is in progress: call reset() first")
        info: Info = {"regret": regret, "clicks": clicks}
        if self.task.has_turnover:
            info["replaced"] = np.arange(self.n_arms) == event
        return self._observe(), reward, ended, False, info


class SlateVectorEnv(BanditVectorEnv):
    """Copies of `SlateEnv`, with a row of arms for each."""

    episodes_class = SlateEpisodes

    @pinned
    def _step(self) -> Callable[..., bool]:
        types = INT_TABLE, FLAGS, REALS, REALS, FLAGS, FLAG_TABLE, FLAG_TABLE
        return self._episodes.machine_form.bind(_step_all, *types)

    def _step_lanes(self, actions: Ints, where: Mask, *outputs: np.ndarray) -> tuple[Floats, Mask, Info]:
        clicks = np.zeros(actions.shape, bool)
        rewards, ended, info = super()._step_lanes(actions, where, clicks)
        return rewards, ended, info | {"clicks": clicks}
