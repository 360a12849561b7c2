"""`ee-gym recommend`."""

from pathlib import Path
from typing import Annotated

import typer

from ee_bench.cli import flags

ROWS_AT_A_TIME = 500_000


def recommend(
    folder: Annotated[Path, typer.Argument(help="What `ee-gym fit` wrote.")],
    out: Annotated[Path, typer.Option(help="A .csv or .parquet file.")] = Path("recommendations.csv"),
    k: Annotated[int, typer.Option("--k", "-k", help="Items in each list.")] = 20,
    users: Annotated[Path | None, typer.Option(help="A table with a user column. By default, every user.")] = None,
    unknown: Annotated[str, typer.Option(help="For a user who is not in the model: error or popular.")] = "error",
    allowed: Annotated[Path | None, typer.Option(help="A table with an item column: list only these.")] = None,
    blocked: Annotated[Path | None, typer.Option(help="A table with an item column: never list these.")] = None,
    exclude_shown: Annotated[bool, typer.Option(help="Leave out what a user was shown and did not click.")] = False,
    encoding: flags.Encoding = None,
) -> None:
    """Write each user's best items, as rows of user, rank, item and score."""
    import numpy as np

    from ee_gym import checks, storage
    from ee_gym.logs import read_features
    from ee_gym.logs.table import NoRows
    from ee_gym.retrieval.list_files import ENDINGS, as_rows, write_lists
    from ee_gym.retrieval.model import Model

    def ids(table: Path | None, column: str, may_be_empty: bool = False) -> list[str] | None:
        try:
            keys = None if table is None else read_features(table, column, (), encoding=encoding).keys
        except NoRows:
            if may_be_empty:
                return []
            raise
        return None if keys is None else list(dict.fromkeys(keys.tolist()))

    checks.choice("ending of --out", out.suffix.lower(), ENDINGS)
    storage.check_writable(out.parent, [out.name])
    model, only, never = Model.load(folder), ids(allowed, "item"), ids(blocked, "item", may_be_empty=True)
    names = model.user_ids if users is None else np.array(ids(users, "user"), object)
    size = max(ROWS_AT_A_TIME // checks.integer("k", k), 1)
    groups = (names[first : first + size] for first in range(0, len(names), size))
    write_lists(
        out, (as_rows(own, model.rank(own, k, unknown, only, never, exclude_shown), model.item_ids) for own in groups)
    )
    print(f"Wrote lists for {len(names):,} users to {out}")
