"""Policies that mix playing the best mean with playing at random."""

import math
from typing import Any

from numpy import float32

from ee_agents.policies.averaging import Averaging
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.kernels.maths import ZERO, Int, Real
from ee_gym.kernels.random import Noise

_DECAYING = -1.0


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

    def __init__(self, env: Any, seed: Any = None, *, initial: float | None = None) -> None:
        super().__init__(env, seed)
        if initial is not None:
            self.initial = float32(checks.number("initial", initial))

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.mean[arm, lane]


class EpsilonGreedy(Greedy, name="epsilon-greedy"):
    """At random with probability `epsilon`, by default 1 / (1 + sqrt(t)), and otherwise greedy."""

    def __init__(
        self, env: Any, seed: Any = None, *, epsilon: float | None = None, initial: float | None = None
    ) -> None:
        super().__init__(env, seed, initial=initial)
        self.epsilon = _DECAYING if epsilon is None else checks.number("epsilon", epsilon, 0, 1)

    def exploration(self, t: Int) -> Real:
        return 1 / (1 + math.sqrt(t)) if self.epsilon == _DECAYING else self.epsilon


class ExploreFirst(Greedy, name="explore-first"):
    """At random for the first `steps` pulls, then greedy, still learning."""

    def __init__(self, env: Any, seed: Any = None, *, steps: int = 500) -> None:
        super().__init__(env, seed)
        self.steps = checks.integer("steps", steps, 0, checks.MAX_HORIZON)

    def exploration(self, t: Int) -> Real:
        return 1.0 if t < self.steps else 0.0
