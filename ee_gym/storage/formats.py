"""The archive that holds settings and arrays, and the CSV of a report."""

import contextlib
import csv
import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ee_gym.storage.atomic import PathLike, replacing


def save(
    path: PathLike, kind: str, version: int, settings: Mapping[str, object], arrays: Mapping[str, ArrayLike]
) -> None:
    """Write an .npz archive of `arrays`, with `kind`, `version` and `settings` as JSON in its member "header"."""
    header = json.dumps({"format": f"ee-gym {kind}", "version": version, "settings": settings}, default=_plain)
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, values in {"header": header, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(values), allow_pickle=False)


class Saved(NamedTuple):
    settings: dict[str, Any]  # parsed JSON
    arrays: dict[str, np.ndarray]
    version: int


def load(path: PathLike, kind: str, version: int) -> Saved:
    """What `save` wrote, in format `version` or an earlier one."""
    with _archive(path, kind) as archive:
        arrays = dict(archive)
        header = json.loads(str(arrays.pop("header")))
        found, found_version, settings = header["format"], int(header["version"]), header["settings"]
    if found != f"ee-gym {kind}":
        raise ValueError(f"{path} holds an {found}, not an ee-gym {kind}")
    if found_version > version:
        raise ValueError(
            f"{path} has format version {found_version}, and this ee-gym reads up to {version}: upgrade it"
        )
    return Saved(settings, arrays, found_version)


def kind_of(path: PathLike) -> str:
    """The `kind` that a file was saved as."""
    with _archive(path, "file") as archive:
        return str(json.loads(str(archive["header"]))["format"]).removeprefix("ee-gym ")


@contextlib.contextmanager
def _archive(path: PathLike, kind: str) -> Iterator[np.lib.npyio.NpzFile]:
    with Path(path).open("rb") as file:
        try:
            yield np.lib.npyio.NpzFile(file, allow_pickle=False)
        except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, OSError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is not a saved ee-gym {kind}, or is damaged or cut short ({error})") from None


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a report. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, header))
        writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    risky = isinstance(cell, str) and (cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")))
    return f"'{cell}" if risky else cell


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise ValueError(f"cannot save a setting of type {type(value).__name__}: only numbers, text and lists of them")
