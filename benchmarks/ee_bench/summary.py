"""A result's ranked rows, for the printed table and the CSV file."""

from typing import Any

import numpy as np

from ee_bench.intervals import mean_and_half_width
from ee_bench.result import Result


def summarise(result: Result) -> list[dict[str, Any]]:
    rows = _regret_rows(result) if result.settings["has_regret"] else _click_rows(result)
    for row in rows:
        row |= result.settings["agents"][row["agent"]]
        for name, values in result.metrics[row["agent"]].items():
            row |= _estimate(name, values)
    return rows


def _regret_rows(result: Result) -> list[dict[str, Any]]:
    regret = result.regret
    ranking = sorted(regret, key=lambda label: regret[label].mean())
    fixed = [label for label in ranking if label in result.settings["actions"]]
    rows = []
    for label in ranking:
        # Run i is the same problem for every agent, so differences are paired.
        row = {"agent": label} | _estimate("regret", regret[label])
        row |= _estimate("vs_best", regret[label] - regret[ranking[0]])
        if fixed:
            row |= _estimate("vs_best_fixed", regret[label] - regret[fixed[0]])
        if not result.settings["actions"]:
            row["best_pulls"] = float(result.curve(label, "best").mean[-1] / result.steps[-1])
        rows.append(row)
    return rows


def _click_rows(result: Result) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    used = int(result.steps[-1])
    for label in result.tallies:
        rate, low, high = (float(values[-1] / used) for values in result.curve(label, "reward"))
        rows.append({"agent": label, "click_rate": rate, "low": low, "high": high, "rows_used": used})
    return sorted(rows, key=lambda row: -row["click_rate"])


def _estimate(name: str, values: np.ndarray) -> dict[str, Any]:
    return dict(zip((name, f"{name}_ci"), mean_and_half_width(values), strict=True))
