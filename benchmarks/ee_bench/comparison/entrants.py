"""The agents of a comparison, each tried once before any run starts, to learn how it can be played."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ee_agents import Agent, Policy, Task
from ee_agents.specs import parse_spec
from ee_bench.comparison.venue import Venue
from ee_gym.kernels.structs import is_field

Factory = Callable[[Any, Any], Any]


class Always:
    """Picks one action, whatever happens."""

    raw_reward = thread_safe = True

    def __init__(self, env: Any, seed: Any, action: int) -> None:
        self.action = action

    def act(self, obs: Any) -> int:
        return self.action

    def update(self, obs: Any, action: Any, reward: Any) -> None:
        pass


class Entrant:
    """`rebuild` is set if the agent can be fused: given a `Task` and seeds, it makes the same policy for many lanes."""

    def __init__(self, label: str, agent: Any, venue: Venue, seeds: Any) -> None:
        self.label, self.factory = label, _factory(agent, venue)
        kind = getattr(self.factory, "func", self.factory)
        self.ranked = venue.pays_gains and not getattr(kind, "raw_reward", False)
        env = venue.make(self.ranked)
        probe = self.factory(env, int(seeds[0]))
        if self.ranked and getattr(probe, "raw_reward", False):  # a lambda hid its class
            self.ranked = False
        if not (hasattr(probe, "act") and hasattr(probe, "update")):
            raise ValueError(f"the agent {label!r} needs the methods act(obs) and update(obs, action, reward)")
        self.batched: bool = getattr(probe, "batched", False)
        self.default_pulls: int | None = getattr(probe, "default_pulls", None)
        self.details = dict(probe.details) if isinstance(probe, Agent) else {}
        # Python code gains nothing from threads, unless the environment's own steps are long and release the GIL.
        self.threaded: bool = venue.problem is None and getattr(probe, "thread_safe", False)
        self.rebuild: Factory | None = None
        if isinstance(probe, Agent):
            _require_fit(label, probe.task, Task.of(env))
        if venue.problem and _only_rules(probe):
            rebuild: Factory = partial(probe.__class__, **probe.options)
            ours = kind is type(probe) and kind.__module__.startswith("ee_agents.")
            if ours or all(_same(self.factory(env, int(seed)), rebuild, seed) for seed in seeds):
                self.rebuild, self.threaded = rebuild, True
                self.task, self.n_features, self.randomised = probe.task, probe.n_features, probe.randomised
                self.entries = sum(np.size(value) for value in vars(probe).values() if isinstance(value, np.ndarray))


def _require_fit(label: str, own: Task, real: Task) -> None:
    if own.n_arms != real.n_arms or own.n_features > real.n_features or own.copies:
        sizes = "{0.n_arms} arms and {0.n_features} features"
        raise ValueError(
            f"the agent {label!r} was built for {sizes.format(own)}{' in a batch' * bool(own.copies)}, "
            f"and the environment has {sizes.format(real)}: build it from `env`"
        )


def enter(agents: Any, venue: Venue, seeds: Any) -> list[Entrant]:
    """`agents` is a spec, a list of specs and classes, a dict from label to either or to a factory, or None."""
    if agents is None:
        agents = venue.lineup
    if not isinstance(agents, Mapping):
        listed = [agents] if isinstance(agents, str) or not isinstance(agents, Iterable) else list(agents)
        labels = [one if isinstance(one, str) else getattr(one, "name", None) or _name(one) for one in listed]
        for label in labels:
            if labels.count(label) > 1:
                raise ValueError(f"the agent {label!r} is listed twice")
        agents = dict(zip(labels, listed, strict=True))
    if not agents:
        raise ValueError("there are no agents to compare")
    return [Entrant(str(label), agent, venue, seeds) for label, agent in agents.items()]


def _name(agent: Any) -> str:
    return getattr(agent, "__name__", type(agent).__name__)


def _factory(agent: Any, venue: Venue) -> Factory:
    if isinstance(agent, str):
        if agent in venue.action_names:
            return partial(Always, action=venue.action_names.index(agent))
        kind, options = parse_spec(agent, venue.action_names)
        return partial(kind, **options)
    if not callable(agent):
        raise ValueError(f"each run needs a new agent: give a name, a class or a factory(env, seed), not {agent!r}")
    return agent


def _only_rules(agent: Any) -> bool:
    """Whether the compiled rules are the whole of its behaviour."""
    return isinstance(agent, Policy) and all(
        getattr(getattr(agent, name), "__func__", None) is getattr(Policy, name) for name in ("act", "update", "reset")
    )


def _same(agent: Any, rebuild: Factory, seed: int) -> bool:
    """Whether a factory did no more than call the class with keywords: no warm start, and no other use of a seed."""
    try:
        twin = rebuild(agent.task, 0)
        twin.seeds[:] = seed
    except (TypeError, AttributeError):  # the class wants positional arguments, or more of the env than its `Task`
        return False
    return type(agent) is type(twin) and all(
        name in vars(twin) and np.array_equal(value, vars(twin)[name], equal_nan=True)
        for name, value in vars(agent).items()
        if is_field(name, value) or name == "_begun"
    )
