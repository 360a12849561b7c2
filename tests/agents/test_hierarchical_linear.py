import numpy as np
import pytest
from scipy import stats

from ee_agents import Task, make
from ee_bench import compare

NAME = "hierarchical-linear"


def new():
    return make(NAME, Task(4, horizon=10**6, n_features=3), 0)


def predictions(agent, x):
    """Each arm's posterior mean and variance."""
    agent.see(0, np.array(x, float))
    means, variances = np.transpose([agent.regressions.predict(arm, 0) for arm in range(4)])
    return means + agent.origin[0], variances


def test_the_posterior_is_that_of_its_prior_between_fits_and_for_an_untried_arm():
    rng, agent = np.random.default_rng(0), new()
    rows = rng.normal([50, 0, 0], [5, 1, 1], (333, 3)) * (rng.random((333, 3)) < [1, 0.4, 0.3])
    rows[:-3, 2], rows[-3:, 2] = 0, 2  # a feature that first comes after the last fit
    arms = np.arange(333) % 3
    rewards = 7 + rows @ [0.2, 1, 1] * (arms - 0.5) + rng.normal(size=333)
    for row, arm, reward in zip(rows, arms, rewards, strict=True):
        agent.update(row, arm, reward)
    fits, x = agent.regressions, np.array([45, -1, 2])
    assert fits.centre[0, 3] == 0 < fits.prior[0, 3]

    def design(values):
        return np.column_stack([np.ones(len(values)), values - fits.centre[0, 1:]])

    for arm, (mean, variance) in enumerate(zip(*predictions(agent, x), strict=True)):
        seen, paid, (at,) = design(rows[arms == arm]), rewards[arms == arm] - rewards[0], design(x[None])
        covariance = np.linalg.inv(seen.T @ seen / fits.noise[arm, 0] + np.diag(1 / fits.prior[0]))
        weights = covariance @ (seen.T @ paid / fits.noise[arm, 0] + fits.usual[0] / fits.prior[0])
        assert (mean, variance) == pytest.approx((rewards[0] + at @ weights, at @ covariance @ at))


def test_the_units_of_features_and_rewards_change_no_choice():
    def choices(units, scale, shift):
        rng, agent, arms = np.random.default_rng(0), new(), []
        weights = rng.normal(size=(4, 3))
        for x in rng.normal(1, 1, (1500, 3)):
            arms.append(agent.act(x * units))
            agent.update(x * units, arms[-1], shift + scale * rng.normal(weights[arms[-1]] @ x))
        return arms

    assert choices(np.ones(3), 1, 0) == choices(2.0 ** np.array([-30, 0, 40]), 2.0**-20, 5)


def test_it_finds_the_noise_and_which_feature_matters():
    rng, agent = np.random.default_rng(0), new()
    for t, x in enumerate(rng.normal([1.7e9, 0, 0], [1e6, 1, 1], (4000, 3))):
        agent.update(x, t % 4, rng.normal((t % 4 - 1.5) * (x[0] - 1.7e9) / 1e6, 3))
    assert agent.pooled[0] == pytest.approx(9, rel=4 * (2 / 3300) ** 0.5)
    np.testing.assert_allclose(predictions(agent, [1.701e9, 0, 0])[0], np.arange(4) - 1.5, atol=4 * 3 * 0.002**0.5)
    assert agent.weight_prior.relevance[0, 1] > 2 * agent.weight_prior.relevance[0, 2:].max()


def test_a_new_item_starts_from_what_the_others_have_in_common():
    rng, agent = np.random.default_rng(0), new()
    for t, x in enumerate(rng.normal(size=(4000, 3))):
        agent.update(x, t % 4, rng.normal(100 + t % 4 / 10 + 2 * x[1]))
    agent.reset(arms=[2])
    (low, _), (high, _) = predictions(agent, [0, -1, 0]), predictions(agent, [0, 1, 0])
    assert (low[2] + high[2]) / 2 == pytest.approx(100.15, abs=0.1)
    assert (high[2] - low[2]) / 2 == pytest.approx(2, rel=0.25)


@pytest.mark.parametrize("kind", ["constant", "repeated", "extreme"])
def test_degenerate_features_and_exact_rewards_stay_finite(kind):
    rng, agent, arms = np.random.default_rng(0), new(), []
    for value in rng.normal(size=2000):
        x = {"constant": [0, 1, 1e15], "repeated": [value] * 3, "extreme": [1e-300 * value, 1e14 * value, 1e9 + value]}
        arms.append(agent.act(x[kind]))
        agent.update(x[kind], arms[-1], 1e15 * (arms[-1] == 2))
    assert np.mean(np.array(arms[-500:]) == 2) > 0.95


def regrets(agents, rewards, features, horizon):
    return compare("ContextualBandit-v0", agents, features=features, rewards=rewards, horizon=horizon, runs=32).regret


FLAGS = np.eye(3)[np.arange(300) % 3]


def test_at_low_click_rates_idle_features_cost_little_and_useful_ones_pay():
    idle = np.tile([0.002, 0.004, 0.006, 0.01], (300, 1))
    regret = regrets([NAME], idle, FLAGS, 40_000)[NAME]
    blind = compare("Bandit-v0", ["hierarchical-thompson"], means=idle[0], horizon=40_000, runs=1024).regret
    earned, bar = 400 - regret, 400 - blind["hierarchical-thompson"].mean()
    assert earned.mean() > 0.97 * bar - 2 * stats.sem(earned)
    useful = 0.003 + 0.009 * np.column_stack([FLAGS, np.zeros(300)])
    earned = 480 - regrets([NAME], useful, FLAGS, 40_000)[NAME]
    assert earned.mean() > 1.5 * 240  # the most that ignoring the features can earn


def test_early_losses_do_not_end_the_use_of_a_risky_arm():
    """It loses on average, and its rival always pays nothing."""
    rewards = np.column_stack([np.zeros(300), FLAGS @ [5, -15, -35]])
    assert regrets([NAME], rewards, FLAGS, 3000)[NAME].max() < 0.2 * 5 * 1000
