"""A closed-form approximation to the finite-horizon Gittins index."""

from typing import Any

from numpy import float32

from ee_agents.policies.posterior import Posterior
from ee_gym import checks
from ee_gym.kernels.maths import ONE, TWO, ZERO, Int, Real, log1p, sqrt
from ee_gym.kernels.random import Noise


class Gittins(Posterior, name="gittins"):
    """An approximate finite-horizon Gittins index, which explores only while enough pulls are left to profit.

    The index is the posterior mean + sd (z + skewness z^2 / 6), with z = sqrt(2 ln(1 + pulls left / (c n))), where n
    counts the arm's pulls and its prior's. The exact index of a Normal arm also depends only on pulls left / n. The
    pulls left are shared with the other arms, so `c` defaults to a multiple of their number.
    """

    randomised = False

    def __init__(
        self, env: Any, seed: Any = None, *, horizon: int | None = None, c: float | None = None, **prior: Any
    ) -> None:
        super().__init__(env, seed, **prior)
        self.horizon = self.require_horizon(horizon)
        self.c = float32(4 * self.n_arms if c is None else checks.positive("c", c))
        self.moments = self._normal_moments if self.gaussian else self._beta_moments

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        mean, sd, lean, n = self.moments(self.a[arm, lane], self.b[arm, lane])
        z2 = TWO * log1p(float32(max(self.horizon - t - 1, 0)) / self.c / n)
        return mean + sd * sqrt(z2) + lean * z2

    def _beta_moments(self, a: Real, b: Real) -> tuple[Real, Real, Real, Real]:
        """The mean, the standard deviation, sd skewness / 6, and the number of pulls that the posterior is worth."""
        n = a + b
        mean = a / n
        return mean, sqrt(mean * (b / n) / (n + ONE)), (ONE - TWO * mean) / (float32(3) * (n + TWO)), n

    def _normal_moments(self, mean: Real, sd: Real) -> tuple[Real, Real, Real, Real]:
        return mean, sd, ZERO, float32(self.variance) / (sd * sd)
