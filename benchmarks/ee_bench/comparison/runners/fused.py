"""The fused loop on the CPU: a tile of runs goes through its whole horizon while it is in cache."""

import time
from typing import Any

import numba
import numpy as np
from numpy import uint64

from ee_agents.engine.choosers import make_chooser, tile_size
from ee_bench.comparison.runners.arena import Arena
from ee_bench.comparison.runners.runner import Report, Runner
from ee_bench.report.record import Tally
from ee_gym.kernels.jit import compiled
from ee_gym.kernels.simd import TILE, WIDTH
from ee_gym.kernels.structs import Pinned, unpack

_SLICE = 0.05  # seconds between returns to Python, for the progress bar and Ctrl-C
_BLOCK_WORK = 4_000_000  # scores: enough to dwarf a block's cost in Python


def _loop_for(lanes: int) -> Any:
    """The loop for tiles of a size that the compiler knows, which removes the loops over a single lane."""

    @compiled(_nrt=False)
    def play(state: Any, seeds: Any, final: Any, measure: int, sums: Any, start: int, stop: int) -> None:
        """Steps `start` to `stop` of the tiles' episodes, laid end to end. Spare lanes repeat the last seed."""
        arena, policy, chooser, problem, snapshot = unpack(state)
        run, t, point = start // problem.horizon * lanes, start % problem.horizon, 0
        while arena.marks[point] <= t:
            point += 1
        for _ in range(start, stop):
            if t == 0:
                snapshot.restore()
                for lane in range(lanes):
                    arena.begin(policy, chooser, problem, uint64(lane), seeds[min(run + lane, len(seeds) - 1)])
            # LLVM would unroll a whole tile's loops, not vectorise them, if it knew their length.
            arena.step(policy, chooser, problem, uint64(0), uint64(1 if lanes == 1 else len(arena.mean)), t)
            t += 1
            if t == arena.marks[point]:
                real = uint64(min(lanes, len(seeds) - run))
                for which in range(3):
                    total = squares = 0.0
                    for each in range(real):
                        total += arena.totals[which, each]
                        squares += arena.totals[which, each] * arena.totals[which, each]
                    sums[point, which, 0] += total
                    sums[point, which, 1] += squares
                point += 1
                if t == problem.horizon:
                    for each in range(real):
                        final[uint64(run) + each] = arena.totals[measure, each]
                    run, t, point = run + lanes, 0, 0

    return play


_LOOPS = {lanes: _loop_for(lanes) for lanes in (1, WIDTH, TILE)}
_ARGUMENTS = (numba.uint64[::1], numba.float64[::1], numba.int64, numba.float64[:, :, ::1], numba.int64, numba.int64)


class Fused(Runner):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        task = self.entrant.task
        self.lanes = min(tile_size(task.n_arms, TILE, self.entrant.n_features), WIDTH if self.runs <= WIDTH else TILE)
        mostly_spare = self.runs < (12 if self.entrant.randomised else 6)
        if mostly_spare or self.update_every > 10_000:  # or too much feedback to hold for every lane
            self.lanes = 1
        self._work = self.lanes * (task.n_arms + 4) * (1 + task.n_features)  # in one step of a tile
        self._idle: list[tuple[Arena, Any]] = []  # arenas that a finished block has left for the next

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def smallest_block(self) -> int:
        return self.lanes * -(-_BLOCK_WORK // (self._work * self.venue.horizon))

    def prepare(self) -> None:
        self._idle.append(self._build())

    def _build(self) -> tuple[Arena, Any]:
        arena = Arena(self, self.lanes, make_chooser)
        return arena, Pinned(*arena.structs(), arena.snapshot().struct()).bind(_LOOPS[self.lanes], *_ARGUMENTS)

    def play(self, seeds: Any, report: Report) -> Tally:
        try:
            arena, loop = self._idle.pop()
        except IndexError:
            arena, loop = self._build()
        tally, seeds = (
            Tally.empty(len(seeds), len(self.venue.steps), len(self.venue.action_names)),
            np.ascontiguousarray(seeds, uint64),
        )
        steps, pulls = -(-len(seeds) // self.lanes) * self.venue.horizon, len(seeds) * self.venue.horizon
        start, stride = 0, max(1, _BLOCK_WORK // self._work)
        while start < steps:
            stop, began = min(start + stride, steps), time.perf_counter()
            loop(seeds, tally.final, 0 if self.venue.has_regret else 2, tally.sums, start, stop)
            arena.check()
            report(pulls * stop // steps - pulls * start // steps)
            start, stride = stop, max(1, int(stride * min(8, _SLICE / (time.perf_counter() - began))))
        self._idle.append((arena, loop))
        return tally
