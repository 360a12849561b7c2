"""How often each arm would have the best score, for `probabilities`."""

from typing import Any

import numpy as np
from numpy import uint64

from ee_agents.engine.choosers import OneByOne
from ee_gym.kernels.maths import INF, Int
from ee_gym.kernels.random import PROBE, Noise, stream
from ee_gym.kernels.structs import Struct


class Prober(OneByOne):
    """Scores the arms on a random stream that `act` does not use."""

    def __init__(self, policy: Any) -> None:
        super().__init__(policy)
        self.sample = np.zeros(1, np.int64)

    def struct(self) -> Struct:
        return Struct(self, ("count_wins", "share_opening"))

    def noise(self, policy: Any, lane: Int, t: Int) -> Noise:
        return stream(policy.key_low[lane], policy.key_high[lane], PROBE, self.sample[0])

    def share_opening(self, policy: Any, lane: Int, shares: Any) -> None:
        """Each arm's chance of being taken unscored by `open`."""
        for place in range(policy.t[lane], self.n_arms):
            arm = uint64(policy.opening[place, lane])
            shares[arm] = self.openable(policy, arm, lane) / (self.n_arms - policy.t[lane])

    def count_wins(self, policy: Any, lane: Int, samples: int, wins: Any) -> None:
        """Tied arms share a win."""
        t, scores, arms = policy.t[lane], self.scores[lane], uint64(self.n_arms)
        for sample in range(samples):
            self.sample[0] = t * samples + sample
            self.fill(policy, lane, t, self.noise(policy, lane, t), scores)
            self.restrict(lane, scores)
            best, ties = -INF, 0
            for arm in range(arms):
                best = max(best, scores[arm])
            for arm in range(arms):
                ties += scores[arm] == best
            for arm in range(arms):
                wins[arm] += (scores[arm] == best) / ties
