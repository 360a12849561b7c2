"""Where a log cannot know, the interval still holds the truth, and a note says why."""

import numpy as np
import pandas as pd
import pytest

from ee_bench import evaluate

RATES, EVEN, TRUTH = [[0.3, 0.1], [0.05, 0.4]], {"hat": 0.5, "mug": 0.5}, 0.2125
BY_COUNTRY = [[0.9, 0.1], [0.1, 0.9]]


def check(log, truth, words, policy=EVEN, **options):
    report = evaluate(log, {"mine": policy}, **options)
    own = report.estimates["mine"]
    assert own.low < truth < own.high
    assert own.vs_logged_low < truth - log.reward.mean() < own.vs_logged_high
    assert words in " ".join(report.notes)
    return own


def test_sound_logs_raise_no_alarm(simulate):
    for seed in range(10):
        report = evaluate(simulate(RATES, [[0.97, 0.03], [0.1, 0.9]], 2000, seed).iloc[:, :3], {"even": EVEN})
        assert report.estimates["even"].unknown == 0 and report.notes == []


def test_rounded_propensities_raise_no_alarm(simulate):
    log = simulate(RATES, [[1 / 3, 2 / 3]] * 2, 100_000).round(2)
    assert evaluate(log, {"even": EVEN}).estimates["even"].unknown == 0


@pytest.mark.parametrize("rate", [0, 1])
def test_an_item_that_the_log_lacks(simulate, rate):
    own = check(simulate(RATES, BY_COUNTRY, 5000), 0.8 * 0.175 + 0.2 * rate, "lacks 'lamp'", {"hat": 0.8, "lamp": 0.2})
    assert own.unknown == pytest.approx(0.2)


@pytest.mark.parametrize("rows", [12, 5000])
def test_a_deterministic_logger(simulate, rows):
    own = check(simulate(RATES, [[1, 0], [0, 1]], rows), TRUTH, "deterministic")
    assert own.unknown == pytest.approx(0.5)


def test_a_deterministic_logger_can_value_its_own_choices(simulate):
    log = simulate(RATES, [[1, 0], [0, 1]], 5000)
    report = evaluate(log, {"same": lambda user: "hat" if user["country"] == "no" else "mug"})
    assert report.estimates["same"].unknown == 0
    assert report.interval["same"] == pytest.approx(report.interval["logged"], abs=0.001)
    assert report.difference_interval["same"] == pytest.approx((0, 0), abs=0.001)


def test_an_item_that_some_users_never_got(simulate):
    log = simulate([[0.1, 0.1, 0.9], [0.1, 0.1, 0.1]], [[0.5, 0.5, 0], [0.3, 0.3, 0.4]], 5000)
    own = check(log, 0.18, "hardly ever got 'pen'", {"hat": 0.8, "pen": 0.2})
    assert own.unknown == pytest.approx(0.1, abs=0.01)


def test_propensities_that_disagree_with_the_counts(simulate):
    log = simulate(RATES, [[0.9, 0.1], [0.6, 0.4]], 5000).assign(propensity=0.5)
    check(log, TRUTH, "too low for how often the log has 'hat'")


def test_propensities_that_are_wrong_only_within_each_country(simulate):
    check(simulate(RATES, BY_COUNTRY, 5000).assign(propensity=0.5), TRUTH, "cannot value", features="country")


def test_missing_propensities_come_from_the_counts(simulate):
    log = simulate(RATES, [[0.9, 0.1]] * 2, 5000)[["item", "reward"]]
    own, known = (
        check(log, TRUTH, "estimated from how often"),
        log.assign(propensity=np.where(log.item == "hat", 0.9, 0.1)),
    )
    assert own.ips == pytest.approx(log.groupby("item").reward.mean().mean())
    assert own.high - own.low > 1.3 * np.ptp(evaluate(known, {"even": EVEN}).interval["even"])


@pytest.mark.parametrize("features", [None, "country"])
def test_missing_propensities_come_from_the_features(simulate, features):
    log = simulate(RATES, BY_COUNTRY, 3000).drop(columns="propensity")
    own = check(log, TRUTH, "estimated from 'country'", features=features)
    assert own.value == pytest.approx(TRUTH, abs=0.05) and log.reward.mean() > 0.3


def test_a_column_that_gives_the_outcome_away_does_not_mislead(simulate):
    log = simulate([[0.05, 0.5]] * 2, [[0.9, 0.1]] * 2, 3000)
    check(log[["item", "reward"]].assign(seconds=30 * log.reward), 0.275, "filled after the item was shown")


@pytest.mark.parametrize(
    ("log", "message"),
    [
        ({"item": ["hat"], "reward": [1]}, "1 of the two or more rows"),
        ({"item": ["hat", "mug"], "reward": [5, 5]}, "every reward in the log is 5"),
        ({"item": ["hat", "mug"], "reward": [0, 1], "weight": [1e12, 1]}, "more than the limit"),
        ({"item": ["hat"] * 1001, "reward": [0] * 1001, "position": range(1001)}, "1,001 positions"),
        ({"item": ["hat", "mug"], "reward": [0, 1], "propensity": [0, 1]}, "a probability in"),
        ({"item": ["hat", "mug"], "reward": [0, 1], "propensity": [1e-300, 1]}, "too small for it to have happened"),
    ],
)
def test_logs_that_are_refused(log, message):
    with pytest.raises(ValueError, match=message):
        evaluate(log, {"even": EVEN})


def test_a_table_of_click_rates_is_as_uncertain_as_its_rows():
    totals = {"item": ["hat", "mug"], "reward": [0.03, 0.05], "weight": [1000, 1000], "propensity": [0.5, 0.5]}
    report = evaluate(totals, {"mug": {"mug": 1}})
    assert report.value["logged"] == pytest.approx(0.04) and report.has_clicks
    assert report.interval["mug"] == pytest.approx((0.038, 0.065), abs=0.003)
    assert "rewards are means" in " ".join(evaluate(totals | {"reward": [3.0, 5.0]}, {"even": EVEN}).notes)


def test_a_feature_that_gives_the_outcome_away_widens_the_interval():
    rng = np.random.default_rng(0)
    item = rng.integers(4, size=5000)
    reward = (rng.random(5000) < np.array([0.03, 0.04, 0.05, 0.2])[item]) * 1.0
    log = pd.DataFrame(
        {"item": item, "reward": reward, "propensity": 0.25, "dwell": reward * rng.exponential(30, 5000)}
    )
    check(log, 0.2, "filled in after", {3: 1}, features="*")
