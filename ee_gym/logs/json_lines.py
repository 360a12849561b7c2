"""The rows of a JSON Lines file."""

import glob
import json
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from ee_gym.logs.parts import NESTED, TEXT, Part, check_size, literal
from ee_gym.logs.text import Copy

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class JsonLines(Part):
    """An object on each line. The columns are the keys of all the lines, and a key that a line lacks is empty."""

    def __init__(self, db: "DuckDBPyConnection", label: str, copy: Copy) -> None:
        self.path = copy.path
        self.table = f"""read_ndjson_objects({literal(glob.escape(str(copy.path)))}, ignore_errors = true,
            hive_partitioning = false) WITH ORDINALITY AS file(json, number)"""
        shapes = f"SELECT json_structure(json) AS shape, min(number) AS first FROM {self.table} GROUP BY 1 ORDER BY 2"
        self.nested: dict[str, bool] = {}
        for shape, number in db.execute(shapes).fetchall():
            fields = json.loads(shape or "null")
            if not isinstance(fields, dict):
                raise ValueError(
                    f"{label}, line {self.line_of(number - 1)}: JSON Lines has one whole object on each line"
                )
            for name, kind in fields.items():
                self.nested[name] = self.nested.get(name, False) or not isinstance(kind, str)
            check_size(label, columns=len(self.nested))
        super().__init__(db, label, list(self.nested), copy.lines)

    def type_of(self, position: int) -> str:
        return NESTED if self.nested[self.names[position]] else TEXT

    def insert(self, statement: str, positions: Sequence[int], step: int = 1) -> None:
        keys = (self.names[position].replace("~", "~0").replace("/", "~1") for position in positions)
        pointers = ", ".join(literal(f"/{key}") for key in keys)
        cells = ", ".join(f"cells[{place}] AS c{position}" for place, position in enumerate(positions, 1))
        values = f"SELECT json_extract_string(json, [{pointers}]::VARCHAR[]) AS cells FROM {self.table}"
        self._insert_from(f"SELECT {cells or 0} FROM ({values})", statement, positions, step)

    def line_of(self, row: int) -> int:
        with self.path.open("rb") as file:
            return next(islice((number for number, line in enumerate(file, 1) if line.strip()), row, None))
