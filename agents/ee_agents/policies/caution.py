"""More uncertainty than a regression admits, where some rewards are far noisier than the rest."""

import math

from ee_agents.policy import Policy
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import Stateful

NORMAL_RANGE = 8.0  # Normal noise accounts for a range of about this many standard deviations


class Caution(Stateful):
    """A regression takes every reward to be as noisy as the usual one, so a few unlucky ones can end its exploration.

    Two terms guard against that, as far as the rewards' range is too wide for their noise. Both go by the leverage
    of a prediction, which is about 1 / (1 + the rewards that it rests on). One is the most variance that rewards of
    that mean could have within the range. The other is a share of the range, as in an empirical Bernstein bound.
    """

    compiled_methods = ("note", "adjust", "clear", "widen")

    def __init__(self, policy: Policy) -> None:
        self.share_state(policy)
        self.low, self.high = self.per_lane(name="caution.low"), self.per_lane(name="caution.high")
        self.excess = self.per_arm(name="caution.excess")  # the share of the range that its noise does not explain
        self.margin = self.per_arm(name="caution.margin")  # at a leverage of 1

    def note(self, lane: Int, reward: Real) -> None:
        """Rewards are measured from the first."""
        self.low[lane], self.high[lane] = min(self.low[lane], reward), max(self.high[lane], reward)

    def adjust(self, arm: Int, lane: Int, noise: Real, rewards_per_weight: Real) -> None:
        """The margin grows with the log of the rewards so far, so that every choice is tested again some day."""
        span = self.high[lane] - self.low[lane]
        self.excess[arm, lane] = excess = max(1 - NORMAL_RANGE * math.sqrt(noise) / span, 0.0)
        self.margin[arm, lane] = 3 * math.log1p(rewards_per_weight / 8) * excess * span

    def clear(self, arm: Int, lane: Int) -> None:
        self.excess[arm, lane] = self.margin[arm, lane] = 0

    def widen(self, arm: Int, lane: Int, mean: Real, variance: Real, noise: Real) -> Real:
        """The variance to use for a prediction with this posterior mean and variance."""
        leverage = variance / (variance + noise) if variance else 0.0
        noisiest = self.excess[arm, lane] * (mean - self.low[lane]) * (self.high[lane] - mean)
        return max(variance, leverage * noisiest) + (self.margin[arm, lane] * leverage**2) ** 2
