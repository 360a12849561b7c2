"""Memory and time of `fit` on a large log, and a step's cost as rows grow: python benchmarks/retrieval_scale.py."""

import resource
import tempfile
import time
from pathlib import Path

import duckdb
import typer

from ee_bench import fit
from ee_gym.retrieval.env import NegativeSamplingEnv


def write_log(path: Path, rows: int, ids: int, click_rate: float) -> Path:
    """`ids` users and as many items. After a first row for each, users draw long-tailed items from their own group."""
    group_item = f"who % 1000 + 1000 * floor({ids // 1000} * (hash(n, 1) % 65536 / 65536) ** 3)::BIGINT"
    with duckdb.connect(config={"threads": 1}) as db:
        db.sql(
            f"""SELECT 'u' || who AS user, 'i' || if(n < {ids}, n, {group_item}) AS item,
                (hash(n, 2) % 1000 < {1000 * click_rate})::INT AS clicked
            FROM (SELECT n, if(n < {ids}, n, (hash(n) % {ids})::BIGINT) AS who FROM range({rows}) rows(n))"""
        ).write_csv(str(path))
    return path


def step_seconds(log: Path, steps: int = 50) -> float:
    env = NegativeSamplingEnv(log, recipes="nce", regret=False)
    env.reset(seed=0)
    env.step(0)
    start = time.process_time()
    for _ in range(steps):
        env.step(0)
    return (time.process_time() - start) / steps


def main(rows: int = 10_000_000, ids: int = 1_000_000, click_rate: float = 1.0) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log = write_log(Path(folder, "large.csv"), rows, ids, click_rate)
        start = time.process_time()
        model = fit(log)
        model.save(Path(folder, "model"))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts in KiB
        print(f"{model!r} from {rows:,} rows: {time.process_time() - start:.0f} CPU s, peak {peak:.2f} GB", flush=True)
        del model
        smaller = write_log(Path(folder, "small.csv"), rows // 4, ids, click_rate)
        for count, path in ((rows // 4, smaller), (rows, log)):
            print(f"one step at {count:,} rows: {1000 * step_seconds(path):.0f} ms")


if __name__ == "__main__":
    typer.run(main)
