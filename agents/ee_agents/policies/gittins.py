"""A closed-form approximation to the finite-horizon Gittins index."""

from typing import Unpack

from ee_agents.parameters import Parameter, as_float32
from ee_agents.policies.posterior import Posterior, Prior
from ee_gym import checks
from ee_gym.describing import TaskLike
from ee_gym.kernels.casts import float32
from ee_gym.kernels.maths import Int, Real, log1p
from ee_gym.kernels.random import Noise


class Gittins(Posterior, name="gittins"):
    """An approximate finite-horizon Gittins index, which explores only while enough pulls are left to profit.

    It is the highest q with n kl(posterior mean, q) <= ln(1 + pulls left / (c n)), where n counts the arm's pulls and
    its prior's: on the last pull, the mean itself. The form is that of Lai (1987). The pulls left are shared with the
    other arms, so `c` defaults to a value that grows with their number.
    """

    randomised = False
    counts_warm_up = False  # it uses none of the horizon
    horizon = Parameter(checks.horizon)
    c = Parameter(as_float32(checks.positive))

    def __init__(
        self,
        env: TaskLike,
        seed: checks.Seed = None,
        *,
        horizon: int | None = None,
        c: float | None = None,
        **prior: Unpack[Prior],
    ) -> None:
        super().__init__(env, seed, **prior)
        self.horizon = self.require_horizon(horizon)
        self.c = 4 * self.n_arms if c is None else c

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        left = float32(max(self.horizon - t - 1, 0))
        return self.belief.kl_bound(arm, lane, log1p(left / self.c / self.belief.evidence(arm, lane)))
