"""A closed-form approximation to the finite-horizon Gittins index."""

from typing import Any

from numpy import float32

from ee_agents.policies.posterior import Posterior
from ee_gym import checks
from ee_gym.kernels.bounds import kl_upper_bound
from ee_gym.kernels.maths import TWO, Int, Real, log1p, sqrt
from ee_gym.kernels.random import Noise


class Gittins(Posterior, name="gittins"):
    """An approximate finite-horizon Gittins index, which explores only while enough pulls are left to profit.

    It is the highest q with n kl(posterior mean, q) <= ln(1 + pulls left / (c n)), where n counts the arm's pulls and
    its prior's: on the last pull, the mean itself. The form is that of Lai (1987). The pulls left are shared with the
    other arms, so `c` defaults to a value that grows with their number.
    """

    randomised = False

    def __init__(
        self, env: Any, seed: Any = None, *, horizon: int | None = None, c: float | None = None, **prior: Any
    ) -> None:
        super().__init__(env, seed, **prior)
        self.horizon = self.require_horizon(horizon)
        self.c = float32(4 * self.n_arms if c is None else checks.positive("c", c))
        self.index = self._normal_index if self.gaussian else self._beta_index

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        return self.index(self.a[arm, lane], self.b[arm, lane], float32(max(self.horizon - t - 1, 0)) / self.c)

    def _beta_index(self, a: Real, b: Real, left: Real) -> Real:
        n = a + b
        return kl_upper_bound(a / n, log1p(left / n) / n)

    def _normal_index(self, mean: Real, sd: Real, left: Real) -> Real:
        n = float32(self.variance) / (sd * sd)
        return mean + sd * sqrt(TWO * log1p(left / n))
