"""`auto` against random choice and the best fixed recipe: python benchmarks/retrieval_auto.py [--log CLICKS]."""

from pathlib import Path

import typer

from ee_bench import compare
from ee_bench.report.intervals import mean_and_half_width, plus_minus
from reporting import print_table

AGENTS = ("auto", "thompson", "random")


def main(log: Path | None = None, runs: int = 16, seed: int = 0) -> None:
    result = compare("NegativeSampling-v0", runs=runs, seed=seed, log=log)
    regret, quality = result.regret, {name: metrics["quality"] for name, metrics in result.metrics.items()}
    best = min(result.settings["actions"], key=lambda name: regret[name].mean())
    rows: list[list[object]] = [["agent", "regret", "minus `random`'s", "final quality", "minus `random`'s"]]
    for name in (*AGENTS, best):
        gaps = [plus_minus(*mean_and_half_width(values[name] - values["random"])) for values in (regret, quality)]
        rows.append([f"`{name}`", f"{regret[name].mean():.2f}", gaps[0], f"{quality[name].mean():.3f}", gaps[1]])
    print_table(rows)


if __name__ == "__main__":
    typer.run(main)
