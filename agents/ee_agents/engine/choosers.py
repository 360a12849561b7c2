"""From a policy's score for one arm to the arm that each lane plays.

The choosers differ only in loop order, and all choose the same arms. `acts` counts a lane's choices, and fixes its
noise. `t` is the step that the policy's formula sees, which also counts any head start.
"""

from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, ClassVar, TypeVar, cast

import numpy as np

from ee_gym import checks
from ee_gym.arrays import Mask
from ee_gym.compiler import vector
from ee_gym.compiler.errors import at
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.hints import sixteen_at_a_time, thirty_two_at_a_time, thirty_two_in_whole_registers
from ee_gym.compiler.structs import Compilable, Constant
from ee_gym.compiler.vector import TILE, WIDTH
from ee_gym.kernels.argmax import Scores, argmax, argmax_down, argmax_long
from ee_gym.kernels.casts import float32, int32, uint32, uint64
from ee_gym.kernels.jit import kernel
from ee_gym.kernels.maths import INF, ZERO, Int, Real
from ee_gym.kernels.random import AGENT, CAREFUL, PATIENT, QUICK, Noise, below, part, stream, unit, word

if TYPE_CHECKING:
    from ee_agents.policy import Policy

F = TypeVar("F", bound=Callable[..., Real])
FEW_FEATURES = 16  # up to this many, loops over features are written out
SHORT = 16  # up to this many arms, a plain scan is faster than a vector one
_MANY = 192  # from this many arms, a tile of lanes no longer fits the cache
_TIE, _COIN, _OPENING = range(3)  # the words of a step's noise
_LOWEST = float32(np.finfo(np.float32).min)
_TWO_PASS: set[Callable[..., Real]] = set()


def two_pass(score: F) -> F:
    """Declare that a score passes on the NaN of an attempt, such as `attempt_beta`, and is to be asked again.

    Any other score, such as a user's that overrides this one, gets only noise of full effort.
    """
    _TWO_PASS.add(score)
    return score


def tile_size(n_arms: int, lanes: int, n_features: int) -> int:
    """How many lanes the innermost loop runs over, or 1 if it should run over the arms."""
    if lanes < WIDTH or n_arms >= _MANY or n_features > FEW_FEATURES:
        return 1
    if n_features and lanes > TILE:  # an arm's many rows would lie too far apart to stay in cache
        return 1
    return TILE if n_arms <= 32 and not n_features else WIDTH


@kernel
def explores(policy: "Policy", t: Int, noise: Noise) -> bool:
    """Whether this step's coin asks for a uniform choice."""
    chance = float32(policy.exploration(t))
    return (chance > ZERO) & (unit(word(noise, _COIN)) < chance)


class Chooser(Compilable):
    """Methods work on the lanes from `first` up to `last`, which are all at the same step.

    A slate is the arms of highest score, in order. It has no opening: an untried arm's score is infinite instead.
    """

    compiled_methods: ClassVar[tuple[str, ...]] = ("begin", "forget", "choose")
    purpose = AGENT  # of its random stream

    def __init__(self, policy: "Policy") -> None:
        self.policy, self.clock, self.n_arms = policy, policy._clock, policy.n_arms
        self.opening = policy._opening  # the order in which untried arms are taken
        self.feedback, self.slots = policy._feedback, Constant(policy.task.slots or 1)
        self.arms = np.zeros((self.slots, policy.lanes + WIDTH + 1), np.int32)  # the choices
        self.masked = np.zeros(1, bool)  # whether `allowed` forbids anything
        self.allowed = ~checks.zeros((policy.lanes, self.n_arms), bool)
        self.broken = np.zeros(1, bool)  # set if a score is NaN
        self._two_pass = type(policy).score in _TWO_PASS
        self.effort = Constant(QUICK if self._two_pass else PATIENT)  # of the first pass

    def allow(self, allowed: Mask | None) -> None:
        """From now on choose among these arms, or among all."""
        self.allowed[:], self.masked[0] = (True, False) if allowed is None else (allowed, True)

    def check(self) -> None:
        """Raise if a score has been NaN."""
        if self.broken[0]:
            raise self.nan_error()

    def nan_error(self) -> ValueError:
        self.broken[0] = False
        problem = f"{self.policy.name} gave an arm a score of NaN: check its formula, for untried arms too."
        return ValueError(at(cast(FunctionType, type(self.policy).score), problem))

    def noise(self, lane: Int, acts: Int) -> Noise:
        return stream(self.clock.key_low[lane], self.clock.key_high[lane], self.purpose, acts)

    def tie_bits(self, noise: Noise, slot: Int) -> Int:
        return word(part(noise, self.n_arms + slot) if slot else noise, _TIE)

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise, effort: int) -> Real:
        """An arm's score, with noise of its own. In a slate, -INF is kept for the arms that are already in it."""
        own = part(noise, arm)
        score = float32(self.policy.score(arm, lane, t, Noise(own.low, own.high, effort, True)))
        if self.slots > 1:
            return INF if self.policy.untried(arm, lane) else _LOWEST if score < _LOWEST else score
        return score

    def forget(self, arm: Int, lane: Int) -> None:
        self.policy.forget(arm, lane)
        self.feedback.forget(arm, lane)

    def begin(self, lane: Int) -> None:
        """Put a lane at the start of its episode."""
        for arm in range(uint64(self.n_arms)):
            self.forget(arm, lane)
            self.opening[arm, lane] = arm

    def choose(self, first: Int, last: Int, acts: Int, t: Int) -> None:
        opening = self.slots == 1 and acts < self.n_arms
        if opening:
            for lane in range(first, last):  # one step of a Fisher-Yates shuffle, drawn in a loop that vectorises
                self.arms[0, lane] = below(word(self.noise(lane, acts), _OPENING), uint32(self.n_arms - acts))
            for lane in range(first, last):
                other = uint64(acts) + uint32(self.arms[0, lane])
                arm = self.opening[other, lane]
                self.opening[other, lane] = self.opening[acts, lane]
                self.opening[acts, lane] = arm
        if not (opening and self.open(first, last, acts, t)):
            self.pick(first, last, acts, t)
            if opening:
                self.open(first, last, acts, t)
        for lane in range(first, last):
            for slot in range(self.slots):
                self.policy.played(uint64(uint32(self.arms[slot, lane])), lane, self.allowed[lane])

    def open(self, first: Int, last: Int, acts: Int, t: Int) -> bool:
        """Untried arms tie for best, so take the next of a random order, unscored. True if all lanes could."""
        all_opened = True
        for lane in range(first, last):
            arm = uint64(self.opening[acts, lane])
            if self.openable(arm, lane) and not explores(self.policy, t, self.noise(lane, acts)):
                self.arms[0, lane] = arm
            else:
                all_opened = False
        return all_opened

    def openable(self, arm: Int, lane: Int) -> bool:
        return self.policy.untried(arm, lane) and (not self.masked[0] or self.allowed[lane, arm])

    def pick(self, first: Int, last: Int, acts: Int, t: Int) -> None:
        raise NotImplementedError

    def restrict(self, lane: Int, scores: Scores) -> None:
        """Put every forbidden arm below every allowed one."""
        if self.masked[0]:
            for arm in range(uint64(self.n_arms)):
                score = _LOWEST if scores[arm] < _LOWEST else scores[arm]
                scores[arm] = score if self.allowed[lane, arm] else -INF

    def rescore(self, arm: Int, lane: Int, acts: Int, t: Int) -> Real:
        """Score again, with full effort, an arm whose score was NaN."""
        score = self.score(arm, lane, t, self.noise(lane, acts), PATIENT)
        if score != score:
            self.broken[0] = True
            return ZERO
        return score


class OneByOne(Chooser):
    """One lane at a time, in plain loops: for few arms and few runs, and for a GPU thread."""

    def __init__(self, policy: "Policy", order: checks.Order = "C") -> None:
        super().__init__(policy)
        self.scores = checks.zeros((policy.lanes, self.n_arms), np.float32, order)
        self.resolve = self.second_pass if self._two_pass else self._give_up

    def pick(self, first: Int, last: Int, acts: Int, t: Int) -> None:
        for lane in range(first, last):
            noise, scores = self.noise(lane, acts), self.scores[self.row(lane)]
            if explores(self.policy, t, noise):
                for arm in range(uint64(self.n_arms)):
                    scores[arm] = ZERO
            else:
                self.fill(lane, acts, t, scores)
            self.restrict(lane, scores)
            for slot in range(self.slots):
                if slot:
                    scores[uint32(self.arms[slot - 1, lane])] = -INF
                self.take_best(slot, lane, scores, self.tie_bits(noise, slot))

    def row(self, lane: Int) -> Int:
        return lane

    def fill(self, lane: Int, acts: Int, t: Int, scores: Scores) -> None:
        noise, doubt = self.noise(lane, acts), False
        for arm in range(uint64(self.n_arms)):
            scores[arm] = score = self.score(arm, lane, t, noise, self.effort)
            doubt |= score != score
        if doubt:
            self.resolve(lane, acts, t, scores)

    def second_pass(self, first: Int, acts: Int, t: Int, scores: Scores) -> None:
        for arm in range(uint64(self.n_arms)):
            if scores[arm] != scores[arm]:
                scores[arm] = self.rescore(arm, first, acts, t)

    def _give_up(self, first: Int, acts: Int, t: Int, scores: Scores) -> None:
        self.broken[0] = True
        for arm in range(uint64(self.n_arms)):
            scores[arm] = ZERO

    def take_best(self, slot: Int, lane: Int, scores: Scores, bits: Int) -> None:
        argmax(scores, self.n_arms, bits, self.arms[slot], lane)


class Vectorised(Chooser):
    """Gathers the few scores that are in doubt, so that their second attempt fills vector registers too."""

    def make_room(self, size: int) -> None:
        self.size = size  # of the flat list of scores
        self.doubts = np.zeros(size + WIDTH, np.uint32)

    def locate(self, index: Int, first: Int) -> tuple[Int, Int]:
        """The arm and the lane at an index of the flat list of scores."""
        raise NotImplementedError

    def list_nans(self, scores: Scores) -> Int:
        """Put their indices in `doubts`, and return how many."""
        count = uint64(0)
        for start in range(0, self.size, WIDTH):
            block = vector.load(scores, start)
            padding = max(start + WIDTH - self.size, 0)
            marks = uint32(~vector.equal_bits(block, block) & (0xFFFFFFFF >> padding))
            while marks:
                self.doubts[count] = start + vector.lowest_bit(marks)
                count, marks = count + uint64(1), uint32(marks & (marks - uint32(1)))
        return count

    def second_pass(self, first: Int, acts: Int, t: Int, scores: Scores) -> None:
        count = self.list_nans(scores)
        for spare in range(uint64(16)):
            self.doubts[count + spare] = self.doubts[0]
        second = vector.local_floats()
        for done in range(uint64(0), count, uint64(16)):
            for i in range(uint64(16)):
                arm, lane = self.locate(self.doubts[done + i], first)
                second[i] = self.score(arm, lane, t, self.noise(lane, acts), CAREFUL)
                sixteen_at_a_time()
            for i in range(min(uint64(16), count - done)):
                arm, lane = self.locate(self.doubts[done + i], first)
                score = second[i]
                if score != score:
                    score = self.rescore(arm, lane, acts, t)
                scores[self.doubts[done + i]] = score


class AlongArms(Vectorised, OneByOne):
    """One lane at a time, with vector registers along the arms."""

    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        self.make_room(self.n_arms)
        self.scores = np.full((1, vector.padded(self.n_arms)), np.nan, np.float32)
        self.scratch = np.zeros(self.scores.size // WIDTH, np.uint32)

    def row(self, lane: Int) -> Int:
        return 0

    def locate(self, index: Int, first: Int) -> tuple[Int, Int]:
        return uint64(index), first

    def take_best(self, slot: Int, lane: Int, scores: Scores, bits: Int) -> None:
        self.arms[slot, lane] = argmax_long(scores, self.n_arms, bits, self.scratch)


class AcrossLanes(Vectorised):
    """A tile of lanes at a time, with vector registers across them, so that they are full even with two arms."""

    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        self.tile = Constant(policy.tile)
        self.insists = Constant(policy.reads_float64 and not is_users(type(policy)))
        self.make_room(self.n_arms * self.tile)
        self.scores = vector.aligned_zeros(self.n_arms, self.tile)
        self.flat = self.scores.ravel()
        self.bits, self.scratch = np.zeros(TILE, np.uint32), np.zeros(self.n_arms * WIDTH, np.uint8)
        self.resolve = self.second_pass if self._two_pass else self._leave_nans

    def locate(self, index: Int, first: Int) -> tuple[Int, Int]:
        return uint64(index) // uint64(self.tile), first + uint64(index) % uint64(self.tile)

    def _leave_nans(self, first: Int, acts: Int, t: Int, scores: Scores) -> None:
        """`argmax_down` reports them."""

    def pick(self, first: Int, last: Int, acts: Int, t: Int) -> None:
        """At most a tile of lanes. This may overwrite the choices of later lanes, so those must be made afterwards."""
        for arm in range(uint64(self.n_arms)):
            for i in range(last - first):
                noise = self.noise(first + i, acts)
                score = self.score(arm, first + i, t, noise, self.effort)
                self.scores[arm, i] = ZERO if explores(self.policy, t, noise) else score
                thirty_two_in_whole_registers(self.insists)
        self.resolve(first, acts, t, self.flat)
        if self.masked[0]:
            for i in range(last - first):
                self.restrict(first + i, self.scores[:, i])
        for slot in range(self.slots):
            for i in range(last - first):
                self.bits[i] = self.tie_bits(self.noise(first + i, acts), slot)
                thirty_two_at_a_time()
            for i in range(uint64(0), last - first, uint64(WIDTH)):
                arms, met_nan = argmax_down(self.scores, i, self.bits, self.scratch)
                vector.store(self.arms[slot], first + i, arms)
                if met_nan:
                    self.broken[0] = True
            if slot + 1 < self.slots:
                for arm in range(uint64(self.n_arms)):
                    for i in range(uint64(0), last - first, uint64(WIDTH)):
                        chosen, scores = vector.load(self.arms[slot], first + i), vector.load(self.scores, (arm, i))
                        vector.store(self.scores, (arm, i), vector.strike_out(scores, chosen, vector.splat(int32(arm))))
