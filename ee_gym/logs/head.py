"""Find the delimiter and the header of a text file among its first lines."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ee_gym.logs.dialect import GUARD, Dialect
from ee_gym.logs.header import Schema, usual_role
from ee_gym.logs.parts import MAX_COLUMNS, check_size

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

DELIMITERS = ("::", "\t", ";", ",", "|")  # of two that fit equally well, the earlier is less likely to be in a cell
HEADER_LINES = 100  # how far down the header may be
NUMBER = re.compile(r"[-+]?\d[\d.,]*")


class Record(NamedTuple):
    line: int  # where it starts, counted from 1
    cells: list[str]  # trimmed


class Head(NamedTuple):
    dialect: Dialect
    names: list[str]
    skip: int  # the lines before the first row
    titles: int  # how many above the header are not blank
    has_quotes: bool  # in the header
    rows: list[Record]  # the first ones


def find_head(db: "DuckDBPyConnection", path: Path, schema: Schema, label: str, partitions: list[str]) -> Head | None:
    """The first line that names the columns wanted beyond `partitions`, or else the closest. None if it is empty."""
    with path.open(encoding="utf-8", newline="\n") as text:
        lines = list(islice(text, HEADER_LINES))
        if not any(map(str.strip, lines)) and not any(map(str.strip, text)):
            return None
    present = [delimiter for delimiter in DELIMITERS if any(delimiter in line for line in lines)] or [","]
    readings = {Dialect(delimiter): _records(db, Dialect(delimiter), lines, path, label) for delimiter in present}
    ranked = sorted(filter(readings.get, readings), key=lambda dialect: _regularity(readings[dialect]), reverse=True)
    if not ranked:
        raise ValueError(f"{label} has no header among its first {HEADER_LINES} lines")
    if schema.headerless:
        dialect = max(ranked, key=lambda dialect: _fit_without_header(dialect, readings[dialect]))
        return _without_header(dialect, readings[dialect], label)

    def lacks(record: Record) -> int:
        return len(schema.missing(_names(record.cells) + partitions))

    if schema.names_a_column:
        widths = {dialect: _usual_width(readings[dialect]) for dialect in ranked}
        candidates = [(dialect, record) for dialect in ranked for record in readings[dialect]]
        dialect, header = min(candidates, key=lambda one: _distance(one[1], lacks(one[1]), widths[one[0]]))
    else:
        dialect, records = ranked[0], readings[ranked[0]]
        usual = _usual_width([Record(line, _names(cells)) for line, cells in records])
        header = next(record for record in records if len(_names(record.cells)) >= usual)
        if all(map(NUMBER.fullmatch, header.cells)) and not _is_numbering(header.cells):
            raise ValueError(f"{label} needs a header: line {header.line} holds only numbers")
    above = [record for record in readings[dialect] if record.line < header.line]
    below = [record for record in readings[dialect] if record.line > header.line]
    if above and below and not lacks(header) and _are_alike(above[-1], below[0], header):
        raise ValueError(
            f"{label}: the header is on line {header.line}, below what looks like rows: move it to the top"
        )
    skip = header.line + sum(cell.count("\n") for cell in header.cells)
    return Head(dialect, _names(header.cells), skip, len(above), '"' in lines[header.line - 1], below)


def _records(db: "DuckDBPyConnection", dialect: Dialect, lines: list[str], path: Path, label: str) -> list[Record]:
    """The records that are not blank. A stray quote in a title would hide the rest, so each line is also read alone."""
    widths = sorted(line.count(dialect.delimiter) + 1 for line in lines)
    check_size(label, columns=widths[len(widths) // 2])
    numbered, guard = list(dialect.numbered(lines)), f"{GUARD}\n"
    head = path.with_suffix(".head")
    head.write_text("".join([*numbered, guard, *(line + guard for line in numbered)]), "utf-8", newline="")
    table = dialect.padded(head, min(widths[-1], MAX_COLUMNS) + 1, skip_bad=True)
    inserted_number = re.compile(rf"(?<=\n)\d+{re.escape(dialect.delimiter)}")
    found: dict[int, list[str]] = {}
    for line, *cells in db.execute(f"FROM {table} WHERE try_cast(c0 AS INTEGER) > 0").fetchall():
        found.setdefault(int(line), [inserted_number.sub("", cell).strip(" \t") for cell in cells if cell is not None])
    records, end = [], 0
    for line, cells in sorted(found.items()):
        if line > end and any(cells):
            records.append(Record(line, cells))
            end = line + sum(cell.count("\n") for cell in cells)
    return records


def _names(cells: list[str]) -> list[str]:
    """A header's names, without the empty ones that trailing delimiters leave."""
    width = max(position + 1 for position, cell in enumerate(cells) if cell)
    return [cell.strip() for cell in cells[:width]]


def _usual_width(records: list[Record]) -> int:
    counts = Counter(len(record.cells) for record in records)
    return max(counts, key=lambda width: (counts[width], width))


def _regularity(records: list[Record]) -> tuple[int, int]:
    """How well a delimiter makes a table: how many lines have the usual width, if it is over 1, and that width."""
    width = _usual_width(records)
    return sum(len(record.cells) == width for record in records) if width > 1 else 0, width


def _fit_without_header(dialect: Dialect, records: list[Record]) -> tuple[int, bool, int]:
    """Two delimiters may both make a table, if a column holds lists. A tab wins, or else the one that comes first."""
    regular_lines, _ = _regularity(records)
    return regular_lines, dialect.delimiter == "\t", -len(records[0].cells[0])


def _distance(record: Record, lacking: int, usual_width: int) -> tuple[int, bool, int]:
    """How far a record is from being the header: the columns that it lacks, whether it is like a title, its line."""
    if lacking:
        return lacking, len(record.cells) < max(usual_width, 2), record.line
    return 0, len(_names(record.cells)) == 1 < usual_width, record.line


def _numeric(record: Record) -> list[bool]:
    return [NUMBER.fullmatch(cell) is not None for cell in record.cells]


def _with_digits(record: Record) -> list[bool]:
    return [any(map(str.isdigit, cell)) for cell in record.cells]


def _are_alike(above: Record, below: Record, header: Record) -> bool:
    """Whether the record just above the header is a row like the one below it, as sorting a file's lines leaves it."""
    digits = _with_digits(below)
    return above.line == header.line - 1 and all(above.cells) and any(digits) and _with_digits(above) == digits


def _is_numbering(cells: list[str]) -> bool:
    """Whether this is the header that pandas writes for columns without names."""
    names = cells[1:] if cells[0] == "" else cells
    return names == [str(position) for position in range(len(names))]


def _without_header(dialect: Dialect, records: list[Record], label: str) -> Head:
    """The columns are named by their positions. A first line that is plainly a header would be read as a row."""
    first, rest = records[0], records[1:]

    def alone_lacks(trait: Callable[[Record], list[bool]]) -> bool:
        """Whether none of its cells has a trait that a whole column below it has."""
        return not any(trait(first)) and any(map(all, zip(*map(trait, rest), strict=False)))

    if (
        any(usual_role(cell) in ("user", "item") for cell in first.cells)
        or (len(first.cells) > 2 and _is_numbering(first.cells))
        or (len(rest) > 1 and all(first.cells) and (alone_lacks(_numeric) or alone_lacks(_with_digits)))
    ):
        raise ValueError(
            f"{label}: columns are given by position, as for a file with no header, but line {first.line} looks like "
            f"one: {first.cells}. Give them by name, as in columns={{'item': {first.cells[-1]!r}}}, or remove the line"
        )
    return Head(dialect, [str(position) for position in range(_usual_width(records))], 0, 0, False, records)
