"""The agents of a comparison. Each is built once before any run starts, to check it and to read what it declares."""

import contextlib
import pickle
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeAlias, cast

import numpy as np

from ee_agents import Agent, Policy, Task
from ee_agents.clock import LATER
from ee_agents.loop import Player
from ee_agents.saving import users_numbers
from ee_agents.specs import parse_spec
from ee_bench.comparison.experiment import Experiment
from ee_gym.compiler.fingerprint import is_users
from ee_gym.describing import Env
from ee_gym.task import Unsuitable

Factory: TypeAlias = Callable[..., Player]  # takes an environment and a seed
AgentLike: TypeAlias = str | Factory
Agents: TypeAlias = AgentLike | Iterable[AgentLike] | Mapping[str, AgentLike]


class Always:
    """Picks one action, whatever happens."""

    raw_reward = thread_safe = True

    def __init__(self, env: Env, seed: int, action: int) -> None:
        self.action = action

    def act(self, obs: object) -> int:
        return self.action

    def update(self, obs: object, action: int, reward: float) -> None:
        pass


class AgentSpec:
    """How to build one agent, and how it can be played. Any object may declare what `Agent`'s class attributes do."""

    def __init__(self, label: str, agent: AgentLike, experiment: Experiment, env: Env, seed: int) -> None:
        self.label, self.factory, self.task = label, _factory(agent, experiment.task), experiment.task
        sample, self.ranked = self._build(experiment, env, seed)
        if not (hasattr(sample, "act") and hasattr(sample, "update")):
            raise ValueError(f"the agent {label!r} needs the methods act(obs) and update(obs, action, reward)")
        if isinstance(sample, Agent):
            _require_fit(label, sample.task, self.task)
        self.batched: bool = getattr(sample, "batched", False)
        self.default_pulls: int | None = getattr(sample, "default_pulls", None)
        self.thread_safe: bool = getattr(sample, "thread_safe", False)
        self.details = dict(sample.details) if isinstance(sample, Agent) else {}
        self.fuses = isinstance(sample, Policy) and experiment.problem is not None and self._fuses(sample)
        if isinstance(sample, Policy):
            self.n_features, self.randomised = int(sample.n_features), sample.randomised
            self.entries = sum(variable.values.size for variable in sample._declared.variables)

    def _build(self, experiment: Experiment, env: Env, seed: int) -> tuple[Player, bool]:
        """An agent, and whether it plays on ranked rewards."""
        if experiment.suite.ranks_rewards:
            with contextlib.suppress(Unsuitable):
                sample = self.factory(experiment.suite.ranked(env), seed)
                if not (getattr(sample, "raw_reward", False) or getattr(sample, "batched", False)):
                    return sample, True
        return self.factory(env, seed), False

    def _fuses(self, sample: Policy) -> bool:
        """Whether one policy with many lanes is the same as a policy for each run. A function could do anything."""
        kind = self.factory.func if isinstance(self.factory, partial) else self.factory
        if kind is not type(sample) or not sample.fusable:
            return False
        if sample._reward_range == (0, 1) and self.task.reward_kind != "bernoulli":  # `update` checks each reward
            return False
        return not is_users(kind) or self._is_only_rules(sample)

    def _is_only_rules(self, sample: Policy) -> bool:
        """Hold a user's class to what `fusable` promises. It may also override the Python methods."""
        overridden = (getattr(type(sample), name) is not getattr(Policy, name) for name in ("act", "update", "reset"))
        if any(overridden) or sample._begun:
            return False
        luck = _global_luck()
        try:
            batch = self.for_lanes(2)
        except Exception:  # whatever its `__init__` made of a `Task` and no seed
            return False
        return _global_luck() == luck and _alike(sample, batch)

    def for_lanes(self, lanes: int) -> Policy:
        """The policy for the fused loop, which seeds its lanes run by run."""
        return cast(Policy, self.factory(replace(self.task, copies=lanes), LATER))


def _global_luck() -> bytes:
    """The state of Python's and NumPy's shared generators."""
    return pickle.dumps((random.getstate(), np.random.get_state()))  # noqa: NPY002


def _alike(one: Policy, batch: Policy) -> bool:
    """Whether each lane of `batch` starts as `one` does."""
    ours, theirs = (
        users_numbers(one) | one._declared.tables(one),
        users_numbers(batch) | batch._declared.tables(batch),
    )
    if ours.keys() != theirs.keys():
        return False
    pairs = [(np.asarray(ours[name]), np.asarray(theirs[name])) for name in ours]
    for own, other in zip(one._declared.restarting(), batch._declared.restarting(), strict=True):
        pairs.append((np.broadcast_to(own.values, other.values.shape), other.values))
    return all(np.array_equal(*pair, equal_nan=pair[0].dtype.kind == "f") for pair in pairs)


def _require_fit(label: str, own: Task, real: Task) -> None:
    if own.slots != real.slots:
        raise ValueError(
            f"the agent {label!r} was built for slots={own.slots}, and the environment has slots={real.slots}: "
            "build it from `env`"
        )
    if own.n_arms != real.n_arms or own.n_features > real.n_features or own.copies:
        sizes = "{0.n_arms} arms and {0.n_features} features"
        batch = " in a batch" if own.copies else ""
        raise ValueError(
            f"the agent {label!r} was built for {sizes.format(own)}{batch}, "
            f"and the environment has {sizes.format(real)}: build it from `env`"
        )


def agent_specs(agents: Agents | None, experiment: Experiment, seed: int) -> tuple[list[AgentSpec], list[str]]:
    """The agents, and a note for each of the default line-up that cannot play the environment."""
    specs, notes = [], []
    with contextlib.closing(experiment.sample) as env:
        for label, agent in _labelled(experiment.lineup if agents is None else agents).items():
            try:
                specs.append(AgentSpec(str(label), agent, experiment, env, seed))
            except Unsuitable as reason:
                if agents is not None:
                    raise
                notes.append(f"Left out {label}: {str(reason).partition('. ')[0]}.")
    if not specs:
        raise ValueError(" ".join(["there are no agents to compare", *notes]))
    return specs, notes


def _labelled(agents: Agents) -> Mapping[str, AgentLike]:
    if isinstance(agents, Mapping):
        return agents
    listed = [agents] if isinstance(agents, str) or not isinstance(agents, Iterable) else list(agents)
    labels = list(map(_label, listed))
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"the agent {label!r} is listed twice")
    return dict(zip(labels, listed, strict=True))


def _label(agent: AgentLike) -> str:
    if isinstance(agent, str):
        return agent
    if isinstance(agent, partial):
        return ":".join([_label(agent.func), ",".join(f"{name}={value}" for name, value in agent.keywords.items())])
    return getattr(agent, "name", None) or getattr(agent, "__name__", type(agent).__name__)


def _factory(agent: AgentLike, task: Task) -> Factory:
    if isinstance(agent, str):
        if agent in task.action_names:
            return partial(Always, action=task.action_names.index(agent))
        kind, options = parse_spec(agent, task.action_names)
        return partial(kind, **options)
    if not callable(agent):
        raise ValueError(f"each run needs a new agent: give a name, a class or a factory(env, seed), not {agent!r}")
    return agent
