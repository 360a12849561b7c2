"""Each feature's mean and its size, from the rows seen so far."""

import numpy as np

from ee_agents.policy import Policy
from ee_gym.arrays import Floats
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import LANE, ROW, Stateful

FINEST = 1e-4  # a size is at least this share of the mean, or sums of products would have no digits left for it


class FeatureScales(Stateful):
    """A feature's size is its mean squared deviation over its mean absolute one.

    That is near the standard deviation of a measurement. For a flag it is 1/2 however rare the flag, where
    standardising would make the rarest count most.
    """

    compiled_methods = ("add", "size", "is_unseen")

    def __init__(self, policy: Policy, size: int) -> None:
        self.share_state(policy)
        self.rows = self.per_lane(name="scales.rows")
        self.mean, self.squared, self.absolute = (
            self.declare_state((size,), (LANE, ROW), np.float64, f"scales.{name}")
            for name in ("mean", "squared", "absolute")
        )

    def add(self, lane: Int, x: Floats) -> None:
        self.rows[lane] += 1
        share = 1 / self.rows[lane]
        for j in range(uint64(len(x))):
            step = x[j] - self.mean[lane, j]
            self.mean[lane, j] += step * share
            self.squared[lane, j] += step * step * (1 - share)
            self.absolute[lane, j] += abs(step) * (1 - share)

    def size(self, lane: Int, j: Int) -> Real:
        """Infinite for a feature that has not varied, which therefore gets no weight."""
        if not self.squared[lane, j] > 1e-200:
            return np.inf
        return max(self.squared[lane, j] / self.absolute[lane, j], FINEST * abs(self.mean[lane, j]))

    def is_unseen(self, lane: Int, j: Int) -> bool:
        """Whether the feature has been zero in every row."""
        return self.mean[lane, j] == 0 and self.absolute[lane, j] == 0
