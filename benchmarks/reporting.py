"""What the benchmark scripts share: Markdown tables, and where figures go."""

from collections.abc import Iterable, Sequence
from pathlib import Path

FIGURES = Path(__file__).parents[1] / "docs" / "figures"


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Print each row as it arrives. The first is the header."""
    for number, row in enumerate(rows):
        print("|", " | ".join(map(_cell, row)), "|", flush=True)
        if number == 0:
            print("|---" * len(row) + "|")


def _cell(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value)
