"""Files that earlier releases saved still open, whole. Each folder holds one format version: add, never regenerate.

`expected.json` has what the release that wrote them read back.
"""

import json
from pathlib import Path

import numpy as np
import pytest

from ee_agents import Agent
from ee_bench import Model, Result
from ee_gym import storage

FOLDER = Path(__file__).parent / "1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED["agents"])
def test_agents(name):
    agent, saved = Agent.load(FOLDER / f"{name}.npz"), EXPECTED["agents"][name]
    assert [int(agent.act(np.float32(saved["obs"]))) for _ in saved["actions"]] == saved["actions"]
    np.testing.assert_allclose(agent.probabilities(np.float32(saved["obs"])), saved["probabilities"], atol=0.03)


def test_result():
    for row, saved in zip(Result.load(FOLDER / "result.npz").summary(), EXPECTED["summary"], strict=True):
        assert row == pytest.approx(saved)


def test_model():
    assert np.ravel(Model.load(FOLDER / "model").recommend(["ann"], k=2)).tolist() == EXPECTED["recommended"]


def test_checkpoint():
    pytest.importorskip("stable_baselines3")
    import gymnasium as gym

    from ee_agents import make

    env = gym.make("Bandit-v0", n_arms=3, horizon=10)
    agent = make(f"ppo:checkpoint={FOLDER / 'checkpoint.npz'},deterministic=false", env, 0)
    env.reset(seed=0)
    np.testing.assert_allclose(agent.probabilities(env.step(0)[0]), EXPECTED["checkpoint"], atol=1e-5)


def test_a_newer_or_another_kind_of_file_is_named(tmp_path):
    storage.save(tmp_path / "future", "agent", 99, {}, {})
    with pytest.raises(ValueError, match="version 99.*upgrade"):
        Agent.load(tmp_path / "future")
    with pytest.raises(ValueError, match="holds an ee-gym result, not an ee-gym agent"):
        Agent.load(FOLDER / "result.npz")
