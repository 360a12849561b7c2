"""Flags and output that the subcommands share."""

import contextlib
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

# Flags that a command does not declare go to the environment.
ENV_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}

Env = Annotated[str, typer.Option(help="The environment. Its other options are flags too, as in --reward gaussian.")]
Arms = Annotated[str | None, typer.Option(metavar="N", help="The number of arms.")]
Means = Annotated[str | None, typer.Option(help="Fixed means, as in 0.1,0.5,0.6.")]
Horizon = Annotated[str | None, typer.Option(metavar="N", help="Steps in each episode.")]
Log = Annotated[list[Path] | None, typer.Option(help="A log: a file, a folder or a quoted glob. Repeatable.")]
Encoding = Annotated[str | None, typer.Option(help="For text that is not UTF-8, as in cp1252.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Plugin = Annotated[
    list[Path] | None, typer.Option(help="A Python file to run first, which defines agents or environments.")
]


def run_plugins(paths: list[Path] | None) -> None:
    for path in paths or ():
        sys.path.insert(0, str(path.absolute().parent))
        runpy.run_path(str(path))


def env_options(
    extra: list[str], arms: str | None, means: str | None, horizon: str | None, log: list[Path] | None
) -> dict[str, Any]:
    """The environment's keywords, from the declared flags and the `extra` ones, as --name value or --name=value."""
    from ee_agents.specs import parse_options, parse_value

    pairs, words = [], iter(extra)
    for flag in words:
        if not flag.startswith("--"):
            raise ValueError(f"unexpected {flag!r}: write an option as --name value, and a list as 0.1,0.5")
        value = None if "=" in flag else next(words, "--")
        if value is not None and value.startswith("--"):
            raise ValueError(f"the option {flag} is unknown or needs a value")
        pairs.append(flag[2:] if value is None else f"{flag[2:]}={value}")
    options = parse_options(pairs)
    if means is not None:
        listed = parse_value(re.sub(r"(?<=[\d.])\s+(?=[-\d.])", ",", means))
        options["means"] = listed if isinstance(listed, tuple | list) else [listed]
    options |= {name: parse_value(text) for name, text in (("n_arms", arms), ("horizon", horizon)) if text is not None}
    if log:
        options["log"] = log if len(log) > 1 else log[0]
    return options


@contextlib.contextmanager
def progress_bar(waiting: str, working: str) -> Iterator[Callable[[int, int], None]]:
    """A callback that takes the work just done and the total. The bar says `waiting` until its first call."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda done, total: None
        return
    with Progress(console=console, transient=True) as bar:
        task = bar.add_task(waiting, total=None)
        yield lambda done, total: bar.update(task, description=working, advance=done, total=total)
