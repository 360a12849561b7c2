"""Many training runs at once, on all cores."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from gymnasium.vector import AutoresetMode
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask
from ee_gym.env import Info
from ee_gym.retrieval.env import NegativeSamplingEnv
from ee_gym.retrieval.episode import Episode
from ee_gym.retrieval.towers import check_size
from ee_gym.threads import Threads, thread_count
from ee_gym.vector import LaneVectorEnv

T = TypeVar("T")
MAX_WORLD_IMPRESSIONS = 4 * 10**8  # over all copies


class NegativeSamplingVectorEnv(LaneVectorEnv):
    """`num_envs` models that share one read-only log, or that each have a world. Options are the single env's.

    Sampling, SGD and ranking all release the GIL, so `threads` (by default, one a core) run in parallel.
    """

    metadata = dict(NegativeSamplingEnv.metadata)

    def __init__(
        self,
        num_envs: int = 1,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        threads: int | None = None,
        **options: Any,
    ) -> None:
        single = self.single = NegativeSamplingEnv(**options)
        copies = checks.integer("num_envs", num_envs)
        check_size(single.size.n_users, single.size.n_items, single.training.dim, copies)
        if single.data is None and copies * single.world.n_impressions > MAX_WORLD_IMPRESSIONS:
            raise ValueError(
                f"each copy has a world, and num_envs x n_impressions is limited to {MAX_WORLD_IMPRESSIONS:,}"
            )
        super().__init__(copies, single.task, single.observation_space, autoreset_mode, single.render_mode)
        self.recipes, self.horizon = single.recipes, single.horizon
        self.threads = thread_count(threads)
        self.runs: dict[int, Episode] = {}
        self._fixed = {*single._fixed, "num_envs", "autoreset_mode"}

    def _each(self, where: Mask, work: Callable[[int], T]) -> dict[int, T]:
        lanes = np.flatnonzero(where).tolist()
        with Threads(self.threads) as threads:  # none outlives a call, so the env can be copied and forked
            return dict(zip(lanes, threads.map(work, lanes), strict=True))

    def _reset_lanes(self, where: Mask) -> None:
        self.runs |= self._each(where, lambda lane: self.single.start(int(self.seeds[lane]), int(self.episodes[lane])))

    def _redraw(self, generator: np.random.Generator) -> None:
        for run, own in zip(self.runs.values(), generator.spawn(len(self.runs)), strict=True):
            run.trainer.rng = own

    def _step_lanes(self, actions: Ints, where: Mask) -> tuple[Floats, Mask, Info]:
        checks.indices("action", actions, actions.shape, len(self.recipes))
        rewards, ended = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        infos: Info = {}
        for lane, (gain, info) in self._each(where, lambda lane: self.runs[lane].step(int(actions[lane]))).items():
            rewards[lane], ended[lane] = gain, self.runs[lane].ended
            self._add_info(infos, info, lane)
        return rewards, ended, infos

    def _observe(self) -> NDArray[np.float32]:
        return np.stack([self.runs[lane].observe() for lane in range(self.num_envs)])
