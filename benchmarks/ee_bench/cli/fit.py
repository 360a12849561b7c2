"""`ee-gym fit`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from ee_bench.cli import flags


def fit(
    log: Annotated[list[Path], typer.Argument(help="A click log: CSV, TSV, JSON Lines or Parquet files, or a folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the embeddings and ids.")] = Path("model"),
    policy: Annotated[str, typer.Option(help="auto, another agent, or a recipe such as piecewise+nce.")] = "auto",
    seed: flags.Seed = 0,
    columns: Annotated[
        str | None,
        typer.Option(help="The log's own names, as in user=visitor,item=sku,clicked=rating>=4. Quote a rule."),
    ] = None,
    time_format: Annotated[str | None, typer.Option(help="For ambiguous dates, as in '%d/%m/%Y %H:%M'.")] = None,
    encoding: Annotated[str | None, typer.Option(help="For text that is not UTF-8, as in cp1252.")] = None,
    recipes: Annotated[str | None, typer.Option(help="What the agent chooses from, as in uniform,nce.")] = None,
    dim: Annotated[int, typer.Option(help="The size of an embedding, before the bias.")] = 64,
    epochs: Annotated[float | None, typer.Option(help="By default 30, or down to 10 for a large log.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="The first step size. By default 2.4 / epochs.")] = None,
    weight_decay: Annotated[float | None, typer.Option(help="By default 0.11, or less for a dense log.")] = None,
) -> None:
    """Train a retrieval model on a click log, and save embeddings for a nearest-neighbour index."""
    import ee_bench
    from ee_gym import storage
    from ee_gym.retrieval.model import FILES

    storage.check_writable(out, FILES)
    with flags.progress_bar("Reading the log (compiles on first use)", "Training") as progress:
        model = ee_bench.fit(
            log,
            policy,
            seed,
            columns=columns,
            time_format=time_format,
            encoding=encoding,
            recipes=recipes,
            progress=progress,
            dim=dim,
            epochs=epochs,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
        )
    model.save(out)
    for note in model.notes:
        print(note)
    print(
        f"Trained on {len(model.clicks.items):,} clicks of {len(model.user_ids):,} users, {len(model.item_ids):,} items"
    )
    print("Steps by recipe:", ", ".join(f"{name} {steps:,}" for name, steps in Counter(model.schedule).most_common()))
    print(f"Wrote {', '.join(FILES)} to {out}")
