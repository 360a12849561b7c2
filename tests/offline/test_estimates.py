"""The estimators and their intervals, against formulas and known truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ee_bench import Vectorised, evaluate
from ee_bench.offline.intervals import margins, paired

RATES, LOGGER = [[0.3, 0.1], [0.05, 0.4]], [[0.9, 0.1], [0.2, 0.8]]
MINE, TRUTH = {"hat": 0.7, "mug": 0.3}, 0.7 * 0.175 + 0.3 * 0.25


def test_importance_sampling_follows_its_formulas(simulate):
    log = simulate(RATES, LOGGER, 4000)
    report, weights = evaluate(log, {"mine": MINE}), log.item.map(MINE) / log.propensity
    own = report.estimates["mine"]
    assert own.ips == pytest.approx((weights * log.reward).mean())
    assert own.snips == pytest.approx(np.average(log.reward, weights=weights))
    assert own.effective_rows == pytest.approx(weights.sum() ** 2 / (weights**2).sum())
    assert own.value == pytest.approx(TRUTH, abs=4 * stats.sem(weights * log.reward))
    assert report.value["logged"] == pytest.approx(log.reward.mean())
    assert report.difference["mine"] == pytest.approx(own.value - log.reward.mean())


def test_importance_sampling_agrees_with_vw_estimators(simulate):
    log = simulate(RATES, LOGGER, 1000)
    own = evaluate(log, {"mine": MINE}).estimates["mine"]
    for name in ("ips", "snips"):
        theirs = pytest.importorskip(f"estimators.bandits.{name}").Estimator()
        for row in log.itertuples():
            theirs.add_example(row.propensity, row.reward, MINE[row.item])
        assert getattr(own, name) == pytest.approx(theirs.get())


@pytest.mark.parametrize("clicks", [0, 1, 3, 10, 100])
def test_with_equal_weights_the_limits_are_near_the_exact_ones(clicks):
    reward = (np.arange(10_000) < clicks) * 1.0
    below, above, _ = margins(reward, np.ones(10_000), reward - reward.mean(), (0, 1))
    exact = stats.binomtest(clicks, 10_000).proportion_ci()
    ends = max(reward.mean() - below, 0), reward.mean() + above
    assert ends == pytest.approx(exact, abs=0.04 * (exact.high - exact.low) * (1.1 if clicks else 1.2))


def test_square_and_add_is_the_normal_rule_for_even_margins():
    one, other = np.random.default_rng(0).multivariate_normal([0, 0], [[9, 10], [10, 16]], 100_000).T
    each = (margins(values, np.ones(len(values)), values, (-20, 20)) for values in (one, other))
    half = 1.96 * np.sqrt(1.1) * stats.sem(one - other)
    assert paired(*each, np.cov(one, other)[0, 1] / len(one)) == pytest.approx([half, half], rel=0.01)


@pytest.mark.parametrize("rate", [0.003, 0.03, 0.3])
def test_the_interval_holds_under_heavy_weights(rate):
    rng, covered, normal = np.random.default_rng(0), [], []
    for _ in range(400):
        weights = np.where(rng.random(2000) < 0.005, 100, 0.5 / 0.995)
        residuals = (rng.random(2000) < rate) - rate
        terms = rate + weights * residuals
        below, above, _ = margins(terms, weights, residuals, (0, 1))
        covered.append(-above <= terms.mean() - rate <= below)
        normal.append(
            abs(np.mean(weights * (residuals + rate)) - rate) <= 1.96 * stats.sem(weights * (residuals + rate))
        )
    assert np.mean(covered) >= 0.95 - 2 * np.sqrt(0.05 * 0.95 / 400) > np.mean(normal)


def test_skewed_real_rewards_are_covered(simulate):
    covered = []
    for seed in range(25):
        log = simulate(RATES, LOGGER, 1000, seed)
        log["reward"] *= 20 * np.random.default_rng(seed + 100).lognormal(-0.5, 1, 1000)
        low, high = evaluate(log, {"mine": MINE}).interval["mine"]
        covered.append(low < 20 * TRUTH < high)
    assert np.mean(covered) >= 0.95 - 3 * np.sqrt(0.05 * 0.95 / 25)


def test_a_policy_near_the_logger_has_a_much_tighter_difference(simulate):
    report = evaluate(simulate(RATES, [[0.5, 0.5]] * 2, 20_000), {"near": {"hat": 0.45, "mug": 0.55}})
    low, high = report.difference_interval["near"]
    assert 0 < low < 0.05 * (0.25 - 0.175) < high and high - low < np.ptp(report.interval["near"]) / 5


def test_the_reward_model_learns_curves_and_narrows_the_interval():
    rng = np.random.default_rng(0)
    age, item = rng.uniform(-2, 2, 2000), rng.integers(2, size=2000)
    reward = np.where(item == 0, np.cos(2 * age), 0) + rng.normal(0, 0.05, 2000)
    log = {"item": item, "reward": reward, "propensity": np.full(2000, 0.5), "age": age}
    policy = {"first": {0: 0.1, 1: 0.9}, "own": Vectorised(lambda users: (np.cos(2 * users["age"]) < 0) * 1)}
    plain, modelled = (evaluate(log, policy, features=features) for features in (None, ["age"]))
    assert modelled.value["own"] == pytest.approx(np.maximum(np.cos(2 * age), 0).mean(), abs=4 * 0.05 / np.sqrt(1000))
    assert np.ptp(modelled.interval["first"]) < np.ptp(plain.interval["first"])


def test_positions_are_told_apart():
    rng = np.random.default_rng(0)
    position = rng.integers(1, 3, 20_000)
    chance = np.where(position == 1, 0.9, 0.1)
    hat = rng.random(20_000) < chance
    clicked = rng.random(20_000) < np.where(hat, 0.2, 0.4) / position**2
    log = {"item": np.where(hat, "hat", "mug"), "clicked": clicked, "position": position}
    log["propensity"] = np.where(hat, chance, 1 - chance)
    low, high = evaluate(log, {"swap": lambda row: "mug" if row["position"] == 1 else "hat"}).interval["swap"]
    assert low < (0.4 + 0.05) / 2 < high < low + 0.05


def test_a_weight_counts_as_repeated_rows():
    counted = pd.DataFrame({"item": ["hat", "hat", "mug", "mug"], "clicked": [1, 0, 1, 0], "weight": [10, 90, 30, 70]})
    repeated = counted.loc[counted.index.repeat(counted.weight), ["item", "clicked"]]
    one, other = (evaluate(log.assign(propensity=0.5), {"mine": MINE}) for log in (counted, repeated))
    assert one.rows == 200 and one.interval["mine"] == pytest.approx(other.interval["mine"], abs=0.01)
    assert one.estimates["mine"].ips == pytest.approx(0.7 * 0.1 + 0.3 * 0.3)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.sampled_from([0, 1]), st.floats(1e-12, 1)), min_size=2, max_size=30),
    st.sampled_from([1, -3.5, 1e9]),
    st.floats(0, 1),
)
def test_any_log_gives_ordered_finite_ends(rows, unit, chance):
    log = pd.DataFrame([*rows, (0, 0, 0.5)], columns=["item", "reward", "propensity"])
    with np.errstate(invalid="raise", divide="raise"):
        report = evaluate(log.assign(reward=log.reward * unit), {"mine": {1: chance, 2: 1 - chance}})
    for own in report.estimates.values():
        assert min(0, unit) <= own.low <= own.value <= own.high <= max(1, unit)
        assert -np.inf < own.vs_logged_low <= own.vs_logged <= own.vs_logged_high < np.inf
    assert "mine" in repr(report)
