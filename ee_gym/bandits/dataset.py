"""A user's table as a bandit: each row's features, and what each arm pays for it."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.logs.encoder import CATEGORIES, Encoder
from ee_gym.logs.features import Feature, read_features
from ee_gym.logs.frames import is_frame
from ee_gym.logs.header import OTHER_COLUMNS, Features, plain, usual_role
from ee_gym.logs.ids import cell_text
from ee_gym.logs.table import listed

if TYPE_CHECKING:
    from scipy.sparse import csr_array

FEW_CLASSES = 20  # so many labels may all differ
SCALED = 2.0  # the largest root mean square of a column that counts as scaled already
TRUTHS = {"true": "1", "false": "0"}  # as a feature reads them


@dataclass(frozen=True)
class Dataset:
    rows: "NDArray[np.float32] | csr_array"  # sparse if there is an encoder
    encoder: Encoder | None
    arms: list[Any]  # the labels, or the names of the rewards' columns
    labels: NDArray[np.intp] | None  # each row's place among the arms
    rewards: Floats | None  # shaped (rows, arms)
    notes: tuple[str, ...]


def read_dataset(
    features: Any, labels: Any, rewards: Any, columns: Features, encode: bool | None, encoding: str | None
) -> Dataset:
    """The arguments are those of `ContextualBandit-v0`. Either `labels` or `rewards` is None."""
    key = labels if isinstance(labels, str | int) else None
    paying = _column_names(rewards)
    names_columns = key is not None or bool(paying) or columns is not None
    if not _is_table(features):
        if names_columns:
            raise ValueError("features is an array, whose columns have no names: give labels or rewards as values")
        features = _as_columns(features) if encode else features
    elif encode is None and not names_columns and rewards is None and _is_scaled(features):
        features = np.asarray(features)

    arms: list[Any] = []
    encoder, notes, cells = None, list[str](), dict[str, Feature]()
    if _is_table(features):
        wanted = [OTHER_COLUMNS] if columns is None else columns.split(",") if isinstance(columns, str) else columns
        table = read_features(features, key, [*map(_trimmed, wanted), *paying], encoding=encoding)
        cells, notes = dict(table.features), list(table.notes)
        if table.keys is not None:
            labels = _as_written(table.keys)
            if any(plain(str(name)) == plain(str(key)) != "" for name in wanted):
                raise ValueError(f"{key!r} holds the labels, so it cannot be a feature")
        are_named = columns is not None and not any(isinstance(name, int) for name in (key, *wanted))
        if rewards is None and encode is not False and not are_named:
            _refuse_copies(labels, cells)
        if paying:
            arms, rewards = paying, _numbers({name: _take(cells, name) for name in paying}, "rewards")
        if not cells:
            raise ValueError("the table has no column left for features")
        encoder = None if encode is False else fit_encoder(cells, notes)
        features = encoder.transform(cells) if encoder else _numbers(cells, "features that are not encoded")
    rows = features if encoder else checks.array("features", features, 2).astype(np.float32)

    if rewards is None:
        arms, codes = _classes(labels, rows.shape[0])
        return Dataset(rows, encoder, arms, codes, None, tuple(notes))
    if _is_table(rewards):
        payouts = _read_rewards(rewards, cells, encoding)
        arms, rewards = list(payouts), _numbers(payouts, "rewards")
    rewards = checks.array("rewards", rewards, 2)
    if len(rewards) != rows.shape[0]:
        raise ValueError(
            f"rewards must have a row for each of the {rows.shape[0]} rows of features, not {len(rewards)}"
        )
    return Dataset(rows, encoder, arms or list(range(rewards.shape[1])), None, rewards, tuple(notes))


def _is_table(source: object) -> bool:
    """Whether it is for the log reader, and not an array."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    return isinstance(first, str | os.PathLike) or isinstance(source, Mapping) or is_frame(source)


def _column_names(rewards: object) -> list[str]:
    """Those in "eat,pass" or ["eat", "pass"], unless they are the names of files."""
    if isinstance(rewards, str):
        rewards = rewards.split(",") if "," in rewards and not Path(rewards).exists() else None
    if not isinstance(rewards, list | tuple) or not all(isinstance(name, str) for name in rewards):
        return []
    return [] if all(Path(name).is_file() for name in rewards) else [name.strip() for name in rewards]


def _read_rewards(source: Any, features: dict[str, Feature], encoding: str | None) -> dict[str, Feature]:
    """A column for each arm. The index of a pandas frame is not one."""
    if hasattr(source, "reset_index"):
        source = source.reset_index(drop=True)
    payouts = read_features(source, encoding=encoding).features
    for name, values in payouts.items():
        if plain(name) == "id" or (plain(name).endswith("id") and usual_role(name) == "user"):
            raise ValueError(f"each column of rewards is an arm, and {name!r} holds ids: drop it")
        if name in features and np.array_equal(values, features[name]):
            raise ValueError(
                f"features and rewards have the same column {name!r}: "
                "drop it from features if it is an arm, or from rewards if it is not"
            )
    return payouts


def _refuse_copies(labels: Any, cells: dict[str, Feature]) -> None:
    """A feature that repeats the labels tells a policy the answer."""
    given = np.asarray(labels)
    for name, values in cells.items():
        if given.shape == values.shape and all(map(_are_alike, given, values)):
            raise ValueError(
                f"{name!r} holds the labels, so it cannot be a feature: leave it out, or name it in columns= to keep it"
            )


def _are_alike(label: object, cell: object) -> bool:
    one, other = ((cell_text(value) or "").strip().lower() for value in (label, cell))
    return TRUTHS.get(one, one) == TRUTHS.get(other, other)


def _trimmed(name: str | int) -> str | int:
    return name.strip() if isinstance(name, str) else name


def _take(cells: dict[str, Feature], name: str) -> Feature:
    return cells.pop(checks.choice("column of rewards", name, cells))


def _as_columns(array: Any) -> dict[str, np.ndarray]:
    values = array if isinstance(array, np.ndarray) else np.array(array, object)
    if values.ndim != 2:
        raise ValueError(f"features must be a table, not of shape {values.shape}")
    return {f"x{place}": column for place, column in enumerate(values.T)}


def _is_scaled(source: object) -> bool:
    """Whether it is a frame of nothing but numbers of about unit size."""
    try:
        values = np.asarray(source if is_frame(source) else None, np.float64)
    except (TypeError, ValueError):
        return False
    return values.ndim == 2 and values.size > 0 and bool((np.square(values).mean(0) <= SCALED**2).all())


def fit_encoder(cells: dict[str, Feature], notes: list[str]) -> Encoder:
    encoder = Encoder.fit(cells, limit=CATEGORIES)
    if not encoder.width:
        raise ValueError(
            f"there is nothing to learn from {listed(list(cells))}: each has one value, or none that repeats"
        )
    if encoder.width > checks.MAX_FEATURES:
        raise ValueError(
            f"the table's {len(cells):,} columns make {encoder.width:,} features, and the limit is "
            f"{checks.MAX_FEATURES:,}: choose some with columns=, or pass encode=False if all are numbers"
        )
    texts = (name for name, values in cells.items() if values.dtype == object)
    if crowded := [name for name in texts if len(set(cells[name])) > CATEGORIES]:
        notes.append(f"Of {listed(crowded)}, only the {CATEGORIES} commonest values that repeat are features.")
    notes.append(f"Encoded {len(cells):,} column{'s' if len(cells) > 1 else ''} as {encoder.width:,} features.")
    return encoder


def _numbers(cells: dict[str, Feature], what: str) -> Floats:
    for name, values in cells.items():
        if values.dtype == object:
            raise ValueError(f"{what} must be numbers, and the column {name!r} holds text")
        if (missing := np.isnan(values)).any():
            raise ValueError(f"{what} must be numbers, and row {missing.argmax() + 1} of {name!r} is missing")
    return np.column_stack(list(cells.values()))


def _as_written(keys: NDArray[np.object_]) -> np.ndarray:
    """Numbers as such, so that 2 comes before 10. Codes such as 007 and 1.10 stay text."""
    distinct = set(keys)
    if all(re.fullmatch(r"0|-?[1-9]\d{0,17}", key) for key in distinct):
        return keys.astype(np.int64)
    if all(re.fullmatch(r"-?(0|[1-9]\d{0,6})(\.0|\.\d{0,7}[1-9])?", key) for key in distinct):
        return keys.astype(np.float64)
    return keys


def _classes(labels: Any, rows: int) -> tuple[list[Any], NDArray[np.intp]]:
    """The distinct labels, and each row's place among them."""
    given = np.asarray(labels)
    if given.shape != (rows,):
        hint = ". For a column for each arm, pass rewards=" if given.ndim == 2 else ""
        raise ValueError(
            f"labels must be one for each of the {rows} rows of features, not of shape {given.shape}{hint}"
        )
    for row, label in enumerate(np.asarray(labels, object).tolist()):  # among text, NumPy would make NaN "nan"
        if cell_text(label) is None:
            raise ValueError(f"labels[{row}] is missing ({label})")
    if given.dtype == object and len({isinstance(label, str) for label in given}) > 1:
        raise ValueError("labels mixes text and numbers: write them all as one or the other")
    classes, codes = np.unique(given, return_inverse=True)
    if given.dtype.kind == "f" and len(classes) > max(rows / 2, FEW_CLASSES) and np.any(classes % 1):
        raise ValueError(
            f"each label is an arm, and these are {len(classes):,} different fractions in {rows:,} rows: "
            "put them in classes, or pass what each arm pays as rewards="
        )
    return classes.tolist(), codes
