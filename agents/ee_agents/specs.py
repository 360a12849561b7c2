"""Agents by name, as in "ucb:c=1"."""

import ast
import inspect
import re
from collections.abc import Iterable
from typing import Any

from ee_agents.agent import AGENTS, Agent
from ee_gym import checks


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


def parameters(kind: Any) -> dict[str, Any]:
    """The keyword parameters of an agent class, with their defaults."""
    found: dict[str, Any] = {}
    for base in kind.__mro__:
        if "__init__" in vars(base):
            listed = list(inspect.signature(base.__init__).parameters.values())[3:]  # after self, env and seed
            named = [one for one in listed if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
            found |= {one.name: one.default for one in named if one.name not in found}
            if not any(one.kind is one.VAR_KEYWORD for one in listed):  # otherwise it passes the rest to its base
                break
    return found


def parse_spec(spec: str, other_names: Iterable[str] = ()) -> tuple[type[Agent], dict[str, Any]]:
    """The class and options that `spec` names. `other_names` are also offered when it is misspelt."""
    name, _, rest = spec.partition(":")
    kind = AGENTS[checks.choice("agent", name.strip(), [*AGENTS, *(other for other in other_names if other != name)])]
    options = parse_options(re.split(r"[,:](?=\s*[\w-]+\s*=)", rest) if rest else ())
    for option in options:
        checks.choice(f"{kind.name} parameter", option, parameters(kind))
    return kind, options


def make(spec: str, env: Any, seed: Any = None) -> Agent:
    """Build the agent that `spec` names, such as "thompson:alpha=2,beta=98"."""
    kind, options = parse_spec(spec)
    return kind(env, seed, **options)
