"""Open a file or a data frame as a DuckDB table of text cells, one column for each role."""

import glob
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ee_gym.logs.header import Schema
from ee_gym.logs.text import TextRows, copy_rows

MAX_ROWS = 200_000_000
MEMORY = "1500MB"  # DuckDB spills the rest to a temporary folder


@dataclass(frozen=True)
class Table:
    """The SQL table `cells`, in file order. Cells are trimmed text, and NULL where empty."""

    db: Any
    source: str
    names: dict[str, str]  # role -> the column's name in the source
    text: TextRows | None

    def first(self, condition: str, *values: Any) -> int | None:
        """The first row, counted from 0, that meets an SQL condition."""
        return self.db.execute(f"SELECT min(rowid) FROM cells WHERE {condition}", values or None).fetchone()[0]

    def refuse(self, role: str, condition: str, problem: str, *values: Any) -> None:
        """Raise a ValueError naming the first row that meets `condition`, if there is one, and its `role` cell."""
        if (row := self.first(condition, *values)) is not None:
            raise self._error(role, row, problem)

    def refuse_any(self, role: str, bad: np.ndarray, problem: str) -> None:
        """The same, given a flag for each row."""
        if bad.any():
            raise self._error(role, int(bad.argmax()), problem)

    def _error(self, role: str, row: int, problem: str) -> ValueError:
        (value,) = self.db.execute(f'SELECT "{role}" FROM cells WHERE rowid = {row}').fetchone()
        line = f" (line {self.text.line_of(row)})" if self.text else ""
        shown = "empty" if value is None else repr(value[:80])
        return ValueError(f"{self.source}, row {row + 1}{line}: {self.names[role]!r} is {shown}; {problem}")

    def column(self, expression: str, joined: str = "") -> np.ndarray:
        """An SQL expression's value in every row. DuckDB may answer in any order, so each value comes with its row."""
        answer = self.db.execute(
            f"SELECT cells.rowid::INT AS row, {expression} AS value FROM cells {joined}"
        ).fetchnumpy()
        values = np.empty_like(answer["value"])
        values[answer["row"]] = answer["value"]
        return values

    def codes(self, role: str) -> tuple[np.ndarray, np.ndarray]:
        """Each row's int32 code, and the ids that the codes stand for, ordered so that "a2" precedes "a10"."""
        self.refuse(role, f'"{role}" IS NULL', "every row needs an id")
        self.db.execute(
            rf"""CREATE OR REPLACE TABLE ids AS SELECT id FROM (SELECT DISTINCT "{role}" AS id FROM cells)
            ORDER BY regexp_extract(id, '^\D*'), try_cast(regexp_extract(id, '\d+') AS HUGEINT) NULLS FIRST, id"""
        )
        codes = self.column("ids.rowid::INT", f'JOIN ids ON "{role}" = id')
        return codes, self.db.execute("SELECT id FROM ids ORDER BY rowid").fetchnumpy()["id"]


@contextmanager
def open_table(source: Any, schema: Schema) -> Iterator[Table]:
    """`source` is a path, a pandas, Polars or Arrow frame, or a dict of columns."""
    import duckdb

    is_file = isinstance(source, str | os.PathLike)
    label = Path(source).name if is_file else "the data frame"
    with tempfile.TemporaryDirectory(prefix="ee-gym-") as folder:
        config: dict[str, Any] = {"memory_limit": MEMORY, "temp_directory": folder}
        config |= {"autoinstall_known_extensions": False, "threads": min(4, os.cpu_count() or 1)}
        with duckdb.connect(config=config) as db:
            try:
                db.execute("SET enable_progress_bar = false")
                rows, text = (
                    _file_rows(db, source, Path(folder), schema) if is_file else (_frame_rows(db, source), None)
                )
                table = _load(db, rows, text, schema, label)
            except (duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException) as error:
                cause = str(error).split("Possible")[0].removeprefix("Invalid Input Error:").split()
                raise ValueError(f"cannot read {label}: {' '.join(cause)[:400]}") from None
            yield table


def _file_rows(db: Any, source: Any, folder: Path, schema: Schema) -> tuple[Any, TextRows | None]:
    path = Path(source).expanduser().absolute()
    if path.suffix.lower() in (".parquet", ".pq"):
        path.stat()  # a missing file raises FileNotFoundError, as it does for text
        rows = db.read_parquet(glob.escape(str(path)))
        _check_size(rows.count("*").fetchall()[0][0], path.name)
        return rows, None
    text = copy_rows(path, folder / "rows.csv", schema, MAX_ROWS)
    columns = {f"c{position}": "VARCHAR" for position in range(len(text.names))}
    dialect = {"sep": text.delimiter, "quotechar": '"', "escapechar": '"', "header": False, "auto_detect": False}
    return db.read_csv(glob.escape(str(text.path)), columns=columns, **dialect), text


def _frame_rows(db: Any, frame: Any) -> Any:
    import duckdb

    if isinstance(frame, Mapping):
        frame = {name: np.ascontiguousarray(values) for name, values in frame.items()}
    elif hasattr(frame, "iloc"):
        frame = frame.copy()  # DuckDB 1.4 cannot read a reversed pandas view
    try:
        db.register("frame", frame)
    except duckdb.InvalidInputException:
        raise ValueError(
            f"a log is a path, a data frame or a dict of equally long columns, got {type(frame).__name__}"
        ) from None
    _check_size(db.table("frame").count("*").fetchall()[0][0], "the data frame")
    return db.table("frame")


def _check_size(rows: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{source} has {rows:,} rows, more than the limit of {MAX_ROWS:,}")


def _load(db: Any, rows: Any, text: TextRows | None, schema: Schema, source: str) -> Table:
    names = text.names if text else rows.columns
    positions = schema.locate(names, source)
    # Columns are taken by position, so that no name from the file is ever part of a query.
    chosen = rows.project(", ".join(f'#{position + 1} AS "{role}"' for role, position in positions.items()))
    chosen.project(", ".join(f"""nullif(trim("{role}"::VARCHAR), '') AS "{role}" """ for role in positions)).create(
        "cells"
    )
    table = Table(db, source, {role: names[position] for role, position in positions.items()}, text)
    if table.first("true") is None:
        raise ValueError(f"{source} has no rows")
    repeats = " AND ".join(f'"{role}" = ?' for role in table.names)
    table.refuse("item", repeats, "the row repeats the header: remove it", *table.names.values())
    return table
