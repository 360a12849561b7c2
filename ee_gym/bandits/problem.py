"""The rules of a bandit problem, written once for the single env, the vector env, `compare` and the GPU."""

import copy
import inspect
from collections.abc import Callable, Mapping
from types import MethodType
from typing import ClassVar, Self

import numpy as np
from gymnasium.envs.registration import load_env_creator
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.compiler.fingerprint import is_users
from ee_gym.env import FixedOptions
from ee_gym.kernels.casts import float64, uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise, beta, normal, uniform
from ee_gym.memo import memoised
from ee_gym.state import ARM, LANE, ROW, State, Stateful
from ee_gym.task import Task

_NORMAL_BOUND = 7.0  # a draw of `normal` never reaches this


class Problem(FixedOptions, Stateful):
    """A subclass checks its options in `__init__` and fills `means` in `start`. The other rules have defaults.

    The rules are compiled. Each concerns one lane, that is one of many independent runs, and sees this object's public
    arrays and numbers as attributes of `self`. They write to `means`, `features` and the arrays from `per_arm` and
    `per_lane`.

    `reward` is "bernoulli" for rewards within [0, 1], "gaussian", or "real" for any that a `payout` of your own gives.
    """

    compiled_methods: ClassVar[tuple[str, ...]] = (
        "start",
        "advance",
        "expected",
        "payout",
        "replaced",
        "find_top",
        "has_turnover",
    )
    default_observation = "stats"
    notes: tuple[str, ...] = ()
    has_regret = True
    has_turnover = False
    feature_bound = 1.0

    def __init_subclass__(cls) -> None:
        cls.has_turnover = cls.replaced is not Problem.replaced

    def __init__(
        self,
        n_arms: int,
        horizon: int,
        reward: str = "bernoulli",
        noise: float | None = None,
        prior: ArrayLike | None = None,
        n_features: int = 0,
    ) -> None:
        self.n_arms = checks.integer("n_arms", n_arms, 1, checks.MAX_ARMS)
        self.horizon = checks.horizon("horizon", horizon)
        self.n_features = checks.integer("n_features", n_features, 0, checks.MAX_FEATURES)
        self._own_payout = type(self).payout is not Problem.payout
        kinds = ("bernoulli", "gaussian", "real") if self._own_payout else ("bernoulli", "gaussian")
        self.reward_kind = checks.choice("reward", reward, kinds)
        gaussian = reward == "gaussian"
        if noise is not None and not gaussian:
            raise ValueError(f"noise is the standard deviation of Gaussian rewards, and these are {reward.title()}")
        self.noise = checks.non_negative("noise", 1.0 if noise is None else noise)
        self._draw_reward = self._gaussian_reward if gaussian else self._bernoulli_reward
        self._draw_mean: Callable[[Noise], Real]
        self._set_prior(prior, gaussian)

        self._declared = State(1, "F")
        self.means = self.declare_state((self.n_arms,), (ARM, LANE), np.float64)
        self.top = self.declare_state((), (LANE,), np.float64)  # the highest of each lane's means
        self.features = self.declare_state((self.n_features,), (LANE, ROW), np.float32)

    def _set_prior(self, prior: ArrayLike | None, gaussian: bool) -> None:
        usual = (0, 1) if gaussian else (1, 1)
        pair = checks.array("prior", usual if prior is None else prior, 1).tolist()
        if len(pair) != 2:
            raise ValueError(f"prior must be two numbers, {'a mean and a spread' if gaussian else 'Beta shapes'}")
        self.prior_a = pair[0] if gaussian else checks.positive("prior[0]", pair[0])
        self.prior_b = checks.positive("prior[1]", pair[1])
        self.mean_bound = abs(self.prior_a) + _NORMAL_BOUND * self.prior_b
        if gaussian:
            self._draw_mean = self._normal_mean
        else:
            self._draw_mean = self._uniform_mean if pair == [1, 1] else self._beta_mean

    def start(self, lane: Int, noise: Noise) -> None:
        """Draw a new problem: set the lane's `means`."""
        raise NotImplementedError

    def advance(self, lane: Int, t: Int, noise: Noise) -> None:
        """Change the world ahead of step `t`, counted from 0."""

    def replaced(self, lane: Int) -> Int:
        """The arm that `advance` has just given to a new item, or -1."""
        return -1

    def expected(self, arm: Int, lane: Int) -> Real:
        """The mean of the arm that is being pulled. A pull may change the world here, for later steps."""
        return self.means[arm, lane]

    def payout(self, mean: Real, noise: Noise) -> Real:
        """A reward whose expectation is `mean`."""
        return self._draw_reward(mean, noise)

    def draw_mean(self, noise: Noise) -> Real:
        """A draw from the prior."""
        return self._draw_mean(noise)

    def find_top(self, lane: Int) -> None:
        """Our own problems call this whenever the means change. For a user's, the simulator does it at every step."""
        top = self.means[0, lane]
        for arm in range(uint64(self.n_arms)):
            top = max(top, self.means[arm, lane])
        self.top[lane] = top

    def _bernoulli_reward(self, mean: Real, noise: Noise) -> Real:
        return 1.0 if uniform(noise) < mean else 0.0

    def _gaussian_reward(self, mean: Real, noise: Noise) -> Real:
        return mean + self.noise * normal(noise)

    def _uniform_mean(self, noise: Noise) -> Real:
        return float64(uniform(noise))

    def _beta_mean(self, noise: Noise) -> Real:
        return float64(beta(noise, self.prior_a, self.prior_b))

    def _normal_mean(self, noise: Noise) -> Real:
        return self.prior_a + self.prior_b * normal(noise)

    def check_means(self, means: ArrayLike, ndim: int) -> Floats:
        """A user's own means, whose last axis is the arms, as an array that suits the rewards."""
        limits = (0, 1) if self.reward_kind == "bernoulli" else ()
        values = checks.array("means", means, ndim, *limits)
        if values.shape[-1] != self.n_arms:
            raise ValueError(f"means has {values.shape[-1]} arms, but n_arms is {self.n_arms}")
        self.mean_bound = float(np.abs(values).max())
        return values

    @property
    def reward_range(self) -> tuple[float, float]:
        if self.reward_kind == "bernoulli":
            return 0.0, 1.0
        bound = checks.MAX_REWARD if is_users(type(self)) else self.mean_bound + _NORMAL_BOUND * self.noise + 1
        return -bound, bound

    def describe(self) -> Task:
        """What a player may know of this problem, apart from the observations."""
        known_noise = self.reward_kind == "gaussian" and not self._own_payout
        return Task(
            self.n_arms,
            horizon=self.horizon,
            reward_kind=self.reward_kind,
            noise=self.noise if known_noise else None,
            n_features=self.n_features,
            has_regret=self.has_regret,
            has_best_arm=self.has_regret,
            has_turnover=self.has_turnover,
            notes=self.notes,
        )

    def for_lanes(self, lanes: int, order: checks.Order) -> Self:
        """A copy with state for `lanes` runs, which shares this one's tables. Its attributes cannot be set."""
        if type(self).start is Problem.start:
            raise TypeError(f"{type(self).__name__} must define start()")
        if (len(self.means), self.features.shape[1]) != (self.n_arms, self.n_features):
            raise ValueError(f"{type(self).__name__} must pass n_arms and n_features to super().__init__, not set them")
        self._declared.seal(self)
        problem, state = copy.copy(self), self._declared.widened(lanes, order)
        attributes = vars(problem)
        for name, value in attributes.items():
            if isinstance(value, MethodType):  # a rule that `__init__` chose, which must act on the copy
                attributes[name] = MethodType(value.__func__, problem)
        attributes["_declared"] = state
        state.hand_out(problem, self._declared.places(self))
        attributes["_fixed"] = {*attributes, *options_of(type(self))}
        return problem


ProblemLike = Problem | type[Problem] | str


@memoised
def options_of(kind: type) -> dict[str, object]:
    """A problem's options, with their defaults."""
    return {option.name: option.default for option in inspect.signature(kind).parameters.values()}


def problem_class(problem: ProblemLike) -> type[Problem]:
    if isinstance(problem, Problem):
        return type(problem)
    return load_env_creator(problem) if isinstance(problem, str) else problem  # type: ignore[return-value]


def make_problem(problem: ProblemLike, options: Mapping[str, object]) -> Problem:
    """Build a problem from its class or its "module:Class". One that is already built passes through."""
    if isinstance(problem, Problem) and not options:
        return problem
    kind: Callable[..., Problem] = problem_class(problem)
    for name in options:
        checks.choice("option", name, [*options_of(problem_class(problem)), "observation", "render_mode"])
    return kind(**options)
