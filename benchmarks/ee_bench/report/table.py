"""A result as tables for the terminal."""

import io
import math

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ee_bench.report.intervals import plus_minus
from ee_bench.report.record import Record
from ee_bench.report.summary import Row, summarise

_HEADINGS = {"vs_best": "vs best (paired)", "low": "95% low", "high": "95% high"}
_SHARES = {"best_pulls": ".1%", "runs_won": ".0%"}
_RATES = ("click_rate", "low", "high", "vs_best")


def as_tables(record: Record) -> Group:
    """The ranking, any final metrics, and the environment's notes."""
    rows = summarise(record)
    metrics = list(dict.fromkeys(name for own in record.metrics.values() for name in own))
    columns = dict.fromkeys(name for row in rows for name in row if not name.endswith("_ci") and name not in metrics)
    columns.pop("rows_used", None)  # the title has it
    parts: list[RenderableType] = [Text(record.title, "bold"), _table(rows, list(columns))]
    if metrics:
        parts += [Text("Final metrics", "bold"), _table(rows, ["agent", *metrics])]
    if record.settings["has_regret"] and len(record.seeds) > 1:
        parts.append(Text("± marks a 95% interval of the mean.", "dim"))
    elif "runs_won" in columns:
        parts.append(Text("Intervals hold 95% of the runs: the log's uncertainty, and the luck of one run.", "dim"))
    return Group(*parts, *map(Text, record.settings["notes"]))


def as_text(tables: RenderableType) -> str:
    text = io.StringIO()
    Console(file=text, width=160, force_jupyter=False, color_system=None).print(tables)
    return text.getvalue()


def show(tables: RenderableType) -> None:
    console = Console()
    (console if console.is_terminal else Console(width=200)).print(tables)


def plain_table(headings: list[str], rows: list[list[str]]) -> Table:
    """Names on the left and numbers on the right. No cell is read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(headings):
        table.add_column(Text(heading), justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def _table(rows: list[Row], columns: list[str]) -> Table:
    headings = [_HEADINGS.get(column, column.replace("_", " ")) for column in columns]
    return plain_table(headings, [[_cell(row, column) for column in columns] for row in rows])


def _cell(row: Row, column: str) -> str:
    value = row.get(column, "")
    if column in _RATES and "click_rate" in row:
        style = "z.2%" if row["click_rate"] >= 0.002 else "z.3%"
        numbers = (value, row.get(f"{column}_ci", math.nan))
        return " ± ".join(format(number, style) for number in numbers if not math.isnan(number)) or "-"
    if f"{column}_ci" in row:
        return plus_minus(value, row[f"{column}_ci"])
    return format(value, _SHARES.get(column, "," if isinstance(value, int) else ""))
