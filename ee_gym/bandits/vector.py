"""Many copies of a bandit problem as a native Gymnasium vector environment: one compiled call a step."""

from collections.abc import Callable

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask
from ee_gym.bandits import rendering
from ee_gym.bandits.episodes import Episodes
from ee_gym.bandits.problem import ProblemLike, make_problem
from ee_gym.compiler.argument_types import FLAG_TABLE, FLAGS, INTS, REALS, SEEDS
from ee_gym.compiler.hints import eight_wide_if
from ee_gym.compiler.jit import over_struct
from ee_gym.compiler.structs import Pinning, local, pinned
from ee_gym.env import Info, Observation
from ee_gym.kernels.casts import uint64
from ee_gym.vector import LaneVectorEnv

_NO_TURNOVER = np.zeros((0, 0), bool)


@over_struct
def _begin(pointer: Episodes, where: Mask, seeds: NDArray[np.uint64], numbers: Ints) -> None:
    episodes = local(pointer)
    for lane in range(uint64(len(where))):
        if where[lane]:
            episodes.begin(lane, seeds[lane], numbers[lane])


@over_struct
def _step(
    pointer: Episodes, arms: Ints, where: Mask, rewards: Floats, regrets: Floats, ended: Mask, replaced: Mask
) -> bool:
    """False, with nothing changed, if an arm is out of range."""
    episodes = local(pointer)
    if not episodes.are_arms(arms):
        return False
    simulator = episodes.simulator
    for lane in range(uint64(len(arms))):
        if where[lane]:
            rewards[lane] = simulator.pull(uint64(arms[lane]), lane)  # the mean, until it is paid
    for lane in range(uint64(len(arms))):
        if where[lane]:
            rewards[lane], regrets[lane] = simulator.pay(rewards[lane], lane, episodes.t[lane])
        eight_wide_if(simulator.vectorises)
    for lane in range(uint64(len(arms))):
        if where[lane]:
            retired = episodes.conclude(lane, uint64(arms[lane]), rewards[lane])
            ended[lane] = episodes.t[lane] == episodes.horizon
            if retired >= 0:
                replaced[lane, retired] = True
    return True


class BanditVectorEnv(Pinning, LaneVectorEnv):
    """`num_envs` copies of `BanditEnv`. Under the same seed, each gives exactly what the single environment does."""

    metadata = rendering.METADATA
    episodes_class: type[Episodes] = Episodes

    def __init__(
        self,
        problem: ProblemLike,
        num_envs: int = 1,
        observation: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: object,
    ) -> None:
        lanes = checks.integer("num_envs", num_envs, 1, checks.MAX_COPIES)
        self._episodes = episodes = self.episodes_class(make_problem(problem, options), lanes, observation)
        self.problem, self.n_arms, self.horizon = episodes.simulator.problem, episodes.n_arms, episodes.horizon
        super().__init__(lanes, episodes.task, episodes.space, autoreset_mode, rendering.check_mode(render_mode))
        self._fixed = {*episodes.fixed_names(), "num_envs", "autoreset_mode"}

    @property
    def means(self) -> Floats:
        """The arms' true means now, shaped (copies, arms). For analysis: an agent must not read them."""
        return self._episodes.true_means()

    @pinned
    def _begin(self) -> Callable[[Mask, NDArray[np.uint64], Ints], None]:
        return self._episodes.machine_form.bind(_begin, FLAGS, SEEDS, INTS)

    @pinned
    def _step(self) -> Callable[..., bool]:
        return self._episodes.machine_form.bind(_step, INTS, FLAGS, REALS, REALS, FLAGS, FLAG_TABLE)

    def _reset_lanes(self, where: Mask) -> None:
        self._episodes.simulator.restart(where)
        self._begin(where, self.seeds, self.episodes)

    def _step_lanes(self, actions: Ints, where: Mask, *outputs: np.ndarray) -> tuple[Floats, Mask, Info]:
        """`outputs` are more arrays for a subclass's `_step` to fill."""
        lanes, task = self.num_envs, self.task
        rewards, regrets, ended = np.zeros(lanes), np.zeros(lanes), np.zeros(lanes, bool)
        info: Info = {"regret": regrets} if task.has_regret else {}
        if task.has_turnover:
            info["replaced"] = np.zeros((lanes, self.n_arms), bool)
        if not self._step(actions, where, rewards, regrets, ended, info.get("replaced", _NO_TURNOVER), *outputs):
            checks.indices("action", actions, actions.shape, self.n_arms)
        return rewards, ended, info

    def _observe(self) -> Observation:
        return self._episodes.obs.copy()

    def _redraw(self, generator: np.random.Generator) -> None:
        self._episodes.simulator.redraw(generator)

    def render(self) -> tuple[rendering.Frame, ...] | None:  # type: ignore[override]
        if self.render_mode is None:
            return None
        return tuple(rendering.render(self._episodes, lane, self.render_mode) for lane in range(self.num_envs))
