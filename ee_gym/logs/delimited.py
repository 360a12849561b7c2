"""The rows of a CSV, TSV or other delimited file."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ee_gym.logs.dialect import GUARD, Dialect
from ee_gym.logs.head import Head
from ee_gym.logs.parts import Part, cause_of, literal
from ee_gym.logs.text import Copy

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

BLOCK = 2**20  # bytes that are searched at a time for the lines of an excerpt
SPARE = 16  # a row may end in this many empty cells beyond the header's


class Delimited(Part):
    """Blank rows are skipped. Every other row must be as wide as the header."""

    def __init__(self, db: "DuckDBPyConnection", label: str, copy: Copy, head: Head) -> None:
        super().__init__(db, label, head.names, copy.lines - head.skip)
        self.copy, self.head, self.dialect, self.width = copy, head, head.dialect, len(head.names)
        self.has_semicolons = self.dialect.delimiter == ";"
        self.reading: str | None = None  # a query for the rows, once one is known to read them
        self.is_one_row_a_line = not copy.has_quotes
        with copy.path.open("r+b") as file:
            top = b"".join(islice(file, head.skip))
            self.start = len(top)
            file.seek(0)
            file.write(top.replace(b'"', b"'"))  # a stray quote in a title must not run on into the rows
            file.seek(0, 2)
            file.write(f"{GUARD}{self.dialect.delimiter * (self.width - 1)}\n".encode())
        if head.titles:
            self.notes.append(f"Skipped {head.titles} line{'s' if head.titles > 1 else ''} above the header.")

    def constant_at_top(self, position: int) -> str | None:
        cells = {row.cells[position] for row in self.head.rows if position < len(row.cells)}
        return cells.pop() if len(cells) == 1 else None

    def insert(self, statement: str, positions: Sequence[int], step: int = 1) -> None:
        if self.reading and step > 1 and self.is_one_row_a_line:
            self._insert_from(self._padded_rows(self.dialect, self._excerpt(step)), statement, positions, 1)
        elif self.reading:
            self._insert_from(self.reading, statement, positions, step)
        else:
            self._insert_first(statement, positions)

    def _insert_first(self, statement: str, positions: Sequence[int]) -> None:
        """Insert every row by the first reading that takes them all."""
        import duckdb

        dialects = [self.dialect]
        if self.dialect.delimiter == "\t" and self.copy.has_quotes and not self.head.has_quotes:
            dialects.append(Dialect("\t", quoted=False))  # as the standard for tab-separated values has it
        for dialect in dialects:
            for query in (self._strict_rows(dialect), self._padded_rows(dialect)):
                try:
                    rows = self._insert_from(query, statement, positions, 1)
                except (duckdb.InvalidInputException, duckdb.NotImplementedException) as error:
                    cause = cause_of(error)
                    continue
                self.reading, self.dialect = query, dialect
                self.is_one_row_a_line |= rows == self.size or not dialect.quoted
                if not dialect.quoted:
                    self.notes.append("Quotes are read as part of the text, since they do not enclose cells.")
                elif not self.is_one_row_a_line:
                    self._refuse_swallowed_rows(positions[:2])
                return
        raise ValueError(self._first_fault() or f"cannot read {self.label}: {cause}")

    def line_of(self, row: int) -> int:
        query = f"SELECT line FROM ({self._numbered()}) WHERE NOT {_blank(self.width + SPARE)} LIMIT 1 OFFSET {row}"
        return self.db.execute(query).fetchall()[0][0]

    def _strict_rows(self, dialect: Dialect) -> str:
        """The quick reading, on every thread. It fails on a blank row of another width, or some quoted line ends."""
        return f"FROM {dialect.strict(self.copy.path, self.width, self.head.skip)} WHERE NOT {_blank(self.width)}"

    def _padded_rows(self, dialect: Dialect, excerpt: Path | None = None) -> str:
        path, skip = (excerpt, 0) if excerpt else (self.copy.path, self.head.skip)
        cells = ", ".join(f"nullif(c{position}, '') AS c{position}" for position in range(self.width))
        return f"""SELECT {cells} FROM {dialect.padded(path, self.width + SPARE, skip)} WHERE CASE
            WHEN {_blank(self.width + SPARE)} THEN false WHEN {self._ragged()} THEN error('ragged') ELSE true END"""

    def _excerpt(self, step: int) -> Path:
        """A file of one line in `step`, which spares parsing the others.

        Each is drawn by itself. Neighbours in a sorted log agree, which would make an outcome seem to describe a user.
        """
        path, rng = self.copy.path.with_suffix(".excerpt"), np.random.default_rng(0)
        with self.copy.path.open("rb") as file, path.open("wb") as out:
            file.seek(self.start)
            while block := file.read(BLOCK) + file.readline():
                ends = np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1
                starts = np.append(0, ends[:-1])
                drawn = rng.choice(len(ends), rng.binomial(len(ends), 1 / step), replace=False)
                spans = zip(starts[drawn].tolist(), ends[drawn].tolist(), strict=True)
                out.writelines(block[start:end] for start, end in spans)
        return path

    def _ragged(self) -> str:
        return f"(c{self.width - 1} IS NULL OR trim({_joined(range(self.width, self.width + SPARE))}) != '')"

    def _numbered(self) -> str:
        """The padded records, each with its `line`. Only an error needs them."""
        path = self.copy.path.with_suffix(".numbered")
        with (
            self.copy.path.open(encoding="utf-8", newline="\n") as text,
            path.open("w", encoding="utf-8", newline="") as out,
        ):
            out.writelines(self.dialect.numbered(islice(text, self.head.skip, None), self.head.skip + 1))
        width = self.width + SPARE
        cells = ", ".join(f"c{position + 1} AS c{position}" for position in range(width))
        return f"SELECT c0::BIGINT AS line, {cells} FROM {self.dialect.padded(path, width + 1)}"

    def _first_fault(self) -> str | None:
        """What is wrong with the first record that cannot be read."""
        import duckdb

        width = self.width + SPARE
        present = f"list_count([{', '.join(f'c{position}' for position in range(width))}])"
        query = f"""SELECT line, {present} FROM ({self._numbered()}) WHERE NOT {_blank(width)} AND {self._ragged()}
            ORDER BY line LIMIT 1"""
        try:
            for line, cells in self.db.execute(query).fetchall():
                return f"{self.label}, line {line}: {self._shown(line)} has {cells} cells, not {self.width}"
        except duckdb.InvalidInputException as error:
            if found := re.search(r"Original Line:\s*(\d+)", str(error)):
                line, problem = int(found[1]), "a quote that is not closed at the end of its cell"
                if "Expected Number of Columns" in str(error):
                    problem = f"more than {self.width} cells"
                return f"{self.label}, line {line}: {self._shown(line)} has {problem}"
        return None

    def _refuse_swallowed_rows(self, keys: Sequence[int]) -> None:
        """If every line is a whole row as it stands, then a quoted cell that spans lines may be two stray quotes."""
        import duckdb

        filled = " AND ".join(["true", *(f"""trim(c{position}, ' "') != ''""" for position in keys)])

        def count(rows: str | None) -> int:
            return self.db.execute(f"SELECT count(*) FROM ({rows}) WHERE {filled}").fetchall()[0][0]

        try:
            if count(self._padded_rows(self.dialect._replace(quoted=False))) <= count(self.reading):
                return
        except duckdb.InvalidInputException:
            return
        spanning = f"contains({_joined(range(self.width))}, chr(10))"
        (line,) = self.db.execute(f"SELECT min(line) FROM ({self._numbered()}) WHERE {spanning}").fetchall()[0]
        if line is None:
            return
        raise ValueError(
            f"{self.label}, line {line}: {self._shown(line)} opens a quote that closes on a later line, yet each line "
            "is a whole row by itself. Remove the stray quotes, or save the log as Parquet"
        )

    def _shown(self, line: int) -> str:
        with self.copy.path.open(encoding="utf-8", newline="\n") as text:
            return repr(next(islice(text, line - 1, None)).rstrip("\n")[:80])


def _joined(positions: range) -> str:
    return f"concat({', '.join(f'c{position}' for position in positions)})"


def _blank(width: int) -> str:
    """Whether a record holds only spaces and delimiters, or is the guard. Most are settled by their first character."""
    return f"""(CASE WHEN c0 >= '#' THEN false WHEN c0 = {literal(GUARD)} THEN true
        ELSE trim({_joined(range(width))}, ' \t') = '' END)"""
