"""Load the columns of a log that are used into one DuckDB table."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ee_gym.logs.column import CodedColumn, Column, Values, in_order
from ee_gym.logs.files import open_files
from ee_gym.logs.frames import open_frame
from ee_gym.logs.header import Layout, Schema, is_row_number, plain
from ee_gym.logs.parts import FLOATS, NESTED, TEXT, Coded, Part, cause_of, literal, without_point_zero

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

MEMORY = "1500MB"  # DuckDB spills the rest to a temporary folder
MOST_COMPARED = 16  # unused columns that are checked for a single value while loading, at a byte a row for each
LISTED = 8  # names in a note

Positions = tuple[int | None, ...]  # of one column in each part, or None where the part lacks it


class Selected(NamedTuple):
    """A column to load: its cells as `type`, or else an expression on the SQL for such a cell."""

    positions: Positions
    type: str
    expression: Callable[[str], str] = str
    expression_type: str | None = None


class NoRows(ValueError):
    """A table has its header and nothing else."""


class Table:
    """The columns that have a role or are features, from all the parts of a source."""

    def __init__(self, db: "DuckDBPyConnection", parts: list[Part], schema: Schema) -> None:
        self.db, self.schema = db, schema
        self.source = parts[0].label if len(parts) == 1 else f"the log of {len(parts):,} files"
        self.parts = [part for part in parts if part.size] or parts[:1]
        self.has_semicolons = any(part.has_semicolons for part in parts)
        layouts = [schema.locate(_names(part), part.label) for part in self.parts]
        self.role_positions, rules = _roles(layouts), layouts[0].rules
        self.unused = _by_name(self.parts, [layout.ignored for layout in layouts])
        self.ignored = [name for name in self.unused if not is_row_number(name)]
        features = _by_name(self.parts, [layout.features for layout in layouts])
        if not self.parts[0].size:
            raise NoRows(f"{self.source} has no rows")
        if not self.role_positions and not features:
            raise ValueError(f"{self.source} has no columns to read")

        types = {at: self._type(at, has_rule=role in rules) for role, at in self.role_positions.items()}
        types |= {at: self._type(at) for at in features.values()}
        coded = {role: self.coded_by_source(self.role_positions[role]) for role in schema.required}
        uncoded = [at for role, at in self.role_positions.items() if not coded.get(role)]
        wanted = {at: types[at] for at in (*uncoded, *features.values())}
        self.lacks_outcome = "user" in schema.required and "clicked" not in {*self.role_positions, *schema.mapping}
        comparisons = self._comparisons() if self.lacks_outcome else {}
        selected = [Selected(at, kind) for at, kind in wanted.items()]
        self.ends = self.load("cells", [*selected, *comparisons.values()]) if wanted else [self.parts[0].size]
        self.size = self.ends[-1]
        if not self.size:
            raise NoRows(f"{self.source} has no rows")

        self.constant = {name for index, name in enumerate(comparisons, len(wanted)) if self._pop_all(f"v{index}")}
        sql = {at: f"v{index}" for index, at in enumerate(wanted)}
        self.roles: dict[str, Column] = {}
        for role, at in self.role_positions.items():
            if given := coded.get(role):
                self.roles[role] = CodedColumn(self, self._name(at), "", TEXT, given=given)
            else:
                self.roles[role] = Column(self, self._name(at), sql[at], types[at], rules.get(role))
        self.features = [Column(self, name, sql[at], types[at]) for name, at in features.items()]
        for role in schema.required:
            self._release(role)
        self.remarks = list(dict.fromkeys(note for part in parts for note in part.notes))

    @property
    def notes(self) -> tuple[str, ...]:
        """All that was skipped, ignored or assumed."""
        ignored = [f"Ignored column{'s' if len(self.ignored) > 1 else ''}: {listed(self.ignored)}."]
        return tuple(ignored + self.remarks if self.ignored else self.remarks)

    def load(self, name: str, columns: Sequence[Selected], step: int = 1) -> list[int]:
        """Copy one in `step` rows to a new SQL table, as v0, v1 and so on. Returns the rows so far after each part."""
        import duckdb

        declared = ", ".join(f"v{index} {one.expression_type or one.type}" for index, one in enumerate(columns))
        self.db.execute(f"CREATE OR REPLACE TABLE {name} ({declared})")
        ends = []
        for index, part in enumerate(self.parts):
            positions = [column.positions[index] for column in columns]
            values = [one.expression(_cell(part, at, one.type)) for one, at in zip(columns, positions, strict=True)]
            stored = [at for at in dict.fromkeys(positions) if at is not None and at < len(part.names)]
            try:
                part.insert(f"INSERT INTO {name} SELECT {', '.join(values)}", stored, step)
            except duckdb.Error as error:
                raise ValueError(f"cannot read {part.label}: {cause_of(error)}") from None
            ends.append(self.db.execute(f"SELECT count(*) FROM {name}").fetchall()[0][0])
        return ends

    def evaluate(self, expression: str, texts: Sequence[str] | Values) -> Values:
        """The value of an SQL expression in `x` for each of `texts`. It must not be NULL."""
        self.db.register("given", {"row": np.arange(len(texts), dtype=np.int32), "x": np.array(texts, object)})
        values = in_order(self.db, [f"SELECT row, {expression} AS value FROM given"], len(texts))
        self.db.unregister("given")
        return values

    def place(self, row: int) -> str:
        """The file, row and line of a row of the table."""
        index = int(np.searchsorted(self.ends, row, "right"))
        part, row = self.parts[index], row - (self.ends[index - 1] if index else 0)
        line = part.line_of(row)
        return f"{part.label}, row {row + 1}" + ("" if line is None else f" (line {line})")

    @cached_property
    def spellings(self) -> set[str]:
        """The columns' names, as a repeated header may have them."""
        names = [name for name in self.parts[0].names if not name.isdecimal()]
        return {respell(name) for name in names for respell in (str, str.lower, str.upper, str.title)} - {""}

    def is_header(self, row: int) -> bool:
        """Whether a row holds the columns' names, in any order, as joining files end to end leaves them."""
        columns = {column.name: column for column in (*self.roles.values(), *self.features)}
        cells = {plain(column.cell(row) or "") for column in columns.values()}
        are_names = len(cells) == len(columns) and cells <= set(map(plain, self.spellings))
        return are_names and not cells.isdisjoint(map(plain, columns))

    def coded_by_source(self, positions: Positions) -> Coded | None:
        first, *others = positions
        return None if others or first is None else self.parts[0].coded(first)

    def _comparisons(self) -> dict[str, Selected]:
        """For unused columns that start with one value, whether each row has it. This spares them a second pass."""

        def equals(cell: str, usual: str) -> str:
            return f"coalesce({cell}, '') = {literal(usual)}"

        comparisons: dict[str, Selected] = {}
        for name, at in self.unused.items():
            usual = None if at[0] is None else self.parts[0].constant_at_top(at[0])
            if usual is not None and len(comparisons) < MOST_COMPARED:
                comparisons[name] = Selected(at, TEXT, partial(equals, usual=usual), "BOOLEAN")
        return comparisons

    def _pop_all(self, flags: str) -> bool:
        """Whether a column of the SQL table is true in every row. It is then dropped."""
        (is_true,) = self.db.execute(f"SELECT bool_and({flags}) FROM cells").fetchall()[0]
        self.db.execute(f"ALTER TABLE cells DROP COLUMN {flags}")
        return is_true

    def _release(self, role: str) -> None:
        """Code a column of ids, and free its cells, unless they are the last in the SQL table or have another use."""
        column = self.roles[role]
        uses = [one.sql for one in (*self.roles.values(), *self.features) if one.sql]
        if uses.count(column.sql) == 1 < len(uses):
            self.roles[role] = CodedColumn(self, column.name, "", TEXT, given=column.coded())
            self.db.execute(f"ALTER TABLE cells DROP COLUMN {column.sql}")

    def _name(self, positions: Positions) -> str:
        return next(_names(part)[at] for part, at in zip(self.parts, positions, strict=True) if at is not None)

    def _type(self, positions: Positions, has_rule: bool = False) -> str:
        """The type that a column has in every part, or else text. Only a rule can read lists, as their text."""
        types = set()
        for part, at in zip(self.parts, positions, strict=True):
            if at is None:
                raise ValueError(f"{part.label} has no {self._name(positions)!r} column, and other files of the log do")
            kind = part.type_of(at) if at < len(part.names) else TEXT
            if kind == NESTED and not has_rule:
                raise ValueError(f"{part.label}: {part.names[at]!r} holds lists or records, not one value in each row")
            types.add(TEXT if kind == NESTED else kind)
        return types.pop() if len(types) == 1 else TEXT


@contextmanager
def open_table(source: object, schema: Schema, encoding: str | None) -> Iterator[Table]:
    """`source` is a path, a glob, a folder, a list of those, a data frame, a dict of columns or a sparse matrix."""
    import duckdb

    given = source if isinstance(source, list | tuple) and source else [source]
    paths = [path for path in given if isinstance(path, str | os.PathLike)]
    with tempfile.TemporaryDirectory(prefix="ee-gym-") as folder:
        config: dict[str, str | bool | int | float | list[str]] = {"memory_limit": MEMORY, "temp_directory": folder}
        config |= {"autoinstall_known_extensions": False, "threads": min(4, os.cpu_count() or 1)}
        with duckdb.connect(config=config) as db:
            db.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            try:
                if len(paths) == len(given):
                    parts = open_files(db, paths, Path(folder), schema, encoding)
                else:
                    parts = [open_frame(db, source)]
                yield Table(db, parts, schema)
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # as DuckDB reports Ctrl-C during a query
                    raise KeyboardInterrupt from None
                raise


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(repr(name[:40]) for name in names[:LISTED]) + more


def _names(part: Part) -> list[str]:
    return [*part.names, *part.constants]


def _cell(part: Part, position: int | None, kind: str) -> str:
    """The SQL for a part's cell, as a value of type `kind`."""
    if position is None:
        return f"NULL::{kind}"
    if position >= len(part.names):
        return f"({literal(part.constants[_names(part)[position]])})::{kind}"
    cell = f"c{position}::{kind}"
    return without_point_zero(cell) if kind == TEXT and part.type_of(position) in FLOATS else cell


def _roles(layouts: list[Layout]) -> dict[str, Positions]:
    roles = dict.fromkeys(role for layout in layouts for role in layout.roles)
    return {role: tuple(layout.roles.get(role) for layout in layouts) for role in roles}


def _by_name(parts: list[Part], chosen: list[list[int]]) -> dict[str, Positions]:
    """Some columns of each part, matched across the parts by name. A name's second column goes by its position."""
    found: dict[tuple[str, int], tuple[str, list[int | None]]] = {}
    for index, (part, positions) in enumerate(zip(parts, chosen, strict=True)):
        names, seen = _names(part), dict.fromkeys(map(plain, _names(part)), 0)
        for position in positions:
            key = plain(names[position])
            found.setdefault((key, seen[key]), (names[position], [None] * len(parts)))[1][index] = position
            seen[key] += 1
    named: dict[str, Positions] = {}
    for name, matched in found.values():
        unique = name if name not in named else str(next(at for at in matched if at is not None))
        named[unique] = tuple(matched)
    return named
