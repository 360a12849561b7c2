"""The recipe that a comparison on a log points to."""

import shlex

from ee_bench.report.intervals import mean_and_half_width, plus_minus
from ee_bench.report.record import Record


def advise_recipe(record: Record, corrected: bool, has_bids: bool, spelt: list[str]) -> list[str]:
    """Name the fixed recipe whose finished models were best.

    `corrected` says that the log has impressions, and `spelt` lists the recipes that the command line can name.
    """
    metrics = {name: own for name, own in record.metrics.items() if name in record.settings["actions"]}
    quality = {name: own["finished_quality"] for name, own in metrics.items() if "finished_quality" in own}
    if not quality:
        return []
    best = max(quality, key=lambda name: quality[name].mean())
    leads = {name: mean_and_half_width(quality[best] - own) for name, own in quality.items() if name != best}
    level = [name for name, (lead, half) in leads.items() if not lead > half]
    recall, popular = (
        plus_minus(*mean_and_half_width(own)) for own in (quality[best], metrics[best]["popular_quality"])
    )
    measure = ("cost recall" if has_bids else "recall") + (", corrected for impressions," if corrected else "")
    lines = [f"These runs cannot tell {best} from {', '.join(level)}."] if level else []
    command = f"ee-gym fit LOG --policy {shlex.quote(best)}{' --debias' if corrected else ''}"
    if best not in spelt:
        command = f"fit(log, your Recipe{', debias=True' if corrected else ''})"
    return [*lines, f"Use {best}: its final {measure} is {recall}, and most-popular's is {popular}. Run: {command}"]
