"""Upper confidence bounds of the form mean + bonus (Auer, Cesa-Bianchi and Fischer 2002; Audibert and Bubeck 2009)."""

import numpy as np

from ee_agents.parameters import Parameter, as_float32
from ee_agents.policies.averaging import Averaging
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import float32
from ee_gym.kernels.maths import TWO, ZERO, Int, Real, fma, log, sqrt
from ee_gym.kernels.random import Noise


class UCB(Averaging, name="ucb"):
    """The highest mean + sqrt(c ln(t + 1) / pulls)."""

    randomised = False
    c = Parameter(as_float32(checks.non_negative))

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, c: float = 2.0) -> None:
        super().__init__(env, seed)
        self.c = c

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.mean[arm, lane] + sqrt(self.c * log(t + 1)) * self.width[arm, lane]


class UCBTuned(Averaging, name="ucb-tuned"):
    """UCB with c replaced by min(1/4, variance + sqrt(2 ln(t + 1) / pulls)), for rewards within [0, 1]."""

    randomised = False

    def __init__(self, env: TaskLike, seed: checks.Seed = None) -> None:
        super().__init__(env, seed)
        self.require_unit_rewards()
        self.squares, self.variance = self.per_arm(name="arm.squares"), self.per_arm(np.float32, name="arm.variance")

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        radius = sqrt(log(t + 1)) * self.width[arm, lane]
        c = min(float32(1 / 4), fma(sqrt(TWO), radius, self.variance[arm, lane]))
        return self.mean[arm, lane] + sqrt(c) * radius

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        self.record(arm, lane, 1, reward)
        self.squares[arm, lane] += reward * reward
        pulls, total = float(self.pulls[arm, lane]), self.total[arm, lane]
        self.variance[arm, lane] = max(self.squares[arm, lane] * pulls - total * total, 0.0) / (pulls * pulls)

    def forget(self, arm: Int, lane: Int) -> None:
        self.clear(arm, lane)
        self.squares[arm, lane] = self.variance[arm, lane] = 0


class MOSS(Averaging, name="moss"):
    """The highest mean + sqrt(c max(0, ln(horizon / (arms pulls))) / pulls)."""

    randomised = False
    c = Parameter(as_float32(checks.non_negative))
    horizon = Parameter(checks.horizon, fixed=True)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, c: float = 1.0, horizon: int | None = None) -> None:
        super().__init__(env, seed)
        self.c = c
        self.horizon = self.require_horizon(horizon)
        self.fair_share = float32(self.horizon / self.n_arms)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        width = self.width[arm, lane]
        return self.mean[arm, lane] + sqrt(self.c * max(ZERO, log(self.fair_share * width * width))) * width
