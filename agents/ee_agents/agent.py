"""The interface that every agent shares, and its registry of names."""

import copy
import functools
import inspect
import os
import weakref
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ee_agents import saving
from ee_agents.clock import Clock
from ee_agents.file_format import SavedAgent
from ee_agents.lock import Lock
from ee_agents.parameters import Parameter, keywords, like, named_arguments
from ee_gym import checks, storage
from ee_gym.arrays import Floats, Ints, Mask, Rewards
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.structs import Pinning, is_number
from ee_gym.describing import TaskLike, task_of
from ee_gym.state import State, Stateful

A = TypeVar("A", bound="Agent")
Action = Any  # an int, or an array for a batch: the task decides, and no type can say so

AGENTS: dict[str, type["Agent"]] = {}
_ALIVE: weakref.WeakValueDictionary[int, "Agent"] = weakref.WeakValueDictionary()


class _Building(ABCMeta):
    """Tells an agent when its outermost `__init__` has returned, and what that was given."""

    def __call__(cls, *positional: object, **given: object) -> Any:
        agent = super().__call__(*positional, **given)
        agent._finish(named_arguments(cls, positional, given))
        return agent

    @property
    def __signature__(cls) -> inspect.Signature:
        return inspect.signature(functools.partial(cls.__init__, None))  # type: ignore[misc]


class _Load:
    """`UCB.load(path, seed=None)` builds the saved agent, and `agent.load(path, seed=None)` restores it in place."""

    def __get__(self, agent: A | None, kind: type[A]) -> Callable[..., A]:
        return kind._from_file if agent is None else agent._restore


class Agent(Pinning, Stateful, metaclass=_Building):
    """Chooses arms for one environment, or for each copy in a vector environment.

    `env` is an environment, a vector environment, a `Task` or a number of arms. In a batch, an int `seed` gives copy i
    the seed `seed + i`, and a list gives each its own. Subclass as `class Mine(Agent, name="mine")` to make the name
    known to `compare`. Its parameters are the keywords of its `__init__`, and its state comes from `per_arm` and
    `per_lane`.
    """

    name: ClassVar[str]
    raw_reward: ClassVar[bool] = False  # True if `compare` must never turn its rewards into ranks
    thread_safe: ClassVar[bool] = True  # False if its results depend on global state, such as torch's generator
    batched = False  # True if `compare` should drive it through a vector env, many runs at a time
    default_pulls: int | None = None  # for a slow agent: the most that `compare` plays unless given `runs`
    details: Mapping[str, object] = MappingProxyType({})  # extra columns for its row of `compare`'s table
    load = _Load()
    _reserved: ClassVar[tuple[str, ...]] = ("task", "n_arms", "lanes", "_declared", "_clock", "_one_at_a_time")
    _arguments: dict[str, object] | None = None  # until it is built

    def __init_subclass__(cls, name: str | None = None) -> None:
        cls.name = name or cls.__name__
        if name:
            AGENTS[name] = cls

    def __init__(self, env: TaskLike, seed: checks.Seed = None) -> None:
        task = task_of(env)
        if is_number(env) and np.ndim(seed):  # type: ignore[arg-type]
            task = replace(task, copies=len(seed))  # type: ignore[arg-type]
        self.task, self.n_arms, self.lanes = task, task.n_arms, task.copies or 1
        self._declared = State(self.lanes, "F")
        self._clock = Clock(self, seed)
        self._one_at_a_time = Lock()

    def _finish(self, arguments: dict[str, object]) -> None:
        if "_declared" not in vars(self):
            raise TypeError(f"{type(self).__name__}.__init__ must call super().__init__(env, seed)")
        self._after_change()
        self._declared.seal(self)
        self._arguments, _ALIVE[id(self)] = arguments, self

    def apply_parameters(self) -> None:
        """Set the attributes that follow from the parameters. It runs after `__init__`, and after each live change."""

    @abstractmethod
    def act(self, obs: ArrayLike | None, mask: ArrayLike | None = None) -> Action:
        """The arm to pull: an int, or an array for a batch or a slate. `mask` marks the arms that are allowed."""

    @abstractmethod
    def update(self, obs: ArrayLike | None, action: ArrayLike, reward: Rewards, where: ArrayLike | None = None) -> None:
        """Learn that `action`, chosen on seeing `obs`, paid `reward`. `where` marks the copies concerned.

        For a slate, `reward` has a value for each slot.
        """

    @abstractmethod
    def reset(self, where: ArrayLike | None = None, arms: ArrayLike | None = None) -> None:
        """Start a new episode in the marked copies or, given `arms` (a mask or indices), forget only those arms."""

    @abstractmethod
    def probabilities(self, obs: ArrayLike | None, mask: ArrayLike | None = None) -> Floats:
        """The chance that `act` would now choose each arm or, in a slate, put it in each slot. Changes no state."""

    @property
    def seeds(self) -> NDArray[np.uint64]:
        """Each lane's seed."""
        if self._clock.awaits_seeds:
            raise TypeError("these lanes get their seeds run by run")
        return self._clock.seeds

    # Changes to a live agent

    def __setattr__(self, name: str, value: object) -> None:
        """A change takes effect, or raises."""
        attributes = vars(self)
        if name in attributes and value is attributes[name]:  # as after `array += 1`
            return
        if name in self._reserved and name in attributes:
            if not (is_number(value) and value == attributes[name]):
                raise AttributeError(f"{self.name}'s {name} is the base class's, and cannot be set")
        elif "_arguments" not in attributes or name[0] == "_":
            super().__setattr__(name, value)
        else:
            with self._one_at_a_time:
                if self._arguments is None:  # this thread is in `apply_parameters`
                    super().__setattr__(name, value)
                else:
                    self._change(name, value, self._arguments)

    def _change(self, name: str, value: object, arguments: dict[str, object]) -> None:
        kind, present = type(self), vars(self).get(name)
        parameter = getattr(kind, name, None)
        if isinstance(parameter, Parameter):
            settable = not parameter.fixed
        elif name in vars(self):
            settable = is_users(kind) and not self._declared.find(present)
        elif (
            not is_users(kind) and name not in keywords(kind) and any(name in keywords(one) for one in AGENTS.values())
        ):
            raise AttributeError(f"{self.name} has no parameter {name}")
        else:
            settable = name not in keywords(kind)
        if not settable:
            raise AttributeError(f"{self.name}'s {name} is fixed once it is built: build another agent")
        if isinstance(parameter, Parameter):
            super().__setattr__(name, value)
            if name in arguments:
                arguments[name] = value
        else:
            super().__setattr__(name, like(present, value))
        self._after_change()

    def _after_change(self) -> None:
        arguments, self._arguments = self._arguments, None  # so that attributes are set as in `__init__`
        try:
            self.apply_parameters()
        finally:
            self._arguments = arguments
            self._unpin()

    # Copies

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in super().__getstate__().items() if name != "_one_at_a_time"}

    def __copy__(self) -> Self:
        """Two agents cannot share their state, so every copy is deep."""
        with self._one_at_a_time:
            return copy.deepcopy(self)

    def __setstate__(self, attributes: dict[str, object]) -> None:
        super().__setstate__(attributes)
        self._part_from_original()

    def _part_from_original(self) -> None:
        vars(self)["_one_at_a_time"], _ALIVE[id(self)] = Lock(), self
        self._unpin()
        self._clock.diverge()

    # Files

    def state(self) -> dict[str, np.ndarray]:
        """The arrays that `save` writes and `load` fills: its state, and any tables of a user's class."""
        declared = {str(one.name): one.values for one in self._declared.variables if one.saved}
        return declared | (self._declared.tables(self) if is_users(type(self)) else {})

    def _saved_parameters(self) -> dict[str, object]:
        return dict(self._arguments or {})

    def save(self, path: storage.PathLike) -> None:
        """Write the parameters, the beliefs and the place in the random stream to exactly `path`."""
        with self._one_at_a_time:
            saved = saving.capture(self)
        saved.write(path)

    @classmethod
    def _from_file(cls, path: storage.PathLike, seed: checks.Seed = None) -> Self:
        saved = SavedAgent.read(path)
        if cls is Agent and saved.name not in AGENTS:
            raise ValueError(f"{path} holds the agent {saved.name!r}, which is not registered: call its class's load")
        agent = saving.rebuild(cast(type[Self], AGENTS[saved.name]) if cls is Agent else cls, saved, str(path))
        agent._clock.resume(seed)
        return agent

    def _restore(self, path: storage.PathLike, seed: checks.Seed = None) -> Self:
        loaded = self._from_file(path, seed)
        for size in ("n_arms", "copies", "slots", "click_model", "attention"):
            if (saved := getattr(loaded.task, size)) != (own := getattr(self.task, size)):
                raise ValueError(f"{path} was saved with {size}={saved}, and this agent has {size}={own}")
        self._check_fit(loaded, path)
        with self._one_at_a_time:
            self._unpin()
            loaded._unpin()
            vars(self).update(vars(loaded), _one_at_a_time=self._one_at_a_time)
        return self

    def _check_fit(self, loaded: Self, path: storage.PathLike) -> None:
        """Refuse to become `loaded` if that needs other observations."""

    # Arguments

    def check_where(self, where: ArrayLike | None) -> Mask:
        """`where` as one flag for each lane."""
        return checks.flags("where", True if where is None else where, (self.lanes,))

    def check_mask(self, mask: ArrayLike | None, rows: int | None = None) -> Mask:
        """`mask` as flags shaped (lanes, arms), with enough arms allowed in each lane."""
        allowed = checks.flags("mask", True if mask is None else mask, (rows or self.lanes, self.n_arms))
        if self.task.slots and (fewest := allowed.sum(1).min()) < self.task.slots:
            raise ValueError(f"a slate has {self.task.slots} slots, and the mask allows only {fewest} arms")
        if not (some := allowed.any(1)).all():
            raise ValueError(f"the mask allows no arm{f' in copy {some.argmin()}' if self.task.copies else ''}")
        return allowed

    def check_arms(self, arms: ArrayLike) -> Mask:
        """`arms`, a bool mask or indices, as flags shaped (lanes, arms)."""
        given = np.asarray(arms)
        if given.dtype != bool and given.ndim < 2:
            chosen = checks.indices("arm", given, given.shape, self.n_arms).tolist() if given.size else []
            if len(set(chosen)) < len(chosen):
                raise ValueError(f"arms lists an arm twice: {arms!r}. If it is a mask, pass it as True and False")
            given = np.isin(np.arange(self.n_arms), chosen)
        return checks.flags("arms", given, (self.lanes, self.n_arms))

    def check_feedback(self, action: ArrayLike, reward: Rewards, where: ArrayLike | None) -> tuple[Ints, Floats, Mask]:
        """The arguments of `update`, with a value for each lane. Their ranges are not checked: see `check_ranges`."""
        shape = self.task.action_shape
        arms, rewards = checks.indices("action", action, shape), np.asarray(reward)
        if rewards.shape != shape or rewards.dtype.kind not in "biuf":
            advice = ": a slate needs one for each slot, such as info['clicks']" if self.task.slots else ""
            raise ValueError(f"reward must be numbers of shape {shape}, not {reward!r}{advice}")
        return arms, np.ascontiguousarray(rewards, np.float64), self.check_where(where)

    def check_ranges(self, arms: Ints, rewards: Floats, where: Mask) -> None:
        wrong = (arms < 0) | (arms >= self.n_arms) | ~(np.abs(rewards) <= checks.MAX_REWARD)
        for place in np.flatnonzero(wrong.reshape(len(where), -1) & where[:, None])[:1]:
            checks.integer("action", arms.item(place), 0, self.n_arms - 1)
            checks.number(f"{self.name}'s reward", rewards.item(place))


def _after_fork() -> None:
    for agent in list(_ALIVE.values()):
        agent._part_from_original()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
