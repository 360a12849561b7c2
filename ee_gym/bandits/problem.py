"""The rules of a bandit problem, written once for the single env, the vector env, `compare` and the GPU."""

import copy
import inspect
from types import MethodType
from typing import Any, Self

import numpy as np
from gymnasium.envs.registration import load_env_creator
from numpy import float64, uint64

from ee_gym import checks
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, beta, normal, uniform
from ee_gym.kernels.structs import Struct

_NORMAL_BOUND = 7.0


class Problem:
    """A subclass checks its options in `__init__` and fills `means` in `start`. The other rules have defaults.

    The rules (`start`, `advance`, `expected`, `replaced`) are compiled. Each concerns one lane, that is one of many
    independent runs, and sees this object's public arrays and numbers as attributes of `self`.
    """

    lineup: tuple[str, ...] = ("random", "thompson", "ucb")  # what `compare` plays by default
    default_runs = 1000
    default_observation = "stats"
    notes: tuple[str, ...] = ()
    has_regret = True
    has_turnover = False
    n_features = 0
    feature_bound = 1.0

    def __init_subclass__(cls) -> None:
        cls.has_turnover = cls.replaced is not Problem.replaced

    def __init__(
        self, n_arms: int, horizon: int, reward: str = "bernoulli", noise: float | None = None, prior: Any = None
    ) -> None:
        self.n_arms = checks.integer("n_arms", n_arms, 1, checks.MAX_ARMS)
        self.horizon = checks.integer("horizon", horizon, 1, checks.MAX_HORIZON)
        self.reward_kind = checks.choice("reward", reward, ("bernoulli", "gaussian"))
        gaussian = reward == "gaussian"
        if noise is not None and not gaussian:
            raise ValueError("noise is the standard deviation of Gaussian rewards, and these are Bernoulli")
        self.noise = checks.number("noise", 1.0 if noise is None else noise, 0)
        pair = checks.array("prior", (float(not gaussian), 1) if prior is None else prior, 1)
        if len(pair) != 2:
            raise ValueError(f"prior must be two numbers, {'a mean and a spread' if gaussian else 'Beta shapes'}")
        self.prior_a = pair[0] if gaussian else checks.positive("prior[0]", pair[0].item())
        self.prior_b = checks.positive("prior[1]", pair[1].item())
        self.mean_bound = abs(self.prior_a) + _NORMAL_BOUND * self.prior_b
        self.payout = self._gaussian if gaussian else self._bernoulli
        self.draw_mean = self._normal if gaussian else self._uniform if (pair == 1).all() else self._beta

    def allocate(self, lanes: int, order: str) -> None:
        """Create the arrays that change during play. Those shaped (arms, lanes) take the memory order `order`."""
        self.means = checks.zeros((self.n_arms, lanes), order=order)
        self.top = np.zeros(lanes)  # the highest of each lane's means
        self.features = checks.zeros((lanes, self.n_features), np.float32)

    def start(self, lane: Int, noise: Noise) -> None:
        """Draw a new problem: set the lane's `means`, then call `find_top`."""
        raise NotImplementedError

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        """Change the world ahead of step `t`, counted from 0."""

    def expected(self, arm: Int, lane: Int) -> Real:
        """The expected reward of the pull that is being made."""
        return self.means[arm, lane]

    def replaced(self, lane: Int) -> Int:
        """The arm that `advance` has just given to a new item, or -1."""
        return -1

    def find_top(self, lane: Int) -> None:
        top = self.means[0, lane]
        for arm in range(uint64(self.n_arms)):
            top = max(top, self.means[arm, lane])
        self.top[lane] = top

    def _bernoulli(self, mean: Real, noise: Noise) -> Real:
        return 1.0 if uniform(noise) < mean else 0.0

    def _gaussian(self, mean: Real, noise: Noise) -> Real:
        return mean + self.noise * normal(noise)

    def _uniform(self, noise: Noise) -> Real:
        return float64(uniform(noise))

    def _beta(self, noise: Noise) -> Real:
        return float64(beta(noise, self.prior_a, self.prior_b))

    def _normal(self, noise: Noise) -> Real:
        return self.prior_a + self.prior_b * normal(noise)

    def check_means(self, means: Any, ndim: int) -> Any:
        """A user's own means, whose last axis is the arms, as an array that suits the rewards."""
        limits = (0, 1) if self.reward_kind == "bernoulli" else ()
        values = checks.array("means", means, ndim, *limits)
        if values.shape[-1] != self.n_arms:
            raise ValueError(f"means has {values.shape[-1]} arms, but n_arms is {self.n_arms}")
        self.mean_bound = float(np.abs(values).max())
        return values

    @property
    def reward_range(self) -> tuple[float, float]:
        bound = self.mean_bound + _NORMAL_BOUND * self.noise + 1
        return (0.0, 1.0) if self.reward_kind == "bernoulli" else (-bound, bound)

    def for_lanes(self, lanes: int, order: str = "F") -> Self:
        """A copy with state for `lanes` runs, which shares this one's read-only tables."""
        problem = copy.copy(self)
        for name, value in vars(self).items():
            if inspect.ismethod(value):  # a rule that `__init__` chose, which must act on the copy
                setattr(problem, name, MethodType(value.__func__, problem))
        problem.allocate(lanes, order)
        return problem

    def struct(self) -> Any:
        return Struct(self, ("start", "advance", "expected", "replaced", "payout", "has_turnover"))


def make_problem(problem: Any, options: dict[str, Any]) -> Problem:
    """Build a problem from its class or its "module:Class". One that is already built passes through."""
    if isinstance(problem, Problem) and not options:
        return problem
    kind: Any = load_env_creator(problem) if isinstance(problem, str) else problem
    for name in options:
        checks.choice("option", name, [*inspect.signature(kind).parameters, "observation", "render_mode"])
    return kind(**options)
