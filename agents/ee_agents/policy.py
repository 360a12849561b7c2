"""`Policy`: an agent whose few compiled rules serve one env, a batch, the fused `compare` and the GPU."""

from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ee_agents.agent import Action, Agent
from ee_agents.engine.choosers import SHORT, AcrossLanes, AlongArms, Chooser, OneByOne, tile_size
from ee_agents.engine.driver import BUSY, Driver
from ee_agents.engine.families import Beta, Family
from ee_agents.engine.feedback import make_feedback
from ee_agents.engine.sieve import FEWEST_ARMS, Sieve
from ee_agents.lock import HAS_GIL
from ee_gym import checks, storage
from ee_gym.arrays import Floats, Mask, Rewards
from ee_gym.compiler.fingerprint import is_users, reads
from ee_gym.compiler.structs import Constant, pinned
from ee_gym.describing import TaskLike
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.random import Noise
from ee_gym.state import ARM, LANE
from ee_gym.task import INCOMPARABLE, REWARD_KINDS, Unsuitable

_INT_TYPES, _REAL_TYPES = {int, np.int64, np.int32}, {float, int, bool, np.float64, np.float32, np.int64}


class Policy(Agent):
    """A policy plays the arm with the highest `score`, and ties are broken uniformly.

    Its rules are compiled. Each concerns one lane, that is one of many independent runs, and sees the object's public
    arrays and numbers as attributes of `self`. They write only to arrays from `per_arm` and `per_lane`. They may call
    other methods and `@kernel` functions, and may not allocate. `arm` and `lane` are unsigned. `score`, `learn` and
    `forget` are required.

    Each episode starts with the state as `__init__` left it, and `forget` on each arm.
    """

    compiled_methods: ClassVar[tuple[str, ...]] = (
        "score",
        "learn",
        "forget",
        "exploration",
        "untried",
        "see",
        "played",
        "draw_parameters",
        "expect_rewards",
    )
    randomised: ClassVar[bool] = True  # False if `score` ignores its noise, which makes `probabilities` exact
    draw_family: type[Family] | None = None  # that of `score`, if it is one draw: see `draw_parameters`
    learns_armwise: ClassVar[bool] = False  # True if `learn` seldom changes the draws of more than an arm or two
    reads_float64: ClassVar[bool] = False  # True if `score` does, and is sure to be vectorised all the same
    steady: ClassVar[bool] = False  # True if nothing but `learn` and `forget` changes its chances
    contextual: ClassVar[bool] = False  # True if it reads the features at the start of each observation
    counts_warm_up: ClassVar[bool] = True  # whether an `update` that follows no `act` adds a step to `t`
    fusable: ClassVar[bool] = True  # False if `__init__` depends on more than the task and its keywords, such as luck
    _reserved = (*Agent._reserved, "n_features", "tile", "order", "_opening", "_feedback")
    # The driver, where `act` and `update` are each one compiled call, which costs less than taking the lock. It is read
    # without the lock, so it is not `pinned`: a read of that would add an attribute while another thread lists them.
    _shortcut: Driver | None = None

    def __init_subclass__(cls, name: str | None = None) -> None:
        super().__init_subclass__(name)
        code = cls.score.__code__
        if is_users(cls.score):  # which may inherit a promise that it does not keep
            cls.randomised |= any(reads(code, noise) for noise in code.co_varnames[4 : code.co_argcount])

    def __init__(self, env: TaskLike, seed: checks.Seed = None) -> None:
        super().__init__(env, seed)
        for rule in ("score", "learn", "forget"):
            if getattr(type(self), rule) is getattr(Policy, rule):
                raise TypeError(f"{type(self).__name__} must define {rule}()")
        if self.contextual and not self.task.n_features:
            raise Unsuitable(f"{self.name} needs features, and this task has none: see ContextualBandit-v0")
        features = self.task.n_features if self.contextual else 0
        self.n_features = Constant(checks.integer("the number of features", features, 0, checks.MAX_FEATURES))
        self.tile = tile_size(self.n_arms, self.lanes, self.n_features)
        self.order = self._declared.order = "C" if self.tile > 1 else "F"  # of arrays indexed [arm, lane]
        self._opening = self.declare_state((self.n_arms,), (ARM, LANE), np.uint32, "policy.opening", restarts=False)
        self._feedback = make_feedback(self)
        self._reward_range, self._reward_advice = (-checks.MAX_REWARD, checks.MAX_REWARD), ""
        self._begun = False

    # The rules

    def score(self, arm: Int, lane: Int, t: Int, noise: Noise) -> Real:
        """How good the arm looks at step `t`, counted from 0. `noise` is this arm's own, for one draw.

        It is not asked at every step, so it may use state as scratch space, but must keep nothing there.
        """
        raise NotImplementedError

    def learn(self, arm: Int, lane: Int, reward: Real) -> None:
        """Take in one reward."""
        raise NotImplementedError

    def forget(self, arm: Int, lane: Int) -> None:
        """Return an arm to the state of one never tried. Every arm gets this before an episode."""
        raise NotImplementedError

    def exploration(self, t: Int) -> Real:
        """The probability of ignoring the scores at step `t`, and choosing uniformly."""
        return 0.0

    def untried(self, arm: Int, lane: Int) -> bool:
        """True only if the arm's score is infinite, which lets it be played without scoring the others."""
        return False

    def see(self, lane: Int, features: NDArray[np.floating]) -> None:
        """Take in the features that the next `score` or `learn` is about. It runs before any arm is scored."""

    def played(self, arm: Int, lane: Int, allowed: Mask) -> None:
        """Note which of the `allowed` arms has just been chosen."""

    def expect_rewards(self, lane: Int, count: Int) -> None:
        """Note that up to `count` rewards follow with no score between them. A count of 0 ends such a run."""

    def draw_parameters(self, arm: Int, lane: Int, t: Int) -> tuple[Real, Real]:
        """Those of the `draw_family` from which `score` draws. With the two, `probabilities` needs no samples."""
        return 0.0, 0.0

    # For `__init__`, and for plain Python

    def make_chooser(self) -> Chooser:
        """The loops that suit its size, on a CPU."""
        if self.tile > 1:
            return AcrossLanes(self)
        if self.n_arms >= FEWEST_ARMS and self._suits_sieve():
            return Sieve(self)
        return AlongArms(self) if self.n_arms > SHORT else OneByOne(self)

    def _suits_sieve(self) -> bool:
        return self.learns_armwise and self.draws_from() is Beta and not is_users(type(self))

    def draws_from(self) -> type[Family] | None:
        """`draw_family`, unless a subclass has changed `score` and not `draw_parameters`."""
        nearest = next(base for base in type(self).__mro__ if vars(base).keys() & {"score", "draw_parameters"})
        return self.draw_family if "draw_parameters" in vars(nearest) else None

    def require_unit_rewards(self, advice: str = "") -> None:
        """Declare that the formula holds only for rewards within [0, 1]. `advice` is for someone with others."""
        self._reward_range, self._reward_advice = (0.0, 1.0), advice
        if self.task.reward_kind and self.task.reward_kind in ("gaussian", *INCOMPARABLE):
            raise Unsuitable(
                f"{self.name} needs rewards within [0, 1], and these are {REWARD_KINDS[self.task.reward_kind]}. "
                "ee_gym.wrappers.RankReward turns any rewards into such ranks"
            )

    def require_horizon(self, horizon: int | None) -> int:
        """`horizon` if it is given, and otherwise the environment's."""
        if horizon is None and self.task.horizon is None:
            raise Unsuitable(f"{self.name} needs to know the number of pulls: pass horizon=")
        return checks.horizon("horizon", self.task.horizon if horizon is None else horizon)

    # The `Agent` interface

    def act(self, obs: ArrayLike | None = None, mask: ArrayLike | None = None) -> Action:
        driver = self._shortcut
        if driver and mask is None:
            arm = driver.act_one(False)
            if arm >= 0:
                return arm
            if arm != BUSY:
                return driver.raise_or_warn(arm, stacklevel=3)
        allowed = None if mask is None else self.check_mask(mask)
        with self._one_at_a_time:
            return self._driver.act(obs, allowed)

    def update(self, obs: ArrayLike | None, action: ArrayLike, reward: Rewards, where: ArrayLike | None = None) -> None:
        driver, scalars = self._shortcut, where is None and type(action) in _INT_TYPES and type(reward) in _REAL_TYPES
        try:
            if driver and scalars and driver.update_one(action, reward, False):
                return
            with self._one_at_a_time:
                self._driver.update(obs, action, reward, where, scalars)
        except OverflowError:
            raise ValueError(f"action and reward must fit 64 bits, not {action!r} and {reward!r}") from None

    def reset(self, where: ArrayLike | None = None, arms: ArrayLike | None = None) -> None:
        lanes = self.check_where(where)
        with self._one_at_a_time:
            if arms is None:
                self._driver.restart(lanes)
            else:
                self._driver.forget(lanes, self.check_arms(arms))

    def probabilities(self, obs: ArrayLike | None = None, mask: ArrayLike | None = None) -> Floats:
        """Shaped (arms,) or (slots, arms), after an axis for a batch's copies or, for one copy, the rows of `obs`.

        They are computed, unless `score` is randomised and declares no distribution. Then they are sampled.
        """
        rows = self._rows_in(obs)
        allowed = None if mask is None else self.check_mask(mask, rows if np.ndim(mask) == 2 else None)
        with self._one_at_a_time:
            driver = self._driver
            chances = driver.probabilities(driver.features_of(obs, rows), allowed)
        return chances.reshape(*(() if rows is None else (rows,)), *self.task.action_shape, self.n_arms)

    def _rows_in(self, obs: ArrayLike | None) -> int | None:
        """Their number, if `obs` is many observations of a single environment that has features."""
        task = self.task
        if not task.n_features or task.copies or obs is None:
            return None
        shape = np.shape(obs)
        return shape[0] if len(shape) > 1 and shape != task.observation_shape else None

    def state(self) -> dict[str, np.ndarray]:
        with self._one_at_a_time:
            self._driver  # noqa: B018  # which begins the first episode
            return super().state()

    def _check_fit(self, loaded: Self, path: storage.PathLike) -> None:
        if loaded.n_features != self.n_features:
            raise ValueError(
                f"{path} was saved with n_features={loaded.n_features}, and this agent has {self.n_features}"
            )

    @pinned
    def _driver(self) -> Driver:
        """The first episode begins on first use, so that building a policy compiles nothing."""
        if self._arguments is None:  # `__init__` is warming it up
            self.apply_parameters()
            self._declared.seal(self)
        driver = Driver(self)
        if not self._begun:
            driver.begin(self.check_where(None))
            self._begun = True
        if HAS_GIL and driver.one_arm and not self.contextual:
            vars(self)["_shortcut"] = driver
        return driver

    def _unpin(self) -> None:
        vars(self).pop("_shortcut", None)
        super()._unpin()

    def __getstate__(self) -> dict[str, object]:
        return super().__getstate__() | {"_shortcut": None}
