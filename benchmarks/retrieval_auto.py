"""`auto` against the best fixed recipe: python benchmarks/retrieval_auto.py [--log TRAIN --test-log TEST]."""

from pathlib import Path

import typer

from ee_bench import compare
from ee_bench.report.intervals import mean_and_half_width
from ee_gym.retrieval.env import NegativeSamplingEnv

AGENTS = ("auto", "auto:informed=false", "thompson", "random")


def main(log: Path | None = None, test_log: Path | None = None, runs: int = 16, seed: int = 0) -> None:
    options = NegativeSamplingEnv.prepare({"log": log, "test_log": test_log})
    recipes = NegativeSamplingEnv(**options).recipes
    result = compare("NegativeSampling-v0", [*AGENTS, *recipes], runs=runs, seed=seed, **options)
    quality = {name: metrics["quality"] for name, metrics in result.metrics.items()}
    best = max(recipes, key=lambda name: quality[name].mean())
    fastest = min(recipes, key=lambda name: result.regret[name].mean())
    print(f"| agent | regret | more than `auto` (paired) | final quality | share of `{best}`'s |\n" + "|---" * 5 + "|")
    for name in dict.fromkeys((*AGENTS, fastest, best, "uniform")):
        extra = "{:+.2f} ± {:.2f}".format(*mean_and_half_width(result.regret[name] - result.regret["auto"]))
        share = "{:.1f} ± {:.1f}%".format(*mean_and_half_width(100 * quality[name] / quality[best]))
        print(f"| `{name}` | {result.regret[name].mean():.2f} | {extra} | {quality[name].mean():.3f} | {share} |")


if __name__ == "__main__":
    typer.run(main)
