"""What the checks found, in words."""

from typing import TYPE_CHECKING

import numpy as np

from ee_bench.offline.estimators import HIDDEN_ODDS, Estimate
from ee_bench.offline.log import Log
from ee_gym.arrays import Floats
from ee_gym.logs.table import listed

if TYPE_CHECKING:
    from ee_bench.offline.support import Gaps

_FEW_CLICKS, _FEW_ROWS = 100, 100
MISLED = (
    "The reward model and importance sampling disagree, as they do if a feature was filled in after the item was "
    "shown. So intervals also take in the estimate without features."
)


def about_log(log: Log, guessed_features: bool) -> list[str]:
    notes = []
    if log.propensity is None:
        source = f"from {listed(log.features)}" if log.features else "from how often each item appears"
        notes.append(
            f"The log has no propensities, so they are estimated {source}. Intervals allow for true odds that differ "
            f"by a factor of {HIDDEN_ODDS}, and may be wrong if the logger knew more about the user than that, or if "
            "items came and went while rewards drifted."
        )
        if guessed_features:
            notes.append(
                "Intervals also take in the estimate without those columns, as some may have been filled after the "
                "item was shown. To narrow them, name the user's own with features=."
            )
    elif log.propensity.min() == 1:
        notes.append("Every propensity is 1. A deterministic logger says nothing of the items that it did not choose.")
    if log.is_weighted:
        means = "" if log.has_clicks else ", or the rewards are means"
        notes.append(
            f"A weight is taken as a count of separate rows. If the weights make up for sampling{means}, "
            "the intervals are too narrow."
        )
    if log.has_clicks and (clicks := int(log.reward.sum())) < _FEW_CLICKS:
        notes.append(f"With {clicks} click{'' if clicks == 1 else 's'}, the log can show only large differences.")
    return notes


def about_policy(label: str, log: Log, estimate: Estimate, gaps: "Gaps", strangers: list[str]) -> list[str]:
    if not estimate.unknown:
        if estimate.effective_rows < min(_FEW_ROWS, log.size / 10):
            return [f"{label}: the logger seldom chose as it does, so its value rests on few rows."]
        return []
    causes = [f"the log lacks {listed(strangers)}"] if strangers else []
    if gaps.unseen.any():
        items = _items(log, gaps.unseen)
        causes.append(f"some users never or hardly ever got {items}, or the propensities are too high")
    if gaps.surplus.any():
        causes.append(f"the propensities are too low for how often the log has {_items(log, gaps.surplus)}")
    cause = "; ".join(causes) or "the logger could not make them, or its propensities disagree with its rows"
    low, high = log.bounds
    return [
        f"{label}: the log cannot value {100 * estimate.unknown:.3g}% of its choices, as {cause}. "
        f"Its interval lets those earn anything from {low:g} to {high:g}."
    ]


def about_trained(labels: list[str]) -> list[str]:
    advice = "Give an agent by name, and it learns on other rows than it is scored on"
    return [f"If {' or '.join(labels)} learnt from these very rows, its value is too high. {advice}."] if labels else []


def _items(log: Log, shares: Floats) -> str:
    """Those with a share, largest first."""
    return listed([log.item_ids[item] for item in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]])
