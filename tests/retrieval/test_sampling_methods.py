"""Each method against its formula."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from ee_gym.retrieval.lists import NONE, contains, user_items
from ee_gym.retrieval.methods import noise
from ee_gym.retrieval.methods.fuzzy import fuzzy_positives
from ee_gym.retrieval.methods.nce import nce_logits
from ee_gym.retrieval.methods.piecewise import piecewise
from ee_gym.retrieval.methods.spies import pair_features, reliable_negatives
from ee_gym.retrieval.methods.subsampling import subsample
from ee_gym.retrieval.world import World

COUNTS = np.array([0, 1, 2, 3, 5, 9, 20, 50, 400, 3, 1000])
TAIL = COUNTS <= 3
SAMPLERS = {
    "uniform": (lambda: noise.uniform(len(COUNTS)), np.ones(len(COUNTS))),
    "popularity": (lambda: noise.popularity(COUNTS), np.sqrt(COUNTS + 1)),
    "piecewise": (lambda: piecewise(COUNTS, alpha=3), np.where(TAIL, np.mean(COUNTS[TAIL] ** 0.75), COUNTS**0.75)),
}
quick = settings(max_examples=50, deadline=None, derandomize=True)


def assert_follows(draws, weights):
    seen = np.bincount(draws.ravel(), minlength=len(weights))
    possible = weights > 0
    assert not seen[~possible].any()
    assert chisquare(seen[possible], weights[possible] / weights.sum() * draws.size).pvalue > 1e-3


@pytest.mark.parametrize("name", SAMPLERS)
def test_draws_follow_the_formula(name):
    make, weights = SAMPLERS[name]
    assert_follows(make().draw(400_000, seed=1), weights)
    assert make().probabilities() == pytest.approx(weights / weights.sum(), abs=1e-8)


@pytest.mark.parametrize("name", SAMPLERS)
def test_spread_draws_are_unbiased_in_each_place_and_nearly_exact_in_total(name):
    make, weights = SAMPLERS[name]
    source, rng = make(), np.random.default_rng(2)
    draws = np.array([source.spread(7, rng) for _ in range(20_000)])
    assert_follows(draws[:, 0], weights)
    assert_follows(draws[:, -1], weights)
    seen = np.bincount(source.spread(100_000, rng), minlength=len(weights))
    assert np.abs(seen - 100_000 * weights / weights.sum()).max() <= len(source.table)


def test_a_seed_or_a_generator_repeats_and_unseeded_calls_differ():
    source, items = noise.uniform(10**6), np.zeros(200, int)
    for draw in (lambda seed: source.draw(5, seed), lambda seed: subsample(items, [9, 1], seed=seed)):
        rng = np.random.default_rng(0)
        assert np.array_equal(draw(3), draw(3)) and np.array_equal(draw(rng), draw(np.random.default_rng(0)))
        assert not np.array_equal(draw(None), draw(None)) and not np.array_equal(draw(rng), draw(rng))


def test_piecewise_keeps_a_table_only_for_the_head():
    assert len(piecewise(COUNTS, alpha=3).table) == np.sum(~TAIL) + 1


@quick
@given(st.lists(st.floats(0, 1e6).map(lambda x: round(x, 3)), min_size=1, max_size=40).filter(any))
def test_an_alias_table_holds_any_weights(weights):
    assert noise.distribution(weights).probabilities() == pytest.approx(np.divide(weights, sum(weights)), abs=1e-8)


@quick
@given(st.integers(1, 3000), st.integers(0, 150), st.integers(0, 99))
def test_membership_agrees_with_a_dense_matrix(n_items, pairs, seed):
    rng = np.random.default_rng(seed)
    users, items, dense = rng.integers(3, size=pairs) ** 2, rng.integers(n_items, size=pairs), np.zeros((6, n_items))
    dense[users, items] = 1
    everything = np.indices(dense.shape, np.int32).reshape(2, -1)
    assert np.array_equal(contains(user_items(users, items, 6, n_items), *everything), dense.ravel())


def test_shown_negatives_are_uniform_over_the_users_own_rows():
    draws = noise.draw_from_lists(user_items([0, 0, 0, 2], [5, 1, 5, 3], 3, 6), [0, 1, 2] * 5000, k=4, seed=0)
    assert_follows(draws[::3], np.array([0, 1, 0, 0, 0, 2]))
    assert (draws[1::3] == NONE).all() and (draws[2::3] == 3).all()


def test_subsampling_drops_rows_as_word2vec_does():
    items = np.arange(len(COUNTS)).repeat(20_000)
    drop = np.maximum(0, 1 - np.sqrt(0.01 / np.maximum(COUNTS / COUNTS.sum(), 1e-9)))
    keep = subsample(items, COUNTS, beta=0.01, seed=3)
    assert keep[drop[items] == 0].all()
    assert_follows(items + len(COUNTS) * keep, np.append(drop, 1 - drop))


def test_nce_lowers_the_logit_of_the_item_drawn_more_often():
    assert nce_logits([1.0, 1.0], [0.9, 0.1], k=5) == pytest.approx([1 - np.log(4.5), 1 - np.log(0.5)])


def test_fuzzy_labels_rise_with_the_predicted_rate_from_one_half():
    rows, labels = fuzzy_positives(cpm=[5, 30, 30, 90, np.nan, 1e30, 50], bid=[1, 3, 1, 3, 1, 1, 0], threshold=10)
    assert rows.tolist() == [1, 2, 3, 5]
    assert labels[:3].tolist() == [0.625, 0.75, 0.75] and 0.999 < labels[3] < 1


@pytest.mark.parametrize("seed", [0, 1])
def test_reliable_negatives_hold_fewer_hidden_likes(seed):
    log, truth = World(300, 400, 100_000).generate(seed)
    log = log.take(log.shown)
    reliable = reliable_negatives(pair_features(log.users, log.items, log.clicked, 300, 400, 0), log.clicked, seed=0)
    chance = truth.click_probability(log.users, log.items[:, None])[:, 0]
    liked = chance > np.median(chance[log.clicked])
    error = np.sqrt(liked.var() / len(set(zip(log.users[reliable], log.items[reliable], strict=True))))
    assert not (reliable & log.clicked).any() and reliable.mean() > 0.3
    assert liked[reliable].mean() < liked[~log.clicked].mean() - 4 * error


def test_a_rows_features_ignore_its_own_label():
    rng = np.random.default_rng(0)
    users, items, clicked = rng.integers(30, size=2000), rng.integers(40, size=2000), rng.random(2000) < 0.2
    same_pair = (users == users[0]) & (items == items[0])
    before, after = (pair_features(users, items, labels, 30, 40, 0) for labels in (clicked, clicked ^ same_pair))
    assert np.array_equal(before[same_pair], after[same_pair]) and not np.array_equal(before, after)


def test_codes_out_of_range_are_refused():
    with pytest.raises(ValueError, match="items must be whole numbers from 0 to 4"):
        user_items([0], [5], 1, 5)
    with pytest.raises(ValueError, match="users"):
        noise.draw_from_lists(user_items([0], [1], 1, 5), [-1], k=2)
