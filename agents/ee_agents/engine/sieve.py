"""Thompson sampling among many arms, exactly, without drawing most of them.

An arm's draw is its Beta's quantile at a uniform tail chance. So it can pass a level only if that chance is below the
arm's own chance of passing, which changes only when the arm does. The level is kept where a dozen or so arms pass, and
only those are drawn. If too few of them turn out to be above it, it is lowered. No choice depends on where it stands.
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
from ee_gym.kernels.random import Noise, beta, fresh, part, small_unit, word

if TYPE_CHECKING:
    from ee_agents.policy import Policy

FEWEST_ARMS = 512  # with fewer, drawing them all is as fast
FAR = float32(0.01)  # a draw whose tail chance is above this is found by rejection, which is cheaper there
WIDEST = 40.0  # of a level's logit


class Sieve(AlongArms):
    pick_plainly = OneByOne.pick

    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        shape = (policy.lanes, self.scores.size)
        # Each arm's shapes when it was last looked at, and at least its chance of then passing the level.
        self.a, self.b, self.passing = (checks.zeros(shape, np.float32) for _ in range(3))
        self.level = np.zeros((policy.lanes, 2), np.float32)  # it and 1 less it, or zeros if all arms are to pass
        self.waste = np.zeros(policy.lanes, np.int64)  # the needless draws since it was set
        self.drawn = np.zeros((4, self.n_arms + WIDTH), np.float32)  # of those that pass: a, b, tail chance and draw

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
        count, draws = self._draw_those_that_matter(lane, noise, t), self.drawn[3]
        for slot in range(self.slots):
            argmax(draws, count, self.tie_bits(noise, slot), self.arms[slot], lane)
            best = uint32(self.arms[slot, lane])
            self.arms[slot, lane], draws[best] = self.doubts[best], -INF

    def _draw_those_that_matter(self, lane: Int, noise: Noise, t: Int) -> Int:
        """Returns how many. `doubts` has their arms, and `drawn` their draws."""
        wanted, is_new = 9 + 3 * self.slots, False
        while True:
            count = self._sift(lane, noise, t)
            self.waste[lane] += max(count - 2 * wanted, 0)
            if is_new or (self.waste[lane] < self.n_arms and 8 * count < self.n_arms + 16 * wanted):
                count, above = self._draw(lane, noise, t, count), 0
                for i in range(count):
                    above += self.drawn[3, i] >= self.level[lane, 0]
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
        """Keep those that are allowed and may pass, and draw them. Returns how many."""
        drawn, count = self.drawn, uint64(0)
        for i in range(listed):
            arm = uint64(self.doubts[i])
            a, b = self.policy.draw_parameters(arm, lane, t)
            if a != self.a[lane, arm] or b != self.b[lane, arm]:
                self._look_at(arm, lane, t)
            self.doubts[count], drawn[0, count], drawn[1, count], drawn[2, count] = arm, a, b, self._tail(noise, arm)
            count += uint64(self.allowed[lane, arm] & (drawn[2, count] <= self.passing[lane, arm]))
        quantiles = vector.local_floats()
        for done in range(uint64(0), count, uint64(16)):
            for i in range(uint64(16)):
                quantiles[i] = attempt_beta_quantile(
                    drawn[0, done + i], drawn[1, done + i], min(drawn[2, done + i], FAR)
                )
                sixteen_at_a_time()
            for i in range(min(uint64(16), count - done)):
                drawn[3, done + i] = self._finish(done + i, quantiles[i], noise)
        return int(count)

    def _finish(self, i: Int, quantile: Real, noise: Noise) -> Real:
        """The draw, given an attempt at the quantile of its tail chance, or of FAR if that is less."""
        a, b, tail = self.drawn[0, i], self.drawn[1, i], self.drawn[2, i]
        if quantile != quantile:
            quantile = float32(beta_upper_quantile(a, b, min(tail, FAR)))
        if tail <= FAR:
            return quantile
        for attempt in range(64):  # a shape near zero may put nearly every draw at a quantile that rounds to 0
            draw = beta(part(fresh(part(noise, self.doubts[i])), attempt), a, b)
            if draw <= quantile:
                return draw
        return quantile

    def _look_at(self, arm: Int, lane: Int, t: Int) -> None:
        self.a[lane, arm], self.b[lane, arm] = a, b = self.policy.draw_parameters(arm, lane, t)
        bound = beta_tail_bound(a, b, self.level[lane, 0], self.level[lane, 1])
        self.passing[lane, arm] = bound if self.level[lane, 0] else ONE

    def _set_level(self, lane: Int, t: Int, wanted: Int) -> None:
        """Bisect its logit, until about `wanted` of the allowed arms pass."""
        low, high, self.waste[lane] = -WIDEST, WIDEST, 0
        while True:
            is_last = high - low < 1e-5 or 2 * wanted > self.n_arms
            logit = low if is_last else (low + high) / 2
            self.level[lane, 0] = 1 / (1 + math.exp(-logit)) if logit > -WIDEST else 0.0
            self.level[lane, 1] = 1 / (1 + math.exp(logit))
            passing = self._count_passing(lane, t)
            if is_last or wanted <= passing <= 1.5 * wanted:
                return
            low, high = (logit, high) if passing > wanted else (low, logit)

    def _count_passing(self, lane: Int, t: Int) -> Real:
        chances, total = self.scores[0], vector.splat(ZERO)
        for arm in range(uint64(self.n_arms)):
            self._look_at(arm, lane, t)
            chances[arm] = self.passing[lane, arm] if self.allowed[lane, arm] else ZERO
            thirty_two_at_a_time()
        for start in range(0, self.n_arms, WIDTH):  # the padding is NaN
            total = total + vector.larger(vector.splat(ZERO), vector.load(chances, start))
        return vector.total(total)
