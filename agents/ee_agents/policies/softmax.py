"""Policies that play each arm with probability proportional to exp(logit), as the highest logit + Gumbel noise."""

import math

import numpy as np

from ee_agents.engine.families import Gumbel
from ee_agents.parameters import Parameter
from ee_agents.policies.averaging import Averaging
from ee_agents.policy import Policy
from ee_gym import checks
from ee_gym.arrays import Mask
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.hints import unrolled_if
from ee_gym.compiler.structs import Constant
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import float32, uint64
from ee_gym.kernels.maths import Int, Real, exp
from ee_gym.kernels.random import Noise, gumbel
from ee_gym.state import ARM, LANE

DRIFT = 10.0  # how far the top logit may rise before the weights are measured from it again
FEW_ARMS = 16  # up to this many, loops over the arms are written out, so that the loop over lanes is vectorised


class Softmax(Averaging, name="softmax"):
    """Probability proportional to exp(mean / temperature), once every arm has been tried."""

    draw_family = Gumbel
    temperature = Parameter(checks.positive)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, temperature: float = 0.1) -> None:
        super().__init__(env, seed)
        self.temperature = temperature

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.draw_parameters(arm, lane, t)[0] + gumbel(noise)

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        return self.mean[arm, lane] * float32(1 / self.temperature), 1.0


class Preferences(Policy):
    """Logits that are learned directly. A new arm starts level with the highest."""

    draw_family, reads_float64 = Gumbel, True

    def __init__(self, env: TaskLike, seed: checks.Seed = None) -> None:
        super().__init__(env, seed)
        self.preference, self.top = self.per_arm(name="logits.values"), self.per_lane(name="logits.top")

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.draw_parameters(arm, lane, t)[0] + gumbel(noise)

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        return float32(self.preference[arm, lane] - self.top[lane]), 1.0

    def forget(self, arm: Int, lane: Int) -> None:
        self.preference[arm, lane] = self.top[lane]


class Exp3(Preferences, name="exp3"):
    """Exponential weights for adversarial rewards within [0, 1] (Auer, Cesa-Bianchi, Freund and Schapire 2002).

    It plays at random with probability `gamma`, by default min(1, sqrt(K ln K / ((e - 1) horizon))) for K arms, or 0.1
    where the horizon is unknown. A reward raises its arm's logit by gamma reward / (K probability).
    """

    gamma = Parameter(lambda name, value: checks.positive(name, value, 1))

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, gamma: float | None = None) -> None:
        super().__init__(env, seed)
        self.require_unit_rewards()
        if gamma is None:
            spread = self.n_arms * math.log(max(self.n_arms, 2)) / (math.e - 1)
            gamma = min(1.0, math.sqrt(spread / self.task.horizon)) if self.task.horizon else 0.1
        self.gamma = gamma
        # A late reward is weighted by the chance its arm had when last played.
        self.chance, self.awaited = self.per_arm(name="exp3.chance"), self.per_arm(np.int64, name="exp3.awaited")
        self.every_arm = np.ones(self.n_arms, bool)
        # Each arm's exp(logit - base), and their total, which is 0 while they are out of date.
        self.kept_weight = self.per_arm(np.float32, name="exp3.weight")
        self.kept_base, self.kept_total = self.per_lane(name="exp3.base"), self.per_lane(name="exp3.total")
        self.keeps_weights = Constant(not is_users(type(self)))  # a subclass may move the logits, and not tell them

    def exploration(self, t: Int) -> Real:
        return self.gamma

    def played(self, arm: Int, lane: Int, allowed: Mask) -> None:
        self.chance[arm, lane] = self.probability(arm, lane, allowed)
        self.awaited[arm, lane] += 1

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        if not self.awaited[arm, lane]:
            self.played(arm, lane, self.every_arm)
        self.awaited[arm, lane] -= 1
        self.preference[arm, lane] += self.gamma * reward / (self.n_arms * self.chance[arm, lane])
        self.top[lane] = max(self.top[lane], self.preference[arm, lane])
        is_usable = self.kept_total[lane] > 0 and self.top[lane] < self.kept_base[lane] + DRIFT
        before, after = self.kept_weight[arm, lane], exp(self.preference[arm, lane] - self.kept_base[lane])
        self.kept_weight[arm, lane] = after
        self.kept_total[lane] = self.kept_total[lane] - before + after if is_usable else 0.0

    def forget(self, arm: Int, lane: Int) -> None:
        self.preference[arm, lane], self.awaited[arm, lane], self.kept_total[lane] = self.top[lane], 0, 0

    def probability(self, arm: Int, lane: Int, allowed: Mask) -> Real:
        options = 0
        for other in range(uint64(self.n_arms)):
            options += allowed[other]
        is_masked = options < self.n_arms  # the allowed arms may all be too far below the top for their weights to hold
        if is_masked or not self.keeps_weights:
            odds = 0.0
            for other in range(uint64(self.n_arms)):
                odds += exp(self.preference[other, lane] - self.preference[arm, lane]) if allowed[other] else 0.0
            return (1 - self.gamma) / odds + self.gamma / options
        if not self.kept_total[lane]:
            self.kept_base[lane] = self.top[lane]
            for other in range(uint64(self.n_arms)):
                self.kept_weight[other, lane] = exp(self.preference[other, lane] - self.kept_base[lane])
                self.kept_total[lane] += self.kept_weight[other, lane]
        return (1 - self.gamma) * self.kept_weight[arm, lane] / self.kept_total[lane] + self.gamma / self.n_arms


class GradientBandit(Preferences, name="gradient"):
    """Gradient ascent on the logits at `rate`, against the mean of earlier rewards (Sutton and Barto 2018, 2.8)."""

    rate = Parameter(checks.positive)

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, rate: float = 0.1) -> None:
        super().__init__(env, seed)
        self.rate = rate
        self.baseline, self.rewards = self.per_lane(name="gradient.baseline"), self.per_lane(name="gradient.rewards")
        self.weight = self.declare_state((self.n_arms,), (ARM, LANE), np.float32, restarts=False, saved=False)
        self.few = Constant(self.n_arms if self.tile > 1 and self.n_arms <= FEW_ARMS else 0)

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        step = self.rate * (reward - self.baseline[lane]) if self.rewards[lane] else 0.0
        self.rewards[lane] += 1
        self.baseline[lane] += (reward - self.baseline[lane]) / self.rewards[lane]
        total, top, arms = 0.0, -math.inf, uint64(self.few or self.n_arms)
        for other in range(arms):
            self.weight[other, lane] = exp(self.preference[other, lane] - self.top[lane])
            total += self.weight[other, lane]
            unrolled_if(self.few)
        for other in range(arms):
            raised = self.preference[other, lane] + (step if other == arm else 0.0)
            self.preference[other, lane] = raised - step / total * self.weight[other, lane]
            top = max(top, self.preference[other, lane])
            unrolled_if(self.few)
        self.top[lane] = top
