"""Time and peak memory of reading a large log from each kind of source: python benchmarks/reading.py.

Each reading has a process of its own. `--against FOLDER` also reads with the ee_gym of another checkout, turn about.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import duckdb
import typer

from ee_gym.logs.parts import literal
from reporting import print_table

IDS = "'u' || hash(n) % 500000 AS user, 'i' || hash(n, 1) % 50000 AS item"
NUMBERS = "(hash(n) % 500000)::BIGINT AS user, (hash(n, 1) % 50000)::BIGINT AS item"
CLICKED = "(hash(n, 2) % 20 = 0)::INT AS clicked"
FULL = f"{IDS}, {CLICKED}, hash(n, 3) % 500 / 100 AS bid, TIMESTAMP '2024-01-01' + to_seconds(n) AS time"
DESCRIBED = f"{IDS}, 'c' || hash(n) % 500000 % 30 AS country, 'Title, part ' || hash(n, 1) % 50000 AS title"
CONSTANT = f"{IDS}, 'web' AS source"

PANDAS = "read_log, __import__('pandas').read_parquet(path)"

# name: the file, its columns, and the code for the reader and its source, given the file's `path`
CASES = {
    "CSV: user, item": ("pairs.csv", IDS, "read_log, path"),
    "CSV: with clicked, bid and time": ("full.csv", FULL, "read_log, path"),
    "CSV: two unused columns, no clicked": ("described.csv", DESCRIBED, "read_log, path"),
    "CSV: a constant column, no clicked": ("constant.csv", CONSTANT, "read_log, path"),
    "CSV: impressions": ("shown.csv", f"{NUMBERS}, {CLICKED}, 0.25 AS propensity", "read_impressions, path"),
    "Parquet: with clicked, bid and time": ("full.parquet", FULL, "read_log, path"),
    "pandas: with clicked, bid and time": ("full.parquet", FULL, PANDAS),
    "pandas: integer ids, clicked": ("int.parquet", f"{NUMBERS}, {CLICKED}", PANDAS),
    "pandas: object columns": ("pairs.parquet", IDS, f"{PANDAS}.astype(object)"),
    "Polars: user, item": ("pairs.parquet", IDS, "read_log, __import__('polars').read_parquet(path)"),
}
READ = """
import json, re, sys, time, duckdb
from pathlib import Path
from ee_gym.logs import read_impressions, read_log
path = sys.argv[1]
read, source = {}
wall, cpu = time.perf_counter(), time.process_time()
read(source)
wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
peak = int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6  # Linux
print(json.dumps([wall, cpu, peak]))
"""


def measure(checkout: Path, path: Path, source: str) -> list[float]:
    line = [sys.executable, "-c", READ.format(source), str(path)]
    return json.loads(subprocess.check_output(line, cwd=checkout, env=os.environ | {"PYTHONPATH": str(checkout)}))


def table(checkouts: list[Path], rows: int, repeats: int, only: str) -> Iterator[list[object]]:
    yield ["source", "checkout", "seconds", "CPU seconds", "peak MB"]
    with tempfile.TemporaryDirectory() as folder:
        for name, (file, columns, source) in CASES.items():
            if only not in name:
                continue
            path = Path(folder, file)
            with duckdb.connect() as db:
                db.execute(f"COPY (SELECT {columns} FROM range({rows}) numbers(n)) TO {literal(str(path))}")
            runs = [[measure(checkout, path, source) for checkout in checkouts] for _ in range(repeats)]
            for checkout, own in zip(checkouts, zip(*runs, strict=True), strict=True):
                wall, cpu, peak = map(median, zip(*own, strict=True))
                yield [name, checkout.name, wall, cpu, round(peak)]


def main(rows: int = 5_000_000, repeats: int = 5, against: Path | None = None, only: str = "") -> None:
    checkouts = [Path(__file__).absolute().parents[1], *([against.absolute()] if against else [])]
    print_table(table(checkouts, rows, repeats, only))


if __name__ == "__main__":
    typer.run(main)
