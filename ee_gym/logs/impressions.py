"""A log of impressions and their outcomes, for replaying or valuing a bandit policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats, Mask
from ee_gym.logs.cells import Texts, amounts, ids, numbers
from ee_gym.logs.column import Column
from ee_gym.logs.events import shown_and_clicked, weights
from ee_gym.logs.features import Feature, feature_values
from ee_gym.logs.header import Columns, Features, Schema
from ee_gym.logs.table import Table, open_table

ROLES = ("clicked", "reward", "shown", "propensity", "position", "weight")
MAX_POSITION = 10**6
MAX_POSITIONS = 1000  # different ones, for a model of them


@dataclass(frozen=True, eq=False)
class Impressions:
    """One entry for each row that was shown, in file order. A column that the source lacks is None."""

    items: NDArray[np.int32]  # positions in item_ids
    item_ids: Texts  # ordered so that "2" precedes "10"
    clicked: Mask | None  # without such a column, the rewards if all are 0 or 1
    propensity: Floats | None  # the chance that the logging policy had of showing this item
    reward: Floats  # without such a column, 1 for a click and 0 otherwise
    position: NDArray[np.int32] | None = None  # as the log numbers them, from 0 or from 1
    weight: Floats | None = None  # above 0: how many rows this one stands for
    features: dict[str, Feature] = field(default_factory=dict)
    ignored: tuple[str, ...] = ()  # the names of the source's other columns
    notes: tuple[str, ...] = ()  # what the reader skipped, ignored or assumed


def read_impressions(
    source: object,
    columns: Columns = None,
    *,
    features: Features = None,
    encoding: str | None = None,
    roles: Sequence[str] = ROLES,
) -> Impressions:
    """Read `item`, `clicked` or `reward`, and any of `shown`, `propensity`, `position` and `weight`.

    `source`, `columns` and `encoding` are as for `read_log`. `features` names columns of numbers or text to read too,
    or is "*" for all the others. A caller that has no use for some of the `roles` can leave them out.
    """
    wanted = tuple(checks.choice("role", role, ROLES) for role in roles)
    with open_table(source, Schema.of(("item",), wanted, columns, features), encoding) as table:
        found = table.roles
        if "clicked" not in found and "reward" not in found:
            outcomes = " or ".join(repr(role) for role in wanted if role in ("clicked", "reward"))
            raise ValueError(
                f"{table.source} has no {outcomes} column; its other columns are {table.ignored}. "
                "Name yours with columns='clicked=NAME', or give a rule such as columns='clicked=rating>=4'"
            )
        items, item_ids = ids(found["item"])
        shown, clicked = shown_and_clicked(table)
        weight = weights(table)
        kept = shown if weight is None else shown & (weight > 0)
        if not kept.any():
            raise ValueError(f"{table.source} has no row that was shown and has any weight")
        if not shown.all():
            table.remarks.append(f"Left out {np.count_nonzero(~shown):,} of {table.size:,} rows, which were not shown.")
        rows = slice(None) if kept.all() else kept
        reward = _rewards(table, shown)[rows] if "reward" in found else np.asarray(clicked, np.float64)[rows]
        propensity = _propensities(found["propensity"], shown)[rows] if "propensity" in found else None
        position = _positions(found["position"], shown)[rows].astype(np.int32) if "position" in found else None
        values = {column.name: feature_values(column)[rows] for column in table.features}
    if not kept.all():
        used, codes = np.unique(items[kept], return_inverse=True)
        items, item_ids = codes.astype(np.int32), item_ids[used]
    if clicked is not None:
        clicked = clicked[rows]
    elif np.isin(reward, (0, 1)).all():
        clicked = reward == 1
    weight = None if weight is None else weight[rows]
    return Impressions(
        items, item_ids, clicked, propensity, reward, position, weight, values, tuple(table.ignored), table.notes
    )


def _rewards(table: Table, shown: Mask) -> Floats:
    column = table.roles["reward"]
    values = amounts(column, "reward", low=-checks.MAX_REWARD)
    column.refuse(shown & np.isnan(values), "every row that was shown needs a reward; write 0 where there was none")
    column.refuse(~shown & (np.abs(values) > 0), "but the row was not shown")
    return values


def _propensities(column: Column, shown: Mask) -> Floats:
    values = numbers(column, ", the probability of showing the item")
    column.refuse(shown & ~((values > 0) & (values <= 1)), "expected a probability in (0, 1]")
    return values


def _positions(column: Column, shown: Mask) -> Floats:
    advice = ", or pass columns='position=' to ignore the column"
    values = numbers(column, advice)
    valid = (values >= 0) & (values <= MAX_POSITION) & (values == np.floor(values))
    column.refuse(shown & ~valid, f"expected a whole number from 0 to {MAX_POSITION:,}{advice}")
    return values
