"""What all runners share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from ee_bench.comparison.agents import AgentSpec
from ee_bench.comparison.experiment import Experiment
from ee_bench.report.record import Tally
from ee_gym.arrays import Ints

MAX_BLOCKS = 256

Seeds = Ints
Report = Callable[[int], None]  # takes the number of pulls just played, and raises to stop the run


class Runner(ABC):
    """Plays one agent. Its blocks depend on the job alone, never on the workers, so sums add up in one order."""

    def __init__(self, experiment: Experiment, agent: AgentSpec, runs: int, update_every: int) -> None:
        self.experiment, self.agent, self.runs = experiment, agent, runs
        self.update_every = min(update_every, experiment.horizon)

    @property
    def threaded(self) -> bool:
        """Whether its blocks may be played side by side, and gain from it."""
        return self.experiment.suite.releases_gil and self.agent.thread_safe

    def blocks(self) -> list[slice]:
        size = self.block_size()
        return [slice(start, min(start + size, self.runs)) for start in range(0, self.runs, size)]

    def block_size(self) -> int:
        unit = self.smallest_block()
        return unit * -(-self.runs // (unit * MAX_BLOCKS))

    def smallest_block(self) -> int:
        return 1

    def can_compile_elsewhere(self) -> bool:
        """Whether `prepare` has compiling to do, which another process could leave in the disk cache."""
        return False

    def for_compiling(self) -> "Runner":
        """What to send that process. If it imported a user's module, it would run any comparison there again."""
        return self

    def prepare(self) -> None:  # noqa: B027
        """Do any compiling now, in the caller's thread, where Ctrl-C can reach it."""

    @abstractmethod
    def play(self, seeds: Seeds, report: Report) -> Tally: ...


def slices(steps: int, first: int, seconds: float) -> Iterator[tuple[int, int]]:
    """Starts and stops that cover `steps`: the `first` few, and then as many as take the caller about `seconds`."""
    start, stride = 0, max(first, 1)
    while start < steps:
        stop, began = min(start + stride, steps), time.perf_counter()
        yield start, stop
        start, stride = stop, max(1, int(stride * min(8, seconds / (time.perf_counter() - began))))
