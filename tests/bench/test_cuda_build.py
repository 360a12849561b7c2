"""With numba-cuda installed, the loop compiles to PTX. This needs no card, only an answer to which one it is for."""

from types import SimpleNamespace

import numba
import pytest

from ee_agents import Averaging
from ee_bench.comparison.agents import agent_specs
from ee_bench.comparison.experiment import Experiment

pytest.importorskip("numba_cuda")


class Neighbourly(Averaging):
    """A user's rule, with an index that gets a bounds check."""

    def score(self, arm, lane, t, noise):
        return self.mean[arm, lane] + self.width[int(arm) - 1, lane]


@pytest.mark.parametrize(
    ("env", "agent", "options"),
    [
        *(("Bandit-v0", name, {}) for name in ("thompson", "ucb", "bayes-ucb", "gittins", "exp3", "gradient")),
        ("Bandit-v0", "thompson", {"reward": "gaussian"}),
        ("Bandit-v0", Neighbourly, {}),
        ("DriftingBandit-v0", "sliding-window-ucb", {}),
        ("ColdStartBandit-v0", "discounted-thompson", {}),
        ("ContextualBandit-v0", "linear-thompson", {}),
        ("ColdStartBandit-v0", "hierarchical-thompson", {}),
        ("Bandit-v0", "hierarchical-thompson", {"reward": "gaussian"}),
        ("ContextualBandit-v0", "hierarchical-linear", {}),
        ("SlateBandit-v0", "ucb", {"turnover": 0.1}),
        ("SlateBandit-v0", "thompson", {"click_model": "position"}),
    ],
)
def test_cuda_compiles(env, agent, options, monkeypatch):
    from numba import cuda

    from ee_bench.comparison.runners.cuda import Cuda, play_lane
    from ee_gym.compiler.device import entry_for
    from ee_gym.compiler.structs import Struct

    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    experiment = Experiment(env, options)
    (spec,), _ = agent_specs([agent], experiment, 0)
    runner = Cuda(experiment, spec, 10**6, 1)
    assert runner.blocks()[0].stop * runner.agent.entries < 10**8
    entry = entry_for(play_lane, Struct(runner.build(256)).type)
    arrays = numba.int64[::1], numba.uint64[::1], numba.float64[::1], numba.float64[:, :, :, ::1]
    ptx, _ = cuda.compile_ptx(entry.py_func, (*arrays, numba.int64, numba.int64), cc=(9, 0))
    assert ".entry" in ptx
    assert ".extern .func" not in ptx
