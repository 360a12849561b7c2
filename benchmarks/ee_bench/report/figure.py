"""A result's figure. Colours are Okabe and Ito's, which colour-blind readers can tell apart, each with its own dash."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from ee_bench.report.record import Record
from ee_bench.report.summary import summarise
from ee_gym import storage

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DASHES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))


def style(index: int) -> dict[str, Any]:
    """A line style that differs from the 39 others."""
    return {"color": COLOURS[index % len(COLOURS)], "linestyle": DASHES[index % len(DASHES)], "linewidth": 1.8}


def save_figure(figure: Figure, path: storage.PathLike) -> None:
    with storage.replacing(path) as scratch:
        figure.savefig(scratch, dpi=110, format=Path(path).suffix[1:] or "png")


def draw(record: Record) -> Figure:
    return _draw_regret(record) if record.settings["has_regret"] else _draw_clicks(record)


def _draw_clicks(record: Record) -> Figure:
    """On a log the intervals overlap, so each has a row of its own and the curves have no bands."""
    rows = summarise(record)
    labels, colours = [row["agent"] for row in rows], [style(index)["color"] for index in range(len(rows))]
    figure = Figure((14, max(3.6, 1.2 + 0.26 * len(rows))), layout="constrained")
    figure.suptitle(f"{record.title} (bars: 95% intervals)", parse_math=False)
    is_paired = len(rows) > 1 and "vs_best" in rows[0]
    rates, *gaps, curves = figure.subplots(1, 3 if is_paired else 2)
    draw_intervals(rates, [(row["click_rate"], row["low"], row["high"]) for row in rows], colours)
    name_rows(rates, labels)
    rates.set_xlabel("click rate")
    for axes in gaps:
        middles = [(row["vs_best"], row["vs_best_ci"]) for row in rows]
        draw_intervals(axes, [(gap, gap - half, gap + half) for gap, half in middles], colours)
        axes.axvline(0, color="black", linestyle=":", linewidth=1)
        axes.set(xlabel="difference from the best, paired", yticks=range(len(rows)), yticklabels=[])
    for axes in (rates, *gaps):
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    _add_legend(figure, draw_curves(curves, record, labels, "reward", True, "click rate so far"), labels)
    return figure


def _add_legend(figure: Figure | SubFigure, lines: list[Line2D], labels: list[str]) -> None:
    for text in figure.legend(lines, labels, loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)


def _draw_regret(record: Record) -> Figure:
    labels = [row["agent"] for row in summarise(record)]
    actions = record.settings["actions"]
    choosers = [label for label in labels if label not in actions] if actions else []
    panels = [("regret", False, "cumulative regret"), ("regret", True, "average regret per step")]
    if record.settings["has_best_arm"]:
        panels.append(("best", True, "share of best pulls"))
    heights = [3.6, 0.8 + 0.17 * len(actions)] if choosers else [3.6]
    figure = Figure((13, sum(heights) + 0.4), layout="constrained")
    figure.suptitle(f"{record.title} (bands: 95% intervals)", parse_math=False)
    parts = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    for axes, panel in zip(parts[0].subplots(1, len(panels)), panels, strict=True):
        lines = draw_curves(axes, record, labels, *panel)
    _add_legend(parts[0], lines, labels)
    if choosers:
        _draw_choices(parts[1], record, choosers)
    return figure


def draw_curves(axes: Axes, record: Record, labels: list[str], measure: str, per_step: bool, name: str) -> list[Line2D]:
    """One panel. Returns a line for each label."""
    lines, ends = [], []
    shade = min(0.18, 0.5 / len(labels))  # overlapping bands must not hide the lines
    for index, label in enumerate(labels):
        mean, low, high = (values / (record.steps if per_step else 1) for values in record.curve(label, measure))
        lines += axes.plot(record.steps, mean, marker="o" if len(mean) < 10 else "", **style(index))
        if record.settings["has_regret"]:
            axes.fill_between(record.steps, low, high, color=style(index)["color"], alpha=shade, linewidth=0)
        ends.append(mean[-1])
    axes.set(xlabel="step", ylabel=name, xlim=(0, record.steps[-1]))
    if record.settings["has_best_arm"] or not per_step:
        axes.set_ylim(bottom=0)
    ends.sort()
    if measure == "regret" and not per_step and len(ends) > 2 and ends[-1] > 3 * ends[-2] > 0:
        axes.set_ylim(top=1.25 * ends[-2])  # one far worse agent would flatten the rest
    if per_step and measure != "regret":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if record.steps[-1] >= 10_000:
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return lines


def draw_intervals(
    axes: Axes, intervals: list[tuple[float, float, float]], colours: list[str], known: list[bool] | None = None
) -> None:
    """A row for each estimate with its low and high ends, from the top down.

    One that is not `known` has a hollow dot. Neither it nor a very wide one sets the scale, which an arrow shows.
    """
    estimates, lows, highs = np.array(intervals).T
    rows, filled, widths = np.arange(len(intervals)), np.array(known or [True] * len(intervals)), highs - lows
    scaling = filled & (widths <= 3 * np.quantile(widths[filled], 0.6, method="higher"))
    ends = np.concatenate([estimates, lows[scaling], highs[scaling]])
    margin = 0.1 * (np.nanmax(ends) - np.nanmin(ends)) or 0.01
    left, right = np.nanmin(ends) - margin, np.nanmax(ends) + margin
    axes.hlines(rows, lows, highs, colours, linewidth=2)
    axes.scatter(estimates, rows, c=np.where(filled, colours, "white").tolist(), edgecolors=colours, zorder=3)
    for edge, beyond, arrow in ((left, lows < left, "<"), (right, highs > right, ">")):
        for row in rows[beyond]:
            axes.plot(edge, row, arrow, color=colours[row], clip_on=False)
    axes.set(xlim=(left, right), ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.tick_params(left=False)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.grid(alpha=0.25)


def name_rows(axes: Axes, labels: list[str]) -> None:
    """A long name loses its middle."""
    short = [label if len(label) <= 48 else f"{label[:23]}…{label[-24:]}" for label in labels]
    axes.set_yticks(range(len(labels)), short, parse_math=False)


def _draw_choices(figure: SubFigure, record: Record, labels: list[str]) -> None:
    """Which action each agent chose when, as shares of its runs."""
    actions, row = record.settings["actions"], figure.subplots(1, len(labels), sharey=True, squeeze=False)[0]
    for axes, label in zip(row, labels, strict=True):
        counts = record.tallies[label].choices
        shares = (counts / counts.sum(1, keepdims=True)).T
        image = axes.pcolormesh(np.append(0, record.steps), np.arange(len(actions) + 1), shares, cmap="Blues")
        image.set_clim(0, 1)
        axes.set_title(label, parse_math=False, fontsize="medium")
        axes.set(xlabel="step", ylim=(len(actions), 0))
    row[0].set_yticks(np.arange(len(actions)) + 0.5, actions, parse_math=False, fontsize="small")
    figure.colorbar(image, ax=row, label="share of choices", format=PercentFormatter(1), pad=0.01)
