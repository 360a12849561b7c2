"""From what a request says of its user to the features that a policy sees."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ee_agents.catalog.codings import NUMBERS, FirstSeen, Measurement
from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.logs.encoder import CATEGORIES, CODINGS, Encoder, text_of
from ee_gym.logs.features import Feature, read_features
from ee_gym.logs.table import listed

Context = Any  # a mapping from name to value, or a list of numbers; or a table of many, such as a data frame
Table = Any  # of features: an array, or a sparse one
BLOCK = 2**22  # the entries of a sparse table that are made dense at once


class Contexts:
    """Lists of `width` numbers, which are used as they are."""

    names: tuple[str, ...] = ()

    def __init__(self, width: int) -> None:
        self.width = checks.integer("the number of features", width, 0, checks.MAX_FEATURES)

    def row(self, context: Context) -> Floats:
        """The features of one context, shaped (1, width)."""
        table = self.table(context)
        if table.shape[0] != 1:
            raise ValueError(f"a choice is for one context, not for {table.shape[0]}")
        return next(blocks(table))[1]

    def table(self, contexts: Context, learning: bool = False) -> Table:
        """The features of one context or of many, which it may be `learning` from."""
        try:
            rows = np.array(contexts, np.float64, order="C", copy=None, ndmin=2)
        except (TypeError, ValueError) as error:
            raise ValueError(f"a context of this catalog is a list of {self.width} numbers: {error}") from None
        if rows.shape[1:] != (self.width,):
            raise ValueError(f"a context of this catalog is {self.width} numbers, not of shape {np.shape(contexts)}")
        if not np.vdot(rows, rows) <= checks.MAX_REWARD**2:  # which is quicker than finding the largest
            checks.array("context", rows, 2)
        return rows

    def to_json(self) -> object:
        return self.width


class Named(Contexts):
    """Numbers and text, by name or in the order of `names`. An encoder that was fitted to a sample ignores others."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder.width)
        self.encoder, self.names = encoder, tuple(column.name for column in encoder.columns)

    def row(self, context: Context) -> Floats:
        named = by_name(context)
        return super().row(context) if named is None else self.encoder.row(named)

    def table(self, contexts: Context, learning: bool = False) -> Table:
        return self.encoder.transform(_columns(contexts, self.names))

    def to_json(self) -> object:
        return self.encoder.to_json()


class AsTheyCome(Named):
    """Those that the first context had."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__(encoder)
        self.texts = [column for column in encoder.columns if isinstance(column, FirstSeen)]
        self.numbers = [column for column in encoder.columns if isinstance(column, Measurement)]

    def row(self, context: Context) -> Floats:
        named = by_name(context)
        if named is not None and len(named) != len(self.names):
            self._refuse(named)
        return super().row(context if named is None else named)

    def table(self, contexts: Context, learning: bool = False) -> Table:
        columns = _columns(contexts, self.names)
        if columns.keys() != set(self.names):
            self._refuse(columns)
        numbers = {column.name: column.values(columns[column.name]) for column in self.numbers}
        if not self.texts:
            return np.column_stack(list(numbers.values()))
        if learning:
            for column in self.texts:
                column.admit(columns[column.name])
        return self.encoder.transform(columns | numbers)

    def _refuse(self, given: Mapping[str, object]) -> None:
        raise ValueError(f"the first context had the features {listed(self.names)}, and this has {listed(list(given))}")


def like(contexts: Context) -> Contexts:
    """For one context, or a table of them, with no more known of those to come."""
    if not _has_names(contexts):
        return Contexts(np.shape(contexts)[-1] if np.ndim(contexts) else 1)
    codings: list[Any] = []
    for name, cells in _columns(contexts, ()).items():
        known = next((value for value in cells if text_of(value)), None)
        if known is None:
            raise ValueError(f"the first context must show whether {name!r} is a number or text, and it is missing")
        codings.append(Measurement(name) if isinstance(known, NUMBERS) else FirstSeen(name, {}))
    if not codings:
        raise ValueError("the first context settles the features, and it has none")
    return AsTheyCome(Encoder(tuple(codings)))


def fitted(features: object) -> Contexts:
    """For a number of features, or a sample of contexts."""
    if isinstance(features, int | np.integer):
        return Contexts(int(features))
    if isinstance(features, str | os.PathLike):
        features = read_features(features).features
    if isinstance(features, list | tuple) and any(isinstance(name, str) for name in features):
        raise ValueError(f"features is their number, or a sample of contexts such as a data frame, not {features!r}")
    if is_one(features) or not _has_names(features):
        return like(features)
    return Named(Encoder.fit(_columns(features, ()), limit=CATEGORIES))


def from_json(saved: Any) -> Contexts:
    if isinstance(saved, int):
        return Contexts(saved)
    own: dict[str, Any] = {coding.kind: coding for coding in (Measurement, FirstSeen)}
    encoder = Encoder.from_json(saved, CODINGS | own)
    return AsTheyCome(encoder) if encoder.columns[0].kind in own else Named(encoder)


def by_name(context: Context) -> Mapping[str, object] | None:
    """One context's values, if they have names: it is a mapping, a named tuple, or a row of a data frame."""
    if isinstance(context, Mapping):
        return context
    if hasattr(context, "_asdict"):
        return dict(context._asdict())
    if hasattr(context, "keys") and not hasattr(context, "columns"):
        named = dict(context)
        return named if all(isinstance(name, str) for name in named) else None
    return None


def to_log(context: Context, names: tuple[str, ...]) -> dict[str, object] | list[float] | None:
    """A copy of one context, by name if it has any or there are `names` for it."""
    if context is None:
        return None
    if (named := by_name(context)) is not None:
        return dict(named)
    if _has_names(context) and len(context) == 1:
        return {name: cells.item() for name, cells in _columns(context, ()).items()}
    values = np.array(context, object).ravel().tolist()
    return dict(zip(names, values, strict=True)) if names else values


def is_one(contexts: Context) -> bool:
    """Whether this is a context, and not a table of them."""
    if isinstance(contexts, Mapping):
        return not any(_is_list(value) for value in contexts.values())
    if isinstance(contexts, list | tuple):
        return bool(contexts) and not _is_list(contexts[0])
    return np.ndim(contexts) < 2


def require_one(context: Context) -> None:
    """Refuse a list or a mapping as a feature's value, which would pass for a column of many contexts."""
    for name, value in (by_name(context) or {}).items():
        if _is_list(value):
            raise ValueError(f"the feature {name!r} must be one number or text, not {value!r}: give each part a name")


def blocks(table: Table) -> Iterator[tuple[slice, Floats]]:
    """Its rows, as dense arrays of a bounded size."""
    if isinstance(table, np.ndarray):
        yield slice(None), table
        return
    size = BLOCK // max(table.shape[1], 1)
    for start in range(0, table.shape[0] or 1, size):
        rows = slice(start, start + size)
        yield rows, table[rows].astype(np.float64).toarray()


def _is_list(value: object) -> bool:
    return not isinstance(value, str | bytes) and np.iterable(value)


def _has_names(contexts: Context) -> bool:
    if by_name(contexts) is not None or hasattr(contexts, "columns"):
        return True
    return isinstance(contexts, list | tuple) and bool(contexts) and by_name(contexts[0]) is not None


def _columns(contexts: Context, names: tuple[str, ...]) -> dict[str, Feature]:
    """`names` are for contexts that have none."""
    if is_one(contexts):
        contexts = [contexts]
    if not _has_names(contexts):
        rows = contexts if isinstance(contexts, np.ndarray) else np.array(contexts, object)
        if rows.shape[1:] != (len(names),):
            raise ValueError(f"a context of this catalog has the features {listed(names)}: give them by name")
        contexts = dict(zip(names, rows.T, strict=True))
    elif isinstance(contexts, list | tuple):
        named: list[Any] = list(map(by_name, contexts))
        contexts = {name: [row.get(name) for row in named] for name in {key: 0 for row in named for key in row}}
    elif isinstance(contexts, Mapping) and not all(map(_is_list, contexts.values())):
        require_one(contexts)
    given = contexts if isinstance(contexts, Mapping) else contexts.columns
    return {str(name): _feature(contexts[name]) for name in given}


def _feature(values: Any) -> Feature:
    cells = np.asarray(values)
    return cells if cells.dtype.kind in "biuf" else np.asarray(values, object)
