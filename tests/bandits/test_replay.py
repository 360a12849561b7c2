import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

from ee_bench import Result, compare
from ee_gym.bandits.worlds.evidence import evidence
from ee_gym.bandits.worlds.posterior import Rows, plausible_rates, plausible_regressions


def biased_log(seed, rows):
    """The logging policy shows item 0 mostly to the users who like it. Its true click rate is 0.3, its logged 0.46."""
    rng = np.random.default_rng(seed)
    keen = rng.random(rows) < 0.5
    chance = np.where(keen, 0.9, 0.1)
    item = (rng.random(rows) > chance).astype(int)
    clicked = rng.random(rows) < np.where(item == 0, np.where(keen, 0.5, 0.1), 0.2)
    propensity = np.where(item == 0, chance, 1 - chance)
    return pd.DataFrame({"item": item, "clicked": clicked, "propensity": propensity, "keen": keen})


def worlds(log, copies=2000, **options):
    envs = gym.make_vec("ReplayBandit-v0", copies, log=log, **options)
    envs.reset(seed=0)
    return envs.means


@pytest.mark.parametrize("order", ["shuffled", "sorted by user"])
def test_worlds_undo_the_loggers_preferences(order):
    log = biased_log(0, 40_000)
    assert log.clicked[log.item == 0].mean() > 0.45
    means = worlds(log if order == "shuffled" else log.sort_values("keen"))
    assert (np.abs(means.mean(0) - [0.3, 0.2]) < 4 * means.std(0)).all() and means.std(0).max() < 0.008


def test_worlds_doubt_the_users_whom_an_item_never_reached():
    """Each half of the users only ever gets the item that it clicks 40% of the time. It would click the other 10%."""
    rng = np.random.default_rng(0)
    log = {"item": rng.integers(2, size=10_000), "clicked": rng.random(10_000) < 0.4, "propensity": np.ones(10_000)}
    assert np.quantile(worlds(log).mean(1), [0.025, 0.975]) == pytest.approx([0.21, 0.59], abs=0.02)


def test_an_item_that_came_late_is_not_doubted():
    rng = np.random.default_rng(0)
    choices = np.repeat([2, 3], 6000)
    log = {"item": rng.integers(choices), "clicked": rng.random(12_000) < 0.4, "propensity": 1 / choices}
    assert worlds(log).std(0).max() < 0.012


def pages(swapped, size=40_000):
    """Two items that are clicked alike, 20% on top and 5% below. The second is on top of a share `swapped` of pages."""
    rng = np.random.default_rng(0)
    top, position = rng.random(size) < swapped, np.repeat([1, 2], size)
    clicked = rng.random(2 * size) < np.where(position == 1, 0.2, 0.05)
    propensity = np.tile(np.where(top, swapped, 1 - swapped), 2)
    item = np.append(top, ~top).astype(int)
    return pd.DataFrame({"item": item, "clicked": clicked, "position": position, "propensity": propensity})


@pytest.mark.parametrize("dropped", [[], ["propensity"]])
def test_an_item_gets_no_credit_for_its_position(dropped):
    means = worlds(pages(0.1).drop(columns=dropped))
    assert means.mean(0) == pytest.approx([0.125, 0.125], abs=0.008) and means.std(0).max() < 0.006


def test_nor_does_it_with_features():
    log = pages(0.1)
    features, counts = {"group": np.tile(np.array(["a", "b"], object), len(log) // 2)}, np.ones(len(log))
    rows = Rows(log.item.values, log.clicked.values * 1.0, counts, None, features, log.position.values - 1)
    weights = plausible_regressions(rows, []).weights
    assert special.expit(weights[:, :, :1] + weights[:, :, 1:]).mean(0) == pytest.approx(0.125, abs=0.01)


def test_items_that_never_changed_places_cannot_be_ranked():
    means = worlds(pages(0.0))
    assert 0.05 < np.mean(means[:, 1] > means[:, 0]) < 0.5


def test_positions_that_are_not_numbers_are_left_out():
    log = {"item": list("abab"), "clicked": [1, 0, 0, 0], "position": ["top", "side", "side", "top"]}
    assert any(
        "Positions are left out" in note for note in gym.make("ReplayBandit-v0", log=log).unwrapped.problem.notes
    )


def test_a_well_seen_items_rate_has_the_beta_posterior():
    log = {"item": list("aabb"), "clicked": [1, 0, 1, 0], "weight": [1000, 9000, 5000, 5000]}
    assert stats.kstest(worlds(log)[:, 0], stats.beta(1000, 9000).cdf).statistic < 0.05


def test_worlds_cover_rates_that_were_drawn_from_a_prior():
    rng, covered = np.random.default_rng(0), []
    for _ in range(40):
        rates, shown = rng.beta(2, 200, 25), np.geomspace(3, 3000, 25).round()
        clicks = rng.binomial(shown.astype(int), rates)
        outcomes, counts = np.repeat([1.0, 0.0], 25), np.append(clicks, shown - clicks)
        priors, hits, misses, _ = plausible_rates(Rows(np.tile(np.arange(25), 2), outcomes, counts, None, {}))
        low, high = np.quantile(rng.beta(priors[:, :1] + hits, priors[:, 1:] + misses), [0.025, 0.975], axis=0)
        covered.append(np.mean((low < rates) & (rates < high)))
    assert np.mean(covered) == pytest.approx(0.95, abs=4 * stats.sem(covered))


def test_a_logger_that_only_changed_over_time_is_worth_more_than_its_importance_weights():
    rng = np.random.default_rng(0)
    chance = 1 / (2 + np.arange(200_000) / 100)
    item = (rng.random(len(chance)) > chance).astype(int)
    clicks, propensity = (rng.random(len(item)) < 0.1) * 1.0, np.where(item == 0, chance, 1 - chance)
    weights = evidence(item, clicks, np.ones(len(item)), propensity, np.full(len(item), 0.1))
    inverse = 1 / propensity[item == 0]
    assert len(inverse) > weights[item == 0].sum() > 1.5 * inverse.sum() ** 2 / (inverse @ inverse)


@given(st.lists(st.tuples(st.integers(0, 2), st.booleans(), st.floats(1e-30, 1)), min_size=1, max_size=30))
def test_no_item_gets_more_evidence_than_its_rows(rows):
    items, clicks, propensity = map(np.array, zip(*rows, strict=True))
    items = np.unique(items, return_inverse=True)[1]
    weights = evidence(items, clicks * 1.0, np.ones(len(rows)), propensity, np.full(len(rows), 0.3))
    assert (weights >= 0).all() and (np.bincount(items, weights) <= np.bincount(items) + 1e-9).all()


def test_with_many_rows_the_regressions_are_scikit_learns():
    rng = np.random.default_rng(0)
    group, item = rng.integers(3, size=30_000), rng.integers(2, size=30_000)
    clicks = (rng.random(30_000) < np.array([[0.1, 0.4], [0.3, 0.2], [0.6, 0.1]])[group, item]) * 1.0
    features = {"group": np.array(list("abc"), object)[group]}
    weights = plausible_regressions(Rows(item, clicks, np.ones(30_000), None, features), []).weights
    rates = special.expit(weights[:, :, :1] + weights[:, :, 1:])
    for arm in range(2):
        model = LogisticRegression(C=1e6).fit(np.eye(3)[group[item == arm]], clicks[item == arm])
        fitted = model.predict_proba(np.eye(3))[:, 1]
        np.testing.assert_allclose(rates[:, arm].mean(0), fitted, atol=0.003)
        np.testing.assert_allclose(rates[:, arm].std(0), np.sqrt(fitted * (1 - fitted) / 5000), rtol=0.1)


def test_the_interval_covers_the_truth_and_more_runs_do_not_shrink_it():
    rows = [
        compare("ReplayBandit-v0", "random", log=biased_log(seed, 1000), runs=64).summary()[0] for seed in range(20)
    ]
    assert sum(row["low"] < 0.25 < row["high"] for row in rows) >= 18
    result = compare("ReplayBandit-v0", "random", log=biased_log(0, 1000), runs=6400)
    many, rates = result.summary()[0], result.click_rate["random"]
    assert (many["low"], many["high"]) == pytest.approx(np.quantile(rates, [0.025, 0.975]), abs=0.2 * rates.std())
    assert many["high"] - many["low"] == pytest.approx(rows[0]["high"] - rows[0]["low"], rel=0.3)


def test_differences_are_paired_and_the_result_is_saved(tmp_path):
    result = compare("ReplayBandit-v0", ["random", "ucb"], log=biased_log(0, 3000), runs=64)
    best, other = result.summary()
    gaps = result.click_rate["random"] - result.click_rate["ucb"]
    assert (best["agent"], other["vs_best"]) == ("ucb", pytest.approx(gaps.mean()))
    assert other["vs_best_ci"] == pytest.approx(stats.t.ppf(0.975, 63) * gaps.std(ddof=1) * np.sqrt(65 / 64))
    assert other["runs_won"] == np.mean(gaps > 0) + np.mean(gaps == 0) / 2
    result.save(tmp_path)
    assert Result.load(tmp_path).summary() == [best, other]
    with pytest.raises(AttributeError, match="regret is unknown"):
        _ = result.regret


def test_a_result_of_the_earlier_replay_keeps_its_intervals():
    folder = Path(__file__).parents[1] / "saved" / "replay-1"
    result = Result.load(folder / "result.npz")
    for row, saved in zip(result.summary(), json.loads((folder / "summary.json").read_text()), strict=True):
        assert row == pytest.approx(saved)
    assert "click rate" in repr(result) and len(result.plot().axes) == 2


def test_a_scarce_item_does_not_limit_the_horizon():
    log = {"item": ["a"] * 50 + ["b"] * 2, "clicked": [1] * 7 + [0] * 45}
    assert gym.make("ReplayBandit-v0", log=log).unwrapped.horizon == 52
    assert gym.make("ReplayBandit-v0", log=log, horizon=10**6).unwrapped.horizon == 10**6
    problem = gym.make("ReplayBandit-v0", log=log, min_rows=3).unwrapped.problem
    assert (problem.item_ids, problem.horizon) == (["a"], 50) and "Left out 1 items" in problem.notes[0]
    with pytest.raises(ValueError, match="no item has min_rows=51 rows: the most is 50"):
        gym.make("ReplayBandit-v0", log=log, min_rows=51)


def test_clicks_follow_the_user_in_the_observation():
    envs = gym.make_vec("ReplayBandit-v0", 8000, log=biased_log(0, 20_000), features="keen")
    obs, _ = envs.reset(seed=0)
    _, clicks, *_ = envs.step(np.zeros(8000, int))
    keen = obs[:, 1] == 1
    assert obs.shape == (8000, 2) and keen.mean() == pytest.approx(0.5, abs=0.03)
    assert (clicks[keen].mean(), clicks[~keen].mean()) == pytest.approx((0.5, 0.1), abs=0.04)
