"""A log of users and items, for training a retrieval model."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ee_gym.logs.cells import flags, numbers, times
from ee_gym.logs.header import Columns, Schema
from ee_gym.logs.table import open_table

ROW_FIELDS = ("users", "items", "clicked", "shown", "bid", "cpm", "time")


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

    def __repr__(self) -> str:
        sizes = f"{len(self.users):,} rows, {len(self.user_ids):,} users, {len(self.item_ids):,} items"
        return f"ClickLog({sizes}, {np.count_nonzero(self.clicked):,} clicks)"

    def take(self, rows: np.ndarray) -> "ClickLog":
        """The chosen rows, under the same ids."""
        columns = {name: getattr(self, name) for name in ROW_FIELDS}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})


def read_log(source: Any, columns: Columns = None, time_format: str | None = None) -> ClickLog:
    """Read `user` and `item`, and any of `clicked`, `shown`, `bid`, `cpm` and `time`, from a path or a data frame.

    Without `clicked` every shown row is a click, and without `shown` every row was shown. `columns` maps these
    roles to other column names. `time_format` is a strptime format for dates that are ambiguous or unusual.
    """
    if isinstance(source, ClickLog):
        return source
    schema = Schema.of(("user", "item"), ("clicked", "shown", "bid", "cpm", "time"), columns)
    with open_table(source, schema) as table:
        has = table.names.__contains__
        users, user_ids = table.codes("user")
        items, item_ids = table.codes("item")
        shown = flags(table, "shown") if has("shown") else np.ones(len(users), bool)
        clicked = flags(table, "clicked") if has("clicked") else shown
        table.refuse_any("clicked", clicked & ~shown, "but the row was not shown")
        if not clicked.any():
            raise ValueError(
                f"{table.source} has no clicks among its {len(users):,} rows, so there is nothing to learn"
            )
        prices = {
            role: numbers(table, role, "{x} BETWEEN 0 AND 1e30", "a number, 0 or more", optional=True).astype("f4")
            for role in filter(has, ("bid", "cpm"))
        }
        if has("bid"):
            problem = "every click needs a bid; pass columns='bid=' to ignore bids"
            table.refuse_any("bid", clicked & np.isnan(prices["bid"]), problem)
        time = times(table, "time", time_format) if has("time") else None
    return ClickLog(user_ids, item_ids, users, items, clicked, shown, time=time, **prices)
