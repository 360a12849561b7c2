"""Simulated impression logs whose true click rates are known, for the benchmarks and tests of `evaluate` and replay."""

from dataclasses import dataclass

import numpy as np

from ee_bench import Vectorised
from ee_gym.arrays import Floats

SEGMENTS = 4
LOGGERS = ("uniform", "thompson", "by user")
_BATCHES, _DRAWS = 50, 2000


@dataclass(frozen=True)
class World:
    """Users come from equally common segments."""

    rates: Floats  # (segments, items)

    @classmethod
    def draw(cls, rate: float, items: int, generator: np.random.Generator) -> "World":
        """Items differ, and so do the segments' tastes."""
        rates = generator.gamma(4, size=items) * generator.gamma(4, size=(SEGMENTS, items))
        return cls(np.minimum(rates * rate / rates.mean(), 0.95))

    def value(self, chances: Floats) -> float:
        """Of a policy's chances, for all users or for each segment."""
        return float((self.rates * chances).sum(1).mean())

    def log(self, logger: str, rows: int, generator: np.random.Generator) -> tuple[dict[str, np.ndarray], float]:
        """The columns, and the logger's true value over those rows."""
        items = self.rates.shape[1]
        clicks, misses = np.ones((2, items))
        tastes = (self.rates * generator.gamma(2, size=self.rates.shape)) ** 2  # a logger that is partly right
        parts, value = [], 0.0
        for batch in np.array_split(np.arange(rows), _BATCHES):
            chances = np.full(self.rates.shape, 1 / items)
            if logger == "by user":
                chances = 0.98 * tastes / tastes.sum(1, keepdims=True) + 0.02 / items
            elif logger == "keen":  # it knows the rates, and all but rules out a user's worst items
                chances = self.rates**4 / (self.rates**4).sum(1, keepdims=True)
            elif logger == "thompson":
                wins = np.bincount(generator.beta(clicks, misses, (_DRAWS, items)).argmax(1), minlength=items) + 0.1
                chances[:] = wins / wins.sum()
            segment = generator.integers(SEGMENTS, size=len(batch))
            item = (chances.cumsum(1)[segment, :-1] < generator.random((len(batch), 1))).sum(1)
            clicked = generator.random(len(batch)) < self.rates[segment, item]
            clicks += np.bincount(item, clicked, items)
            misses += np.bincount(item, ~clicked, items)
            value += self.value(chances) * len(batch) / rows
            parts.append((item, clicked, chances[segment, item], segment))
        columns = map(np.concatenate, zip(*parts, strict=True))
        return dict(zip(("item", "clicked", "propensity", "segment"), columns, strict=True)), value

    def policies(self) -> dict[str, Floats]:
        """Each segment's chances under some fixed policies."""
        items, means = np.eye(self.rates.shape[1]), self.rates.mean(0)
        return {
            "even": np.full(self.rates.shape, 1 / len(items)),
            "best item": items[[means.argmax()] * SEGMENTS],
            "worst item": items[[means.argmin()] * SEGMENTS],
            "best for each user": 0.9 * items[self.rates.argmax(1)] + 0.1 / len(items),
        }


def by_segment(chances: Floats) -> Vectorised:
    return Vectorised(lambda users: chances[users["segment"].astype(int)], range(chances.shape[1]))
