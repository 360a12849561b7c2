"""What a model chose and how well it did, as lines of text."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

_HEADINGS = {"recall": "recall", "cost_recall": "cost recall", "ndcg": "NDCG", "coverage": "coverage"}


def choice_lines(choice: Mapping[str, Any], schedule: Sequence[str]) -> list[str]:
    recipe, raced = choice["recipe"], sum(trial["stage"] == "heat" for trial in choice["trials"])
    settings = f"negatives={recipe['negatives']}, temperature={recipe['temperature']:g}"
    origin = f" (the best of {raced} raced)" if raced else ""
    lines = [f"Recipe: {recipe['name']}, with {settings} and context={choice['training']['context']}{origin}"]
    if len(set(schedule)) > 1:
        lines.append("Steps by recipe: " + ", ".join(f"{name} {n:,}" for name, n in Counter(schedule).most_common()))
    shares = ", ".join(f"{name} {share:g}" for name, share in choice["finish"].items() if share)
    return [*lines, f"Finish: {shares or 'none'}"]


def metric_lines(title: str, metrics: Mapping[str, float], k: int) -> list[str]:
    """A table of a model's metrics beside most-popular's."""
    names = [name for name in _HEADINGS if name in metrics]
    lines = [
        f"{title} at {k}, over {metrics['users']:,.0f} users",
        " " * 14 + "".join(f"{_HEADINGS[n]:>13}" for n in names),
    ]
    for label, prefix in (("model", ""), ("most popular", "popular_")):
        lines.append(f"  {label:<12}" + "".join(f"{metrics[prefix + name]:13.4f}" for name in names))
    if metrics.get("left_out"):
        lines.append(
            f"Left out {metrics['left_out']:,} clicks that were trained on, or whose users have no training click."
        )
    return lines
