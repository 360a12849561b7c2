"""A log of impressions, with one entry for each row that it stands for, divided into folds."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ee_gym.arrays import Floats, Ints
from ee_gym.logs import Impressions
from ee_gym.logs.features import Feature
from ee_gym.logs.impressions import MAX_POSITIONS
from ee_gym.logs.parts import check_size

FOLDS = 10
_LEAST_CHANCE = 1e-30
_MANY_ROWS = 200_000  # half of these teach a model about as much as all would


class Block(NamedTuple):
    """Rows of one position."""

    rows: Ints
    slot: int  # a place in `Log.positions`


@dataclass(frozen=True, eq=False)
class Log:
    items: Ints  # places in item_ids
    item_ids: list[str]
    reward: Floats
    propensity: Floats | None
    slots: Ints  # places in positions
    positions: list[int] | None  # as the log numbers them
    columns: dict[str, Feature]  # all that were read, for the policies
    features: tuple[str, ...]  # the columns that describe the user, which models may learn from
    folds: Ints
    is_weighted: bool

    @classmethod
    def of(cls, read: Impressions, features: tuple[str, ...], generator: np.random.Generator) -> Self:
        rows: slice | Ints = slice(None)
        reward = read.reward
        if read.weight is not None:
            rows = _repeated(read.weight, generator)
            reward = _as_clicks(reward, read.weight, rows) if _are_rates(reward, read.weight) else reward[rows]
        if len(reward) < 2:
            raise ValueError(f"the log has {len(reward)} of the two or more rows that an estimate needs")
        if reward.min() == reward.max() and reward[0] not in (0, 1):
            raise ValueError(f"every reward in the log is {reward[0]:g}, so it cannot tell policies apart")
        if read.propensity is not None and read.propensity.min() < _LEAST_CHANCE:
            raise ValueError(f"a row has a propensity of {read.propensity.min():g}, too small for it to have happened")
        positions, slots = None, np.zeros(len(reward), np.int64)
        if read.position is not None:
            distinct, slots = np.unique(read.position[rows], return_inverse=True)
            positions = distinct.tolist()
            if len(positions) > MAX_POSITIONS:
                raise ValueError(
                    f"the log has {len(positions):,} positions, and the limit is {MAX_POSITIONS:,}: "
                    "pass columns='position=' if they are not places on a page"
                )
        return cls(
            items=read.items[rows].astype(np.int64),
            item_ids=read.item_ids.tolist(),
            reward=reward,
            propensity=None if read.propensity is None else read.propensity[rows],
            slots=slots,
            positions=positions,
            columns={name: cells[rows] for name, cells in read.features.items()},
            features=features,
            folds=generator.permutation(len(reward)) % FOLDS,
            is_weighted=read.weight is not None and bool((read.weight > 1).any()),
        )

    @property
    def size(self) -> int:
        return len(self.items)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def n_slots(self) -> int:
        return len(self.positions) if self.positions else 1

    @cached_property
    def has_clicks(self) -> bool:
        """Whether every reward is 0 or 1."""
        return bool(np.isin(self.reward, (0, 1)).all())

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The lowest and highest rewards that the next row may well have."""
        return (0.0, 1.0) if self.has_clicks else (float(self.reward.min()), float(self.reward.max()))

    @cached_property
    def bounds(self) -> tuple[float, float]:
        """What a choice that was never tried is taken to earn, at the least and at the most."""
        low, high = self.extremes
        return (0.0, 1.0) if low >= 0 and high <= 1 else (min(low, 0.0), max(high, 0.0))

    def table(self, names: tuple[str, ...], rows: Ints) -> Mapping[str, Feature]:
        return {name: self.columns[name][rows] for name in names}

    def stretches(self) -> list[range]:
        """The folds that a model of users, which is slow to fit, leaves out together."""
        length = FOLDS // (2 if self.size > _MANY_ROWS else 5) if self.size >= FOLDS else 1
        return [range(start, start + length) for start in range(0, min(FOLDS, self.size), length)]

    def training_rows(self, folds: range) -> Ints:
        """Those of the other folds, in the log's order."""
        return np.flatnonzero((self.folds < folds.start) | (self.folds >= folds.stop))

    def blocks(self, folds: range, size: int) -> Iterator[Block]:
        """The rows of these folds, at most `size` at a time."""
        own = np.flatnonzero((folds.start <= self.folds) & (self.folds < folds.stop))
        for slot, rows in enumerate(grouped(own, self.slots[own], self.n_slots)):
            for start in range(0, len(rows), size):
                yield Block(rows[start : start + size], slot)


def grouped(rows: Ints, codes: Ints, n_codes: int) -> list[Ints]:
    """The rows that have each code."""
    ends = np.cumsum(np.bincount(codes, minlength=n_codes))
    return np.split(rows[np.argsort(codes, kind="stable")], ends[:-1])


def sample(rows: Ints, most: int, generator: np.random.Generator) -> Ints:
    return rows if len(rows) <= most else np.sort(generator.choice(rows, most, replace=False))


def _repeated(weight: Floats, generator: np.random.Generator) -> Ints:
    """Each row as often as its weight. Systematic sampling rounds a fraction up or down."""
    check_size("the log, with each row counted by its weight,", int(weight.sum()))
    whole = np.floor(weight)
    rounded_up = np.diff(np.floor(np.cumsum(weight - whole) + generator.random()), prepend=0)
    return np.repeat(np.arange(len(weight)), (whole + rounded_up).astype(np.int64))


def _are_rates(reward: Floats, weight: Floats) -> bool:
    """Whether every reward is a whole number of clicks over a whole number of rows, as in a table of totals."""
    counts = np.array([weight, reward * weight])
    return bool(reward.min() >= 0 and reward.max() <= 1 and np.allclose(counts, counts.round(), 1e-6, 0))


def _as_clicks(rates: Floats, weight: Floats, rows: Ints) -> Floats:
    """The first of each row's copies are its clicks."""
    copy = np.arange(len(rows)) - np.searchsorted(rows, rows)
    return (copy < np.round(rates * weight)[rows]).astype(np.float64)
