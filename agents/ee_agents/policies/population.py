"""The items that a prior is learnt from: those in play, and the latest to retire."""

import math

import numpy as np

from ee_agents.policy import Policy
from ee_gym.arrays import Floats
from ee_gym.kernels.maths import Int, Real
from ee_gym.state import LANE, ROW, Stateful

RETIRED = 128  # so many retired items are remembered, and one more for each arm


class Population(Stateful):
    """Each item is its pulls and its average reward. For a fit, `begin`, `include` each arm, and read `items`."""

    compiled_methods = ("retire", "begin", "include", "items", "sharpness")

    def __init__(self, policy: Policy) -> None:
        self.share_state(policy)
        self.memory = RETIRED + self.n_arms
        # The retired items come first, as a ring once they fill it. `remembered` hides what else is there.
        shape = (self.memory + self.n_arms,)
        self.pulls = self.declare_state(shape, (LANE, ROW), np.float64, "population.pulls", restarts=False)
        self.averages = self.declare_state(shape, (LANE, ROW), np.float64, "population.averages", restarts=False)
        self.remembered = self.per_lane(np.int64, name="population.remembered")
        self.oldest = self.per_lane(np.int64, name="population.oldest")
        self.retired = self.per_lane(np.int64, name="population.retired")  # tried or not
        self.size = self.per_lane(np.int64, name="population.size")

    def retire(self, lane: Int, pulls: Real, average: Real) -> None:
        self.retired[lane] += 1
        if pulls > 0:
            place = self.remembered[lane]
            if place < self.memory:
                self.remembered[lane] += 1
            else:
                place = self.oldest[lane]
                self.oldest[lane] = (place + 1) % self.memory
            self.pulls[lane, place], self.averages[lane, place] = pulls, average

    def begin(self, lane: Int) -> None:
        self.size[lane] = self.remembered[lane]

    def include(self, lane: Int, pulls: Real, average: Real) -> None:
        if pulls > 0:
            place = self.size[lane]
            self.pulls[lane, place], self.averages[lane, place] = pulls, average
            self.size[lane] += 1

    def items(self, lane: Int) -> tuple[Floats, Floats]:
        return self.pulls[lane, : self.size[lane]], self.averages[lane, : self.size[lane]]

    def sharpness(self, lane: Int, rewards: Real, prior_pulls: Real) -> Real:
        """What to divide a draw's variance by: 3 at first, and 1 once items last long enough to outweigh their prior.

        Thompson sampling explores as if each item stayed for ever. Much of that cannot pay while the `rewards` so far,
        shared among all the items so far, are few beside what the prior is worth in pulls.
        """
        pulls_per_item = rewards / (self.retired[lane] + self.n_arms)
        return 1 + 2 * math.sqrt(prior_pulls / (prior_pulls + pulls_per_item))
