"""Ask about the cells of one column of a table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ee_gym.arrays import Mask
from ee_gym.logs.ids import cell_text
from ee_gym.logs.parts import FLOATS, NUMBERS, Coded
from ee_gym.logs.rules import Rule

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from ee_gym.logs.table import Table

SLICES, SHORTEST_SLICE = 4, 2**20  # a column is fetched in slices, since an answer takes several times its size
NATURAL_ORDER = r"regexp_extract(x, '^\D*'), try_cast(regexp_extract(x, '\d+') AS HUGEINT) NULLS FIRST, x"

Values = NDArray[Any]  # of the type that an SQL expression has


@dataclass(frozen=True)
class Column:
    """One column of the SQL table `cells`, whose rows are in the order of the source."""

    table: "Table"
    name: str  # in the source
    sql: str
    type: str
    rule: Rule | None = None

    @property
    def text(self) -> str:
        """The SQL for a cell as trimmed text, which is NULL if it is empty."""
        return f"nullif(trim({self.sql}::VARCHAR), '')"

    def first(self, condition: str) -> int | None:
        """The first row, counted from 0, that meets an SQL condition."""
        return self.table.db.execute(f"SELECT min(rowid) FROM cells WHERE {condition}").fetchall()[0][0]

    def cell(self, row: int) -> str | None:
        return self.table.db.execute(f"SELECT {self.text} FROM cells WHERE rowid = {row}").fetchall()[0][0]

    def values(self, expression: str, joined: str = "") -> Values:
        """An SQL expression's value in every row. It must not be NULL."""
        rows = f"SELECT cells.rowid::INT AS row, {expression} AS value FROM cells {joined}"
        length = max(SHORTEST_SLICE, -(-self.table.size // SLICES))
        starts = range(0, self.table.size, length)
        slices = [f"{rows} WHERE cells.rowid >= {start} AND cells.rowid < {start + length}" for start in starts]
        return in_order(self.table.db, slices, self.table.size)

    def distinct(self, expression: str, fetched: str = "level::VARCHAR") -> tuple[NDArray[np.int32], Values]:
        """Each row's position among an expression's distinct values, and those in order. It must not be NULL."""
        db = self.table.db
        found = f"SELECT level, level::VARCHAR AS x FROM (SELECT DISTINCT {expression} AS level FROM cells)"
        create = f"CREATE OR REPLACE TABLE levels AS SELECT level FROM ({found}) ORDER BY {NATURAL_ORDER}"
        (count,) = db.execute(create).fetchall()[0]
        codes = self.values("levels.rowid::INT", f"JOIN levels ON {expression} = level")
        values = in_order(db, [f"SELECT rowid::INT AS row, {fetched} AS value FROM levels"], count)
        db.execute("DROP TABLE levels")
        return codes, values

    def coded(self) -> Coded:
        if self.type in FLOATS:
            codes, values = self.distinct(f"coalesce({self.sql}, 'nan'::{self.type})", "level")
            return Coded(codes, [cell_text(value) or "" for value in values])
        if self.type in NUMBERS and self.first(f"{self.sql} IS NULL") is None:  # integers are quicker to compare
            codes, texts = self.distinct(self.sql)
        else:
            codes, texts = self.distinct(f"coalesce({self.sql}::VARCHAR, '')")
        return Coded(codes, texts.tolist(), is_sorted=True)

    def refuse(self, bad: Mask, problem: str) -> None:
        """Raise a ValueError that names the first row flagged as bad, if there is one, and its cell."""
        if bad.any():
            raise self.error(int(bad.argmax()), problem)

    def error(self, row: int, problem: str) -> ValueError:
        cell = self.cell(row)
        shown = "empty" if cell is None else repr(cell[:80])
        return ValueError(f"{self.table.place(row)}: {self.name!r} is {shown}; {problem}")


@dataclass(frozen=True, kw_only=True)
class CodedColumn(Column):
    """A column of ids that is already coded, and is therefore not in the SQL table."""

    given: Coded

    def cell(self, row: int) -> str | None:
        return self.given.cells[self.given.codes[row]].strip() or None

    def coded(self) -> Coded:
        return self.given


def in_order(db: "DuckDBPyConnection", queries: list[str], size: int) -> Values:
    """The `value` of each `row`, which the queries give between them. DuckDB may answer in any order."""
    values = None
    for query in queries:
        answer = db.execute(query).fetchnumpy()
        if values is None:
            values = np.empty(size, answer["value"].dtype)
        values[answer["row"]] = answer["value"]
    assert values is not None
    return values
