"""The fused loop on the CPU: a tile of runs goes through its whole horizon while it is in cache."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ee_agents.engine.choosers import tile_size
from ee_bench.comparison.agents import AgentSpec
from ee_bench.comparison.experiment import Experiment
from ee_bench.comparison.runners.runner import Report, Runner, Seeds, slices
from ee_bench.comparison.runners.step import REGRET, REWARD, make_step
from ee_bench.report.record import Tally
from ee_gym.arrays import Floats
from ee_gym.compiler.argument_types import INT, REAL_CUBE, REALS, SEEDS
from ee_gym.compiler.fingerprint import is_users
from ee_gym.compiler.jit import Compiled, over_struct
from ee_gym.compiler.snapshot import Snapshot
from ee_gym.compiler.structs import Compilable, Pinned, local, pinned
from ee_gym.compiler.vector import TILE, WIDTH
from ee_gym.kernels.casts import uint64

_SLICE = 0.05  # seconds between returns to Python, for the progress bar and Ctrl-C
_BLOCK_WORK = 4_000_000  # scores: enough to dwarf a block's cost in Python
_MOST_DELAY = 10_000  # past this, there is too much feedback to hold for every lane of a tile
ARGUMENTS = (SEEDS, REALS, REAL_CUBE, INT, INT)


class Tile(Compilable):
    """Lanes that play one run after another."""

    def __init__(self, runner: Runner, lanes: int) -> None:
        self.runs = make_step(runner, lanes, lambda policy: policy.make_chooser())
        self.start = Snapshot(self.runs.restarting())
        self.measure = REGRET if runner.experiment.task.has_regret else REWARD

    @pinned
    def machine_form(self) -> Pinned:
        return Pinned(self)

    @pinned
    def play(self) -> Callable[[NDArray[np.uint64], Floats, Floats, int, int], None]:
        return self.machine_form.bind(LOOPS[len(self.runs.mean)], *ARGUMENTS)


def _loop_for(lanes: int) -> Compiled:
    """The loop for tiles of a size that the compiler knows, which removes the loops over a single lane."""

    @over_struct
    def play(pointer: Tile, seeds: NDArray[np.uint64], final: Floats, sums: Floats, start: int, stop: int) -> None:
        """Steps `start` to `stop` of the tiles' episodes, laid end to end. Spare lanes repeat the last seed."""
        tile = local(pointer)
        runs = tile.runs
        run, t, point = start // runs.horizon * lanes, start % runs.horizon, 0
        while runs.marks[point] <= t:
            point += 1
        for _ in range(start, stop):
            if t == 0:
                tile.start.restore()
                for lane in range(lanes):
                    runs.begin(uint64(lane), seeds[min(run + lane, len(seeds) - 1)])
            # LLVM would unroll a whole tile's loops, not vectorise them, if it knew their length.
            runs.step(uint64(0), uint64(1 if lanes == 1 else len(runs.mean)), t)
            t += 1
            if t == runs.marks[point]:
                real = uint64(min(lanes, len(seeds) - run))
                for which in range(3):
                    total = squares = 0.0
                    for each in range(real):
                        total += runs.totals[which, each]
                        squares += runs.totals[which, each] * runs.totals[which, each]
                    sums[point, which, 0] += total
                    sums[point, which, 1] += squares
                point += 1
                if t == runs.horizon:
                    for each in range(real):
                        final[uint64(run) + each] = runs.totals[tile.measure, each]
                    run, t, point = run + lanes, 0, 0

    return play


LOOPS = {lanes: _loop_for(lanes) for lanes in (1, WIDTH, TILE)}


class Fused(Runner):
    threaded = True

    def __init__(self, experiment: Experiment, agent: AgentSpec, runs: int, update_every: int) -> None:
        super().__init__(experiment, agent, runs, update_every)
        task = experiment.task
        self.lanes = min(tile_size(task.n_arms, TILE, agent.n_features), WIDTH if runs <= WIDTH else TILE)
        mostly_spare = runs < (12 if agent.randomised else 6)
        if mostly_spare or self.update_every > _MOST_DELAY:
            self.lanes = 1
        self._work = self.lanes * (task.n_arms + 4) * (1 + task.n_features)  # in one step of a tile
        self._idle: list[Tile] = []  # what a finished block has left for the next

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_idle": []}

    def smallest_block(self) -> int:
        return self.lanes * -(-_BLOCK_WORK // (self._work * self.experiment.horizon))

    def can_compile_elsewhere(self) -> bool:
        """Another process may not be able to import a user's class."""
        with self._tile() as tile:
            is_ours = not is_users(type(self.experiment.problem)) and not is_users(type(tile.runs.chooser.policy))
            return is_ours and LOOPS[self.lanes].awaits_cache(tile.machine_form.type, *ARGUMENTS)

    def for_compiling(self) -> Runner:
        return Fused(self.experiment.without_environment(), self.agent, self.runs, self.update_every)

    def prepare(self) -> None:
        with self._tile() as tile:
            tile.play  # noqa: B018

    @contextlib.contextmanager
    def _tile(self) -> Iterator[Tile]:
        try:
            tile = self._idle.pop()
        except IndexError:
            tile = Tile(self, self.lanes)
        yield tile
        self._idle.append(tile)

    def play(self, seeds: Seeds, report: Report) -> Tally:
        tally, horizon, unsigned = self.experiment.tally(len(seeds)), self.experiment.horizon, seeds.astype(np.uint64)
        steps, pulls = -(-len(seeds) // self.lanes) * horizon, len(seeds) * horizon
        with self._tile() as tile:
            for start, stop in slices(steps, _BLOCK_WORK // self._work, _SLICE):
                tile.play(unsigned, tally.final, tally.sums, start, stop)
                tile.runs.chooser.check()
                report(pulls * stop // steps - pulls * start // steps)
        return tally
