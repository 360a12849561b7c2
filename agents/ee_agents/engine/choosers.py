"""From a policy's score for one arm to the arm that each lane plays.

The choosers differ only in loop order, and all choose the same arms.
"""

from typing import Any

import numpy as np
from numpy import float32, uint32, uint64

from ee_gym import checks
from ee_gym.kernels.argmax import argmax, argmax_down, argmax_long
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import INF, ZERO, Int, Real
from ee_gym.kernels.random import AGENT, Noise, below, episode_key, part, stream, unit, word
from ee_gym.kernels.simd import WIDTH, vectorise
from ee_gym.kernels.structs import Struct

_TIE, _COIN, _OPENING = range(3)  # the words of a step's noise
_LOWEST = float32(np.finfo(float32).min)
_SHORT = 16  # up to this many arms, a plain scan is faster than a vector one
_MANY = 192  # from this many arms, a tile of lanes no longer fits the cache


def across_lanes(n_arms: int, lanes: int) -> bool:
    """Whether the innermost loop should run over lanes rather than over arms."""
    return lanes >= WIDTH and n_arms < _MANY


def make_chooser(n_arms: int, lanes: int) -> "Chooser":
    kind = AcrossLanes if across_lanes(n_arms, lanes) else AlongArms if n_arms > _SHORT else OneByOne
    return kind(n_arms, lanes)


@kernel
def explores(policy: Any, t: Int, noise: Noise) -> bool:
    """Whether this step's coin asks for a uniform choice."""
    rate = float32(policy.exploration(t))
    return (rate > ZERO) & (unit(word(noise, _COIN)) < rate)


@kernel
def rate(policy: Any, arm: Int, lane: Int, t: Int, noise: Noise, patient: bool) -> Real:
    """An arm's score, with noise of its own."""
    own = part(noise, arm)
    return float32(policy.score(arm, lane, t, Noise(own.low, own.high, patient)))


class Chooser:
    """Methods work on the lanes from `first` up to `last`, which are all at step `t`."""

    def __init__(self, n_arms: int, lanes: int) -> None:
        self.n_arms = n_arms
        self.arms = np.zeros(lanes + WIDTH, np.int32)  # the choices
        self.masked = np.zeros(1, bool)  # whether `allowed` forbids anything
        self.allowed = ~checks.zeros((lanes, n_arms), bool)
        self.broken = np.zeros(1, bool)  # set if a score is NaN

    def struct(self) -> Any:
        return Struct(self, ("begin", "choose", "fill", "restrict"))

    def begin(self, policy: Any, lane: Int) -> None:
        """Put a lane at the start of its episode."""
        policy.low[lane], policy.high[lane] = episode_key(policy.seeds[lane], policy.episodes[lane])
        policy.restart(lane)
        for arm in range(uint64(self.n_arms)):
            policy.forget(arm, lane)
            policy.opening[arm, lane] = arm

    def choose(self, policy: Any, first: Int, last: Int, t: Int) -> None:
        opening = t < self.n_arms
        if opening:
            for lane in range(first, last):  # one step of a Fisher-Yates shuffle
                other = uint64(t) + below(word(self.noise(policy, lane, t), _OPENING), self.n_arms - t)
                arm = policy.opening[other, lane]
                policy.opening[other, lane] = policy.opening[t, lane]
                policy.opening[t, lane] = arm
        if not (opening and self.open(policy, first, last, t)):
            self.pick(policy, first, last, t)
            if opening:
                self.open(policy, first, last, t)
        for lane in range(first, last):
            policy.played(uint64(uint32(self.arms[lane])), lane, self.allowed[lane])

    def open(self, policy: Any, first: Int, last: Int, t: Int) -> bool:
        """Untried arms tie for best, so take the next of a random order, unscored. True if all lanes could."""
        settled = True
        for lane in range(first, last):
            arm = uint64(policy.opening[t, lane])
            usable = policy.untried(arm, lane) and (not self.masked[0] or self.allowed[lane, arm])
            if usable and not explores(policy, t, self.noise(policy, lane, t)):
                self.arms[lane] = arm
            else:
                settled = False
        return settled

    def noise(self, policy: Any, lane: Int, t: Int) -> Noise:
        return stream(policy.low[lane], policy.high[lane], AGENT, t)

    def pick(self, policy: Any, first: Int, last: Int, t: Int) -> None:
        raise NotImplementedError

    def restrict(self, lane: Int, scores: Any) -> None:
        if self.masked[0]:
            for arm in range(uint64(self.n_arms)):
                scores[arm] = max(scores[arm], _LOWEST) if self.allowed[lane, arm] else -INF

    def settle(self, policy: Any, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        """Score again, with patience, an arm whose quick score was NaN."""
        score = rate(policy, arm, lane, t, noise, True)
        if score != score:
            self.broken[0] = True
            return ZERO
        return score


class OneByOne(Chooser):
    """One lane at a time, in plain loops: for few arms and few runs, and for a GPU thread."""

    def __init__(self, n_arms: int, lanes: int, order: str = "C") -> None:
        super().__init__(n_arms, lanes)
        self.scores = checks.zeros((lanes, n_arms), float32, order)

    def pick(self, policy: Any, first: Int, last: Int, t: Int) -> None:
        for lane in range(first, last):
            noise, scores = self.noise(policy, lane, t), self.scores[self.row(lane)]
            if explores(policy, t, noise):
                for arm in range(uint64(self.n_arms)):
                    scores[arm] = ZERO
            else:
                self.fill(policy, lane, t, noise, scores)
            self.restrict(lane, scores)
            self.arms[lane] = self.best(scores, word(noise, _TIE))

    def row(self, lane: Int) -> Int:
        return lane

    def fill(self, policy: Any, lane: Int, t: Int, noise: Noise, scores: Any) -> None:
        doubt = False
        for arm in range(uint64(self.n_arms)):
            scores[arm] = score = rate(policy, arm, lane, t, noise, False)
            doubt |= score != score
        if doubt:
            for arm in range(uint64(self.n_arms)):
                if scores[arm] != scores[arm]:
                    scores[arm] = self.settle(policy, arm, lane, t, noise)

    def best(self, scores: Any, bits: Int) -> Int:
        return argmax(scores, self.n_arms, bits)


class AlongArms(OneByOne):
    """One lane at a time, with vector registers along the arms."""

    def __init__(self, n_arms: int, lanes: int) -> None:
        super().__init__(n_arms, lanes)
        self.scores = np.full((1, -(-n_arms // WIDTH) * WIDTH), np.nan, float32)
        self.scratch = np.zeros(self.scores.size // WIDTH, uint32)

    def row(self, lane: Int) -> Int:
        return 0

    def best(self, scores: Any, bits: Int) -> Int:
        return argmax_long(scores, self.n_arms, bits, self.scratch)


class AcrossLanes(Chooser):
    """One arm at a time, with vector registers across the lanes, so that they are full even with two arms."""

    def __init__(self, n_arms: int, lanes: int) -> None:
        super().__init__(n_arms, lanes)
        self.scores = checks.zeros((n_arms, lanes + WIDTH), float32)
        self.bits = np.zeros(lanes + WIDTH, uint32)

    def pick(self, policy: Any, first: Int, last: Int, t: Int) -> None:
        for arm in range(uint64(self.n_arms)):
            doubt = False
            for lane in range(first, last):
                noise = self.noise(policy, lane, t)
                score = rate(policy, arm, lane, t, noise, False)
                self.scores[arm, lane] = score = ZERO if explores(policy, t, noise) else score
                doubt |= score != score
                vectorise(4)
            if doubt:
                for lane in range(first, last):
                    if self.scores[arm, lane] != self.scores[arm, lane]:
                        self.scores[arm, lane] = self.settle(policy, arm, lane, t, self.noise(policy, lane, t))
        if self.masked[0]:
            for lane in range(first, last):
                self.restrict(lane, self.scores[:, lane])
        for lane in range(first, last):
            self.bits[lane] = word(self.noise(policy, lane, t), _TIE)
        for lane in range(first, last, uint64(WIDTH)):  # may overwrite later lanes' choices, which are made after
            argmax_down(self.scores, lane, self.bits, self.arms)
