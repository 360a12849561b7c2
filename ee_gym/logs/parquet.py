"""The rows of a Parquet file."""

import glob
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ee_gym.logs.parts import MOMENTS, NESTED, NUMBERS, TEXT, Part, literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Parquet(Part):
    def __init__(self, db: "DuckDBPyConnection", label: str, path: Path) -> None:
        self.table = f"read_parquet({literal(glob.escape(str(path.absolute())))}, hive_partitioning = false)"
        described = db.execute(f"DESCRIBE FROM {self.table}").fetchall()
        (size,) = db.execute(f"SELECT count(*) FROM {self.table}").fetchall()[0]
        super().__init__(db, label, [column[0] for column in described], size)
        self.types = [column[1] for column in described]

    def type_of(self, position: int) -> str:
        declared = self.types[position]
        if declared.endswith("]") or declared.startswith(("STRUCT", "MAP", "UNION")):
            return NESTED
        return declared if declared in NUMBERS | MOMENTS else TEXT

    def insert(self, statement: str, positions: Sequence[int], step: int = 1) -> None:
        names = ", ".join(f"c{position}" for position in range(len(self.names)))
        cells = ", ".join(f"{self._cell(position)} AS c{position}" for position in positions)
        rows = f"SELECT {cells or 0} FROM {self.table} AS file({names})"
        if step > 1 and "file_row_number" not in map(str.lower, self.names):  # this spares decoding the other rows
            rows, step = f"{rows} WHERE hash(file_row_number) % {step} = 0", 1
        self._insert_from(rows, statement, positions, step)

    def _cell(self, position: int) -> str:
        """Hive and Impala write text as bytes, which a cast would escape."""
        cell = f"c{position}"
        return f"coalesce(try(decode({cell})), {cell}::VARCHAR)" if self.types[position] == "BLOB" else cell
