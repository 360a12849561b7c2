"""`Policy`: an agent whose few compiled rules serve one env, a batch, the fused `compare` and the GPU."""

import warnings
from functools import cached_property, partial
from typing import Any, NoReturn

import numba
import numpy as np
from numpy.typing import NDArray

from ee_agents.engine import calls
from ee_agents.engine.choosers import Chooser, make_chooser
from ee_agents.engine.prober import Prober
from ee_agents.engine.rules import Rules
from ee_gym import checks
from ee_gym.kernels.structs import Bindable, Pinned, is_field

SAMPLES = 10_000  # behind `probabilities`, where there is no closed form
_INTS, _FLAGS = numba.int64[::1], numba.boolean[::1]
_WHOLE_LANES = np.zeros((0, 0), bool)
_INT_TYPES, _REAL_TYPES = {int, np.int64, np.int32}, {float, int, bool, np.float64, np.float32, np.int64}


class Policy(Bindable, Rules):
    """Subclass this and write the `Rules`; the `Agent` interface follows from them."""

    def __init__(self, env: Any, seed: Any = None) -> None:
        super().__init__(env, seed)
        self._single, self._begun = self.task.copies is None, False

    def act(self, obs: Any = None, mask: Any = None) -> Any:
        if self.n_features:
            self._take_features(obs)
        if mask is not None:
            return self._masked(self._bound_chooser, mask, lambda: Policy.act(self, obs))
        if self._single:
            arm = self._bound_act_one()
            if arm < 0:
                self._complain(arm)
                return int(self._bound_chooser.arms[0])
            return arm
        arms = np.empty(self.lanes, np.int64)
        if status := self._bound_act(arms):
            self._complain(status)
        return arms

    def _complain(self, status: int) -> None:
        if status == calls.BROKEN:
            self.fail_on_nan()
        warnings.warn(
            f"{self.name} has acted past its episode's {self.task.horizon} steps, and may be carrying its beliefs into "
            "a new problem. Call reset() between episodes, or drive it with ee_agents.play.",
            stacklevel=3,
        )

    def update(self, obs: Any, action: Any, reward: Any, where: Any = None) -> None:
        if self.n_features:
            self._take_features(obs)
        if where is None and self._single and type(action) in _INT_TYPES and type(reward) in _REAL_TYPES:
            try:
                if self._bound_update_one(action, reward):
                    return
            except OverflowError:  # an int past 64 bits, which is named below
                pass
        arms, rewards = checks.indices("action", action, self.task.shape), np.asarray(reward)
        if rewards.shape != self.task.shape or rewards.dtype.kind not in "biuf":
            raise ValueError(f"reward must be numbers of shape {self.task.shape}, not {reward!r}")
        rewards = np.ascontiguousarray(rewards, np.float64)
        if (lane := self._bound_update(arms, rewards, self.check_where(where))) >= 0:
            checks.integer("action", arms[lane].item(), 0, self.n_arms - 1)
            checks.number(f"{self.name}'s reward", rewards[lane].item(), self.lowest, self.highest)

    def reset(self, where: Any = None, arms: Any = None) -> None:
        lanes, forgotten = self.check_where(where), _WHOLE_LANES if arms is None else self.check_arms(arms)
        self._begin()
        if arms is None:
            self.episodes[lanes & (self.t > 0)] += 1  # a reset before the first act leaves the random stream alone
            self.t[lanes] = 0
            for values, initial in zip(self._lane_state, self._initial, strict=True):
                np.copyto(values, initial, where=lanes)
        self._bound_reset(lanes, forgotten)

    def probabilities(self, obs: Any = None, mask: Any = None) -> NDArray[np.float64]:
        """Exact where the policy has a closed form. Otherwise from 10,000 samples, and never quite zero."""
        if self.n_features:
            self._take_features(obs)
        self._begin()
        allowed = self.check_mask(mask)
        even = allowed / allowed.sum(1, keepdims=True)
        rates = np.array([[min(float(self.exploration(t)), 1.0)] for t in self.t.tolist()])
        wins, opened = np.zeros((2, *even.shape))
        count, prober = self._bound_count_wins
        self._masked(prober, allowed, lambda: count(self.samples_needed(), wins, opened))
        if prober.broken[0]:
            self.fail_on_nan()
        chosen = opened + np.maximum(1 - opened.sum(1, keepdims=True), 0) * self.chances_of_best(wins, even)
        return (rates * even + (1 - rates) * chosen).reshape(*self.task.shape, -1)

    def samples_needed(self) -> int:
        return SAMPLES if self.randomised else 1

    def chances_of_best(self, wins: NDArray[np.float64], even: NDArray[np.float64]) -> NDArray[np.float64]:
        """Each arm's chance of the highest score, from its `wins` in the samples and its share of a uniform choice."""
        return (wins + self.randomised * even) / (self.samples_needed() + self.randomised)

    def state(self) -> dict[str, NDArray[Any]]:
        self._begin()
        return super().state()

    def changes(self) -> dict[str, Any]:
        built = vars(type(self)(self.task, 0, **self.options))
        numbers = {name: value for name, value in vars(self).items() if is_field(name, value) and not np.ndim(value)}
        return {name: value for name, value in numbers.items() if value != built.get(name)}

    def fail_on_nan(self) -> NoReturn:
        self._unbind()
        raise ValueError(f"{self.name} gave an arm a score of NaN: check its formula, for untried arms too")

    def _masked(self, chooser: Chooser, mask: Any, call: Any) -> Any:
        chooser.allowed[:], chooser.masked[0] = self.check_mask(mask), True
        try:
            return call()
        finally:
            chooser.allowed[:], chooser.masked[0] = True, False

    def _take_features(self, obs: Any) -> None:
        values = np.asarray(obs)
        if values.shape[:-1] != self.task.shape or not values.ndim or values.shape[-1] < self.n_features:
            wanted = (*self.task.shape, self.n_features)
            raise ValueError(f"{self.name} needs an observation of shape {wanted}, not {values.shape}")
        self.features[:] = values[..., : self.n_features]
        if not self._bound_features_fit():
            checks.array("obs", np.reshape(values, (self.lanes, -1))[:, : self.n_features], 2)

    def __setattr__(self, name: str, value: Any) -> None:
        """Compiled code holds the old value, so it must be bound again."""
        if name in self.settled and name in vars(self):
            if value == vars(self)[name]:
                return
            raise AttributeError(f"{self.name}'s {name} is settled when it is built, and cannot be set again")
        super().__setattr__(name, value)
        if name[0] != "_" and vars(self).get("_begun"):
            self._unbind()

    def _unbind(self) -> None:
        for name in [name for name in vars(self) if name.startswith("_bound")]:
            del vars(self)[name]

    def _begin(self) -> None:
        """Start the first episode. This cannot happen in `__init__`, before a subclass has made its arrays."""
        if not self._begun:
            self._initial = [values.copy() if values.any() else values.dtype.type(0) for values in self._lane_state]
            self._bound_reset(self.check_where(None), _WHOLE_LANES)
            self._begun = True

    def _bind(self, function: Any, *types: Any) -> Any:
        self._begin()
        return self._bound_state.bind(function, *types)

    @cached_property
    def _bound_chooser(self) -> Chooser:
        return make_chooser(self)

    @cached_property
    def _bound_state(self) -> Pinned:
        return Pinned(self.struct(), self._bound_chooser.struct())

    @cached_property
    def _bound_reset(self) -> Any:
        return self._bound_state.bind(calls.reset, _FLAGS, numba.boolean[:, ::1])

    @cached_property
    def _bound_act(self) -> Any:
        # A batch takes one filler step after its episode.
        return partial(self._bind(calls.act, numba.int64, _INTS), self.task.horizon + 1 if self.task.horizon else -1)

    @cached_property
    def _bound_act_one(self) -> Any:
        return partial(self._bind(calls.act_one, numba.int64), self.task.horizon or -1)

    @cached_property
    def _bound_update(self) -> Any:
        return self._bind(calls.update, _INTS, numba.float64[::1], _FLAGS)

    @cached_property
    def _bound_update_one(self) -> Any:
        return self._bind(calls.update_one, numba.int64, numba.float64)

    @cached_property
    def _bound_features_fit(self) -> Any:
        return self._bind(calls.features_fit)

    @cached_property
    def _bound_count_wins(self) -> tuple[Any, Chooser]:
        prober = Prober(self)
        state = Pinned(self.struct(), prober.struct())
        return state.bind(calls.count_wins, numba.int64, numba.float64[:, ::1], numba.float64[:, ::1]), prober
