"""Carry on from an earlier model."""

import numpy as np

from ee_gym.logs import ClickLog
from ee_gym.logs.ids import IdIndex
from ee_gym.retrieval.descent import Learner
from ee_gym.retrieval.lists import UserItems, contains, user_items
from ee_gym.retrieval.model import Model
from ee_gym.retrieval.model_files import Progress
from ee_gym.retrieval.samples import Worth
from ee_gym.retrieval.towers import to_unit_length
from ee_gym.retrieval.trainer import new_learner

EPOCHS, PACE = 1 / 6, 0.5  # as shares of a fresh fit's epochs and first learning rate


def progress_of(earlier: Model) -> Progress:
    if earlier.progress is None:
        raise ValueError("start= needs a model's training state, which format 1 did not save: fit afresh once")
    return earlier.progress


def with_earlier_rows(log: ClickLog, earlier: Model) -> ClickLog:
    """The log under the earlier model's ids and then its own new ones, with those of the model's pairs that it lacks.

    So the log may be the whole history, or only its latest part.
    """
    progress, clicks, skips = progress_of(earlier), earlier.clicks, earlier.skips
    assert skips is not None
    user_ids, users = IdIndex(earlier.user_ids.tolist()).extended(log.user_ids)
    item_ids, items = IdIndex(earlier.item_ids.tolist()).extended(log.item_ids)
    users, items = users[log.users], items[log.items]

    def lacking(lists: UserItems, rows: np.ndarray) -> np.ndarray:
        return ~contains(user_items(users[rows], items[rows], len(user_ids), len(item_ids)), lists.users, lists.items)

    kept, unclicked = lacking(clicks, log.clicked), lacking(skips, log.shown)
    n_kept, n_unclicked, notes = int(kept.sum()), int(unclicked.sum()), log.notes
    if n_kept:
        notes += (f"Kept {n_kept:,} clicks of the earlier model that this log does not have.",)
        if (log.bid is None) != (len(progress.bids) == 0):
            raise ValueError("only one of this log and the earlier model has bids, so their clicks cannot be joined")

    def joined(own: np.ndarray, of_clicks: np.ndarray | float, of_skips: np.ndarray | float) -> np.ndarray:
        rest = np.broadcast_to(of_clicks, n_kept), np.broadcast_to(of_skips, n_unclicked)
        return np.concatenate([own, *rest]).astype(own.dtype)

    return ClickLog(
        user_ids,
        item_ids,
        users=joined(users, clicks.users[kept], skips.users[unclicked]),
        items=joined(items, clicks.items[kept], skips.items[unclicked]),
        clicked=joined(log.clicked, True, False),
        shown=joined(log.shown, True, True),
        bid=None if log.bid is None else joined(log.bid, progress.bids[kept] if n_kept else np.nan, np.nan),
        cpm=None if log.cpm is None else joined(log.cpm, np.nan, np.nan),
        weight=joined(
            np.ones(len(users)) if log.weight is None else log.weight.astype(float), progress.repeats[kept], 1
        ),
        notes=notes,
    )


def with_earlier_new_items(model: Model, earlier: Model) -> Model:
    """The model, in which items still without a click keep the vectors that their features gave them."""
    if earlier.item_tower:
        unclicked = np.setdiff1d(np.arange(len(earlier.item_ids)), model.clicks.items)
        model.towers.items[unclicked] = earlier.towers.items[unclicked]
        model.towers.bias[unclicked] = earlier.towers.bias[unclicked]
    return model


def stopped_at(learner: Learner, worth: Worth, dim: int) -> Progress:
    users, items = (table[:, :dim].astype(np.float16) for table in learner.towers[:2])
    return Progress(users, items, learner.user_squares, learner.item_squares, worth.repeats, worth.bids)


def resumed(progress: Progress, n_users: int, n_items: int, rng: np.random.Generator) -> Learner:
    """The earlier vectors in the first rows of a new model. Some of their squares fade, or steps would shrink daily."""
    dim = progress.users.shape[1]
    learner = new_learner(n_users, n_items, dim, rng)
    for table, squares, vectors, earlier in zip(
        learner.towers[:2], learner[1:], progress[:2], progress[2:4], strict=True
    ):
        table[: len(vectors), :dim] = to_unit_length(vectors.astype(np.float32))
        squares[: len(vectors)] = earlier * (1 - EPOCHS)
    return learner
