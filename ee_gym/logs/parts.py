"""One file or frame of a log, as the reader sees it. Users' text reaches a query only through `literal`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MAX_ROWS = 200_000_000
MAX_COLUMNS = 5_000

# A column's type is TEXT, NESTED for lists and records, or one of DuckDB's that the reader uses as they are.
TEXT, NESTED = "VARCHAR", "NESTED"
FLOATS = {"FLOAT", "DOUBLE"}
NUMBERS = {
    "BOOLEAN",
    *FLOATS,
    *(sign + size for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")),
}
MOMENTS = {"DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "TIMESTAMP WITH TIME ZONE"}


class Coded(NamedTuple):
    """A column as its distinct cells, and each row's position among them."""

    codes: NDArray[np.int32]
    cells: list[str]  # "" for a missing one
    is_sorted: bool = False  # whether they are known to be distinct, and in the order of ids


class Part(ABC):
    """In a query, the column at position 3 is `c3`, whatever its name."""

    has_semicolons = False  # as delimiters, which suggests that a comma is its decimal mark

    def __init__(self, db: "DuckDBPyConnection", label: str, names: list[str], size: int) -> None:
        check_size(label, size, len(names))
        self.db, self.label, self.names = db, label, names
        self.size = size  # its rows, or at least as many
        self.constants: dict[str, str | None] = {}  # the partition columns, which its path gives
        self.notes: list[str] = []

    def type_of(self, position: int) -> str:
        return TEXT

    def constant_at_top(self, position: int) -> str | None:
        """The cell that a column has in all its first rows, where a second pass over the column would be slow."""
        return None

    def coded(self, position: int) -> Coded | None:
        """A column of ids, where the source can find its distinct cells sooner than DuckDB could be given them all."""
        return None

    @abstractmethod
    def insert(self, statement: str, positions: Sequence[int], step: int = 1) -> None:
        """Run "INSERT INTO ... SELECT ..." on the rows, in order, or on one in `step` of them.

        The statement uses only the columns at `positions`. The first two of them may decide which rows are sampled.
        """

    def line_of(self, row: int) -> int | None:
        """The line of a text file on which a row, counted from 0, starts."""
        return None

    def _insert_from(self, rows: str, statement: str, positions: Sequence[int], step: int) -> int:
        """`insert`, given a query for the rows. Returns how many there were."""
        key = ", ".join(["0", *(f"c{position}" for position in positions[:2])])
        sample = f"WHERE hash({key}) % {step} = 0" if step > 1 else ""
        return self.db.execute(f"{statement} FROM ({rows}) {sample}").fetchall()[0][0]


def check_size(source: str, rows: int = 0, columns: int = 0) -> None:
    if rows > MAX_ROWS:
        raise ValueError(f"{source} has more than the limit of {MAX_ROWS:,} rows")
    if columns > MAX_COLUMNS:
        raise ValueError(f"{source} has more than the limit of {MAX_COLUMNS:,} columns")


def literal(text: str | None) -> str:
    """Text as an SQL value."""
    return "NULL" if text is None else "'" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"


def without_point_zero(text: str) -> str:
    """The SQL that writes a float's text as `ids.cell_text` does: as an integer, if it is whole and exact."""
    return rf"regexp_replace({text}, '^(-?\d{{1,15}})\.0$', '\1')"


def cause_of(error: Exception) -> str:
    """What a DuckDB error says, without its advice on DuckDB's own options or the query."""
    text = str(error).split("Possible")[0].split("\nLINE ")[0].partition("Error:")[2]
    return " ".join(text.split())[:400]
