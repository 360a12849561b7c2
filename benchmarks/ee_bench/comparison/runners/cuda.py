"""The fused loop on a GPU: the CPU's own step, with a thread for each run."""

import warnings
from functools import partial

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from ee_agents.engine.choosers import OneByOne
from ee_bench.comparison.agents import AgentSpec
from ee_bench.comparison.experiment import Experiment
from ee_bench.comparison.runners.fused import Fused
from ee_bench.comparison.runners.runner import Report, Runner, Seeds, slices
from ee_bench.comparison.runners.step import REGRET, FusedStep, make_step
from ee_bench.report.record import Tally
from ee_gym.arrays import Floats
from ee_gym.compiler import device
from ee_gym.compiler.structs import Struct
from ee_gym.kernels.casts import uint64
from ee_gym.kernels.jit import kernel

_THREADS = 128  # in a CUDA block
_STRIPES = 128  # copies of the curves' sums, so that threads seldom wait for each other
_BLOCK_ENTRIES = 2**26  # of state on the card at once, about 400 MB
_FIRST_WORK = 2**26  # entries of state x steps in the first launch, which is short for the costliest policy
_SLICE = 0.25  # seconds in each later one, well within what a card that drives a screen allows


@kernel
def play_lane(runs: FusedStep, seeds: NDArray[np.uint64], final: Floats, sums: Floats, start: int, stop: int) -> None:
    """Steps `start` to `stop` of this thread's run. Its `final` is NaN until they have all been played."""
    if cuda.grid(1) >= len(seeds):
        return
    lane, point = uint64(cuda.grid(1)), 0
    final[lane] = np.nan
    while runs.marks[point] <= start:
        point += 1
    if start == 0:
        runs.begin(lane, seeds[lane])
    for t in range(start, stop):
        runs.step(lane, lane + uint64(1), t)
        if t + 1 == runs.marks[point]:
            for which in range(3):
                total = runs.totals[which, lane]
                cuda.atomic.add(sums, (point, which, 0, cuda.grid(1) % _STRIPES), total)
                cuda.atomic.add(sums, (point, which, 1, cuda.grid(1) % _STRIPES), total * total)
            point += 1
    final[lane] = runs.totals[REGRET, lane]


class Cuda(Runner):
    threaded = False

    def __init__(self, experiment: Experiment, agent: AgentSpec, runs: int, update_every: int) -> None:
        super().__init__(experiment, agent, runs, update_every)
        task = experiment.task
        if experiment.problem is None or not task.has_regret:
            raise ValueError(f"device='cuda' is for the simulated bandits, unwrapped, and {experiment.name} is not one")
        if not agent.fuses:
            raise ValueError(
                f"device='cuda' needs a compiled Policy, by name, class or functools.partial, and the agent "
                f"{agent.label!r} is not one"
            )
        if not device.has_gpu():
            raise ValueError(
                "device='cuda' found no usable GPU. It needs an NVIDIA card, its driver and, "
                "in ee-gym's folder, pip install '.[cuda]'"
            )
        pending = 2 * (task.slots or 1) + agent.n_features
        self._entries = agent.entries + task.n_arms * (4 + task.n_features) + self.update_every * pending

    def block_size(self) -> int:
        return max(_THREADS, _BLOCK_ENTRIES // self._entries)

    def prepare(self) -> None:
        """Users' rules are first compiled for the CPU, whose compiler says what is wrong with them."""
        if Struct(self.build(1)).type.users_functions:
            Fused(self.experiment, self.agent, 1, self.update_every).prepare()

    def build(self, lanes: int) -> FusedStep:
        return make_step(self, lanes, partial(OneByOne, order="F"))

    def play(self, seeds: Seeds, report: Report) -> Tally:
        count, horizon = len(seeds), self.experiment.horizon
        runs, tally = self.build(count), self.experiment.tally(count)
        on_device = device.OnDevice(runs)
        launch = on_device.bind(
            play_lane, -(-count // _THREADS), min(count, _THREADS) if device.SIMULATED else _THREADS
        )
        striped = np.zeros((*tally.sums.shape, _STRIPES))
        unsigned, final, sums = map(cuda.to_device, (seeds.astype(np.uint64), tally.final, striped))
        for start, stop in slices(horizon, _FIRST_WORK // (max(count, 2**15) * self._entries), _SLICE):
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*under-utilization")
                warnings.filterwarnings("ignore", "overflow", RuntimeWarning)  # the simulator's hashes wrap, as meant
                launch(unsigned, final, sums, start, stop)
            tally.final = final.copy_to_host()
            self._check_finished(seeds[np.isnan(tally.final)])
            report(count * (stop - start))
        on_device.fetch(runs.chooser.broken)
        runs.chooser.check()
        tally.sums = sums.copy_to_host().sum(-1)
        return tally

    def _check_finished(self, stopped: Seeds) -> None:
        """A failed check ends a thread without a word, so play that run on the CPU, which names the cause."""
        if len(stopped):
            Fused(self.experiment, self.agent, 1, self.update_every).play(stopped[:1], lambda pulls: None)
            raise ValueError(
                f"a rule failed a check on the GPU, in the run of {self.agent.label!r} with seed {stopped[0]}"
            )
