"""From an agent to what its file holds, and back; and from one agent to another with more arms."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ee_agents import migrations
from ee_agents.file_format import SavedAgent
from ee_agents.parameters import Parameter, like
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.structs import is_number
from ee_gym.task import Task

if TYPE_CHECKING:
    from ee_agents.agent import Agent

A = TypeVar("A", bound="Agent")


def users_numbers(agent: "Agent") -> dict[str, float | None]:
    """A user's class need not declare its numbers, so all the public ones count, with any parameter that is None."""
    kind = type(agent)
    if not is_users(kind):
        return {}
    return {
        name: value
        for name, value in vars(agent).items()
        if name[0] != "_" and name not in agent._reserved
        if is_number(value) or (value is None and isinstance(getattr(kind, name, None), Parameter))
    }


def capture(agent: "Agent") -> SavedAgent:
    arrays = {name: values.copy() for name, values in agent.state().items()}
    return SavedAgent(agent.name, agent.task, agent._saved_parameters(), users_numbers(agent), arrays)


def rebuild(kind: type[A], saved: SavedAgent, source: str) -> A:
    """The agent of class `kind` that `saved`, read from `source`, holds."""
    if saved.name != kind.name:
        raise ValueError(f"{source} holds the agent {saved.name!r}, not {kind.name!r}")
    older = saved.version == 1
    if older:
        saved = migrations.from_version_1(saved, kind)
    if saved.version <= 2:
        saved = migrations.from_version_2(saved)
    saved = migrations.with_exp3s_weights(saved)
    seeds = saved.arrays["clock.seeds"]
    agent = kind(saved.task, int(seeds[0]) if saved.task.copies is None else seeds, **saved.parameters)
    attributes = vars(agent)
    attributes |= {name: like(attributes.get(name), number) for name, number in saved.numbers.items()}
    if is_users(kind):
        declared = {variable.name for variable in agent._declared.variables}
        tables = agent._declared.tables(agent) if older else [name for name in saved.arrays if "." not in name]
        attributes |= {name: saved.arrays[name] for name in tables if name in saved.arrays and name not in declared}
    agent._after_change()
    for name, values in agent.state().items():
        found = saved.arrays.get(name)
        if found is None and older and migrations.is_new_in_2(name):
            continue
        if found is None or (found.shape, found.dtype) != (values.shape, values.dtype):
            raise ValueError(f"{source} does not hold the state {name!r} as {kind.name!r} keeps it")
        np.copyto(values, found)
    return agent


def built_like(agent: A, task: Task) -> A:
    """A new agent for `task`, with the same parameters and seed."""
    return type(agent)(task, None if agent._clock.unseeded[0] else int(agent.seeds[0]), **agent._saved_parameters())


def carried_over(agent: A, task: Task, seed: int | None = None) -> A:
    """An agent for `task` that knows what this one does of its first arms. Any others are to be reset before use."""
    with agent._one_at_a_time:
        saved, successor = capture(agent), built_like(agent, task)
    if is_users(type(agent)):  # what is still as `__init__` left it may follow from the number of arms
        fresh, attributes = capture(built_like(agent, agent.task)), vars(successor)
        for name, number in saved.numbers.items():
            if number != fresh.numbers.get(name):
                attributes[name] = like(attributes.get(name), number)
        for name in agent._declared.tables(agent):
            if np.array_equal(saved.arrays[name], fresh.arrays.get(name, ())):
                del saved.arrays[name]
        successor._after_change()
    for name, values in successor.state().items():
        if name in saved.arrays:
            values[tuple(slice(size) for size in saved.arrays[name].shape)] = saved.arrays[name]
    successor._clock.resume(seed)
    return successor
