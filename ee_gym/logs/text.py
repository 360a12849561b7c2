"""Delimited text: find the header, and hand DuckDB the rows below it."""

import csv
import gzip
import re
import zlib
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from ee_gym.logs.header import Schema

DELIMITERS = ",\t;|"
HEADER_LINES = 100  # how far down the header may be
LONGEST_LINE = 100_000
BLANK_ROW = re.compile(r"\n[ \t,;|]+(?=\n|\Z)")


@dataclass(frozen=True)
class TextRows:
    """A copy of a file's rows, uncompressed and with uniform line ends."""

    path: Path
    names: list[str]
    delimiter: str
    header_line: int

    def line_of(self, row: int) -> int:
        """The line of the original file on which a row, counted from 0, ends."""
        with self.path.open(encoding="utf-8") as text:
            reader = csv.reader(text, delimiter=self.delimiter)
            next(islice(filter(None, reader), row, None), None)
            return reader.line_num


def copy_rows(source: Path, copy: Path, schema: Schema, max_rows: int) -> TextRows:
    """Copy the rows below the header to `copy`, on the same line numbers."""
    opener = gzip.open if source.suffix.lower() == ".gz" else open
    try:
        with opener(source, "rt", encoding="utf-8-sig") as text, copy.open("w", encoding="utf-8", newline="") as out:
            names, delimiter, header_line = find_header(text, schema, source.name)
            out.write("\n" * header_line)
            lines = 0
            while chunk := text.read(1 << 22) + text.readline():
                out.write(BLANK_ROW.sub("\n", "\n" + chunk)[1:])
                lines += chunk.count("\n")
                if lines > max_rows:
                    raise ValueError(f"{source.name} has more than the limit of {max_rows:,} rows")
    except UnicodeDecodeError as error:
        raise ValueError(f"{source.name} is not UTF-8 text; save it as UTF-8 CSV or Parquet ({error})") from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{source.name} is not a whole gzip file: {error}") from None
    return TextRows(copy, names, delimiter, header_line)


def find_header(text: TextIO, schema: Schema, source: str) -> tuple[list[str], str, int]:
    """The names, delimiter and number of the first line that names the required columns, or else of the closest."""
    seen = []
    for number in range(1, HEADER_LINES + 1):
        line = text.readline(LONGEST_LINE)
        if "\0" in line:
            raise ValueError(f"{source} is not UTF-8 text; save it as UTF-8 CSV or Parquet")
        for delimiter in DELIMITERS if line.strip() else "":
            cells = next(csv.reader([line.rstrip().rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True))
            names = [cell.strip() for cell in cells]
            if not schema.missing(names):
                return names, delimiter, number
            seen.append((names, delimiter, number))
    if not seen:
        raise ValueError(f"{source} is empty")
    return min(seen, key=lambda header: (len(schema.missing(header[0])), -len(header[0])))
