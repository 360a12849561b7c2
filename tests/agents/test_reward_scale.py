"""No default assumes where the rewards lie or how large they are."""

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ee_agents import LinUCB, Task, make, play
from ee_bench import compare

BAYESIAN = ["thompson", "bayes-ucb", "gittins"]


def regrets(agents, runs=256, **options):
    return compare("Bandit-v0", agents, runs=runs, reward="gaussian", **options).regret


def assert_same_regret(ours, theirs):
    """Rounding may part a run from its twin, after which their difference is luck."""
    assert np.isclose(ours, theirs, rtol=1e-4).mean() > 0.9
    assert abs((ours - theirs).mean()) <= 4 * stats.sem(ours - theirs) + 1e-4 * theirs.mean()


@pytest.mark.parametrize("name", BAYESIAN)
@given(exponent=st.floats(-3, 6), shift=st.floats(-1e5, 1e5), seed=st.integers(0, 1000))
def test_shifting_and_scaling_the_rewards_changes_no_regret(name, exponent, shift, seed):
    scale, common = 10**exponent, {"runs": 64, "horizon": 150, "n_arms": 5, "seed": seed}
    moved = regrets([name], prior=(shift * scale, scale), noise=scale, **common)[name]
    assert_same_regret(moved / scale, regrets([name], **common)[name])


def own_loop(spec, pay, means, copies=200, steps=600):
    """Each copy's regret, in a program that tells the agent nothing of its rewards."""
    agent, rng = make(spec, Task(len(means), copies, horizon=steps), 0), np.random.default_rng(0)
    regret = np.zeros(copies)
    for _ in range(steps):
        arms = agent.act(None)
        agent.update(None, arms, pay(means[arms], rng))
        regret += means.max() - means[arms]
    return regret


@pytest.mark.parametrize("name", [*BAYESIAN, "discounted-thompson", "sliding-window-thompson:window=200"])
@pytest.mark.parametrize(("scale", "shift"), [(2500, 0), (1e-3, 0), (1e6, -1e11), (0.1, 1e4)])
def test_an_unknown_noise_is_learnt_at_any_scale(name, scale, shift):
    spec, means = f"{name}:reward=gaussian", np.array([0.3, 0.4, 0.6])
    plain = own_loop(spec, lambda mean, rng: 1.0 * (rng.random(len(mean)) < mean), means)
    moved = own_loop(spec, lambda mean, rng: shift + scale * (rng.random(len(mean)) < mean), means)
    assert abs((moved - plain).mean()) <= 4 * stats.sem(moved - plain) + 1e-9
    assert np.quantile(moved, 0.97) < 60  # to stay on a worse arm costs 120 or more


@pytest.mark.parametrize("name", BAYESIAN)
def test_learning_the_prior_costs_little_on_the_default_problem(name):
    learnt, told = regrets([name, f"{name}:prior_mean=0,prior_sd=1"], runs=600, seed=1).values()
    assert learnt.mean() < 1.15 * told.mean()


def test_means_near_ten_and_a_wide_prior():
    near_ten = regrets(BAYESIAN, means=[10, 10.5, 11])
    assert all(regret.mean() < 30 for regret in near_ten.values())
    learnt, told = regrets(["thompson", "thompson:prior_mean=50,prior_sd=10"], 1000, prior=(50, 10), noise=10).values()
    assert learnt.mean() < 1.15 * told.mean() < 1000


@pytest.mark.parametrize("name", BAYESIAN)
@pytest.mark.parametrize("noise", [0, 1])
def test_an_arm_unlike_the_rest_is_found(name, noise):
    regret = regrets([name], means=[0] * 17 + [-1e9, 10, 50], noise=noise)[name]
    assert np.quantile(regret % 1e9, 0.99) < 5000  # of 80,000 for staying on the second best


@pytest.mark.parametrize("told", ["prior_mean=1000", "prior_sd=1"])
def test_half_a_prior_may_be_given(told):
    assert regrets([f"thompson:{told}"], prior=(1000, 1))[f"thompson:{told}"].mean() < 100


def test_the_forgetting_forms_follow_a_gaussian_drift_anywhere():
    agents = ["thompson", "discounted-thompson", "sliding-window-thompson"]
    near, far = (
        compare("DriftingBandit-v0", agents, reward="gaussian", prior=prior, noise=prior[1], runs=64).regret
        for prior in ((0, 1), (1e4, 100))
    )
    for name in agents[1:]:
        assert near[name].mean() < 0.7 * near["thompson"].mean()
        assert abs((far[name] / 100 - near[name]).mean()) < 0.05 * near[name].mean()


def test_linucb_keeps_its_digits_beside_a_unix_time():
    agent, rng, best = LinUCB(Task(2, 20, n_features=3), 0), np.random.default_rng(0), []
    rows, rewards = [], []
    for t in range(2000):
        sign = rng.choice([-1.0, 1.0], 20)
        x = np.column_stack([np.ones(20), sign, np.full(20, 1.7e9 + 60 * t)])
        arms = agent.act(x)
        best.append(arms == (sign > 0))
        reward = best[-1] + 0.1 * rng.normal(size=20)
        agent.update(x, arms, reward)
        if arms[0] == 0:
            rows.append(x[0]), rewards.append(reward[0])
    assert np.mean(best, axis=0).min() > 0.98
    weights = np.linalg.lstsq(np.vstack([rows, np.eye(3)]), [*rewards, 0, 0, 0], rcond=0)[0]
    assert agent.predict(np.uint64(0), 0)[0] == pytest.approx(x[0] @ weights, abs=1e-4)


def test_linear_thompson_learns_an_unknown_scale():
    def regret(scale):
        envs = gym.make_vec("ContextualBandit-v0", 32, n_features=3, horizon=500)
        envs = gym.wrappers.vector.TransformReward(envs, lambda rewards: scale * rewards)
        return sum(step.info["regret"] for step in play(envs, make("linear-thompson", envs, 0), seed=0))

    assert_same_regret(regret(1024.0), regret(1 / 1024))
    told = compare("ContextualBandit-v0", ["linear-thompson"], n_features=3, horizon=500, runs=32).summary()[0]
    assert regret(1024.0).mean() < 1.3 * told["regret"]
