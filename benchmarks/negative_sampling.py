"""Add the five methods one at a time, on synthetic worlds: python benchmarks/negative_sampling.py [--figure FILE]."""

from pathlib import Path

import numpy as np
import typer
from matplotlib.figure import Figure

from ee_bench import compare
from ee_bench.report.figure import COLOURS, save_figure
from ee_bench.report.intervals import mean_and_half_width

STEPS = {
    "shown rows only": "shown",
    "+ piece-wise sampling": "shown+piecewise",
    "+ subsampling": "shown+piecewise+subsample",
    "+ PU learning": "shown+piecewise+subsample+pu",
    "+ fuzzy positives": "shown+piecewise+subsample+pu+fuzzy",
    "+ NCE (= stacked)": "shown+piecewise+subsample+pu+fuzzy+nce",
}
REFERENCES = {"uniform": "uniform", "piece-wise + NCE alone": "nce"}
METRICS = {"cpm": "CPM", "auc": "AUC", "click_recall": "click recall@20", "cost_recall": "cost recall@20"}


def interval(values: np.ndarray, sign: str = "") -> str:
    mean, half = mean_and_half_width(values)
    digits = 0 if max(abs(mean), half) > 1 else 3
    return f"{mean:{sign}.{digits}f} ± {half:.{digits}f}"


def draw(metrics: dict[str, dict[str, np.ndarray]], worlds: int) -> Figure:
    figure = Figure((11, 3.4), layout="constrained")
    figure.suptitle(f"The five methods, added one at a time (means of {worlds} worlds, with 95% intervals)")
    row = figure.subplots(1, len(METRICS), sharey=True, squeeze=False)[0]
    for axes, (metric, title) in zip(row, METRICS.items(), strict=True):
        for labels, colour, style in ((STEPS, COLOURS[0], "o-"), (REFERENCES, COLOURS[1], "s")):
            means, halves = np.array([mean_and_half_width(metrics[label][metric]) for label in labels]).T
            axes.errorbar(means, list(labels), xerr=halves, fmt=style, color=colour, capsize=2)
        axes.set_xlabel(title)
        axes.grid(alpha=0.25)
    row[0].invert_yaxis()
    return figure


def main(worlds: int = 16, seed: int = 0, horizon: int = 100, figure: Path | None = None) -> None:
    recipes = STEPS | REFERENCES
    result = compare(
        "NegativeSampling-v0", recipes, runs=worlds, seed=seed, recipes=[*recipes.values()], horizon=horizon
    )
    metrics, before = result.metrics, dict(zip(list(STEPS)[1:], STEPS, strict=False))
    print(
        "| recipe | change in CPM (paired) |", " | ".join(METRICS.values()), "|\n" + "|---" * (2 + len(METRICS)) + "|"
    )
    for label, own in metrics.items():
        change = interval(own["cpm"] - metrics[before[label]]["cpm"], "+") if label in before else ""
        print(f"| {label} | {change} |", " | ".join(interval(own[metric]) for metric in METRICS), "|")
    if figure:
        save_figure(draw(metrics, worlds), figure)


if __name__ == "__main__":
    typer.run(main)
