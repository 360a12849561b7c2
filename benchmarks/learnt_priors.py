"""`hierarchical-thompson` beside Thompson sampling that is told the true prior, for docs/choosing.md."""

import time
from collections.abc import Iterator
from typing import Any

from ee_bench import compare
from reporting import print_table

LEARNT = "hierarchical-thompson"
PRIORS = [(2, 1998), (1, 199), (0.5, 49.5), (5, 95), (20, 80), (2, 2), (50, 50)]
GAUSSIAN = [(0, 1), (100, 0.2)]


def ratios(env: str, told: str, **options: Any) -> str:
    """The regret of `thompson`, and then that of the learnt prior, over that of the true prior."""
    regret = compare(env, ["thompson", LEARNT, told], threads=1, **options).regret
    return " / ".join(f"{regret[name].mean() / regret[told].mean():.2f}" for name in ("thompson", LEARNT))


def regrets() -> Iterator[list[object]]:
    yield ["prior", "mean", "fixed items", "new items", "new, late"]
    for a, b in PRIORS:
        told = f"thompson:alpha={a},beta={b}"
        fixed = ratios("Bandit-v0", told, prior=(a, b), horizon=20_000, runs=1024)
        new = [ratios("ColdStartBandit-v0", told, prior=(a, b), runs=128, update_every=every) for every in (1, 1000)]
        yield [f"Beta({a:g}, {b:g})", f"{100 * a / (a + b):.2g}%", fixed, *new]
    for mean, sd in GAUSSIAN:
        told = f"thompson:prior_mean={mean},prior_sd={sd}"
        yield [f"Normal({mean}, {sd})", "", ratios("Bandit-v0", told, prior=(mean, sd), reward="gaussian"), "", ""]


def speed(env: str, agent: str, runs: int) -> float:
    """Millions of pulls in a CPU second: the best of three tries, the first of which may compile."""
    rates = []
    for _ in range(3):
        start = time.process_time()
        result = compare(env, [agent], runs=runs, threads=1)
        rates.append(runs * result.steps[-1] / (time.process_time() - start) / 1e6)
    return max(rates)


def speeds() -> Iterator[list[object]]:
    yield ["environment", "thompson", LEARNT, "ratio"]
    for env, runs in (("Bandit-v0", 8192), ("ColdStartBandit-v0", 128)):
        flat, learnt = (speed(env, agent, runs) for agent in ("thompson", LEARNT))
        yield [env, flat, learnt, f"{learnt / flat:.2f}"]


if __name__ == "__main__":
    print_table(regrets())
    print()
    print_table(speeds())
