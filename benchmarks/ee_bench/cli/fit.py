"""`ee-gym fit`."""

from pathlib import Path
from typing import Annotated

import typer

from ee_bench.cli import flags


def fit(
    log: Annotated[list[Path], typer.Argument(help="A click log: CSV, TSV, JSON Lines or Parquet files, or a folder.")],
    out: Annotated[Path, typer.Option(help="The folder for the embeddings and ids.")] = Path("model"),
    policy: Annotated[str, typer.Option(help="auto, a recipe such as piecewise+nce, or an agent.")] = "auto",
    seed: flags.Seed = 0,
    columns: Annotated[
        str | None,
        typer.Option(help="The log's own names, as in user=visitor,item=sku,clicked=rating>=4. Quote a rule."),
    ] = None,
    time_format: Annotated[str | None, typer.Option(help="For ambiguous dates, as in '%d/%m/%Y %H:%M'.")] = None,
    encoding: flags.Encoding = None,
    test_log: Annotated[list[Path] | None, typer.Option(help="Test clicks to score the model on. Repeatable.")] = None,
    item_features: Annotated[Path | None, typer.Option(help="A table of text and numbers, by item.")] = None,
    start: Annotated[Path | None, typer.Option(help="An earlier model's folder, to carry on from.")] = None,
    recipes: Annotated[str | None, typer.Option(help="What to choose from, as in uniform,nce.")] = None,
    debias: Annotated[bool, typer.Option(help="Correct validation clicks for how often items were shown.")] = False,
    threads: Annotated[int | None, typer.Option(help="By default, all cores.")] = None,
    dim: Annotated[int | None, typer.Option(help="The size of an embedding, before the bias. By default 64.")] = None,
    epochs: Annotated[float | None, typer.Option(help="By default 30, or down to 10 for a large log.")] = None,
    learning_rate: Annotated[float | None, typer.Option(help="By default 0.1, or up to 0.25 for a sparse log.")] = None,
    weight_decay: Annotated[float | None, typer.Option(help="Pulls users toward their items. By default 0.")] = None,
    context: Annotated[int | None, typer.Option(help="A user's other clicks that join them in training.")] = None,
    k: Annotated[int | None, typer.Option(help="The length of the lists that are scored. By default 20.")] = None,
) -> None:
    """Train a retrieval model on a click log, and save embeddings for a nearest-neighbour index."""
    import ee_bench
    from ee_gym import storage
    from ee_gym.logs import read_log
    from ee_gym.retrieval.model_files import FILES
    from ee_gym.retrieval.reports import metric_lines

    storage.check_writable(out, FILES)
    given = {"dim": dim, "epochs": epochs, "learning_rate": learning_rate, "weight_decay": weight_decay}
    training = {name: value for name, value in (given | {"context": context, "k": k}).items() if value is not None}
    with flags.progress_bar("Reading the log (compiles on first use)", "Training") as progress:
        test = read_log(test_log, columns, time_format, encoding=encoding) if test_log else None
        model = ee_bench.fit(
            log,
            policy,
            seed,
            columns=columns,
            time_format=time_format,
            encoding=encoding,
            recipes=recipes,
            item_features=item_features,
            start=start,
            debias=debias,
            threads=threads,
            progress=progress,
            **training,
        )
    model.save(out)
    print(model)
    print(f"Wrote {', '.join(FILES)} to {out}")
    if test:
        length = model.choice["training"]["k"]
        metrics = model.evaluate(test, length, threads=threads)
        print(*metric_lines("Test", metrics, length), sep="\n")
