"""A result's ranked rows, for the printed table and the CSV file."""

from typing import Any

import numpy as np

from ee_bench.report.intervals import half_width_for_another, mean_and_half_width
from ee_bench.report.record import Record

Row = dict[str, Any]  # a column holds text or numbers, by its name


def summarise(record: Record) -> list[Row]:
    rows = _regret_rows(record) if record.settings["has_regret"] else _click_rows(record)
    for row in rows:
        row |= record.settings["agents"][row["agent"]]
        for name, values in record.metrics[row["agent"]].items():
            row |= _estimate(name, values)
    return rows


def _regret_rows(record: Record) -> list[Row]:
    regret = record.regret
    ranking = sorted(regret, key=lambda label: regret[label].mean())
    fixed = [label for label in ranking if label in record.settings["actions"]]
    rows = []
    for label in ranking:
        # Run i is the same problem for every agent, so differences are paired.
        row = {"agent": label} | _estimate("regret", regret[label])
        row |= _estimate("vs_best", regret[label] - regret[ranking[0]])
        if fixed:
            row |= _estimate("vs_best_fixed", regret[label] - regret[fixed[0]])
        if record.settings["has_best_arm"]:
            row["best_pulls"] = float(record.curve(label, "best").mean[-1] / record.steps[-1])
        rows.append(row)
    return rows


def _click_rows(record: Record) -> list[Row]:
    """Intervals hold 95% of the runs, since their worlds differ by what the log leaves in doubt."""
    rates, steps = record.click_rate, int(record.steps[-1])
    ranking = sorted(rates, key=lambda label: -rates[label].mean())
    leads = np.equal(list(rates.values()), np.max(list(rates.values()), axis=0))
    wins = dict(zip(rates, (leads / leads.sum(0)).mean(1).tolist(), strict=True))
    rows = []
    for label in ranking:
        rate, low, high = (float(values[-1] / steps) for values in record.curve(label, "reward"))
        row: Row = {"agent": label, "click_rate": rate, "low": low, "high": high}
        if not record.settings["shares_rows"]:
            gaps = rates[label] - rates[ranking[0]]
            half = half_width_for_another(gaps.var(ddof=1) if len(gaps) > 1 else np.nan, len(gaps))
            row |= {"vs_best": float(gaps.mean()), "vs_best_ci": float(half), "runs_won": wins[label]}
        rows.append(row | {"rows_used": steps})
    return rows


def _estimate(name: str, values: np.ndarray) -> Row:
    return dict(zip((name, f"{name}_ci"), mean_and_half_width(values), strict=True))
