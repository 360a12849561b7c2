"""`ee-gym list`."""

import inspect
import textwrap


def list_all() -> None:
    """Show the environments and agents, with their parameters."""
    import ee_gym
    from ee_agents import AGENTS
    from ee_agents.parameters import keywords
    from ee_bench.comparison.experiment import find_spec
    from ee_bench.comparison.suites import suite_of

    print("Environments (--env NAME --parameter value)")
    for name in ee_gym.ENVIRONMENTS:
        suite = suite_of(find_spec(name))
        _show(name, suite.defined_by(), suite.defaults())
    print("\nAgents (--agent NAME:parameter=value,parameter=value)")
    for name, agent in sorted(AGENTS.items()):
        _show(name, agent, keywords(agent))


def _show(name: str, kind: object, defaults: dict[str, object]) -> None:
    summary = (inspect.getdoc(kind) or "").split("\n\n")[0]
    listed = ", ".join(key if value is None else f"{key}={value}".replace(" ", "") for key, value in defaults.items())
    print(f"\n  {name}")
    for text in filter(None, (summary, listed)):
        print(textwrap.fill(text, 100, initial_indent="      ", subsequent_indent="      "))
