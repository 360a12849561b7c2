"""How DuckDB is asked to parse delimited text. It is the only parser of a file's header, rows and line numbers."""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ee_gym.logs.parts import literal
from ee_gym.logs.text import LONGEST_LINE

# DuckDB may take a quote that is never closed for the end of the file. Inside a quote, a line of this is an error.
GUARD = '!"end'


class Dialect(NamedTuple):
    delimiter: str
    quoted: bool = True  # otherwise a quote is a character like any other

    def strict(self, path: Path, width: int, skip: int) -> str:
        """A table of the records, which must all be `width` cells wide. An empty cell is NULL."""
        return self._read(path, width, f"skip = {skip}")

    def padded(self, path: Path, width: int, skip: int = 0, *, skip_bad: bool = False) -> str:
        """A table of the records, read on one thread. An empty cell is '', and a cell past the record's end NULL."""
        padding = "null_padding = true, nullstr = '\n', allow_quoted_nulls = false, parallel = false"
        return self._read(path, width, f"skip = {skip}, {padding}, ignore_errors = {skip_bad}")

    def _read(self, path: Path, width: int, options: str) -> str:
        columns = {f"c{position}": "VARCHAR" for position in range(width)}
        quote = literal('"' if self.quoted else "")
        return f"""read_csv({literal(glob.escape(str(path)))}, columns = {columns}, sep = {literal(self.delimiter)},
            quote = {quote}, escape = {quote}, header = false, auto_detect = false, hive_partitioning = false,
            new_line = '\\n', max_line_size = {LONGEST_LINE}, buffer_size = {4 * LONGEST_LINE}, {options})"""

    def numbered(self, lines: Iterable[str], first: int = 1) -> Iterable[str]:
        """The lines with their numbers as a first cell, so that each record that is parsed says where it starts."""
        return (f"{number}{self.delimiter}{line}" for number, line in enumerate(lines, first))
