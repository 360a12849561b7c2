"""The files of a log: one or several, a glob, or a folder of parts with its partition columns."""

import errno
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

from ee_gym.logs.delimited import Delimited
from ee_gym.logs.head import find_head
from ee_gym.logs.header import Schema, plain, usual_role
from ee_gym.logs.json_lines import JsonLines
from ee_gym.logs.parquet import Parquet
from ee_gym.logs.parts import Part, cause_of, check_size
from ee_gym.logs.text import OPENERS, decode
from ee_gym.storage import PathLike

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PARQUET, JSON_LINES, DELIMITED = (".parquet", ".pq"), (".jsonl", ".ndjson", ".json"), (".csv", ".tsv", ".txt", ".dat")
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"

Partitions = dict[str, str | None]


def open_files(
    db: "DuckDBPyConnection", sources: Sequence[PathLike], scratch: Path, schema: Schema, encoding: str | None
) -> list[Part]:
    """A part for each file that is not empty, in order."""
    import duckdb

    paths, others = _list_files(sources)
    shared = set.intersection(*(set(_partitions(path).items()) for path in paths))
    parts, rows = [], 0
    for number, path in enumerate(paths):
        label = path.name if len(paths) == 1 else str(path)
        try:
            part = _open(db, path, scratch / f"{number}.txt", schema, encoding, label)
        except (duckdb.InvalidInputException, duckdb.IOException) as error:
            raise ValueError(f"cannot read {label}: {cause_of(error)}") from None
        if part:
            part.constants = _new_columns(_partitions(path), part.names, shared)
            parts.append(part)
            rows += part.size
            check_size(f"the log, by {label},", rows)
    if not parts:
        raise ValueError(f"{label} is empty")
    if others:
        parts[0].notes.append(
            f"Skipped {len(others):,} file(s) of other kinds in the folder, such as {others[0].name}."
        )
    return parts


def _list_files(sources: Sequence[PathLike]) -> tuple[list[Path], list[Path]]:
    """The files to read, and those in a folder that are not of a kind to read."""
    paths, others = [], []
    for source in sources:
        for path in _expand(source):
            if not path.is_dir():
                paths.append(path)
                continue
            inside = _files_under(path)
            if not any(map(_is_part, inside)):
                raise ValueError(f"the folder {path} has no CSV, TSV, JSON Lines or Parquet files")
            paths += filter(_is_part, inside)
            others += [file for file in inside if not _is_part(file)]
    seen = set()
    for path in paths:
        if path.resolve() in seen:
            raise ValueError(f"{path} is given twice, which would double its rows")
        seen.add(path.resolve())
    return paths, others


def _expand(source: PathLike) -> list[Path]:
    """The path itself if there is such a file, whatever its name, and otherwise its matches as a glob."""
    if not os.fspath(source):  # Path would take it for the working folder
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), "")
    path = Path(source).expanduser()
    if path.exists():
        return [path]
    found = [Path(name) for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    found = [match for match in found if not any(map(_is_bookkeeping, set(match.parts) - set(path.parts)))]
    if "**" in str(path):  # it matches a folder as well as the files in it
        found = [match for match in found if not match.is_dir()]
    if not found:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(source))
    return sorted(found, key=_natural)


def _files_under(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise ValueError(f"{folder} is a Delta table, whose files include deleted rows: pass it as a data frame")
    entries = sorted((entry for entry in folder.iterdir() if not _is_bookkeeping(entry.name)), key=_natural)
    return [file for entry in entries for file in (_files_under(entry) if entry.is_dir() else [entry])]


def _is_bookkeeping(name: str) -> bool:
    """Hidden files, and those such as _SUCCESS that Spark and Hive leave among the parts."""
    return name.startswith((".", "_")) and "=" not in name


def _natural(path: Path) -> list[str | int]:
    return [int(piece) if piece.isdecimal() else piece for piece in re.split(r"(\d+)", str(path))]


def _kind(path: Path) -> str:
    """The suffix, beneath any of a compression."""
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def _is_part(path: Path) -> bool:
    return _kind(path) in PARQUET + JSON_LINES + DELIMITED or re.match(r"part-|\d+_\d", path.name) is not None


def _partitions(path: Path) -> Partitions:
    """The columns that folders named NAME=VALUE give to the files in them."""
    pairs = (folder.split("=", 1) for folder in path.parent.parts if "=" in folder)
    return {unquote(name): None if value == NO_VALUE else unquote(value) for name, value in pairs}


def _new_columns(partitions: Partitions, names: list[str], shared: set[tuple[str, str | None]]) -> Partitions:
    """Those that a file lacks. A folder that all the files share, such as user=anna, takes no role from their own."""
    own_names, own_roles = set(map(plain, names)), set(map(usual_role, names)) - {None}
    return {
        name: value
        for name, value in partitions.items()
        if plain(name) not in own_names and not ((name, value) in shared and usual_role(name) in own_roles)
    }


def _open(
    db: "DuckDBPyConnection", path: Path, scratch: Path, schema: Schema, encoding: str | None, label: str
) -> Part | None:
    if _kind(path) in PARQUET:
        return Parquet(db, label, path)
    copy = decode(path, scratch, encoding, label)
    if _kind(path) in JSON_LINES:
        lines = JsonLines(db, label, copy)
        return lines if lines.names else None
    head = find_head(db, copy.path, schema, label, list(_partitions(path)))
    return Delimited(db, label, copy, head) if head else None
