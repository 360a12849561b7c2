"""Agents by name, as in "ucb:c=1"."""

import ast
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from ee_agents.agent import AGENTS, Agent
from ee_agents.parameters import keywords
from ee_gym import checks
from ee_gym.describing import TaskLike


def parse_value(text: str) -> Any:
    """A Python literal, such as 0.1, 1e6 or 2,98, if `text` is one; otherwise the text."""
    text = text.strip()
    try:
        return ast.literal_eval(text.title() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def parse_options(pairs: Iterable[str]) -> dict[str, Any]:
    """Options written as "name=value"."""
    options = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise ValueError(f"write an option as name=value, not {pair!r}")
        options[name.strip().replace("-", "_")] = parse_value(value)
    return options


def parse_spec(spec: str, other_names: Iterable[str] = ()) -> tuple[type[Agent], dict[str, Any]]:
    """The class and options that `spec` names. `other_names` are also offered when it is misspelt."""
    name, _, rest = spec.partition(":")
    kind = AGENTS[checks.choice("agent", name.strip(), [*AGENTS, *(other for other in other_names if other != name)])]
    options = parse_options(re.split(r"[,:](?=\s*[\w-]+\s*=)", rest) if rest else ())
    for option in options:
        checks.choice(f"{kind.name} parameter", option, keywords(kind))
    return kind, options


def names_an_agent(text: str) -> bool:
    return text.partition(":")[0].strip() in AGENTS


def class_of(agent: object) -> type[Agent] | None:
    """That behind a name, a class or a `functools.partial` of one."""
    if isinstance(agent, str):
        return parse_spec(agent)[0]
    kind = agent.func if isinstance(agent, partial) else agent
    return kind if isinstance(kind, type) and issubclass(kind, Agent) else None


def make(spec: str, env: TaskLike, seed: checks.Seed = None) -> Agent:
    """Build the agent that `spec` names, such as "thompson:alpha=2,beta=98"."""
    kind, options = parse_spec(spec)
    return kind(env, seed, **options)
