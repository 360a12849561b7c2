"""Decode a text file into a copy that DuckDB can read."""

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TextIO

from ee_gym.logs.parts import check_size

OPENERS: dict[str, Callable[..., TextIO]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
LONGEST_LINE = 2_000_000  # in bytes
CHUNK = 2**16


class Copy(NamedTuple):
    """A file's text as UTF-8, uncompressed, with every line ending in a line feed."""

    path: Path
    lines: int
    has_quotes: bool


def decode(source: Path, copy: Path, encoding: str | None, label: str) -> Copy:
    encoding = "utf-8" if encoding is None else str(encoding)
    try:
        "a".encode(encoding)
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}: give a Python codec, such as 'cp1252' or 'utf-16'") from None
    advice = "pass its encoding, as in encoding='cp1252' or 'utf-16', or save it as UTF-8 CSV or Parquet"
    not_text = f"{label} is not {encoding.upper()} text: {advice}"
    opener = OPENERS.get(source.suffix.lower(), open)
    lines, unbroken, has_quotes, last = 0, 0, False, "\n"
    with opener(source, "rt", encoding=encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
        try:
            chunk = text.read(CHUNK).removeprefix("\ufeff")
            if "\0" in chunk:
                raise ValueError(f"{not_text} (it holds a NUL character)")
            while chunk:
                unbroken = 0 if "\n" in chunk else unbroken + len(chunk)
                if unbroken > LONGEST_LINE:
                    raise ValueError(f"{label}: line {lines + 1:,} is over the limit of {LONGEST_LINE:,} bytes")
                lines += chunk.count("\n")
                check_size(label, lines - 1)
                has_quotes, last = has_quotes or '"' in chunk, chunk[-1]
                out.write(chunk)
                chunk = text.read(CHUNK)
        except UnicodeError as error:
            raise ValueError(f"{not_text} ({error})") from None
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            if isinstance(error, OSError) and error.errno:  # a fault of the disk, not of the file
                raise
            raise ValueError(f"{label} is not a whole {opener.__module__} file: {error}") from None
        if last != "\n":
            lines += out.write("\n")
    return Copy(copy, lines, has_quotes)
