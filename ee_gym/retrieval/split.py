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


def under_ids(log: ClickLog, known: ClickLog) -> ClickLog:
    """The clicks of `log` in the codes of `known`. Unknown users are dropped; an unknown item is one past the last."""
    users = IdIndex(known.user_ids.tolist()).codes(log.user_ids, NONE)[log.users]
    items = IdIndex(known.item_ids.tolist()).codes(log.item_ids, len(known.item_ids))[log.items]
    recoded = replace(log, user_ids=known.user_ids, item_ids=known.item_ids, users=users, items=items)
    return recoded.take(log.clicked & (users != NONE))
