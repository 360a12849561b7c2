"""Other processes only save time, so nothing that keeps them from their work may stop a comparison."""

import sys
import threading
from pathlib import Path

import cloudpickle
import gymnasium as gym
import pytest

import ee_gym
from ee_bench.comparison.agents import agent_specs
from ee_bench.comparison.compiling import prepare_all
from ee_bench.comparison.experiment import Experiment
from ee_bench.comparison.runners.fused import Fused
from ee_gym.bandits.stationary import Stationary


@pytest.fixture(autouse=True)
def one_process_compiles():
    """Here, several may."""


def test_another_process_compiles_its_share(python, tmp_path):
    code = """
        from numba.core import event
        from ee_bench import compare

        with event.install_recorder("numba:compile") as recorder:
            regret = compare("Bandit-v0", ["random", "greedy"], runs=2, horizon=9, means=[0, 1], threads=2).regret
        names = [one.data["dispatcher"].py_func.__qualname__ for _, one in recorder.buffer if one.is_start]
        print(sum(name.startswith("play_") for name in names), regret["greedy"].tolist())
    """
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path / "cache")) == "1 [1.0, 1.0]"


class Waiting:
    def __init__(self, option):
        self.option, self.prepared = option, 0

    def can_compile_elsewhere(self):
        return True

    def for_compiling(self):
        return self

    def prepare(self):
        self.prepared += 1


@pytest.mark.parametrize("option", [None, threading.Lock()], ids=["plain", "unpicklable"])
def test_every_runner_is_prepared_here_in_the_end(option, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("lib")])
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    runners = [Waiting(option) for _ in range(3)]
    prepare_all(runners, 2)
    assert [runner.prepared for runner in runners] == [1, 1, 1]


def small_problem(horizon=10):
    return Stationary(n_arms=4, horizon=horizon)


def test_another_process_need_not_import_the_module_that_registered_a_problem():
    ee_gym.register_bandit("SmallProblem-v0", small_problem)
    try:
        experiment = Experiment("SmallProblem-v0", {})
    finally:
        for name in [name for name in gym.registry if "SmallProblem" in name]:
            del gym.registry[name]
    (agent,), _ = agent_specs("ucb", experiment, 0)
    runner = Fused(experiment, agent, 64, 1)
    assert b"small_problem" in cloudpickle.dumps(runner)
    assert b"small_problem" not in cloudpickle.dumps(runner.for_compiling())
