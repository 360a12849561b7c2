"""Carry on from an earlier model."""

from dataclasses import replace
from typing import Any

import numpy as np

from ee_gym.logs import ClickLog
from ee_gym.logs.clicks import ROW_FIELDS
from ee_gym.logs.ids import IdIndex
from ee_gym.retrieval.descent import Learner
from ee_gym.retrieval.lists import contains, user_items
from ee_gym.retrieval.model import Model
from ee_gym.retrieval.model_files import Progress
from ee_gym.retrieval.towers import to_unit_length
from ee_gym.retrieval.trainer import new_learner

EPOCHS, PACE = 1 / 6, 0.5  # as shares of a fresh fit's epochs and first learning rate


def with_earlier_rows(log: ClickLog, earlier: Model) -> ClickLog:
    """The log under the earlier model's ids and then its own new ones, with those of the model's rows that it lacks.

    So it makes no difference whether the log is the whole history or only its latest part.
    """
    user_ids, users = IdIndex(earlier.user_ids.tolist()).extended(log.user_ids)
    item_ids, items = IdIndex(earlier.item_ids.tolist()).extended(log.item_ids)
    log = replace(log, user_ids=user_ids, item_ids=item_ids, users=users[log.users], items=items[log.items], time=None)
    parts, notes = [log], log.notes
    for lists, clicked in ((earlier.clicks, True), (earlier.skips, False)):
        present = log.clicked if clicked else log.shown
        if lists is not None and len(lists.items):
            own = user_items(log.users[present], log.items[present], len(user_ids), len(item_ids))
            lacking = ~contains(own, lists.users, lists.items)
            parts.append(_typical_rows(log, lists.users[lacking], lists.items[lacking], clicked))
            if clicked and lacking.any():
                notes += (f"Kept {lacking.sum():,} clicks of the earlier model that this log does not have.",)
    columns = {name: [getattr(part, name) for part in parts] for name in ROW_FIELDS if getattr(log, name) is not None}
    joined: dict[str, Any] = {name: np.concatenate(values) for name, values in columns.items()}
    return replace(log, notes=notes, **joined)


def _typical_rows(log: ClickLog, users: np.ndarray, items: np.ndarray, clicked: bool) -> ClickLog:
    """Shown rows with the median weight, and the item's mean bid in the log or else the median bid."""
    size, clicks = len(users), log.take(log.clicked)
    weight = None if clicks.weight is None else np.full(size, np.median(clicks.weight))
    cpm = None if log.cpm is None else np.full(size, np.nan, np.float32)
    bid = None
    if clicks.bid is not None:
        totals, counts = (np.bincount(clicks.items, values, len(log.item_ids)) for values in (clicks.bid, None))
        bid = np.where(counts, totals / np.maximum(counts, 1), np.median(clicks.bid))[items].astype(np.float32)
    flags = np.full(size, clicked), np.ones(size, bool)
    return ClickLog(log.user_ids, log.item_ids, users, items, *flags, bid, cpm, None, weight)


def with_earlier_new_items(model: Model, earlier: Model) -> Model:
    """The model, in which items still without a click keep the vectors that their features gave them."""
    if earlier.item_tower:
        unclicked = np.setdiff1d(np.arange(len(earlier.item_ids)), model.clicks.items)
        model.towers.items[unclicked] = earlier.towers.items[unclicked]
        model.towers.bias[unclicked] = earlier.towers.bias[unclicked]
    return model


def progress_of(learner: Learner, dim: int) -> Progress:
    users, items = (table[:, :dim].astype(np.float16) for table in learner.towers[:2])
    return Progress(users, items, learner.user_squares, learner.item_squares)


def resumed(progress: Progress, n_users: int, n_items: int, rng: np.random.Generator) -> Learner:
    """The earlier vectors in the first rows of a new model. Some of their squares fade, or steps would shrink daily."""
    dim = progress.users.shape[1]
    learner = new_learner(n_users, n_items, dim, rng)
    for table, squares, vectors, earlier in zip(
        learner.towers[:2], learner[1:], progress[:2], progress[2:], strict=True
    ):
        table[: len(vectors), :dim] = to_unit_length(vectors.astype(np.float32))
        squares[: len(vectors)] = earlier * (1 - EPOCHS)
    return learner
