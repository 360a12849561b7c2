"""The prior that all the arms' weights share, fitted by marginal likelihood."""

import math

import numpy as np

from ee_agents.policies.empirical_bayes import bounded
from ee_agents.policies.feature_scales import FeatureScales
from ee_agents.policies.regressions import Regressions
from ee_agents.policy import Policy
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import LANE, ROW, Stateful

WIDENING = 2.0  # features are presumed to matter, by as much evidence as this many well-measured weights would give
ALIKE = 4.0  # and to matter alike, by as much as this many for each feature
TOWARD_ZERO = 1.0  # the arms' mean weight is pulled to zero as if by so many arms
WIDEST = 100.0  # the most that features may make a reward vary under the prior, over the rewards' own variance
STEADY = 0.25  # an arm is less evidence against the features if its rewards vary by under this share of its noise


class WeightPrior(Stateful):
    """A weight's variance is `spread` * its feature's `relevance` / its feature's size^2. Its mean is the arms' own.

    For one step of the fit, `begin`, `include` each tried arm, and `step`.
    """

    compiled_methods = ("see_row", "begin", "include", "step")

    def __init__(self, policy: Policy, size: int) -> None:
        self.share_state(policy)
        self.scales = FeatureScales(policy, size)
        self.spread = self.per_lane(name="weights.spread")
        self.relevance = self.declare_state((size,), (LANE, ROW), np.float64, "weights.relevance")
        self.relevance[:] = 1

        def scratch(*shape: int) -> np.ndarray:
            return self.declare_state(shape, (LANE, *[ROW] * len(shape)), restarts=False, saved=False)

        # Sums over the arms: each weight's difference from its mean, and the square of that over its variance.
        self.difference, self.found = scratch(size), scratch(size)
        self.trust, self.trust_squared = scratch(size), scratch(size)
        self.expected = scratch(size)  # what `found` would be if the prior were right
        self.information, self.shift = scratch(), scratch(size)

    def see_row(self, fits: Regressions, lane: Int) -> None:
        """Take in the features of a reward. One that was never set before is taken for a flag until the next step."""
        for j in fits.places[lane, 1 : fits.filled[lane]]:
            if self.scales.is_unseen(lane, j):
                fits.admit(lane, j, self.spread[lane] / max((fits.x[lane, j] / 2) ** 2, 1e-200))
        self.scales.add(lane, fits.x[lane])

    def begin(self, fits: Regressions, lane: Int) -> None:
        self.information[lane] = 0
        for j in range(fits.size):
            self.difference[lane, j] = self.found[lane, j] = self.expected[lane, j] = 0
            self.trust[lane, j] = self.trust_squared[lane, j] = 0

    def include(self, fits: Regressions, arm: Int, lane: Int) -> Real:
        """Add an arm to the sums. Returns the degrees of freedom that its weights use.

        An arm that always pays the same, such as doing nothing, has no say on whether features matter to the others.
        """
        variance = fits.scatter(arm, lane) / max(fits.pulls(arm, lane) - 1, 1.0)
        say, used = min(variance / (STEADY * fits.noise[arm, lane]), 1.0), 0.0
        for j in range(1, fits.size):
            if fits.prior[lane, j]:
                trust = fits.trust(arm, lane, j)
                self.shift[lane, j] = difference = fits.weights[lane, arm, j] - fits.usual[lane, j]
                self.difference[lane, j] += difference
                self.found[lane, j] += difference**2 / fits.prior[lane, j]
                self.expected[lane, j] += say * trust
                self.trust[lane, j] += trust
                self.trust_squared[lane, j] += say * trust**2
                used += trust
        self.information[lane] += fits.information(arm, lane, self.shift[lane])
        return used

    def step(self, fits: Regressions, lane: Int, total: Real) -> None:
        """Move the prior in `fits` toward the likeliest. `total` is the rewards' variance."""
        self._step_means(fits, lane)
        self._step_variances(fits, lane, total)

    def _step_means(self, fits: Regressions, lane: Int) -> None:
        """Find each feature's best shift alone, then go as far along them all as is best."""
        slope = curvature = 0.0
        for j in range(1, fits.size):
            self.shift[lane, j] = 0
            if fits.prior[lane, j]:
                pull = self.difference[lane, j] - TOWARD_ZERO * fits.usual[lane, j]
                self.shift[lane, j] = shift = pull / (self.trust[lane, j] + TOWARD_ZERO)
                slope += pull * shift / fits.prior[lane, j]
                curvature += TOWARD_ZERO * shift**2 / fits.prior[lane, j]
        if curvature > 0:
            for arm in range(uint64(self.n_arms)):
                if fits.pulls(arm, lane):
                    curvature += fits.information(arm, lane, self.shift[lane])
            for j in range(1, fits.size):
                fits.usual[lane, j] += self.shift[lane, j] * (slope / curvature)

    def _step_variances(self, fits: Regressions, lane: Int, total: Real) -> None:
        """A Newton step for the log of `spread`, and a fixed-point step for each `relevance`."""
        scales, slope, reach = self.scales, WIDENING, 0.0  # a reward's prior variance is about spread * reach
        for j in range(1, fits.size):
            self.expected[lane, j] -= self.trust_squared[lane, j] / (self.trust[lane, j] + TOWARD_ZERO)  # the mean's
            slope += self.found[lane, j] - self.expected[lane, j]
            reach += scales.squared[lane, j] / scales.rows[lane] / scales.size(lane, j) ** 2
        if reach:
            stepped = self.spread[lane] * math.exp(bounded(slope / (self.information[lane] + WIDENING)))
            self.spread[lane] = min(stepped, WIDEST * total / reach) if stepped else total / reach
        fits.centre[lane, 0] = 1
        for j in range(1, fits.size):
            relevance = (self.found[lane, j] * self.relevance[lane, j] + ALIKE) / (self.expected[lane, j] + ALIKE)
            self.relevance[lane, j], fits.centre[lane, j] = relevance, scales.mean[lane, j]
            fits.prior[lane, j] = self.spread[lane] * relevance / scales.size(lane, j) ** 2
