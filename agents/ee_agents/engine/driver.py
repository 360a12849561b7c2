"""Runs a policy's compiled rules for `act`, `update`, `reset` and `probabilities`."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from ee_agents.engine.feedback import ByPosition
from ee_agents.engine.prober import Prober
from ee_gym import checks
from ee_gym.arrays import Floats, Ints, Mask, Rewards
from ee_gym.checks import MAX_REWARD
from ee_gym.compiler.argument_types import FLAG, FLAG_TABLE, FLAGS, INT, INT_TABLE, INTS, REAL, REAL_TABLE, REALS
from ee_gym.compiler.jit import over_struct, over_struct_with_gil
from ee_gym.compiler.structs import Compilable, Pinned, local, pinned
from ee_gym.compiler.vector import WIDTH
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.maths import Int, Real
from ee_gym.kernels.slates import is_repeat

if TYPE_CHECKING:
    from ee_agents.policy import Policy

BUSY, BROKEN, OVERRUN = -1, -2, -3  # for one lane, an overrun gives OVERRUN - arm
_WHOLE_LANES = np.zeros((0, 0), bool)


class Driver(Compilable):
    """Holds the machine form of one policy, as its numbers were when this was made.

    The caller holds the policy's lock, except for `act_one` and `update_one`, which are told whether it does.
    """

    compiled_methods = ("show_features", "accepts", "accepts_all", "count_update")

    def __init__(self, policy: "Policy") -> None:
        self.chooser = policy.make_chooser()
        self.features = checks.zeros((policy.lanes, policy.n_features))
        self.lowest, self.highest = policy._reward_range
        self.single, self.contextual = policy.task.copies is None, policy.contextual
        self.one_arm = not policy.task.action_shape  # whether an action is a number
        self.lock_depth = policy._one_at_a_time.depth
        self.counts_warm_up = policy.counts_warm_up
        self._given = self.features[0] if self.single else self.features  # in the shape that the caller gives them
        self._by_slot, self._every_arm = (policy.lanes, self.chooser.slots), np.ones((1, policy.n_arms), bool)
        horizon = policy.task.horizon  # a batch takes one filler step after its episode
        self.last_act = -1 if horizon is None else horizon + (not self.single)
        self._policy, self._pinned = policy, Pinned(self)

    def show_features(self, lane: Int) -> None:
        self.chooser.policy.see(lane, self.features[lane])

    def accepts(self, arm: Int, reward: Real) -> bool:
        return 0 <= arm < self.chooser.n_arms and self.lowest <= reward <= self.highest

    def accepts_all(self, arms: Ints, rewards: Floats) -> bool:
        fit = True
        for i in range(len(arms)):
            fit &= self.accepts(arms[i], rewards[i])
        return fit

    def count_update(self, lane: Int, count: Int) -> None:
        clock = self.chooser.clock
        clock.updates[lane] += count
        unasked = clock.updates[lane] - clock.acts[lane]
        clock.head_start[lane] = max(clock.head_start[lane], unasked * self.counts_warm_up)

    def act(self, obs: ArrayLike | None, allowed: Mask | None) -> int | Ints:
        if self.contextual:
            self.take_features(obs)
        if allowed is None:
            return self.choose()
        try:
            self.chooser.allow(allowed)
            return self.choose()
        finally:
            self.chooser.allow(None)

    def choose(self) -> int | Ints:
        """For the features and the allowed arms as they stand."""
        if self.one_arm:
            arm = self.act_one(True)
            return arm if arm >= 0 else self.raise_or_warn(arm, stacklevel=5)
        arms = np.empty(self._by_slot, np.int64)
        if status := self._act_all(arms):
            self.raise_or_warn(status, stacklevel=5)
        return arms.reshape(self._policy.task.action_shape)

    def raise_or_warn(self, status: int, stacklevel: int) -> int:
        """Raise for BROKEN. For an overrun, return the arm and warn at `stacklevel`, that of `Policy.act`'s caller."""
        if status == BROKEN:
            raise self.chooser.nan_error()
        warnings.warn(
            f"{self._policy.name} has acted past its episode's {self._policy.task.horizon} steps, and may be carrying "
            "its beliefs into a new problem. Call reset() between episodes, or drive it with ee_agents.play.",
            stacklevel=stacklevel,
        )
        return OVERRUN - status

    def update(
        self, obs: ArrayLike | None, action: ArrayLike, reward: Rewards, where: ArrayLike | None, scalars: bool
    ) -> None:
        if self.contextual:
            self.take_features(obs)
        if scalars and self.one_arm and self.update_one(action, reward, True):
            return
        arms, rewards, lanes = self._policy.check_feedback(action, reward, where)
        if not self._update_all(arms.reshape(self._by_slot), rewards.reshape(self._by_slot), lanes):
            self._policy.check_ranges(arms, rewards, lanes)
            self.check_rewards(rewards.reshape(self._by_slot)[lanes])

    def check_rewards(self, rewards: Floats) -> None:
        if self.lowest <= rewards.min() and rewards.max() <= self.highest:
            return
        wrong = rewards[~((self.lowest <= rewards) & (rewards <= self.highest))]
        raise ValueError(
            f"{self._policy.name}'s reward must be a number from {self.lowest:g} to {self.highest:g}, "
            f"not {wrong.item(0)!r}{self._policy._reward_advice}"
        )

    def restart(self, where: Mask) -> None:
        self._policy._clock.restart(where)
        self._policy._declared.restart(where)
        self.begin(where)

    def begin(self, where: Mask) -> None:
        self.forget(where, _WHOLE_LANES)

    def probabilities(self, features: Floats, allowed: Mask | None) -> Floats:
        """Shaped (rows of features, slots, arms)."""
        return self._prober.probabilities(features, self._every_arm if allowed is None else allowed)

    def features_of(self, obs: ArrayLike | None, rows: int | None) -> Floats:
        """A row for each lane or, given their number, for each of many observations."""
        if rows is None:
            if self.contextual:
                self.take_features(obs)
            return self.features
        if not (self.contextual and rows):
            return np.zeros((rows, self.features.shape[1]))
        return checks.array("obs", self._features_in(np.asarray(obs), (rows,)), 2)

    def take_features(self, obs: ArrayLike | None) -> None:
        values = np.asarray(obs)
        self._given[...] = (
            values if values.shape == self._given.shape else self._features_in(values, self._policy.task.shape)
        )
        if not self._features_fit():
            checks.array("obs", self.features, 2)

    def _features_in(self, obs: np.ndarray, rows: tuple[int, ...]) -> np.ndarray:
        """Those at the start of a longer observation, which may have more than one axis."""
        task, wanted = self._policy.task, (*rows, self.features.shape[1])
        if task.observation_shape is not None and obs.shape == (*rows, *task.observation_shape):
            obs = obs.reshape(*rows, -1)
        if not obs.ndim or obs.shape[:-1] != rows or obs.shape[-1] < wanted[-1]:
            raise ValueError(f"{self._policy.name} needs an observation of shape {wanted}, not {obs.shape}")
        return obs[..., : wanted[-1]]

    # Each entry point is compiled when it is first needed.

    @pinned
    def act_one(self) -> Callable[[bool], int]:
        return self._pinned.bind(_act_one, FLAG)

    @pinned
    def update_one(self) -> Callable[[object, object, bool], bool]:
        return self._pinned.bind(_update_one, INT, REAL, FLAG)

    @pinned
    def forget(self) -> Callable[[Mask, Mask], None]:
        return self._pinned.bind(_forget, FLAGS, FLAG_TABLE)

    @pinned
    def _act_all(self) -> Callable[[Ints], int]:
        return self._pinned.bind(_act_all, INT_TABLE)

    @pinned
    def _update_all(self) -> Callable[[Ints, Floats, Mask], bool]:
        return self._pinned.bind(_update_all, INT_TABLE, REAL_TABLE, FLAGS)

    @pinned
    def update_rows(self) -> Callable[[Floats, Ints, Floats, Ints, Floats], None]:
        return self._pinned.bind(_update_rows, REAL_TABLE, INTS, REALS, INTS, REALS)

    @pinned
    def _features_fit(self) -> Callable[[], bool]:
        return self._pinned.bind(_features_fit)

    @pinned
    def _prober(self) -> Prober:
        return Prober(self._policy)


@over_struct
def _act_all(pointer: Driver, out: Ints) -> int:
    """Choose for every lane. Returns BROKEN if a score is NaN, OVERRUN if a lane has passed its horizon, else 0."""
    driver = local(pointer)
    chooser, clock = driver.chooser, driver.chooser.clock
    lanes, first, status = uint64(len(out)), uint64(0), 0
    while first < lanes:  # after a partial reset, lanes are at different steps
        acts, head_start = clock.acts[first], clock.head_start[first]
        last, end = first, min(lanes, first + uint64(max(chooser.policy.tile, WIDTH)))
        while last < end and clock.acts[last] == acts and clock.head_start[last] == head_start:
            driver.show_features(last)
            last += uint64(1)
        chooser.choose(first, last, acts, acts + head_start)
        for lane in range(first, last):
            clock.acts[lane] = acts + 1
            for slot in range(chooser.slots):
                out[lane, slot] = chooser.arms[slot, lane]
        if acts == driver.last_act:
            status = OVERRUN
        first = last
    return BROKEN if chooser.broken[0] else status


@over_struct_with_gil
def _act_one(pointer: Driver, locked: bool) -> int:
    """The only lane's arm, or one of the negative codes."""
    driver = local(pointer)
    if driver.lock_depth[0] and not locked:
        return BUSY
    chooser, clock = driver.chooser, driver.chooser.clock
    acts = clock.acts[0]
    driver.show_features(uint64(0))
    chooser.choose(uint64(0), uint64(1), acts, acts + clock.head_start[0])
    clock.acts[0] = acts + 1
    if chooser.broken[0]:
        return BROKEN
    return OVERRUN - chooser.arms[0, 0] if acts == driver.last_act else chooser.arms[0, 0]


@over_struct
def _update_all(pointer: Driver, arms: Ints, rewards: Floats, where: Mask) -> bool:
    """False, with nothing changed, if an arm or a reward is out of range."""
    driver = local(pointer)
    chooser = driver.chooser
    for lane in range(uint64(len(arms))):
        if where[lane] and not driver.accepts_all(arms[lane, : chooser.slots], rewards[lane]):
            return False
    for lane in range(uint64(len(arms))):
        if where[lane]:
            driver.show_features(lane)
            for slot in range(chooser.slots):
                arm = uint64(arms[lane, slot])
                if not is_repeat(arms[lane], slot) and chooser.feedback.teaches(arm, lane, rewards.T, slot):
                    chooser.policy.learn(arm, lane, rewards[lane, slot])
    for lane in range(uint64(len(arms))):
        driver.count_update(lane, where[lane])
    return True


@over_struct
def _update_rows(
    pointer: Driver, features: Floats, arms: Ints, rewards: Floats, slots: Ints, attention: Floats
) -> None:
    """For one lane, from impressions that have been checked. Each one in the first of the `slots` counts as a step."""
    driver = local(pointer)
    chooser, lane, steps = driver.chooser, uint64(0), 0
    feedback: ByPosition = chooser.feedback  # type: ignore[assignment]
    chooser.policy.expect_rewards(lane, len(arms))
    for row in range(len(arms)):  # clicks are counted first, so that their place among the misses does not matter
        if rewards[row]:
            feedback.completes_look(uint64(arms[row]), lane, rewards[row], attention[slots[row]])
    for row in range(len(arms)):
        if rewards[row] or feedback.completes_look(uint64(arms[row]), lane, 0.0, attention[slots[row]]):
            chooser.policy.see(lane, features[row])
            chooser.policy.learn(uint64(arms[row]), lane, rewards[row])
        steps += slots[row] == 0
    chooser.policy.expect_rewards(lane, 0)
    driver.count_update(lane, steps)


@over_struct_with_gil
def _update_one(pointer: Driver, arm: int, reward: float, locked: bool) -> bool:
    """False, with nothing changed, if the policy is busy, or if the arm or the reward is out of range."""
    driver = local(pointer)
    if (driver.lock_depth[0] and not locked) or not driver.accepts(arm, reward):
        return False
    driver.show_features(uint64(0))
    driver.chooser.policy.learn(uint64(arm), uint64(0), reward)
    driver.count_update(uint64(0), 1)
    return True


@over_struct
def _forget(pointer: Driver, where: Mask, arms: Mask) -> None:
    """Forget the marked arms or, if `arms` is empty, begin the marked lanes' episodes."""
    chooser = local(pointer).chooser
    for lane in range(uint64(len(where))):
        if where[lane] and not arms.size:
            chooser.begin(lane)
        elif where[lane]:
            for arm in range(uint64(chooser.n_arms)):
                if arms[lane, arm]:
                    chooser.forget(arm, lane)


@over_struct_with_gil
def _features_fit(pointer: Driver) -> bool:
    """Whether every feature is finite and within the limit."""
    fit = True
    for value in local(pointer).features.flat:
        fit &= abs(value) <= MAX_REWARD
    return fit
