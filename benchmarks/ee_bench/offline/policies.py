"""Policies that the user writes out: a mapping from item to chance, or a function of a row or of a table."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ee_bench.offline.log import Block, Log
from ee_gym.arrays import Floats, Ints
from ee_gym.logs.features import Feature
from ee_gym.logs.ids import IdIndex, cell_text
from ee_gym.logs.table import listed

_ROUNDING = 0.005  # by which chances may miss a sum of 1


@dataclass(frozen=True)
class Vectorised:
    """A policy whose `function` takes many rows at once, as a dict of columns.

    It returns an item for each row or, if `items` is given, an array of chances with a column for each of those.
    """

    function: Callable[[Mapping[str, Feature]], ArrayLike]
    items: Sequence[object] | None = None


class Target:
    """A policy to be valued on one log."""

    by_user = True  # False if all users get the same chances
    inflation = 1.0  # of its estimate's variance

    def __init__(self, log: Log) -> None:
        self.log, self._index = log, IdIndex(log.item_ids)
        self.strangers: dict[str, None] = {}  # the first few of its items that the log lacks

    def hold_out(self, folds: range) -> None:
        """Prepare for blocks from these folds."""

    def chances(self, block: Block) -> Floats:
        """Shaped (rows or 1, items + 1). The last column is for all the items that the log lacks."""
        raise NotImplementedError

    def places(self, items: Sequence[object]) -> Ints:
        """The column of each item."""
        places = self._index.codes(items, self.log.n_items).astype(np.int64)
        for stranger in np.flatnonzero(places == self.log.n_items)[: max(20 - len(self.strangers), 0)]:
            if not (name := cell_text(items[stranger])):
                raise ValueError(f"{items[stranger]!r} is not an item")
            self.strangers[name] = None
        return places

    def arranged(self, chances: ArrayLike, places: Ints) -> Floats:
        """A table of chances whose columns belong at `places`, checked and put there."""
        table = _checked(chances)
        arranged = np.zeros((len(table), self.log.n_items + 1))
        known = places < self.log.n_items
        if len(np.unique(places[known])) < known.sum():
            raise ValueError("it names an item twice")
        arranged[:, places[known]] = table[:, known]
        arranged[:, -1] = table[:, ~known].sum(1)
        return arranged

    def context(self, block: Block) -> dict[str, Feature]:
        """What a function sees: the columns that were read, and any position."""
        table = dict(self.log.table(tuple(self.log.columns), block.rows))
        if self.log.positions:
            table["position"] = np.full(len(block.rows), self.log.positions[block.slot])
        return table


class Fixed(Target):
    by_user = False

    def __init__(self, log: Log, chances: Mapping[object, float]) -> None:
        super().__init__(log)
        self._chances = self.arranged([list(chances.values())], self.places(list(chances)))

    def chances(self, block: Block) -> Floats:
        return self._chances


class RowFunction(Target):
    """It takes a dict of one row's features, and returns an item or a mapping from item to chance."""

    def __init__(self, log: Log, function: Callable[[dict[str, object]], object]) -> None:
        super().__init__(log)
        self._function = function

    def chances(self, block: Block) -> Floats:
        table = self.context(block)
        cells = zip(*(_cells(column) for column in table.values()), strict=True) if table else [()] * len(block.rows)
        answers: dict[tuple[object, ...], tuple[list[int], list[list[float]]]] = {}  # by the items that they name
        for row, values in enumerate(cells):
            answer = self._ask(dict(zip(table, values, strict=True)))
            rows, chances = answers.setdefault(tuple(answer), ([], []))
            rows.append(row)
            chances.append(list(answer.values()))
        arranged = np.empty((len(block.rows), self.log.n_items + 1))
        for items, (rows, chances) in answers.items():
            arranged[rows] = self.arranged(chances, self.places(items))
        return arranged

    def _ask(self, row: dict[str, object]) -> Mapping[object, float]:
        answer = _call(self._function, row)
        if isinstance(answer, Mapping):
            return answer
        if isinstance(answer, str | int | float | np.generic):
            return {answer: 1.0}
        raise ValueError(
            f"a function of one row must return an item, or a dict from item to chance, not {type(answer).__name__}. "
            "For arrays, give Vectorised(function, items)"
        )


class TableFunction(Target):
    def __init__(self, log: Log, policy: Vectorised) -> None:
        super().__init__(log)
        self._function = policy.function
        self._places = None if policy.items is None else self.places(list(policy.items))

    def chances(self, block: Block) -> Floats:
        answer, size = np.asarray(_call(self._function, self.context(block))), len(block.rows)
        shape = (size,) if self._places is None else (size, len(self._places))
        if answer.shape != shape:
            wanted = "an item for each row, as it has no items=" if self._places is None else "rows x items chances"
            raise ValueError(f"its function must return {wanted}: shape {shape}, not {answer.shape}")
        if self._places is not None:
            return self.arranged(answer, self._places)
        chances = np.zeros((size, self.log.n_items + 1))
        chances[np.arange(size), self.places(answer.tolist())] = 1
        return chances


@contextlib.contextmanager
def blaming(label: str) -> Iterator[None]:
    """Say which policy an error is about."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"the policy {label!r}: {error}") from error


def _cells(column: Feature) -> list[object]:
    """Whole numbers are integers, so that a function can index with them."""
    if column.dtype != np.float64:
        return list(column.tolist())
    return [int(cell) if cell.is_integer() else cell for cell in column.tolist()]


def _call(function: Callable[..., object], features: Mapping[str, object]) -> object:
    try:
        return function(features)
    except KeyError as error:
        raise ValueError(
            f"its function raised {error!r}. It is given the features {listed(list(features)) or '(none)'}"
        ) from error


def _checked(chances: ArrayLike) -> Floats:
    try:
        table = np.asarray(chances, np.float64)
    except (TypeError, ValueError):
        raise ValueError("its chances must be numbers") from None
    if table.ndim != 2:
        raise ValueError("it must give one number for each item")
    if not (table >= 0).all():
        raise ValueError(f"its chances must be 0 or more, not {table[~(table >= 0)][0]:g}")
    totals = table.sum(1, keepdims=True)
    if (wrong := np.abs(totals - 1) > _ROUNDING).any():
        raise ValueError(f"its chances must add up to 1, not {totals[wrong][0]:g}")
    return table / totals
