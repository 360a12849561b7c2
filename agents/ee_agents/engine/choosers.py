"""From a policy's score for one arm to the arm that each lane plays.

The choosers differ only in loop order, and all choose the same arms.
"""

from typing import Any

import numpy as np
from numpy import float32, uint32, uint64

from ee_gym import checks
from ee_gym.kernels import simd
from ee_gym.kernels.argmax import argmax, argmax_down, argmax_long
from ee_gym.kernels.hints import sixteen_at_a_time, thirty_two_at_a_time
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import INF, ZERO, Int, Real
from ee_gym.kernels.random import AGENT, CAREFUL, PATIENT, QUICK, Noise, below, episode_key, part, stream, unit, word
from ee_gym.kernels.simd import TILE, WIDTH
from ee_gym.kernels.structs import Constant, Struct

_TIE, _COIN, _OPENING = range(3)  # the words of a step's noise
_LOWEST = float32(np.finfo(float32).min)
FEW_FEATURES = 16  # up to this many, loops over features are written out
_SHORT = 16  # up to this many arms, a plain scan is faster than a vector one
_MANY = 192  # from this many arms, a tile of lanes no longer fits the cache


def tile_size(n_arms: int, lanes: int, n_features: int) -> int:
    """How many lanes the innermost loop runs over, or 1 if it should run over the arms."""
    if lanes < WIDTH or n_arms >= _MANY or n_features > FEW_FEATURES:
        return 1
    if n_features and lanes > TILE:  # an arm's many rows would lie too far apart to stay in cache
        return 1
    return TILE if n_arms <= 32 and not n_features else WIDTH


def make_chooser(policy: Any) -> "Chooser":
    kind = AcrossLanes if policy.tile > 1 else AlongArms if policy.n_arms > _SHORT else OneByOne
    return kind(policy)


@kernel
def explores(policy: Any, t: Int, noise: Noise) -> bool:
    """Whether this step's coin asks for a uniform choice."""
    rate = float32(policy.exploration(t))
    return (rate > ZERO) & (unit(word(noise, _COIN)) < rate)


@kernel
def rate(policy: Any, arm: Int, lane: Int, t: Int, noise: Noise, effort: int) -> Real:
    """An arm's score, with noise of its own."""
    own = part(noise, arm)
    return float32(policy.score(arm, lane, t, Noise(own.low, own.high, effort)))


class Chooser:
    """Methods work on the lanes from `first` up to `last`, which are all at step `t`."""

    def __init__(self, policy: Any) -> None:
        self.n_arms, lanes = policy.n_arms, policy.lanes
        self.arms = np.zeros(lanes + WIDTH, np.int32)  # the choices
        self.masked = np.zeros(1, bool)  # whether `allowed` forbids anything
        self.allowed = ~checks.zeros((lanes, self.n_arms), bool)
        self.broken = np.zeros(1, bool)  # set if a score is NaN

    def struct(self) -> Any:
        return Struct(self, ("begin", "choose"))

    def begin(self, policy: Any, lane: Int) -> None:
        """Put a lane at the start of its episode."""
        policy.key_low[lane], policy.key_high[lane] = episode_key(policy.seeds[lane], policy.episodes[lane])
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
            if self.openable(policy, arm, lane) and not explores(policy, t, self.noise(policy, lane, t)):
                self.arms[lane] = arm
            else:
                settled = False
        return settled

    def openable(self, policy: Any, arm: Int, lane: Int) -> Any:
        return policy.untried(arm, lane) and (not self.masked[0] or self.allowed[lane, arm])

    def noise(self, policy: Any, lane: Int, t: Int) -> Noise:
        return stream(policy.key_low[lane], policy.key_high[lane], AGENT, t)

    def pick(self, policy: Any, first: Int, last: Int, t: Int) -> None:
        raise NotImplementedError

    def restrict(self, lane: Int, scores: Any) -> None:
        if self.masked[0]:
            for arm in range(uint64(self.n_arms)):
                scores[arm] = max(scores[arm], _LOWEST) if self.allowed[lane, arm] else -INF

    def settle(self, policy: Any, arm: Int, lane: Int, t: Int) -> Real:
        """Score again, with patience, an arm whose quick score was NaN."""
        score = rate(policy, arm, lane, t, self.noise(policy, lane, t), PATIENT)
        if score != score:
            self.broken[0] = True
            return ZERO
        return score


class OneByOne(Chooser):
    """One lane at a time, in plain loops: for few arms and few runs, and for a GPU thread."""

    def __init__(self, policy: Any, order: str = "C") -> None:
        super().__init__(policy)
        self.scores = checks.zeros((policy.lanes, self.n_arms), float32, order)

    def pick(self, policy: Any, first: Int, last: Int, t: Int) -> None:
        for lane in range(first, last):
            noise, scores = self.noise(policy, lane, t), self.scores[self.row(lane)]
            if explores(policy, t, noise):
                for arm in range(uint64(self.n_arms)):
                    scores[arm] = ZERO
            else:
                self.fill(policy, lane, t, noise, scores)
            self.restrict(lane, scores)
            self.take_best(lane, scores, word(noise, _TIE))

    def row(self, lane: Int) -> Int:
        return lane

    def fill(self, policy: Any, lane: Int, t: Int, noise: Noise, scores: Any) -> None:
        doubt = False
        for arm in range(uint64(self.n_arms)):
            scores[arm] = score = rate(policy, arm, lane, t, noise, QUICK)
            doubt |= score != score
        if doubt:
            self.resolve(policy, lane, t, scores)

    def resolve(self, policy: Any, lane: Int, t: Int, scores: Any) -> None:
        for arm in range(uint64(self.n_arms)):
            if scores[arm] != scores[arm]:
                scores[arm] = self.settle(policy, arm, lane, t)

    def take_best(self, lane: Int, scores: Any, bits: Int) -> None:
        argmax(scores, self.n_arms, bits, self.arms, lane)


class Vectorised(Chooser):
    """Gathers the few scores that are in doubt, so that their second attempt fills vector registers too."""

    def make_room(self, size: int) -> None:
        self.size = size  # of the flat list of scores
        self.doubts = np.zeros(size + WIDTH, uint32)

    def locate(self, index: Int, first: Int) -> tuple[Int, Int]:
        """The arm and lane at an index of the flat list of scores."""
        raise NotImplementedError

    def resolve(self, policy: Any, first: Int, t: Int, scores: Any) -> None:
        count = uint64(0)
        for start in range(0, self.size, WIDTH):
            block = simd.load(scores, start)
            marks = uint32(~simd.equal_bits(block, block) & (0xFFFFFFFF >> max(start + WIDTH - self.size, 0)))
            while marks:
                self.doubts[count] = start + simd.lowest_bit(marks)
                count, marks = count + uint64(1), uint32(marks & (marks - uint32(1)))
        for spare in range(uint64(16)):
            self.doubts[count + spare] = self.doubts[0]
        second = simd.local_floats()
        for done in range(uint64(0), count, uint64(16)):
            for i in range(uint64(16 if policy.randomised else 0)):
                arm, lane = self.locate(self.doubts[done + i], first)
                second[i] = rate(policy, arm, lane, t, self.noise(policy, lane, t), CAREFUL)
                sixteen_at_a_time()
            for i in range(min(uint64(16), count - done)):
                arm, lane = self.locate(self.doubts[done + i], first)
                sure = policy.randomised and second[i] == second[i]
                scores[self.doubts[done + i]] = second[i] if sure else self.settle(policy, arm, lane, t)


class AlongArms(Vectorised, OneByOne):
    """One lane at a time, with vector registers along the arms."""

    def __init__(self, policy: Any) -> None:
        super().__init__(policy)
        self.make_room(self.n_arms)
        self.scores = np.full((1, -(-self.n_arms // WIDTH) * WIDTH), np.nan, float32)
        self.scratch = np.zeros(self.scores.size // WIDTH, uint32)

    def row(self, lane: Int) -> Int:
        return 0

    def locate(self, index: Int, first: Int) -> tuple[Int, Int]:
        return uint64(index), first

    def take_best(self, lane: Int, scores: Any, bits: Int) -> None:
        self.arms[lane] = argmax_long(scores, self.n_arms, bits, self.scratch)


class AcrossLanes(Vectorised):
    """A tile of lanes at a time, with vector registers across them, so that they are full even with two arms."""

    def __init__(self, policy: Any) -> None:
        super().__init__(policy)
        self.tile = Constant(policy.tile)
        self.make_room(self.n_arms * self.tile)
        self.scores = np.zeros((self.n_arms, self.tile), float32)
        self.flat = self.scores.ravel()
        self.bits, self.scratch = np.zeros(TILE, uint32), np.zeros(self.n_arms * WIDTH, np.uint8)

    def locate(self, index: Int, first: Int) -> tuple[Int, Int]:
        return uint64(index) // uint64(self.tile), first + uint64(index) % uint64(self.tile)

    def pick(self, policy: Any, first: Int, last: Int, t: Int) -> None:
        """At most a tile of lanes. This may overwrite the choices of later lanes, so those must be made afterwards."""
        for arm in range(uint64(self.n_arms)):
            for i in range(last - first):
                noise = self.noise(policy, first + i, t)
                score = rate(policy, arm, first + i, t, noise, QUICK)
                self.scores[arm, i] = ZERO if explores(policy, t, noise) else score
                thirty_two_at_a_time()
        if policy.randomised or self.masked[0]:
            self.resolve(policy, first, t, self.flat)
        if self.masked[0]:
            for i in range(last - first):
                self.restrict(first + i, self.scores[:, i])
        for i in range(last - first):
            self.bits[i] = word(self.noise(policy, first + i, t), _TIE)
            thirty_two_at_a_time()
        for i in range(uint64(0), last - first, uint64(WIDTH)):
            arms, met_nan = argmax_down(self.scores, i, self.bits, self.scratch)
            simd.store(self.arms, first + i, arms)
            if met_nan:
                self.broken[0] = True
