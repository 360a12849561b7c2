"""What all runners share: their interface, and the summary of a block of runs that they return."""

from collections.abc import Callable
from typing import Any

from ee_bench.comparison.entrants import Entrant
from ee_bench.comparison.venue import Venue
from ee_bench.report.record import Tally

MAX_BLOCKS = 256

Report = Callable[[int], None]  # takes the number of pulls just played, and raises to stop the run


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
