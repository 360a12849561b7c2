"""Hold out clicks. The same rows in another order give the same split."""

from dataclasses import replace

import numpy as np

from ee_gym.logs import ClickLog
from ee_gym.logs.ids import IdIndex
from ee_gym.retrieval.lists import NONE, pair_keys


def hold_out(log: ClickLog, share: float, seed: int) -> tuple[ClickLog, ClickLog]:
    """The rows to keep and the held-out clicks.

    With times, the latest clicks are held out, and every row from then on is dropped. Otherwise a seeded share of the
    clicked pairs is, each with all its clicks.
    """
    clicks = np.flatnonzero(log.clicked)
    if share == 0:
        return log, log.take(clicks[:0])
    if log.time is not None:
        moments = np.sort(log.time[clicks])
        cut = moments[len(moments) - _count(share, len(moments))]
        held = log.time >= cut if cut > moments[0] else log.time > cut
    else:
        keys = pair_keys(log.users[clicks], log.items[clicks])
        order = np.argsort(keys)
        pair = np.cumsum(np.diff(keys[order], prepend=-1) != 0) - 1  # each click's pair, numbered in order
        pairs = int(pair[-1]) + 1
        chosen = np.random.default_rng(seed).permutation(pairs) < min(_count(share, pairs), pairs - 1)
        held = np.zeros(len(log.users), bool)
        held[clicks[order]] = chosen[pair]
    return log.take(~held), log.take(held & log.clicked)


def _count(share: float, total: int) -> int:
    return max(1, round(share * total))


def without_unused_ids(log: ClickLog) -> ClickLog:
    """The log with only the ids that its rows use, so that the model's size says nothing of rows held out."""
    users, items = (np.bincount(codes) > 0 for codes in (log.users, log.items))
    return replace(
        log,
        user_ids=log.user_ids[: len(users)][users],
        item_ids=log.item_ids[: len(items)][items],
        users=(np.cumsum(users, dtype=np.int32) - 1)[log.users],
        items=(np.cumsum(items, dtype=np.int32) - 1)[log.items],
    )


def with_usable_times(log: ClickLog) -> ClickLog:
    """The log, without its times if they are too few to split by."""
    if log.time is None or len(np.unique(log.time[log.clicked])) >= 3:
        return log
    note = "The clicks have fewer than three distinct times, so a random share is held out."
    return replace(log, time=None, notes=(*log.notes, note))


def under_ids(log: ClickLog, user_ids: np.ndarray, item_ids: np.ndarray) -> ClickLog:
    """The clicks of `log` in the codes of these ids. Unknown users are dropped, and unknown items come last."""
    users = IdIndex(user_ids.tolist()).codes(log.user_ids, NONE)[log.users]
    items = IdIndex(item_ids.tolist()).extended(log.item_ids)[1][log.items]
    recoded = replace(log, user_ids=user_ids, item_ids=item_ids, users=users, items=items)
    return recoded.take(log.clicked & (users != NONE))


def as_test_clicks(given: ClickLog, user_ids: np.ndarray, item_ids: np.ndarray) -> ClickLog:
    """`under_ids`, with a note on the clicks that no model could find. If that is all of them, it is an error."""
    test = under_ids(given, user_ids, item_ids)
    clicks, findable = np.count_nonzero(given.clicked), np.count_nonzero(test.items < len(item_ids))
    if not findable:
        side, tested, trained = "user", given.user_ids, user_ids
        if len(test.users):
            side, tested, trained = "item", given.item_ids, item_ids
        raise ValueError(
            f"the test log's clicks share no {side} with the training log, so recall would be 0: its {side} ids are "
            f"like {tested[:3].tolist()}, and the training log's like {trained[:3].tolist()}"
        )
    notes = [f"Test log: {note}" for note in given.notes]
    if findable < clicks:
        notes.append(
            f"Of {clicks:,} test clicks, {clicks - len(test.users):,} are by unknown users and are left out, and "
            f"{len(test.users) - findable:,} are on unknown items and count as misses."
        )
    return replace(test, notes=tuple(notes))
