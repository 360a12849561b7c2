"""Regrets against figures from independent simulations, and one paper's."""

import numpy as np
import pytest
from scipy import stats

from ee_bench import compare


def assert_near(values, figure, its_error):
    assert values.mean() == pytest.approx(figure, abs=4 * np.hypot(stats.sem(values), its_error))


@pytest.mark.parametrize(
    ("name", "figure", "error"),
    [
        ("random", 818.4, 1.2),
        ("greedy", 60.0, 0.9),
        ("epsilon-greedy", 62.1, 0.4),
        ("explore-first", 209.0, 0.3),
        ("softmax", 98.3, 0.4),
        ("thompson", 33.2, 0.1),
        ("ucb", 185.6, 0.2),
    ],
)
def test_the_seven_classics(name, figure, error):
    assert_near(compare("Bandit-v0", [name], runs=10_000).regret[name], figure, error)


@pytest.mark.parametrize(
    ("options", "figures"),
    [
        ({"horizon": 1000}, {"thompson": 28.2, "bayes-ucb": 22.6, "ucb": 130.4, "ucb-tuned": 35.9, "moss": 48.3}),
        ({"horizon": 100}, {"thompson": 13.8, "greedy": 9.7, "ucb": 27.5}),
        ({"horizon": 5000, "means": [0.9, 0.8]}, {"kl-ucb": 12.9, "thompson": 9.7, "ucb": 64.7}),
    ],
)
def test_other_settings(options, figures):
    for name, regret in compare("Bandit-v0", list(figures), runs=2000, **options).regret.items():
        assert_near(regret, figures[name], stats.sem(regret))  # their errors are unstated, and taken to equal ours


def test_sutton_and_bartos_testbed():
    figures = {
        "greedy:initial=0": (1.03, 0.35),
        "epsilon-greedy:epsilon=0.1,initial=0": (1.37, 0.79),
        "ucb:c=4": (1.49, 0.85),
    }
    result = compare("Bandit-v0", list(figures), reward="gaussian", horizon=1000, runs=10_000)
    for name, (reward, best) in figures.items():
        late = [
            np.diff(result.curve(name, measure).mean[result.steps >= 900]).sum() / 100 for measure in ("reward", "best")
        ]
        # Runs spread by 0.6 in reward and 0.5 at most in share; the figures are rounded, and from 2,000 runs or more.
        assert late == [pytest.approx(reward, abs=0.04), pytest.approx(best, abs=0.025)]


@pytest.mark.parametrize(("every", "figure"), [(1, 9105), (100, 11_550)])
def test_chapelle_and_lis_table(every, figure):
    options = {"n_arms": 10, "prior": (4, 4), "horizon": 10**6, "update_every": every}
    regret = compare("ColdStartBandit-v0", ["thompson"], runs=64, **options).regret["thompson"]
    assert regret.mean() == pytest.approx(figure, rel=0.07)


def test_gittins_reaches_its_mark():
    assert compare("Bandit-v0", ["gittins"], horizon=1000, runs=10_000).regret["gittins"].mean() < 17.5


@pytest.mark.parametrize(
    ("options", "prior"),
    [({"n_arms": 2}, ""), ({"n_arms": 100}, ""), ({"prior": (3, 97)}, ""), ({"prior": (3, 97)}, ":alpha=3,beta=97")],
)
def test_gittins_beats_thompson(options, prior):
    ours, theirs = compare("Bandit-v0", [f"gittins{prior}", f"thompson{prior}"], runs=1000, **options).regret.values()
    assert (theirs - ours).mean() > 3 * stats.sem(theirs - ours)


@pytest.mark.parametrize("name", ["greedy", "thompson", "ucb"])
def test_the_order_of_the_arms_does_not_matter(name):
    forward, backward = (
        compare("Bandit-v0", [name], means=means, horizon=50, runs=20_000, seed=seed).regret[name]
        for seed, means in enumerate(([0.1, 0.2, 0.4], [0.4, 0.2, 0.1]))
    )
    assert_near(forward, backward.mean(), stats.sem(backward))
