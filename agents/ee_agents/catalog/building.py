"""From the policy that a catalog is given to its agent."""

from collections.abc import Callable
from functools import partial

from ee_agents import saving
from ee_agents.agent import Agent
from ee_agents.catalog import contexts
from ee_agents.catalog.contexts import Contexts
from ee_agents.policy import Policy
from ee_agents.specs import class_of, make
from ee_gym.task import Task

PolicyLike = str | type[Agent] | partial[Agent] | Agent


def builder(policy: PolicyLike) -> tuple[type[Agent], Callable[[Task, int | None], Agent]]:
    """The agent's class, and a function of the task and the seed that builds it."""
    if isinstance(policy, Agent):
        return type(policy), partial(saving.carried_over, policy)
    kind = class_of(policy)
    if kind is None:
        raise ValueError(f"policy must be an agent's name, an Agent, its class or a partial of that, not {policy!r}")
    return kind, partial(make, policy) if isinstance(policy, str) else policy


def contexts_for(kind: type[Agent], features: object, known: Task) -> Contexts | None:
    """None if the first context is to settle them. `known` is the task of an agent that has already learnt."""
    if issubclass(kind, Policy) and not kind.contextual:
        return Contexts(0)
    if known.n_features:
        return contexts.from_json(known.details.get("encoder", known.n_features))
    if features is not None:
        return contexts.fitted(features)
    return None if issubclass(kind, Policy) else Contexts(0)
