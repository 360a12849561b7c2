"""The rows of a JSON Lines file."""

import glob
import json
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING

from ee_gym.logs.parts import NESTED, TEXT, Part, check_size, literal, without_point_zero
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
        self.kinds: dict[str, set[str]] = {}  # of each key's values
        for shape, number in db.execute(shapes).fetchall():
            fields = json.loads(shape or "null")
            if not isinstance(fields, dict):
                line = self.line_of(number - 1)
                raise ValueError(f"{label}, line {line}: JSON Lines has one whole object on each line")
            for name, kind in fields.items():
                self.kinds.setdefault(name, set()).add(kind if isinstance(kind, str) else NESTED)
            check_size(label, columns=len(self.kinds))
        super().__init__(db, label, list(self.kinds), copy.lines)

    def type_of(self, position: int) -> str:
        return NESTED if NESTED in self.kinds[self.names[position]] else TEXT

    def insert(self, statement: str, positions: Sequence[int], step: int = 1) -> None:
        keys = (self.names[position].replace("~", "~0").replace("/", "~1") for position in positions)
        pointers = ", ".join(literal(f"/{key}") for key in keys)
        cells = ", ".join(f"{self._cell(place, at)} AS c{at}" for place, at in enumerate(positions, 1))
        values = f"SELECT json_extract(json, [{pointers}]::VARCHAR[]) AS cells FROM {self.table}"
        self._insert_from(f"SELECT {cells or 0} FROM ({values})", statement, positions, step)

    def _cell(self, place: int, position: int) -> str:
        """The text of a JSON value. The number 3.0 is "3", and the string "3.0" stays as it is."""
        value = f"cells[{place}]"
        if "DOUBLE" in self.kinds[self.names[position]]:
            value = without_point_zero(value)
        return f"json_extract_string({value}, '$')"

    def line_of(self, row: int) -> int:
        with self.path.open("rb") as file:
            return next(islice((number for number, line in enumerate(file, 1) if line.strip()), row, None))
