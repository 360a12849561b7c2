"""Executors, a Dask cluster and the GPU give what one process does."""

import functools
import importlib.util
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import ee_gym
from ee_bench import Result, compare
from ee_gym.compiler.device import has_gpu

LOG = pd.DataFrame({"item": np.arange(3000) % 3, "clicked": np.arange(3000) % 7 == 0})
JOBS = [
    {"env": "Bandit-v0", "agents": ["thompson", "ucb"], "runs": 500},
    {"env": "ReplayBandit-v0", "agents": ["ucb"], "log": LOG, "runs": 500},
    {"env": "NegativeSampling-v0", "agents": ["uniform", "auto"], "runs": 2, "horizon": 4, "epochs": 1},
]


def assert_equal(result, truth):
    assert result.summary() == truth.summary()
    for label, tally in truth.tallies.items():
        np.testing.assert_array_equal(result.tallies[label].final, tally.final)
        np.testing.assert_array_equal(result.tallies[label].sums, tally.sums)


def test_standard_executors():
    truths = [compare(**job, threads=1) for job in JOBS[:2]]
    for executor in (ThreadPoolExecutor(3), ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))):
        with executor:
            for job, truth in zip(JOBS, truths, strict=False):
                assert_equal(compare(**job, executor=executor), truth)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.mark.parametrize("job", JOBS, ids=lambda job: job["env"])
def test_dask(client, job):
    truth = compare(**job, threads=1)
    assert_equal(compare(**job, executor=client.get_executor()), truth)


def note_worker(env, seed, folder):
    from ee_agents import UCB

    (folder / str(os.getpid())).touch()
    return UCB(env, seed)


def test_an_executor_keeps_to_its_workers_and_another_version_is_refused(client, tmp_path):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    (first, pid), (second, _) = client.run(os.getpid).items()
    job = {"agents": {"ucb": functools.partial(note_worker, folder=tmp_path)}, "runs": 20, "horizon": 5}

    def set_version(version):
        import ee_gym

        ee_gym.__version__ = version

    client.run(set_version, "0.0.1", workers=[second])
    try:
        compare(**job, executor=client.get_executor(workers=[first]))
        assert {int(path.name) for path in tmp_path.iterdir()} == {os.getpid(), pid}
        with pytest.raises(ValueError, match="a worker has ee-gym version 0.0.1"):
            compare(**job, executor=client)
    finally:
        client.run(set_version, ee_gym.__version__)


def test_the_command_reaches_a_cluster(client, python, tmp_path):
    words = ["ee-gym", "compare", "--agent", "ucb", "--runs", "200", "--cluster", client.scheduler.address]
    python(f"import sys; from ee_bench.cli import main; sys.argv = {words}; main()")
    assert_equal(Result.load(tmp_path / "results"), compare("Bandit-v0", ["ucb"], runs=200))


class Counted:
    """A factory that notes, in a folder, each time that a process unpacks it."""

    def __init__(self, folder):
        self.folder = folder

    def __setstate__(self, state):
        vars(self).update(state)
        with (self.folder / str(os.getpid())).open("a") as file:
            file.write("x")

    def __call__(self, env, seed):
        from ee_agents import UCB

        return UCB(env, seed)


def test_the_job_travels_once_to_each_worker(client, tmp_path):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    compare("ReplayBandit-v0", {"ucb": Counted(tmp_path)}, log=LOG, runs=40, executor=client)
    assert {path.read_text() for path in tmp_path.iterdir()} == {"x"}


def test_a_worker_killed_mid_run_changes_nothing(client):
    job = {"env": "Bandit-v0", "agents": ["thompson"], "runs": 12_800}
    truth, alive, finished = compare(**job), list(client.run(os.getpid).values()), []

    def kill_one(done, total):
        finished.append(done)
        if len(finished) == 3:
            os.kill(alive[0], signal.SIGKILL)

    assert_equal(compare(**job, executor=client, progress=kill_one), truth)
    assert alive[0] not in client.run(os.getpid, on_error="ignore").values()


GPU_JOBS = """[
    dict(env="Bandit-v0", agents=["thompson", "ucb", "epsilon-greedy", "kl-ucb", "exp3", "bayes-ucb"], n_arms=3),
    dict(env="Bandit-v0", agents=["thompson"], n_arms=3, reward="gaussian"),
    dict(env="DriftingBandit-v0", agents=["sliding-window-ucb:window=5"], n_arms=3, period=5),
    dict(env="ColdStartBandit-v0", agents=["thompson"], n_arms=3, turnover=0.2, prior=(4, 4), update_every=3),
    dict(env="ContextualBandit-v0", agents=["linucb"], n_arms=3, n_features=3),
    dict(env="ContextualBandit-v0", agents=["hierarchical-linear"], n_arms=2, n_features=2),
    dict(env="SlateBandit-v0", agents=["ucb"], n_arms=4, slots=2, turnover=0.2, update_every=2),
    dict(env="SlateBandit-v0", agents=["hierarchical-thompson"], n_arms=3, slots=2, click_model="position"),
]"""
AGREE = f"""
import numpy as np
from ee_bench import compare

for job in {GPU_JOBS}:
    cpu, gpu = (compare(**job, runs=RUNS, horizon=HORIZON, device=device) for device in ("cpu", "cuda"))
    for name, regret in cpu.regret.items():
        same = np.isclose(regret, gpu.regret[name])  # a run may part ways where rounding differs
        assert same.mean() > 0.9, name
        assert abs(regret.mean() - gpu.regret[name].mean()) <= 4 * regret.std() / RUNS**0.5, name
        assert np.isclose(gpu.curve(name).mean[-1], gpu.regret[name].mean())
print("agree")
"""


def test_cuda_in_the_simulator(python):
    code = AGREE.replace("RUNS", "16").replace("HORIZON", "20")
    assert python(code, NUMBA_ENABLE_CUDASIM="1") == "agree"


@pytest.mark.skipif(not has_gpu(), reason="needs a GPU")
def test_cuda_on_hardware(python):
    assert python(AGREE.replace("RUNS", "10_000").replace("HORIZON", "500")) == "agree"


@pytest.mark.skipif(has_gpu(), reason="needs there to be no GPU")
def test_cuda_never_falls_back():
    with pytest.raises(ValueError, match="no usable GPU"):
        compare("Bandit-v0", ["ucb"], device="cuda")


@pytest.mark.skipif(importlib.util.find_spec("numba_cuda") is not None, reason="needs the extra to be missing")
def test_a_card_without_the_cuda_extra_gets_the_install_command(monkeypatch):
    monkeypatch.setattr("numba.cuda.is_available", lambda: True)
    with pytest.raises(ValueError, match=r"pip install '\.\[cuda\]'"):
        compare("Bandit-v0", ["ucb"], device="cuda")


def test_what_cannot_run_on_a_gpu_is_refused():
    with pytest.raises(ValueError, match="simulated bandits"):
        compare("ReplayBandit-v0", ["ucb"], log=LOG, device="cuda")
    with pytest.raises(ValueError, match="needs a compiled Policy"):
        from ee_agents import UCB

        compare("Bandit-v0", {"own seed": lambda env, seed: UCB(env, 0)}, device="cuda")
