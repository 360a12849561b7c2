"""Each arm's chance of being chosen for each slot, for `probabilities`."""

from typing import TYPE_CHECKING

import numpy as np

from ee_agents.engine.choosers import OneByOne
from ee_agents.engine.ranks import integral_for
from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask
from ee_gym.compiler.argument_types import FLAG_TABLE, INTS, REAL_CUBE, REAL_TABLE, REALS
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.jit import over_struct
from ee_gym.compiler.structs import Pinned, local
from ee_gym.kernels.casts import float32, uint64
from ee_gym.kernels.maths import INF, NAN, Int, Real
from ee_gym.kernels.random import PROBE

if TYPE_CHECKING:
    from ee_agents.policy import Policy

FEWEST_SAMPLES = 10_000  # of a randomised score that declares no distribution
SAMPLES_AN_ARM, MOST_DRAWS = 50, 4 * 10**8


class Prober(OneByOne):
    """Scores the arms on a random stream that `act` does not use.

    A step explores, or else opens an untried arm, or else ranks the arms by score.
    """

    compiled_methods = ("share_unscored", "rank")
    purpose = PROBE

    def __init__(self, policy: "Policy") -> None:
        super().__init__(policy)
        self.single, family = policy.task.copies is None, policy.draws_from()
        self.rank = self._describe_draws if family else self._sample_scores if policy.randomised else self._rank_scores
        self.samples = max(FEWEST_SAMPLES, min(SAMPLES_AN_ARM * self.n_arms, MOST_DRAWS // self.n_arms))
        self.wins = checks.zeros((self.slots, self.n_arms))
        self._integral = integral_for(family, self.n_arms, self.slots) if family else None
        self._scratch = policy._declared.variables if is_users(type(policy)) else []  # a user's score may write
        self._probe = Pinned(self).bind(_probe, REAL_TABLE, FLAG_TABLE, REAL_CUBE, REALS, INTS, REAL_CUBE)

    def probabilities(self, features: Floats, allowed: Mask) -> Floats:
        """Shaped (rows, slots, arms). A batch has a row for each lane. `allowed` has one for each, or one for all."""
        rows = len(features)
        chances = checks.zeros((rows, self.slots, self.n_arms))
        parameters = np.empty((rows, self.n_arms if self._integral else 0, 2))
        weights, taken = np.empty(rows), np.empty(rows, np.int64)
        before = [variable.values.copy() for variable in self._scratch]
        self._probe(features, allowed, parameters, weights, taken, chances)
        for variable, values in zip(self._scratch, before, strict=True):
            variable.values[...] = values
        self.check()
        if self._integral:
            self._integral(parameters, weights, taken, chances)
        return chances

    def share_unscored(self, lane: Int, t: Int, options: Int, chances: Floats) -> Real:
        """Give the arms their chances by exploration and by `open`. Returns the chance that the scores decide."""
        exploring = self.policy.exploration(t)
        exploring = min(exploring, 1.0) if exploring > 0 else 0.0
        if exploring:
            for slot in range(min(self.slots, options)):
                for arm in range(uint64(self.n_arms)):
                    chances[slot, arm] = exploring / options * self.allowed[lane, arm]
        acts, opened = self.clock.acts[lane], 0
        if self.slots > 1 or acts >= self.n_arms:
            return 1 - exploring
        for place in range(acts, self.n_arms):
            arm = uint64(self.opening[place, lane])
            if self.openable(arm, lane):
                chances[0, arm] += (1 - exploring) / (self.n_arms - acts)
                opened += 1
        return (1 - exploring) * (1 - opened / (self.n_arms - acts))

    # Three forms of `rank`. Each adds to `chances` what it can, times `weight`, and returns the slots that are settled.

    def _rank_scores(self, lane: Int, t: Int, options: Int, weight: Real, draws: Floats, chances: Floats) -> Int:
        self._share_slots(lane, self.clock.acts[lane], t, options, weight, chances)
        return self.slots

    def _sample_scores(self, lane: Int, t: Int, options: Int, weight: Real, draws: Floats, chances: Floats) -> Int:
        """An arm that never won counts as having won half a time, as samples cannot show that it has less."""
        wins, least = self.wins, min(self.samples / options, 1.0) / 2
        wins[:] = 0
        for sample in range(self.samples):
            self._share_slots(lane, self.clock.acts[lane] * self.samples + sample, t, options, 1.0, wins)
        for slot in range(min(self.slots, options)):
            total = 0.0
            for arm in range(uint64(self.n_arms)):
                wins[slot, arm] = (wins[slot, arm] or least) * self.allowed[lane, arm]
                total += wins[slot, arm]
            for arm in range(uint64(self.n_arms)):
                chances[slot, arm] += weight * wins[slot, arm] / total
        return self.slots

    def _describe_draws(self, lane: Int, t: Int, options: Int, weight: Real, draws: Floats, chances: Floats) -> Int:
        """Infinite scores share the first slots. The rest are left in `draws`, for the integral."""
        infinite = 0
        for arm in range(uint64(self.n_arms)):
            p = q = NAN
            if self.allowed[lane, arm]:
                first, second = self.policy.draw_parameters(arm, lane, t)
                p, q = INF if self.slots > 1 and self.policy.untried(arm, lane) else float32(first), float32(second)
                self.broken[0] |= not (p > -INF and q < INF)
            draws[arm, 0], draws[arm, 1] = p, q
            infinite += p == INF
        if infinite:
            for arm in range(uint64(self.n_arms)):
                if draws[arm, 0] == INF:
                    draws[arm, 0] = NAN
                    for slot in range(min(self.slots, infinite)):
                        chances[slot, arm] += weight / infinite
        return infinite

    def _share_slots(self, lane: Int, acts: Int, t: Int, options: Int, weight: Real, chances: Floats) -> None:
        """For one set of scores. Tied arms share their slots."""
        scores, arms, taken = self.scores[lane], uint64(self.n_arms), 0
        self.fill(lane, acts, t, scores)
        self.restrict(lane, scores)
        while taken < min(self.slots, options):
            best, ties = -INF, 0
            for arm in range(arms):
                if scores[arm] >= best:
                    best, ties = scores[arm], ties + 1 if scores[arm] == best else 1
            for slot in range(taken, min(taken + ties, self.slots)):
                for arm in range(arms):
                    chances[slot, arm] += weight / ties if scores[arm] == best else 0.0
            if self.slots > 1:
                for arm in range(arms):
                    scores[arm] = -INF if scores[arm] == best else scores[arm]
            taken += ties


@over_struct
def _probe(
    pointer: Prober, features: Floats, allowed: Mask, draws: Floats, weights: Floats, taken: Ints, chances: Floats
) -> None:
    prober = local(pointer)
    prober.masked[0] = True
    for row in range(len(chances)):
        lane, own, options = uint64(0 if prober.single else row), allowed[min(row, len(allowed) - 1)], 0
        for arm in range(uint64(prober.n_arms)):
            prober.allowed[lane, arm] = own[arm]
            options += own[arm]
        t = prober.clock.acts[lane] + prober.clock.head_start[lane]
        prober.policy.see(lane, features[row])
        weights[row] = weight = prober.share_unscored(lane, t, options, chances[row])
        taken[row] = prober.rank(lane, t, options, weight, draws[row], chances[row])
