"""`ee-gym compare`."""

import contextlib
import difflib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ee_bench.cli import flags

if TYPE_CHECKING:
    from distributed import Client


def compare(
    context: typer.Context,
    agent: Annotated[
        list[str] | None,
        typer.Option(help="An agent, as in ucb:c=1. Repeatable. By default, the environment's line-up."),
    ] = None,
    env: flags.Env = "Bandit-v0",
    arms: flags.Arms = None,
    means: flags.Means = None,
    horizon: flags.Horizon = None,
    log: flags.Log = None,
    runs: Annotated[str | None, typer.Option(metavar="N", help="Episodes for each agent.")] = None,
    seed: flags.Seed = 0,
    update_every: Annotated[int, typer.Option(help="Give agents their rewards after every so many steps.")] = 1,
    threads: Annotated[int | None, typer.Option(help="By default, all cores.")] = None,
    device: Annotated[str, typer.Option(help="cpu or cuda.")] = "cpu",
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on.")] = None,
    plugin: flags.Plugin = None,
    out: Annotated[Path, typer.Option(help="The folder for the summary, the result and the figure.")] = Path("results"),
) -> None:
    """Rank agents by cumulative regret, and draw the curves."""
    import ee_bench
    from ee_agents.specs import parse_value
    from ee_bench.report.files import FILES
    from ee_bench.report.table import as_tables, show
    from ee_gym import storage

    _catch_misspelt_flags(context)
    options = flags.env_options(context.args, arms, means, horizon, log)
    storage.check_writable(out, FILES)
    flags.run_plugins(plugin)
    with _connect(cluster) as executor, flags.progress_bar("Preparing (compiles on first use)", "Playing") as progress:
        result = ee_bench.compare(
            env,
            agent or None,
            runs=None if runs is None else parse_value(runs),
            seed=seed,
            update_every=update_every,
            threads=threads,
            executor=executor,
            device=device,
            progress=progress,
            **options,
        )
    result.save(out)
    show(as_tables(result))
    print(f"Wrote {', '.join(FILES)} to {out}")


def _catch_misspelt_flags(context: typer.Context) -> None:
    """They would otherwise be taken for options of the environment."""
    declared = [flag for parameter in context.command.params for flag in parameter.opts]
    for word in context.args:
        flag = word.partition("=")[0]
        if flag.startswith("--") and (near := difflib.get_close_matches(flag, declared, n=1, cutoff=0.88)):
            raise ValueError(f"unknown option {flag}. Did you mean {near[0]}?")


def _connect(address: str | None) -> "Client | contextlib.nullcontext[None]":
    if address is None:
        return contextlib.nullcontext()
    if importlib.util.find_spec("distributed") is None:
        raise ImportError("--cluster needs Dask: in ee-gym's folder, run pip install '.[cluster]'")
    from distributed import Client

    return Client(address, timeout=10)
