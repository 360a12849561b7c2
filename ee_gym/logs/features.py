"""Columns of numbers or text that describe a row, a user or an item."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ee_gym.logs.cells import MISSING, Floats, Texts, ids, levels, try_numbers
from ee_gym.logs.column import Column
from ee_gym.logs.header import NAMES, OTHER_COLUMNS, Features, Schema
from ee_gym.logs.parts import FLOATS
from ee_gym.logs.table import open_table

CODE = r"0\d+|-?\d{16,}"  # digits that a float would change: a postcode, a hash
VERSION = r"\d+\.\d+[-.]"  # such as 1.2.3, among others such as 1.2

Feature = Floats | Texts  # NaN or None where a cell is missing


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """One entry for each row, in file order."""

    features: dict[str, Feature]
    keys: Texts | None  # the key column, by the rule for ids
    ignored: tuple[str, ...]
    notes: tuple[str, ...]


def read_features(
    source: object, key: str | int | None = None, features: Features = OTHER_COLUMNS, *, encoding: str | None = None
) -> FeatureTable:
    """Read a table of `features`, by default all its columns but `key`.

    `key` is the column of ids or labels. "user" and "item" are found under their usual names, as in a log. `source`
    and `encoding` are as for `read_log`.
    """
    role = str(key) if key in ("user", "item") else "key"
    mapping = {} if key is None or role in NAMES else {role: key}
    schema = replace(Schema.of(() if key is None else (role,), (), mapping, features), takes_columns=False)
    with open_table(source, schema, encoding) as table:
        keys = None
        if key is not None:
            codes, names = ids(table.roles[role])
            keys = names[codes]
        values = {column.name: feature_values(column) for column in table.features}
    return FeatureTable(values, keys, tuple(table.ignored), table.notes)


def feature_values(column: Column) -> Feature:
    """Numbers if every cell that is not missing is one, with true and false as 1 and 0. Otherwise text."""
    numbers, bad = try_numbers(column)
    has_fractions = bool(np.any(numbers > np.floor(numbers)))
    may_be_codes = column.type not in FLOATS and not has_fractions
    if bad is None and not (may_be_codes and column.first(f"regexp_full_match({column.text}, '{CODE}')") is not None):
        column.refuse(np.isinf(numbers), "a feature must be finite")
        return numbers
    codes, cells, _ = levels(column)
    truths = {**dict.fromkeys(MISSING, np.nan), "true": 1.0, "false": 0.0}
    if all(cell.lower() in truths for cell in cells):
        return np.array([truths[cell.lower()] for cell in cells])[codes]
    if bad is not None and np.mean(~np.isnan(numbers)) > 0.5:
        if has_fractions and not re.match(VERSION, column.cell(bad) or ""):
            raise column.error(bad, "the column is mostly measurements: write a number, or leave the cell empty")
        column.table.remarks.append(f"{column.name!r} is read as text, since row {bad + 1} is {column.cell(bad)!r}.")
    return np.array([cell or None for cell in cells], object)[codes]
