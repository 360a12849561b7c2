"""The interface that every agent shares, its registry of names, and its saved form."""

import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ee_agents.task import Task
from ee_gym import checks, storage

AGENTS: dict[str, type["Agent"]] = {}
FORMAT_VERSION = 1


class _Loader:
    """`load` as both a constructor, `UCB.load(path)`, and a method that restores in place, `agent.load(path)`."""

    def __get__(self, agent: Any, kind: Any) -> Any:
        return functools.partial(_load, kind, agent)


class Agent(ABC):
    """Chooses arms for one environment, or for each copy in a vector environment.

    `env` is an environment, a vector environment, a `Task` or a number of arms. In a batch, an int `seed` gives copy i
    the seed `seed + i`, and a list gives each its own. Subclass as `class Mine(Agent, name="mine")` to make the name
    known to `compare`. Take parameters by keyword and keep state in public NumPy arrays, and `save` and `load` work.
    """

    name: ClassVar[str]
    raw_reward: ClassVar[bool] = False  # whether it takes a training run's shrinking gains as they are, not as ranks
    thread_safe: ClassVar[bool] = True  # False if its results depend on global state, such as torch's generator
    batched = False  # True if `compare` should drive it through a vector env, many runs at a time
    default_pulls: int | None = None  # for a slow agent: the most that `compare` plays unless given `runs`
    details: Mapping[str, Any] = MappingProxyType({})  # extra columns for its row of `compare`'s table
    load = _Loader()
    options: dict[str, Any]

    def __init_subclass__(cls, name: str | None = None) -> None:
        cls.name = name or cls.__name__
        if name:
            AGENTS[name] = cls

    def __new__(cls, env: Any = None, seed: Any = None, *_: Any, **options: Any) -> Self:
        agent = super().__new__(cls)
        agent.options = options
        return agent

    def __init__(self, env: Any, seed: Any = None) -> None:
        self.task = Task.of(env, seed)
        self.n_arms, self.lanes = self.task.n_arms, self.task.copies or 1
        self.seeds = checks.seeds(seed, self.lanes)

    @abstractmethod
    def act(self, obs: Any, mask: Any = None) -> Any:
        """The arm to pull: an int, or an array for a batch. `mask` marks the arms that are allowed."""

    @abstractmethod
    def update(self, obs: Any, action: Any, reward: Any, where: Any = None) -> None:
        """Learn that `action`, chosen on seeing `obs`, paid `reward`. `where` marks the copies concerned."""

    @abstractmethod
    def reset(self, where: Any = None, arms: Any = None) -> None:
        """Start a new episode in the marked copies or, given `arms` (a mask or indices), forget only those arms."""

    @abstractmethod
    def probabilities(self, obs: Any, mask: Any = None) -> NDArray[np.float64]:
        """The chance that `act` would now choose each arm. Changes no state."""

    def save(self, path: storage.PathLike) -> None:
        """Write the parameters, the beliefs and the place in the random stream to exactly `path`."""
        settings = {"agent": self.name, "options": self.options, "task": dataclasses.asdict(self.task)}
        storage.save(path, "agent", FORMAT_VERSION, settings | {"changes": self.changes()}, self.state())

    def changes(self) -> dict[str, Any]:
        """The public numbers that no longer have the values which `options` gave them."""
        return {}

    def state(self) -> dict[str, NDArray[Any]]:
        """The arrays that `save` writes and `load` fills."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray) and name[0] != "_"}

    def check_where(self, where: Any) -> NDArray[np.bool_]:
        """`where` as one flag for each lane."""
        return checks.flags("where", True if where is None else where, (self.lanes,))

    def check_mask(self, mask: Any) -> NDArray[np.bool_]:
        """`mask` as flags shaped (lanes, arms), with at least one arm allowed in each lane."""
        allowed = checks.flags("mask", True if mask is None else mask, (self.lanes, self.n_arms))
        if not (some := allowed.any(1)).all():
            raise ValueError(f"the mask allows no arm{f' in copy {some.argmin()}' if self.task.copies else ''}")
        return allowed

    def check_arms(self, arms: Any) -> NDArray[np.bool_]:
        """`arms`, a bool mask or indices, as flags shaped (lanes, arms)."""
        given = np.asarray(arms)
        if given.dtype != bool and given.ndim < 2:
            chosen: Any = checks.indices("arm", given, given.shape, self.n_arms) if given.size else []
            if len(set(chosen)) < len(chosen):
                raise ValueError(f"arms lists an arm twice: {arms!r}. If it is a mask, pass it as True and False")
            given = np.isin(np.arange(self.n_arms), chosen)
        return checks.flags("arms", given, (self.lanes, self.n_arms))


def _load(kind: type[Agent], target: Agent | None, path: storage.PathLike) -> Any:
    settings, arrays, _ = storage.load(path, "agent", FORMAT_VERSION)
    name, task = settings["agent"], Task(**settings["task"])
    if kind is Agent:
        if name not in AGENTS:
            raise ValueError(f"{path} holds the agent {name!r}, which is not registered: call its own class's load")
        kind = AGENTS[name]
    if name != kind.name:
        raise ValueError(f"{path} holds the agent {name!r}, not {kind.name!r}")
    for size in ("n_arms", "copies", "n_features"):
        if target and (saved := getattr(task, size)) != (own := getattr(target.task, size)):
            raise ValueError(f"{path} was saved with {size}={saved}, and this agent has {size}={own}")
    agent = kind(task, 0, **settings["options"])
    for key, value in settings["changes"].items():
        setattr(agent, key, type(getattr(agent, key, value))(value))
    for key, values in agent.state().items():
        if key not in arrays or (arrays[key].shape, arrays[key].dtype) != (values.shape, values.dtype):
            raise ValueError(f"{path} does not hold the state {key!r} that {name!r} keeps")
        values[...] = arrays[key]
    if target is not None:
        target.__dict__ = agent.__dict__
    return target or agent
