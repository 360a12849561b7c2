"""`ee-gym evaluate`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from ee_bench.cli import flags


def evaluate(
    log: Annotated[list[Path], typer.Argument(help="Impressions: CSV, TSV, JSON Lines or Parquet files, or a folder.")],
    policy: Annotated[
        list[str] | None,
        typer.Option(
            "--policy",
            "--agent",
            help="An agent's name, a saved agent or catalog, or chances as in hat=0.7,mug=0.3. Repeatable.",
        ),
    ] = None,
    features: Annotated[
        str | None, typer.Option(help="The columns that describe the user, as in country,age, or '*' for all others.")
    ] = None,
    columns: Annotated[
        str | None, typer.Option(help="The log's own names, as in item=sku,reward=spent,propensity=p.")
    ] = None,
    encoding: flags.Encoding = None,
    seed: flags.Seed = 0,
    plugin: flags.Plugin = None,
    out: Annotated[Path, typer.Option(help="The folder for the table and the figure.")] = Path("evaluation"),
) -> None:
    """Estimate what policies would have earned, from a log of what another one showed."""
    import ee_bench
    from ee_bench.offline.evaluation import FILES
    from ee_bench.report.table import show
    from ee_gym import storage

    storage.check_writable(out, FILES)
    flags.run_plugins(plugin)
    policies = {text: _parse_policy(text) for text in policy} if policy else None
    with flags.progress_bar("Reading the log (compiles on first use)", "Evaluating") as progress:
        report = ee_bench.evaluate(
            log, policies, features=features, seed=seed, columns=columns, encoding=encoding, progress=progress
        )
    report.save(out)
    show(report.tables())
    print(f"Wrote {', '.join(FILES)} to {out}")


def _parse_policy(text: str) -> str | dict[str, float]:
    """Chances as a mapping. A name or a path stays as it is."""
    from ee_agents.specs import names_an_agent

    if "=" not in text or names_an_agent(text) or Path(text).is_file():
        return text
    chances: dict[str, float] = {}
    for pair in text.split(","):
        found = re.fullmatch(r"\s*(.+?)\s*=\s*(\d*\.?\d+(?:e-?\d+)?)\s*", pair)
        if not found or found[1] in chances:
            raise ValueError(f"write a policy's chances once for each item, as in hat=0.7,mug=0.3, not {text!r}")
        chances[found[1]] = float(found[2])
    return chances
