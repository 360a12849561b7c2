"""A log of impressions and their outcomes, for replaying a bandit policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ee_gym.logs.cells import flags, numbers
from ee_gym.logs.header import Columns, Schema
from ee_gym.logs.table import open_table


@dataclass(frozen=True, eq=False)
class Impressions:
    """One entry for each row, in file order."""

    items: np.ndarray  # int32 positions in item_ids
    item_ids: np.ndarray  # strings, ordered so that "2" precedes "10"
    clicked: np.ndarray
    propensity: np.ndarray | None  # the chance that the logging policy had of showing this item


def read_impressions(source: Any, columns: Columns = None) -> Impressions:
    """Read the columns `item`, `clicked` and, if there is one, `propensity` from a path or a data frame."""
    with open_table(source, Schema.of(("item", "clicked"), ("propensity",), columns)) as table:
        propensity = None
        if "propensity" in table.names:
            propensity = numbers(table, "propensity", "{x} > 0 AND {x} <= 1", "a probability in (0, 1]")
        return Impressions(*table.codes("item"), flags(table, "clicked"), propensity)
