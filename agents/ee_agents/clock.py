"""Where each of an agent's lanes is: in which episode, at which step, and so where in its random stream."""

from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from ee_gym import checks
from ee_gym.arrays import Mask
from ee_gym.kernels.maths import Int
from ee_gym.kernels.random import episode_key
from ee_gym.state import LANE, Stateful


class _Later:
    """The seed of a policy whose lanes get theirs run by run. It is no number, so an `__init__` that uses it fails."""

    __hash__ = None  # type: ignore[assignment]

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        raise TypeError("this seed is not known yet, and nor is its type")


LATER = cast(int, _Later())


class Clock(Stateful):
    compiled_methods = ("seed_lane",)

    def __init__(self, agent: Stateful, seed: checks.Seed) -> None:
        self.share_state(agent)

        def counter(name: str, dtype: DTypeLike = np.int64, saved: bool = True) -> np.ndarray:
            return self.declare_state((), (LANE,), dtype, f"clock.{name}", restarts=False, saved=saved)

        self.seeds, self.unseeded = counter("seeds", np.uint64), counter("unseeded", bool)
        self.episodes, self.acts, self.updates = counter("episodes"), counter("acts"), counter("updates")
        self.head_start = counter("head_start")  # the updates that came with no act, each of which counts as a step
        self.key_low, self.key_high = counter("low", np.uint32, saved=False), counter("high", np.uint32, saved=False)
        self.awaits_seeds = seed is LATER
        if not self.awaits_seeds:
            self.reseed(seed)

    def reseed(self, seed: checks.Seed) -> None:
        self.seeds[:], self.unseeded[:] = checks.seeds(seed, len(self.seeds)), checks.unseeded(seed, len(self.seeds))
        self._make_keys()

    def diverge(self) -> None:
        """In a copy of an agent, give the lanes that were never seeded a stream of their own."""
        self.seeds[self.unseeded] = checks.seeds(None, int(self.unseeded.sum()))
        self._make_keys()

    def resume(self, seed: checks.Seed) -> None:
        """In an agent whose state has been filled from another's, go on as a copy does, or from `seed`."""
        if seed is None:
            self.diverge()
        else:
            self.reseed(seed)

    def restart(self, where: Mask) -> None:
        self.episodes[where & (self.acts > 0)] += 1  # a reset before the first act leaves the random stream alone
        self.acts[where] = self.updates[where] = self.head_start[where] = 0
        self._make_keys()

    def _make_keys(self) -> None:
        self.key_low[:], self.key_high[:] = episode_key(self.seeds, self.episodes)  # type: ignore[arg-type]

    def seed_lane(self, lane: Int, seed: Int) -> None:
        self.key_low[lane], self.key_high[lane] = episode_key(seed, 0)
