"""`ee-gym list`."""

import contextlib
import inspect
import textwrap
from typing import Any


def list_all() -> None:
    """Show the environments and agents, with their parameters."""
    import ee_gym
    from ee_agents import AGENTS
    from ee_agents.specs import parameters
    from ee_bench.comparison.venue import defining_class, find_spec

    print("Environments (--env NAME --parameter value)")
    for name in ee_gym.ENVIRONMENTS:
        kind = defining_class(find_spec(name))
        defaults = {one.name: one.default for one in inspect.signature(kind).parameters.values()}
        if hasattr(kind, "default_observation"):
            defaults["observation"] = kind.default_observation
            with contextlib.suppress(ValueError):  # sizes that depend on other options, where the defaults settle them
                usual = kind()
                defaults |= {key: getattr(usual, key) for key in ("n_arms", "horizon", "n_features") if key in defaults}
        _show(name, kind, defaults)
    print("\nAgents (--agent NAME:parameter=value,parameter=value)")
    for name, agent in sorted(AGENTS.items()):
        _show(name, agent, parameters(agent))


def _show(name: str, kind: Any, defaults: dict[str, Any]) -> None:
    summary = (inspect.getdoc(kind) or "").split("\n\n")[0]
    listed = ", ".join(key if value is None else f"{key}={value}".replace(" ", "") for key, value in defaults.items())
    print(f"\n  {name}")
    for text in filter(None, (summary, listed)):
        print(textwrap.fill(text, 100, initial_indent="      ", subsequent_indent="      "))
