"""The rules that make up a policy: what its author writes."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from ee_agents.agent import Agent
from ee_agents.engine.choosers import tile_size
from ee_gym import checks
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise
from ee_gym.kernels.structs import Constant, Struct

_RULES = ("score", "learn", "forget", "exploration", "untried", "see", "played", "randomised")


class Rules(Agent):
    """A policy plays the arm with the highest `score`, and ties are broken uniformly.

    The rules below are compiled. Each concerns one lane, that is one of many independent runs, and sees the object's
    public arrays and numbers as attributes of `self`. They may call other methods and `@kernel` functions, and may
    not allocate. `arm` and `lane` are unsigned. Only the first three are required.

    Each episode starts with the arrays from `per_arm` and `per_lane` as `__init__` left them, and `forget` on each arm.
    """

    randomised: ClassVar[bool] = True  # False if `score` ignores its noise, which makes `probabilities` exact
    settled: ClassVar[tuple[str, ...]] = ("n_arms", "lanes", "n_features", "tile", "order")  # cannot be set again
    contextual: ClassVar[bool] = False  # True if it reads the features at the start of each observation

    def __init__(self, env: Any, seed: Any = None) -> None:
        super().__init__(env, seed)
        if self.contextual and not self.task.n_features:
            raise ValueError(f"{self.name} needs features, and this task has none: see ContextualBandit-v0")
        self.n_features = Constant(self.task.n_features if self.contextual else 0)
        self.tile = tile_size(self.n_arms, self.lanes, self.n_features)
        self.order = "C" if self.tile > 1 else "F"  # of arrays indexed [arm, lane]
        self.lowest, self.highest = -checks.MAX_REWARD, checks.MAX_REWARD  # the rewards that `update` accepts
        self.t, self.episodes = np.zeros((2, self.lanes), np.int64)
        self.key_low, self.key_high = np.zeros((2, self.lanes), np.uint32)  # the episode's random key
        self._lane_state: list[NDArray[Any]] = []
        self.opening = self.per_arm(np.uint32)  # the order in which untried arms are taken
        self.features = checks.zeros((self.lanes, self.n_features), np.float32)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        """How good the arm looks at step `t`, counted from 0. `noise` is this arm's own, for one draw."""
        raise NotImplementedError

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        """Take in one reward."""
        raise NotImplementedError

    def forget(self, arm: Int, lane: Int) -> None:
        """Return an arm to the state of one never tried. Every arm gets this before an episode."""
        raise NotImplementedError

    def exploration(self, t: Int) -> Real:
        """The probability of ignoring the scores at step `t`, and choosing uniformly."""
        return 0.0

    def untried(self, arm: Int, lane: Int) -> bool:
        """True only if the arm's score is infinite, which lets it be played without scoring the others."""
        return False

    def see(self, lane: Int, features: Any) -> None:
        """Take in the features that the next `score` or `learn` is about."""

    def played(self, arm: Int, lane: Int, allowed: Any) -> None:
        """Note which of the `allowed` arms has just been chosen."""

    def per_arm(self, dtype: Any = np.float64, each: int = 1) -> NDArray[Any]:
        """New state, indexed [arm, lane], or with `each` rows for every arm.

        What `score` reads is fastest as float32. Counts and sums need float64: float32 stops counting at 16.7 million.
        """
        self._lane_state.append(checks.zeros((self.n_arms * each, self.lanes), dtype, self.order))
        return self._lane_state[-1]

    def per_lane(self, dtype: Any = np.float64) -> NDArray[Any]:
        """New state, indexed [lane]."""
        self._lane_state.append(np.zeros(self.lanes, dtype))
        return self._lane_state[-1]

    def require_unit_rewards(self) -> None:
        """Declare that the formula holds only for rewards within [0, 1]."""
        if self.task.reward_kind not in (None, "bernoulli"):
            fix = ": wrap the environment in ee_gym.wrappers.RankReward" if self.task.reward_kind == "gain" else ""
            raise ValueError(f"{self.name} needs rewards within [0, 1], and these are {self.task.reward_kind}{fix}")
        self.lowest, self.highest = 0.0, 1.0

    def require_horizon(self, horizon: int | None) -> int:
        """`horizon` if it is given, and otherwise the environment's."""
        if horizon is None and self.task.horizon is None:
            raise ValueError(f"{self.name} needs to know the number of pulls: pass horizon=")
        return checks.integer("horizon", self.task.horizon if horizon is None else horizon, 1, checks.MAX_HORIZON)

    def struct(self) -> Any:
        for rule in _RULES[:3]:
            if getattr(type(self), rule) is getattr(Rules, rule):
                raise TypeError(f"{type(self).__name__} must define {rule}()")
        return Struct(self, _RULES)
