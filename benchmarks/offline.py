"""The tables of docs/evaluating.md: coverage, accuracy on digits, replay against online play, and time and memory."""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from ee_agents import Catalog
from ee_bench import Vectorised, compare, evaluate
from ee_gym.arrays import Floats
from offline_logs import LOGGERS, World, by_segment
from reporting import print_table

Rows = Iterator[list[object]]
FIRST_SEED = 1000
REPLAYED = ["thompson", "epsilon-greedy:epsilon=0.1", "random"]
LINEUPS = {"`random`, `thompson`": "--policy random --policy thompson", "the default four": ""}


def coverage(logs: int, rows: int) -> Rows:
    """The worst of four policies, each valued on `logs` logs of ten items."""
    yield ["click rate", "logger", "value covered", "difference covered", "normal interval covers", "width / normal"]
    for rate in (0.003, 0.03, 0.3):
        for logger in LOGGERS:
            trials = [_trial(rate, logger, rows, FIRST_SEED + seed) for seed in range(logs)]
            covered, paired, normal, width, normal_width = np.mean(trials, axis=0).T
            ratios = width / normal_width
            shares = (f"{share.min():.1%}" for share in (covered, paired, normal))
            yield [f"{rate:.1%}", logger, *shares, " / ".join(f"{ratio:.2f}" for ratio in ratios)]


def _trial(rate: float, logger: str, rows: int, seed: int) -> list[tuple[float, ...]]:
    generator = np.random.default_rng(seed)
    world = World.draw(rate, 10, generator)
    (log, logged), policies = world.log(logger, rows, generator), world.policies()
    report = evaluate(log, {label: by_segment(chances) for label, chances in policies.items()}, seed=seed)
    results: list[tuple[float, ...]] = []
    for label, chances in policies.items():
        own, truth = report.estimates[label], world.value(chances)
        terms = chances[log["segment"], log["item"]] / log["propensity"] * log["clicked"]
        half = 1.96 * terms.std() / np.sqrt(rows)
        covered = (own.low <= truth <= own.high, own.vs_logged_low <= truth - logged <= own.vs_logged_high)
        results.append((*covered, abs(terms.mean() - truth) <= half, own.high - own.low, 2 * half))
    return results


def digits(runs: int) -> Rows:
    """The protocol of Open Bandit Pipeline's examples/multiclass."""
    yield ["estimate", "mean relative error", "standard error"]
    errors = np.array([_digits_errors(FIRST_SEED + seed) for seed in range(runs)])
    for name, own in zip(("IPS", "SNIPS", "doubly robust"), errors.T, strict=True):
        yield [name, f"{own.mean():.4f}", f"{own.std() / np.sqrt(runs):.4f}"]


def _digits_errors(seed: int) -> list[float]:
    generator = np.random.default_rng(seed)
    pixels, labels = load_digits(return_X_y=True)
    taught, held = np.split(generator.permutation(len(labels)), [int(0.3 * len(labels))])
    models = LogisticRegression(C=100, max_iter=10_000), RandomForestClassifier(random_state=seed)
    logger, target = (
        follows * np.eye(10)[model.fit(pixels[taught], labels[taught]).predict(pixels[held])] + (1 - follows) / 10
        for model, follows in zip(models, (0.4, 0.9), strict=True)
    )
    rows = np.arange(len(held))
    item = (logger.cumsum(1)[:, :-1] < generator.random((len(held), 1))).sum(1)
    features = {f"pixel {place}": column for place, column in enumerate(pixels[held].T)}
    log = {"item": item, "clicked": item == labels[held], "propensity": logger[rows, item], **features}
    by_image = {image.tobytes(): chances for image, chances in zip(pixels[held], target, strict=True)}
    policy = Vectorised(
        lambda users: [by_image[image.tobytes()] for image in np.column_stack(list(users.values()))], range(10)
    )
    own = evaluate(log, {"target": policy}, features="*", seed=seed).estimates["target"]
    truth = target[rows, labels[held]].mean()
    return [abs(estimate / truth - 1) for estimate in (own.ips, own.snips, own.value)]


def replay(logs: int, rows: int, agents: list[str]) -> Rows:
    """Replay of what a default catalog logged, beside 32 runs at the true rates of its 34 items."""
    yield ["mean rate", "agent", "replay", "95% interval", "online", "online runs inside"]
    for seed, rate in zip(range(FIRST_SEED, FIRST_SEED + logs), itertools.cycle((0.005, 0.03, 0.2))):
        generator = np.random.default_rng(seed)
        rates = generator.beta(4, 4 / rate - 4, 34)
        replayed = compare("ReplayBandit-v0", agents, log=_served(rates, rows, generator), threads=1)
        online = compare("Bandit-v0", agents, means=rates, horizon=rows, runs=32, threads=1)
        for row in replayed.summary():
            earned = rates.max() - online.regret[row["agent"]] / rows
            inside = np.mean((row["low"] <= earned) & (earned <= row["high"]))
            figures = f"{row['click_rate']:.3%}", f"{row['low']:.3%} to {row['high']:.3%}", f"{earned.mean():.3%}"
            yield [f"{rate:.1%}", f"`{row['agent']}`", *figures, f"{inside:.0%}"]


def _served(rates: Floats, rows: int, generator: np.random.Generator) -> list[dict[str, object]]:
    """The catalog gets its clicks after every hundred choices."""
    shop, log = Catalog(range(len(rates)), seed=int(generator.integers(2**31))), []
    for _ in range(rows // 100):
        choices = [shop.choose() for _ in range(100)]
        items = np.array([choice.items[0] for choice in choices])
        clicks = generator.random(100) < rates[items]
        shop.learn(items, clicks)
        log += [row for choice, click in zip(choices, clicks, strict=True) for row in choice.rows([click])]
    return log


def worlds(logs: int, rows: int) -> Rows:
    """How often replay's interval for `random` holds the mean of the logged items' true rates."""
    yield ["click rate", "logger", "covered", "estimate / truth", "covered with features", "estimate / truth"]
    for rate, logger in itertools.product((0.003, 0.03, 0.3), ("by user", "keen")):
        trials = [_replayed(rate, logger, rows, FIRST_SEED + seed) for seed in range(logs)]
        figures = [text for share, ratio in np.mean(trials, axis=0) for text in (f"{share:.0%}", f"{ratio:.2f}")]
        yield [f"{rate:.1%}", logger, *figures]


def _replayed(rate: float, logger: str, rows: int, seed: int) -> list[tuple[bool, float]]:
    generator = np.random.default_rng(seed)
    world = World.draw(rate, 10, generator)
    log, _ = world.log(logger, rows, generator)
    truth, results = world.rates[:, np.unique(log["item"])].mean(), []
    for features in (None, "segment"):
        (row,) = compare("ReplayBandit-v0", "random", log=log, features=features, runs=128, threads=1).summary()
        results.append((row["low"] <= truth <= row["high"], row["click_rate"] / truth))
    return results


def scale(sizes: list[int], lineups: dict[str, str]) -> Rows:
    """The command on a CSV file of 34 items and 10 features, in a process of its own. The peak is the highest yet."""
    yield ["rows", "policies", "CPU seconds", "peak MB"]
    with tempfile.TemporaryDirectory() as folder:
        for size in sizes:
            _write_log(Path(folder, "log.csv"), size)
            for name, flags in lineups.items():
                command = f"-m ee_bench evaluate log.csv --features * {flags}".split()
                before = resource.getrusage(resource.RUSAGE_CHILDREN)
                subprocess.run([sys.executable, *command], cwd=folder, check=True, capture_output=True)
                after = resource.getrusage(resource.RUSAGE_CHILDREN)
                seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
                yield [size, name, seconds, after.ru_maxrss // 1024]


def _write_log(path: Path, rows: int) -> None:
    generator = np.random.default_rng(0)
    numbers, item = generator.normal(size=(7, rows)), generator.integers(34, size=rows)
    rates = 0.02 * np.exp(0.5 * np.sin(item) * numbers[0] + 0.3 * np.cos(item))
    log = {"item": item, "clicked": generator.random(rows) < rates, "propensity": np.full(rows, 1 / 34)}
    log |= {f"number {place}": column.round(4) for place, column in enumerate(numbers)}
    log |= {f"category {place}": generator.choice(list("abcdef"), rows) for place in range(3)}
    connection = duckdb.connect()
    connection.register("log", log)
    connection.sql("from log").write_csv(str(path))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["coverage", "digits", "replay", "worlds", "scale"])
    parser.add_argument("--repeats", type=int, help="logs or runs: by default, as published")
    parser.add_argument("--rows", type=int, help="in each log: by default, as published")
    given = parser.parse_args()
    tables = {
        "coverage": lambda: coverage(given.repeats or 500, given.rows or 20_000),
        "digits": lambda: digits(given.repeats or 100),
        "replay": lambda: replay(given.repeats or 3, given.rows or 10**6, REPLAYED),
        "worlds": lambda: worlds(given.repeats or 60, given.rows or 20_000),
        "scale": lambda: scale([given.rows] if given.rows else [10**5, 10**6], LINEUPS),
    }
    print_table(tables[given.table]())
