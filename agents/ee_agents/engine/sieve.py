"""Thompson sampling among many arms, exactly, without drawing most of them.

Each arm gets a uniform tail chance. If that is FAR or less, its draw is its Beta's quantile there. Otherwise its draw
is a plain one, made again until it is below the quantile at FAR. So an arm that seldom passes a level can do so only
with a tail chance below its own chance of passing, which changes only when the arm does. The level is kept where a few
arms pass, and is lowered if too few turn out to. No choice depends on where it stands.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from ee_agents.engine.choosers import AlongArms, OneByOne
from ee_gym import checks
from ee_gym.compiler import vector
from ee_gym.compiler.hints import sixteen_at_a_time, thirty_two_at_a_time
from ee_gym.compiler.vector import WIDTH
from ee_gym.kernels.argmax import argmax
from ee_gym.kernels.bounds import attempt_beta_quantile, beta_tail_bound, beta_upper_quantile
from ee_gym.kernels.casts import float32, uint32, uint64
from ee_gym.kernels.maths import INF, NAN, ONE, ZERO, Int, Real
from ee_gym.kernels.random import QUICK, Noise, attempt_beta, beta, part, small_unit, word

if TYPE_CHECKING:
    from ee_agents.policy import Policy

FEWEST_ARMS = 1000  # with fewer, drawing them all is as fast
LARGEST_SHAPE = 1e10  # of a prior. Beyond it, a quantile may be wrong or NaN
FAR = float32(0.05)
TERMS = 10  # of the continued fraction, which are enough out there
A, B, TAIL, DRAW = range(4)
LOWEST, HIGHEST = -40.0, 14.0  # of a level's logit. Any higher, and draws below it would round to those above


class Sieve(AlongArms):
    pick_plainly = OneByOne.pick

    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        shape = (policy.lanes, self.scores.size)
        # Each arm's shapes when it was last looked at, and the highest tail chance with which it could then pass.
        self.a, self.b, self.passing = (checks.zeros(shape, np.float32) for _ in range(3))
        self.level = np.zeros((policy.lanes, 2), np.float32)  # it and 1 less it, or zeros if all arms are to pass
        self.usual = np.zeros(policy.lanes, np.int64)  # how many arms were to be drawn in a step when it was set
        self.waste = np.zeros(policy.lanes, np.int64)  # the needless draws since it was set
        self.drawn = np.ones((4, self.n_arms + WIDTH), np.float32)  # for each arm in `doubts`

    def pick(self, first: Int, last: Int, acts: Int, t: Int) -> None:
        for lane in range(first, last):
            options = self.n_arms
            if self.masked[0]:
                for arm in range(uint64(self.n_arms)):
                    options -= not self.allowed[lane, arm]
            if 2 * options < self.n_arms:  # masks so small may each need another level
                self.pick_plainly(lane, lane + uint64(1), acts, t)
            else:
                self._take_best(lane, self.noise(lane, acts), t)

    def _take_best(self, lane: Int, noise: Noise, t: Int) -> None:
        count, draws = self._draw_those_that_matter(lane, noise, t), self.drawn[DRAW]
        for slot in range(self.slots):
            argmax(draws, count, self.tie_bits(noise, slot), self.arms[slot], lane)
            best = uint32(self.arms[slot, lane])
            self.arms[slot, lane], draws[best] = self.doubts[best], -INF

    def _draw_those_that_matter(self, lane: Int, noise: Noise, t: Int) -> Int:
        """Returns how many. `doubts` has their arms, and `drawn` their draws."""
        wanted, is_new = 4 + 2 * self.slots, False
        while True:
            count = self._sift(lane, noise, t)
            self.waste[lane] += max(count - 2 * self.usual[lane], 0)
            if is_new or (self.waste[lane] < self.n_arms and count < self.n_arms // 8 + 2 * self.usual[lane]):
                count, above = self._draw(lane, noise, t, count), 0
                for i in range(count):
                    above += self.drawn[DRAW, i] >= self.level[lane, 0]
                if above >= self.slots:
                    return count
                wanted *= 4 if is_new else 1
            self._set_level(lane, t, wanted)
            is_new = True

    def _tail(self, noise: Noise, arm: Int) -> Real:
        return small_unit(word(part(noise, arm), 0))

    def _sift(self, lane: Int, noise: Noise, t: Int) -> Int:
        """List in `doubts` the arms that may pass the level, or that have changed."""
        marks = self.scores[0]
        for arm in range(uint64(self.n_arms)):
            a, b = self.policy.draw_parameters(arm, lane, t)
            changed = (a != self.a[lane, arm]) | (b != self.b[lane, arm])
            marks[arm] = NAN if changed | (self._tail(noise, arm) <= self.passing[lane, arm]) else ZERO
            thirty_two_at_a_time()
        return int(self.list_nans(marks))

    def _draw(self, lane: Int, noise: Noise, t: Int, listed: Int) -> Int:
        """Draw those that are allowed and may still pass. Returns how many."""
        drawn, count, attempts = self.drawn, uint64(0), vector.local_floats()
        for i in range(uint64(listed)):
            arm = uint64(self.doubts[i])
            a, b = self.policy.draw_parameters(arm, lane, t)
            if a != self.a[lane, arm] or b != self.b[lane, arm]:
                self._look_at(arm, lane, t)
            self.doubts[count], drawn[A, count], drawn[B, count] = arm, a, b
            count += uint64(self.allowed[lane, arm])
        for i in range((count + uint64(15)) // uint64(16) * uint64(16)):
            own = self._plain_noise(noise, i, 0)
            drawn[TAIL, i] = self._tail(noise, self.doubts[i])
            drawn[DRAW, i] = attempt_beta(Noise(own.low, own.high, QUICK, True), drawn[A, i], drawn[B, i])
            sixteen_at_a_time()
        count = self._drop_those_below(lane, noise, count)
        for done in range(uint64(0), count, uint64(16)):
            for i in range(done, done + uint64(16)):
                attempts[i - done] = attempt_beta_quantile(drawn[A, i], drawn[B, i], min(drawn[TAIL, i], FAR), TERMS)
                sixteen_at_a_time()
            for i in range(done, min(done + uint64(16), count)):
                drawn[DRAW, i] = self._finish(i, attempts[i - done], noise)
        return int(count)

    def _plain_noise(self, noise: Noise, i: Int, attempt: Int) -> Noise:
        return part(part(noise, self.doubts[i]), attempt)

    def _drop_those_below(self, lane: Int, noise: Noise, listed: Int) -> Int:
        """A plain draw below the level stands, or else the quantile at FAR is below the level too."""
        drawn, count = self.drawn, uint64(0)
        for i in range(listed):
            a, b, tail, plain = drawn[A, i], drawn[B, i], drawn[TAIL, i], drawn[DRAW, i]
            if (plain != plain) & (tail > FAR):
                plain = beta(self._plain_noise(noise, i, 0), a, b)
            self.doubts[count] = self.doubts[i]
            drawn[A, count], drawn[B, count], drawn[TAIL, count], drawn[DRAW, count] = a, b, tail, plain
            count += uint64((tail <= FAR) | (plain >= self.level[lane, 0]))
        return count

    def _finish(self, i: Int, quantile: Real, noise: Noise) -> Real:
        """The draw, given an attempt at its quantile."""
        a, b, tail, plain = self.drawn[A, i], self.drawn[B, i], self.drawn[TAIL, i], self.drawn[DRAW, i]
        if quantile != quantile:
            quantile = float32(beta_upper_quantile(a, b, min(tail, FAR)))
        if tail <= FAR:
            return quantile
        for attempt in range(1, 64):  # a shape near zero may put every draw just above a quantile that rounds to 0
            if plain <= quantile:
                return plain
            plain = beta(self._plain_noise(noise, i, attempt), a, b)
        return quantile

    def _look_at(self, arm: Int, lane: Int, t: Int) -> Real:
        """Returns at least its chance of passing the level."""
        self.a[lane, arm], self.b[lane, arm] = a, b = self.policy.draw_parameters(arm, lane, t)
        bound = beta_tail_bound(a, b, self.level[lane, 0], self.level[lane, 1])
        bound = bound if self.level[lane, 0] else ONE
        self.passing[lane, arm] = bound if bound < FAR else ONE
        return bound

    def _set_level(self, lane: Int, t: Int, wanted: Int) -> None:
        """Bisect its logit, until about `wanted` of the allowed arms pass."""
        low, high, self.waste[lane] = LOWEST, HIGHEST, 0
        while True:
            is_last = high - low < 1e-5 or 2 * wanted > self.n_arms
            logit = low if is_last else (low + high) / 2
            self.level[lane, 0] = 1 / (1 + math.exp(-logit)) if logit > LOWEST else 0.0
            self.level[lane, 1] = 1 / (1 + math.exp(logit))
            passing = self._count_passing(lane, t)
            if is_last or wanted <= passing <= 1.5 * wanted:
                break
            low, high = (logit, high) if passing > wanted else (low, logit)
        self.usual[lane] = min(self._total(self.passing[lane]), self.n_arms / 4)  # so that it is never set for good

    def _count_passing(self, lane: Int, t: Int) -> Real:
        chances = self.scores[0]
        for arm in range(uint64(self.n_arms)):
            chances[arm] = self._look_at(arm, lane, t) * float32(self.allowed[lane, arm])
            thirty_two_at_a_time()
        return self._total(chances)

    def _total(self, chances: np.ndarray) -> Real:
        total = vector.splat(ZERO)
        for start in range(0, self.n_arms, WIDTH):  # the padding may be NaN
            total = total + vector.larger(vector.splat(ZERO), vector.load(chances, start))
        return vector.total(total)
