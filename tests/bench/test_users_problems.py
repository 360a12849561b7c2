"""A user's problem: what it may leave out, and an error at the line marked "# here" for each mistake."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import ee_gym
from ee_agents import UCB, play
from ee_bench import compare
from ee_gym.bandits import Problem
from ee_gym.kernels.maths import log
from ee_gym.kernels.random import normal, part, uniform


class Plain(Problem):
    """It never calls `find_top`."""

    def __init__(self, reward="bernoulli"):
        super().__init__(4, 100, reward)
        self.wear, self.shared = self.per_arm(name="tiredness"), np.zeros(4)

    def start(self, lane, noise):
        for arm in range(self.n_arms):
            self.means[arm, lane] = self.draw_mean(part(noise, arm))


@pytest.fixture
def register(monkeypatch):
    def do(kind):
        ee_gym.register_bandit(f"{kind.__name__}-v0", kind)
        return f"{kind.__name__}-v0"

    before = set(gym.registry)
    monkeypatch.setattr(ee_gym, "ENVIRONMENTS", list(ee_gym.ENVIRONMENTS))
    yield do
    for name in gym.registry.keys() - before:
        del gym.registry[name]


def test_a_problem_need_not_find_its_best_arm(register):
    ours, truth = (
        compare(env, ["ucb"], runs=64, **options).regret["ucb"]
        for env, options in ((register(Plain), {}), ("Bandit-v0", {"n_arms": 4, "horizon": 100}))
    )
    np.testing.assert_array_equal(ours, truth)


class Wearing(Plain):
    """Its `start` does not clear `wear`."""

    def advance(self, lane, t, noise):
        self.wear[0, lane] += 0.005
        self.means[0, lane] = 1 - self.wear[0, lane]


def test_a_problems_state_does_not_outlast_its_episode(register):
    fused = compare(register(Wearing), ["ucb"], runs=200, threads=1).regret["ucb"]
    env = gym.make("Wearing-v0")
    for run in (197, 198, 199):
        assert sum(step.info["regret"] for step in play(env, UCB(env, run), seed=run)) == pytest.approx(fused[run])


class Waiting(Plain):
    def payout(self, mean, noise):
        return -mean * log(1 - uniform(noise))


def test_a_problem_may_have_its_own_rewards(register):
    envs = gym.make_vec(register(Waiting), 5000, reward="real")
    envs.reset(seed=0)
    assert stats.kstest(envs.step(np.zeros(5000, int))[1] / envs.means[:, 0], "expon").pvalue > 1e-3
    regret = compare("Waiting-v0", ["thompson", "random"], reward="real", runs=64).regret
    assert 0 < regret["thompson"].mean() < 0.5 * regret["random"].mean()
    with pytest.raises(ValueError, match="kl-ucb's reward must be"):
        compare("Waiting-v0", ["kl-ucb"], reward="real", runs=64)


class NoisyExpected(Plain):
    def advance(self, lane, t, noise):
        self.wear[0, lane] = normal(noise)

    def expected(self, arm, lane):  # here
        return self.means[arm, lane] + self.wear[0, lane]


class PaysTooMuch(Plain):
    def payout(self, mean, noise):  # here
        return 2 * mean


class MeanAboveOne(Plain):
    def start(self, lane, noise):  # here
        self.means[0, lane] = 1.5


class RetiresNoArm(Plain):
    def replaced(self, lane):  # here
        return 4


class SharesState(Plain):
    def advance(self, lane, t, noise):
        self.shared[0] += 1  # here


class SwapsIndices(Plain):
    def start(self, lane, noise):
        for arm in range(self.n_arms):
            self.means[lane, arm] = 0.5  # here


@pytest.mark.parametrize(
    ("kind", "phrase"),
    [
        (NoisyExpected, "add noise in payout"),
        (PaysTooMuch, "reward='real'"),
        (MeanAboveOne, r"within \[0, 1\]"),
        (RetiresNoArm, "an arm, or -1"),
        (SharesState, "per_arm"),
        (SwapsIndices, r"\[arm, lane\]"),
    ],
)
def test_a_problems_mistake(kind, phrase, register, assert_points_at_the_mark):
    env = gym.make(register(kind))
    for attempt in (lambda: list(play(env, UCB(env, 0), seed=0)), lambda: compare(env.spec.id, ["random"], runs=2)):
        with pytest.raises(ValueError, match=phrase) as error:
            attempt()
        assert_points_at_the_mark(error.value, kind)
