"""Thompson sampling and UCB for means that change: old rewards fade, or leave a window (Garivier and Moulines 2011)."""

from typing import Unpack

import numpy as np

from ee_agents.engine.choosers import two_pass
from ee_agents.parameters import Parameter, as_float32
from ee_agents.policies.averaging import Averaging
from ee_agents.policies.memory import Discount, Window
from ee_agents.policies.posterior import Posterior, Prior
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import float32
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import ONE, Int, Real, log, sqrt
from ee_gym.kernels.random import Noise


def _discount(name: str, value: object) -> float:
    return checks.positive(name, value, 1)


@kernel
def radius(c: Real, t: Int, memory: Real) -> Real:
    """UCB's, with t + 1 stopped at the length of the memory."""
    return sqrt(c * log(min(float32(t + 1), float32(memory))))


class DiscountedThompson(Posterior, name="discounted-thompson"):
    """Thompson sampling in which each reward multiplies the weight of all earlier ones by `discount`."""

    forgets = steady = reads_float64 = True
    pulls_type = np.float64
    discount = Parameter(_discount, fixed=True)

    def __init__(
        self, env: TaskLike, seed: checks.Seed = None, *, discount: float = 0.998, **prior: Unpack[Prior]
    ) -> None:
        super().__init__(env, seed, **prior)
        self.discount = discount
        self.memory = Discount(self, self.discount)

    @two_pass
    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.belief.draw(self.draw_parameters(arm, lane, t), noise)

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        return self.belief.faded(arm, lane, self.memory.fade[lane])

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.memory.learn(self.belief, arm, lane, reward)


class SlidingWindowThompson(Posterior, name="sliding-window-thompson"):
    """Thompson sampling on the last `window` rewards."""

    forgets = steady = learns_armwise = True
    window = Parameter(checks.integer, fixed=True)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, window: int = 1000, **prior: Unpack[Prior]) -> None:
        super().__init__(env, seed, **prior)
        self.window = window
        self.memory = Window(self, self.window)

    @two_pass
    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.belief.draw(self.draw_parameters(arm, lane, t), noise)

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        return self.belief.parameters(arm, lane)

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.memory.learn(self.belief, arm, lane, reward)

    def forget(self, arm: Int, lane: Int) -> None:
        self.memory.forget(self.belief, arm, lane)


class DiscountedUCB(Averaging, name="discounted-ucb"):
    """UCB in which each reward multiplies the weight of all earlier ones by `discount`."""

    compiled_methods = (*Averaging.compiled_methods, "add", "clear", "scale_down")
    randomised, reads_float64 = False, True
    pulls_type = np.float64
    c = Parameter(as_float32(checks.non_negative))
    discount = Parameter(_discount, fixed=True)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, discount: float = 0.998, c: float = 0.25) -> None:
        super().__init__(env, seed)
        self.discount, self.c = discount, c
        self.memory = Discount(self, self.discount)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        bonus = radius(self.c, t, self.memory.length) * self.width[arm, lane] / sqrt(self.memory.fade[lane])
        return self.mean[arm, lane] + bonus

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.memory.learn(self, arm, lane, reward)

    def add(self, arm: Int, lane: Int, weight: Real, reward: Real) -> None:
        self.record(arm, lane, weight, weight * reward)

    def scale_down(self, arm: Int, lane: Int, factor: Real) -> None:
        pulls, total = self.pulls[arm, lane] * factor, self.total[arm, lane] * factor
        self.clear(arm, lane)
        self.record(arm, lane, pulls, total)

    def width_of(self, pulls: Real) -> Real:
        return ONE / sqrt(pulls)


class SlidingWindowUCB(Averaging, name="sliding-window-ucb"):
    """UCB on the last `window` rewards."""

    compiled_methods = (*Averaging.compiled_methods, "add", "clear")
    randomised = False
    c = Parameter(as_float32(checks.non_negative))
    window = Parameter(checks.integer, fixed=True)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, window: int = 1000, c: float = 0.25) -> None:
        super().__init__(env, seed)
        self.window, self.c = window, c
        self.memory = Window(self, self.window)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.mean[arm, lane] + radius(self.c, t, self.window) * self.width[arm, lane]

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.memory.learn(self, arm, lane, reward)

    def forget(self, arm: Int, lane: Int) -> None:
        self.memory.forget(self, arm, lane)

    def add(self, arm: Int, lane: Int, weight: Real, reward: Real) -> None:
        self.record(arm, lane, weight, weight * reward)
