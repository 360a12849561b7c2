"""An evaluation as a table for the terminal."""

import math

from rich.console import Group
from rich.text import Text

from ee_bench.offline.estimators import LOGGED, Estimate
from ee_bench.report.intervals import decimals
from ee_bench.report.table import plain_table

_HEADINGS = ["policy", "value", "95% interval", "vs logged (paired)", "IPS", "SNIPS", "effective rows"]
_KEY = "The value is doubly robust. IPS is plain importance sampling, and SNIPS is its self-normalised form."


def as_tables(title: str, ranking: dict[str, Estimate], has_clicks: bool, notes: list[str]) -> Group:
    half_width = (ranking[LOGGED].high - ranking[LOGGED].low) / 2
    style = f".{decimals(100 * half_width)}%" if has_clicks else f",.{decimals(half_width, 15)}f"

    def cells(label: str, own: Estimate) -> list[str]:
        difference = f"{own.vs_logged:+z{style}} ({own.vs_logged_low:+z{style}} to {own.vs_logged_high:+z{style}})"
        return [
            label,
            format(own.value, style) + ("?" if own.unknown else ""),
            f"{own.low:{style}} to {own.high:{style}}",
            "" if label == LOGGED else difference,
            format(own.ips, style),
            "-" if math.isnan(own.snips) else format(own.snips, style),
            f"{own.effective_rows:,.0f}",
        ]

    table = plain_table(_HEADINGS, [cells(*entry) for entry in ranking.items()])
    guesses = " A value with ? is partly a guess." if any(own.unknown for own in ranking.values()) else ""
    return Group(Text(title, "bold"), table, Text(_KEY + guesses, "dim"), *map(Text, [*notes, *_verdict(ranking)]))


def _verdict(ranking: dict[str, Estimate]) -> list[str]:
    others = {label: own for label, own in ranking.items() if label != LOGGED}
    better = [label for label, own in others.items() if own.vs_logged_low > 0]
    worse = [label for label, own in others.items() if own.vs_logged_high < 0]
    unclear = [label for label in others if label not in better + worse]
    groups = {"Better than the logger": better, "Worse than the logger": worse, "The log cannot tell": unclear}
    return [f"{heading}: {', '.join(labels)}." for heading, labels in groups.items() if labels]
