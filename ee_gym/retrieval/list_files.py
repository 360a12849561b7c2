"""Write users' lists as a table of user, rank, item and score."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ee_gym import checks, storage
from ee_gym.retrieval.lists import NONE
from ee_gym.retrieval.model import Ranking

COLUMNS = {"user": "VARCHAR", "rank": "INTEGER", "item": "VARCHAR", "score": "FLOAT"}
ENDINGS = (".csv", ".parquet")
_NEGATIVE = re.compile(r"-[1-9][0-9]*")

Part = dict[str, np.ndarray]  # some rows, by column


def as_rows(users: np.ndarray, ranking: Ranking, item_ids: np.ndarray) -> Part:
    rows, places = np.nonzero(ranking.items != NONE)
    values = users[rows], places + 1, item_ids[ranking.items[rows, places]], ranking.scores[rows, places]
    return dict(zip(COLUMNS, values, strict=True))


def write_lists(path: Path, parts: Iterable[Part]) -> None:
    """As CSV or Parquet, by the ending of `path`. A score of NaN is left empty."""
    if checks.choice("ending of the file", path.suffix.lower(), ENDINGS) == ".csv":
        storage.write_csv(path, list(COLUMNS), _cells(parts))
        return
    import duckdb

    with storage.replacing(path) as scratch, duckdb.connect() as db:
        db.execute(f"CREATE TABLE lists ({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})")
        for part in parts:
            db.register("part", part)
            db.execute("INSERT INTO lists FROM part")
        db.table("lists").write_parquet(str(scratch))


def _cells(parts: Iterable[Part]) -> Iterator[tuple[object, ...]]:
    for part in parts:
        for user, rank, item, score in zip(*(column.tolist() for column in part.values()), strict=True):
            yield _unmarked(user), rank, _unmarked(item), "" if math.isnan(score) else float(f"{score:.6g}")


def _unmarked(name: str) -> str | int:
    """A negative whole number is no formula, so it needs no apostrophe."""
    return int(name) if _NEGATIVE.fullmatch(name) else name
