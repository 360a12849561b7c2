"""With numba-cuda installed, the loop compiles to PTX. This needs no card, only an answer to which one it is for."""

from types import SimpleNamespace

import numba
import pytest

from ee_bench.comparison.entrants import Entrant
from ee_bench.comparison.venue import Venue

pytest.importorskip("numba_cuda")


@pytest.mark.parametrize(
    ("env", "agent"),
    [
        *(("Bandit-v0", name) for name in ("thompson", "ucb", "bayes-ucb", "gittins", "exp3", "gradient")),
        ("DriftingBandit-v0", "sliding-window-ucb"),
        ("ColdStartBandit-v0", "discounted-thompson"),
        ("ContextualBandit-v0", "linear-thompson"),
    ],
)
def test_cuda_compiles(env, agent, monkeypatch):
    from numba import cuda

    from ee_bench.comparison.runners.cuda import Cuda, play_lane
    from ee_gym.kernels.device import entry_for

    monkeypatch.setattr(cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda.dispatcher, "get_current_device", lambda: SimpleNamespace(compute_capability=(9, 0)))
    venue = Venue(env, {})
    runner = Cuda(venue, Entrant(agent, agent, venue, [0]), 10**6, 1)
    assert runner.blocks()[0].stop * runner.entrant.entries < 10**8
    entry = entry_for(play_lane, tuple(struct.type for struct in runner.build(256).structs()))
    arrays = numba.int64[::1], numba.uint64[::1], numba.float64[::1], numba.float64[:, :, :, ::1]
    ptx, _ = cuda.compile_ptx(entry.py_func, (*arrays, numba.int64, numba.int64), cc=(9, 0))
    assert ".entry" in ptx
    assert ".extern .func" not in ptx
