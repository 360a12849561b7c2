"""What all runners share: their interface, and the summary of a block of runs that they return."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ee_bench.entrants import Entrant
from ee_bench.venue import Venue

MEASURES = ("regret", "best", "reward")  # the running totals of a run: regret, pulls of the best arm, and reward
MAX_BLOCKS = 256

Report = Callable[[int], None]  # takes the number of pulls just played, and raises to stop the run


@dataclass
class Tally:
    final: NDArray[np.float64]  # each run's regret or, where that is unknown, its reward
    sums: NDArray[np.float64]  # (points, measures, 2): over the runs, the sum of each total and of its square
    choices: NDArray[np.float64]  # (points, named actions): how often each was chosen since the last point
    metrics: dict[str, list[float]] = field(default_factory=dict)  # each run's, if the environment reports any

    @classmethod
    def empty(cls, venue: Venue, runs: int) -> "Tally":
        points = len(venue.steps)
        return cls(np.zeros(runs), np.zeros((points, len(MEASURES), 2)), np.zeros((points, len(venue.action_names))))

    def add(self, start: int, block: "Tally") -> None:
        """Take in the next block, whose first run is number `start`."""
        self.final[start : start + len(block.final)] = block.final
        self.sums += block.sums
        self.choices += block.choices
        for name, values in block.metrics.items():
            self.metrics.setdefault(name, []).extend(values)


class Runner:
    """Plays one entrant. Its blocks depend on the job alone, never on the workers, so sums add up in one order."""

    def __init__(self, venue: Venue, entrant: Entrant, runs: int, update_every: int) -> None:
        self.venue, self.entrant, self.runs = venue, entrant, runs
        self.update_every = min(update_every, venue.horizon)
        self.threaded = entrant.threaded

    def blocks(self) -> list[slice]:
        unit = self.smallest_block()
        size = unit * -(-self.runs // (unit * MAX_BLOCKS))
        return [slice(start, min(start + size, self.runs)) for start in range(0, self.runs, size)]

    def smallest_block(self) -> int:
        return 1

    def prepare(self) -> None:
        """Do any compiling now, in the caller's thread, where Ctrl-C can reach it."""

    def play(self, seeds: Any, report: Report) -> Tally:
        raise NotImplementedError
