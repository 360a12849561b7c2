"""The fused loop on a GPU: the CPU's own `Arena`, with a thread for each run."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from numba import config, cuda
from numpy import uint64

from ee_agents.engine.choosers import OneByOne
from ee_bench.comparison.runners.arena import Arena
from ee_bench.comparison.runners.runner import Report, Runner
from ee_bench.report.record import Tally
from ee_gym.kernels.device import DeviceState
from ee_gym.kernels.jit import kernel

_THREADS = 128  # in a CUDA block
_STRIPES = 128  # copies of the curves' sums, so that threads seldom wait for each other
_BLOCK_ENTRIES = 2**26  # of state on the card at once, about 400 MB
_SLICE_WORK = 2**34  # entries of state x steps in one launch, which keeps it well under a second


@kernel
def play_lane(state: Any, seeds: Any, final: Any, sums: Any, start: int, stop: int) -> None:
    """Steps `start` to `stop` of this thread's run."""
    arena, policy, chooser, problem = state
    if cuda.grid(1) >= len(seeds):
        return
    lane, point = uint64(cuda.grid(1)), 0
    while arena.marks[point] <= start:
        point += 1
    if start == 0:
        arena.begin(policy, chooser, problem, lane, seeds[lane])
    for t in range(start, stop):
        arena.step(policy, chooser, problem, lane, lane + uint64(1), t)
        if t + 1 == arena.marks[point]:
            for which in range(3):
                total = arena.totals[which, lane]
                cuda.atomic.add(sums, (point, which, 0, cuda.grid(1) % _STRIPES), total)
                cuda.atomic.add(sums, (point, which, 1, cuda.grid(1) % _STRIPES), total * total)
            point += 1
    final[lane] = arena.totals[0, lane]


class Cuda(Runner):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        if self.venue.problem is None or not self.venue.has_regret:
            raise ValueError(f"device='cuda' is for the simulated bandits, and {self.venue.name} is not one")
        if not self.entrant.rebuild:
            raise ValueError(f"device='cuda' needs a compiled Policy, and the agent {self.entrant.label!r} is not one")
        if not cuda.is_available():
            raise ValueError(
                "device='cuda' found no usable GPU. It needs an NVIDIA card, its driver and, "
                "in ee-gym's folder, pip install '.[cuda]'"
            )
        self.threaded = False
        self._entries = self.entrant.entries + self.venue.problem.n_arms * (4 + self.venue.problem.n_features)
        self._entries += self.update_every * (2 + self.entrant.n_features)

    def blocks(self) -> list[slice]:
        size = max(_THREADS, _BLOCK_ENTRIES // self._entries)
        return [slice(start, min(start + size, self.runs)) for start in range(0, self.runs, size)]

    def build(self, lanes: int) -> Arena:
        return Arena(self, lanes, partial(OneByOne, order="F"))

    def play(self, seeds: Any, report: Report) -> Tally:
        runs, horizon = len(seeds), self.venue.horizon
        arena, tally = self.build(runs), Tally.empty(runs, len(self.venue.steps), len(self.venue.action_names))
        structs = arena.structs()
        state = DeviceState(*structs)
        launch = state.bind(play_lane, -(-runs // _THREADS), min(runs, _THREADS) if config.ENABLE_CUDASIM else _THREADS)
        seeds, final, sums = map(
            cuda.to_device, (seeds.astype(uint64), tally.final, np.zeros((*tally.sums.shape, _STRIPES)))
        )
        stride = max(1, _SLICE_WORK // (max(runs, 2**15) * self._entries))
        for start in range(0, horizon, stride):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*under-utilization")
                warnings.filterwarnings("ignore", "overflow", RuntimeWarning)  # the simulator's hashes wrap, as meant
                launch(seeds, final, sums, start, min(start + stride, horizon))
            cuda.synchronize()
            report(runs * min(stride, horizon - start))
        state.fetch(structs[2].fields["broken"])
        arena.check()
        tally.final, tally.sums = final.copy_to_host(), sums.copy_to_host().sum(-1)
        return tally
