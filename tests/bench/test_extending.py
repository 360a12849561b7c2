"""Policies and problems written by users, with the slips that users make."""

import enum

import gymnasium as gym
import numpy as np
import pytest

import ee_gym
from ee_agents import UCB, Averaging, play
from ee_bench import compare
from ee_gym.bandits.stationary import Stationary
from ee_gym.compiler.fingerprint import fingerprint


def assert_equals_the_plain_loop(kind, runs=200):
    result, env = compare("Bandit-v0", [kind], runs=runs, horizon=50, threads=1), gym.make("Bandit-v0", horizon=50)
    for run in range(runs - 3, runs):
        steps = play(env, kind(env, run), seed=run)
        assert result.regret[kind.name][run] == pytest.approx(sum(step.info["regret"] for step in steps))


class OwnClock(Averaging):
    """Keeps state that its `forget` does not clear."""

    def __init__(self, env, seed=None):
        super().__init__(env, seed)
        self.seen = self.per_lane()
        self.seen[:] = 1

    def score(self, arm, lane, t, noise):
        return self.mean[arm, lane] + np.log(self.seen[lane]) * self.width[arm, lane] / 4

    def learn(self, arm, lane, reward):
        self.seen[lane] += 1
        self.record(arm, lane, 1, reward)


def test_no_state_passes_from_one_run_to_the_next():
    assert_equals_the_plain_loop(OwnClock)
    agent = OwnClock(3, seed=[0, 1])
    agent.update(None, [0, 0], [1, 1])
    agent.reset(where=[True, False])
    assert agent.seen.tolist() == [1, 2]


class Seeded(UCB):
    def __init__(self, env, seed=None):
        super().__init__(env, seed, c=np.random.default_rng(seed).random() / env.action_space.n)


def test_a_policy_that_uses_its_seed_in_python_gets_each_runs_own():
    assert_equals_the_plain_loop(Seeded, runs=8)


def test_an_agent_of_another_size_is_refused():
    with pytest.raises(ValueError, match="built for 10 arms.*has 3 arms"):
        compare("Bandit-v0", {"wrong": lambda env, seed: UCB(10, seed)}, n_arms=3)


FAVOURITE = 0


class Biased(Averaging):
    def score(self, arm, lane, t, noise):
        return 1.0 if arm == FAVOURITE else 0.0


def test_a_global_that_changed_after_compiling_is_never_silently_stale(monkeypatch):
    compare("Bandit-v0", [Biased], runs=1, horizon=1)
    monkeypatch.setitem(globals(), "FAVOURITE", 2)
    with pytest.raises(ValueError, match="Biased.score uses has changed"):
        compare("Bandit-v0", [Biased], runs=1, horizon=1)


def test_an_enums_values_are_part_of_the_digest():
    assert fingerprint(enum.Enum("Arm", {"A": 0})) != fingerprint(enum.Enum("Arm", {"A": 2}))


class Churning(Stationary):
    def replaced(self, lane):
        return 0


class WithPlainReset:
    def __init__(self, env, seed):
        pass

    def act(self, obs):
        return 1

    def update(self, obs, action, reward):
        pass

    def reset(self):
        raise AssertionError("a replaced arm is not a new episode")


def test_a_problem_that_replaces_arms_needs_only_the_rule(monkeypatch):
    monkeypatch.setattr(ee_gym, "ENVIRONMENTS", list(ee_gym.ENVIRONMENTS))
    ee_gym.register_bandit("Churning-v0", Churning)
    result = compare("Churning-v0", ["greedy", WithPlainReset], means=[0, 1], horizon=50, runs=2, update_every=10)
    assert result.regret["greedy"].min() >= 40  # arm 0 is always new, so always worth a try
    assert result.regret["WithPlainReset"].max() == 0
