"""A log's features, as numbers for the models and as groups of users for the checks."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ee_bench.offline.log import Log, sample
from ee_gym.arrays import Ints
from ee_gym.logs.encoder import Encoder, Numbers

CATEGORIES = 50  # the commonest of each column
MAX_VALUES = 1024
_SAMPLE = 20_000

Values = NDArray[np.float32]


class Encoded(NamedTuple):
    values: Values  # standardised numbers, and flags for categories
    groups: csr_array  # a flag for each category, and for each tenth of a number's values


class Users:
    """`owners` names the column that each group comes from."""

    def __init__(self, log: Log, generator: np.random.Generator) -> None:
        self._log, self.owners = log, list[str]()
        self._values, self._groups = list[int](), list[int]()
        if not log.features:
            return
        rows = sample(np.arange(log.size), _SAMPLE, generator)
        self._encoder = Encoder.fit(log.table(log.features, rows), limit=CATEGORIES)
        start = 0
        for column in self._encoder.columns:
            places = list(range(start, start + len(column.labels)))
            start += len(places)
            if isinstance(column, Numbers) and column.sd:
                self._values += places[-2:] if column.has_missing else places[-1:]
                places.pop()
            else:
                self._values += places
            self._groups += places
            self.owners += [column.name] * len(places)
        if self.width > MAX_VALUES:
            raise ValueError(
                f"the {len(log.features):,} features make {self.width:,} numbers, and the limit is {MAX_VALUES:,}: "
                "choose some with features="
            )

    @property
    def width(self) -> int:
        return len(self._values)

    def encode(self, rows: Ints) -> Encoded:
        if not self.width:
            return Encoded(np.zeros((len(rows), 0), np.float32), csr_array((len(rows), 0)))
        matrix = self._encoder.transform(self._log.table(self._log.features, rows))
        return Encoded(matrix[:, self._values].toarray(), matrix[:, self._groups])
