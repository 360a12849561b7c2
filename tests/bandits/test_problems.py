import gymnasium as gym
import numpy as np
import pytest
from scipy import special, stats
from sklearn.datasets import load_digits

from ee_bench import compare


def history(env_id, steps, copies=200, **options):
    """The means before each step, and what the step returned, while arm 0 is pulled."""
    envs = gym.make_vec(env_id, copies, **options)
    envs.reset(seed=0)
    means, results = zip(*((envs.means, envs.step(np.zeros(copies, int))) for _ in range(steps)), strict=True)
    return np.array(means), results


def test_gradual_drift_is_straight_between_draws_from_the_prior():
    means, _ = history("DriftingBandit-v0", 21, period=10)
    np.testing.assert_allclose(means[:11], np.linspace(means[0], means[10], 11), atol=1e-12)
    assert stats.kstest(means[::10].ravel(), "uniform").pvalue > 1e-3
    assert abs(np.corrcoef(means[10].ravel(), means[20].ravel())[0, 1]) < 4 / 2000**0.5


def test_abrupt_changes_come_at_the_stated_rate():
    means, _ = history("DriftingBandit-v0", 201, drift="abrupt", period=20)
    changes = (np.diff(means, axis=0) != 0).any(2)
    assert stats.binomtest(int(changes.sum()), changes.size, 1 / 20).pvalue > 1e-3


def test_regret_follows_the_best_arm_of_a_table_and_never_falls():
    _, steps = history("DriftingBandit-v0", 4, 1, means=[[1, 0], [0.25, 1]], horizon=4)
    assert [step[4]["regret"][0] for step in steps] == [0, 0, 0.75, 0.75]
    curve = compare("DriftingBandit-v0", ["ucb"], runs=64, horizon=200, period=20).curve("ucb").mean
    assert (np.diff(curve) >= 0).all()


def test_cold_start_reports_exactly_the_arms_it_replaced_and_clears_their_statistics():
    means, steps = history("ColdStartBandit-v0", 101, turnover=0.1)
    replaced = np.array([step[4]["replaced"] for step in steps])
    np.testing.assert_array_equal(replaced[:-1], np.diff(means, axis=0) != 0)
    assert stats.binomtest(int(replaced.sum()), 101 * 200, 0.1).pvalue > 1e-3
    assert stats.kstest(means[1:][replaced[:-1]], stats.beta(2, 98).cdf).pvalue > 1e-3
    assert (np.array([step[0] for step in steps])[..., 20:40][replaced] == 1).all()


@pytest.mark.parametrize(("reward", "link"), [("linear", lambda x: x), ("logistic", special.logit)])
def test_contextual_means_are_linear_in_the_observation(reward, link):
    means, steps = history("ContextualBandit-v0", 41, 1, reward=reward, n_features=3)
    features, targets = np.array([step[0][0] for step in steps[:-1]]), link(means[1:, 0])
    np.testing.assert_allclose(features @ np.linalg.lstsq(features, targets)[0], targets, atol=1e-4)


@pytest.mark.parametrize("kind", ["thompson", "ucb"])
@pytest.mark.parametrize("drift", ["gradual", "abrupt"])
def test_forgetting_beats_the_stationary_form_under_drift(kind, drift):
    agents = [kind, f"discounted-{kind}", f"sliding-window-{kind}"]
    stationary, *forgetting = compare("DriftingBandit-v0", agents, drift=drift, runs=256, seed=1).regret.values()
    for regret in forgetting:
        assert (stationary - regret).mean() > 3 * stats.sem(stationary - regret)


def test_linucb_learns_the_digits():
    features, labels = load_digits(return_X_y=True)
    regret = compare(
        "ContextualBandit-v0", ["linucb", "thompson"], features=features / 16, labels=labels, runs=4
    ).regret
    assert regret["linucb"].mean() < 500  # of 2,000 pulls; without context, nine in ten are wrong
    assert regret["thompson"].mean() > 1750
