"""KL-UCB (Garivier and Cappé 2011)."""

from ee_agents.parameters import Parameter, as_float32
from ee_agents.policies.averaging import Averaging
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.bounds import kl_upper_bound
from ee_gym.kernels.maths import INF, ONE, Int, Real, log
from ee_gym.kernels.random import Noise


class KLUCB(Averaging, name="kl-ucb"):
    """The highest q with pulls * kl(mean, q) <= c ln(t + 1) + loglog ln ln(t + 1), for rewards within [0, 1]."""

    randomised = False
    c = Parameter(as_float32(checks.non_negative))
    loglog = Parameter(as_float32(checks.non_negative))

    def __init__(self, env: TaskLike, seed: checks.Seed = None, *, c: float = 1.0, loglog: float = 0.0) -> None:
        super().__init__(env, seed)
        self.require_unit_rewards()
        self.c, self.loglog = c, loglog

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        mean, width = self.mean[arm, lane], self.width[arm, lane]
        budget = self.c * log(t + 1) + self.loglog * log(max(log(t + 1), ONE))
        bound = kl_upper_bound(mean, budget * width * width)
        return INF if mean == INF else bound
