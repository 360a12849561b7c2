"""Policies that mix playing the best mean with playing at random."""

import math

from ee_agents.parameters import Parameter, optional
from ee_agents.policies.averaging import Averaging
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import float32
from ee_gym.kernels.maths import ZERO, Int, Real
from ee_gym.kernels.random import Noise


class Random(Policy, name="random"):
    """Every arm equally often."""

    randomised = False

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return ZERO

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        pass

    def forget(self, arm: Int, lane: Int) -> None:
        pass


class Greedy(Averaging, name="greedy"):
    """The highest mean reward. An untried arm counts as the best, or as `initial` if that is given."""

    randomised = False
    initial = Parameter(optional(checks.number), fixed=True)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, initial: float | None = None) -> None:
        super().__init__(env, seed)
        self.initial = initial
        if self.initial is not None:
            self.untried_mean = float32(self.initial)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.mean[arm, lane]


class EpsilonGreedy(Greedy, name="epsilon-greedy"):
    """At random with probability `epsilon`, by default 1 / (1 + sqrt(t)), and otherwise greedy."""

    epsilon = Parameter(optional(checks.probability))

    def __init__(
        self, env: TaskLike, seed: checks.Seed = None, *, epsilon: float | None = None, initial: float | None = None
    ) -> None:
        super().__init__(env, seed, initial=initial)
        self.epsilon = epsilon

    def apply_parameters(self) -> None:
        self.decays, self.chance = self.epsilon is None, self.epsilon or 0.0

    def exploration(self, t: Int) -> Real:
        return 1 / (1 + math.sqrt(t)) if self.decays else self.chance


class ExploreFirst(Greedy, name="explore-first"):
    """At random for the first `steps` pulls, then greedy, still learning."""

    steps = Parameter(lambda name, value: checks.integer(name, value, 0, checks.MAX_HORIZON))

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, steps: int = 500) -> None:
        super().__init__(env, seed)
        self.steps = steps

    def exploration(self, t: Int) -> Real:
        return 1.0 if t < self.steps else 0.0
