"""Codings for an `Encoder` that has had no sample of the features to fit."""

from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar

import numpy as np

from ee_gym import checks
from ee_gym.arrays import Floats
from ee_gym.logs.encoder import Cell, Entries, flags_at, text_of
from ee_gym.logs.features import Feature

ROOM = 24  # the values of a text feature that are told apart
NUMBERS = (float, int, np.floating, np.integer, np.bool_, Decimal)


@dataclass(frozen=True)
class Measurement:
    """A number as it is."""

    kind: ClassVar[str] = "measurement"
    labels: ClassVar[list[str]] = [""]
    name: str

    def cell(self, value: object) -> Cell:
        if not isinstance(value, NUMBERS) or not abs(float(value)) <= checks.MAX_REWARD:
            raise ValueError(
                f"the feature {self.name!r} was a number at first, and is now {value!r}. "
                "If it may be missing, or is a code, give the catalog a sample of contexts as features="
            )
        return [(0, float(value))]

    def entries(self, cells: Feature) -> Entries:
        return np.arange(len(cells)), np.zeros(len(cells), np.intp), self.values(cells)

    def values(self, cells: Feature) -> Floats:
        if cells.dtype == object or not (np.abs(cells) <= checks.MAX_REWARD).all():
            return np.array([self.cell(value)[0][1] for value in cells.tolist()])
        return np.asarray(cells, np.float64)


@dataclass(frozen=True)
class FirstSeen:
    """A flag for each of the first ROOM values that are learnt from."""

    kind: ClassVar[str] = "first seen"
    labels: ClassVar[list[str]] = [f"#{place}" for place in range(ROOM)]
    name: str
    places: dict[str, int]

    def admit(self, cells: Feature) -> None:
        if len(self.places) < ROOM:
            for value, _ in Counter(cells.tolist()).most_common(2 * ROOM):
                if len(self.places) < ROOM:
                    self.places.setdefault(text_of(value), len(self.places))

    def cell(self, value: object) -> Cell:
        place = self.places.get(text_of(value))
        return [] if place is None else [(place, 1.0)]

    def entries(self, cells: Feature) -> Entries:
        return flags_at(np.array([self.places.get(text_of(value), -1) for value in cells.tolist()], np.intp))
