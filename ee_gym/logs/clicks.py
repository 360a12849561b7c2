"""A log of users and items, for training a retrieval model."""

from dataclasses import dataclass, replace

import numpy as np

from ee_gym.logs.cells import amounts, ids
from ee_gym.logs.events import shown_and_clicked, weights
from ee_gym.logs.header import Columns, Schema
from ee_gym.logs.outcome import refuse_hidden_outcome
from ee_gym.logs.table import Table, open_table
from ee_gym.logs.times import times

ROW_FIELDS = ("users", "items", "clicked", "shown", "bid", "cpm", "time", "weight")
MAX_PRICE = 1e30


@dataclass(frozen=True, eq=False, repr=False)
class ClickLog:
    """One entry for each row, in file order. A column that the source lacks is None."""

    user_ids: np.ndarray  # strings
    item_ids: np.ndarray
    users: np.ndarray  # int32 positions in user_ids
    items: np.ndarray
    clicked: np.ndarray
    shown: np.ndarray
    bid: np.ndarray | None = None  # NaN where a row that is not a click gives none
    cpm: np.ndarray | None = None  # NaN where the row gives none
    time: np.ndarray | None = None
    weight: np.ndarray | None = None  # above 0: how many rows this one stands for
    ignored: tuple[str, ...] = ()  # the names of the source's other columns
    notes: tuple[str, ...] = ()  # what the reader skipped, ignored or assumed

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} rows, {len(self.user_ids):,} users, {len(self.item_ids):,} items"
        return f"ClickLog({sizes}, {np.count_nonzero(self.clicked):,} clicks)"

    def take(self, rows: np.ndarray) -> "ClickLog":
        """The chosen rows, under the same ids."""
        columns = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})


def read_log(
    source: object, columns: Columns = None, time_format: str | None = None, *, encoding: str | None = None
) -> ClickLog:
    """Read `user` and `item`, and any of `clicked`, `shown`, `bid`, `cpm`, `time`, `date` and `weight`.

    `source` is a path, a glob, a folder, a list of those, a data frame, a dict of columns or a sparse matrix.
    Without `clicked` every shown row is a click, and without `shown` every row was shown. `columns` maps these roles
    to other columns, or `clicked` to a rule such as "rating>=4". `time_format` is a strptime format for dates that are
    ambiguous or unusual, and `encoding` that of text files which are not UTF-8.
    """
    if isinstance(source, ClickLog):
        return source
    schema = Schema.of(("user", "item"), ("clicked", "shown", "bid", "cpm", "time", "date", "weight"), columns)
    with open_table(source, schema, encoding) as table:
        users, user_ids = ids(table.roles["user"])
        items, item_ids = ids(table.roles["item"])
        shown, clicked = shown_and_clicked(table)
        if table.lacks_outcome:
            refuse_hidden_outcome(table)
        if clicked is None:
            clicked = shown
        bid, cpm = _prices(table, "bid"), _prices(table, "cpm")
        if bid is not None:
            table.roles["bid"].refuse(
                clicked & np.isnan(bid), "every click needs a bid; pass columns='bid=' to ignore bids"
            )
        time, weight = times(table, time_format), weights(table)
    log = ClickLog(
        user_ids, item_ids, users, items, clicked, shown, bid, cpm, time, weight, tuple(table.ignored), table.notes
    )
    if weight is not None and not weight.all():
        log = log.take(weight > 0)
    if not log.clicked.any():
        raise ValueError(f"{table.source} has no clicks among its {len(users):,} rows, so there is nothing to learn")
    return log


def _prices(table: Table, role: str) -> np.ndarray | None:
    return amounts(table.roles[role], role, high=MAX_PRICE).astype(np.float32) if role in table.roles else None
