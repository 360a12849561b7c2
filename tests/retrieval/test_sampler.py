"""What each recipe draws, through the sampler that users call and that the trainer shares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ee_gym.logs import ClickLog
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, Recipe
from ee_gym.retrieval.sampler import Sampler
from ee_gym.retrieval.world import World

SCORES = np.random.default_rng(0).normal(size=(60, 80))


@pytest.fixture(scope="module")
def log():
    return World(60, 80, 12_000, 0.1).generate(0)[0]


def table(log, rows):
    marks = np.zeros((60, 80), bool)
    marks[log.users[rows], log.items[rows]] = True
    return marks


def sample(log, recipe, seed=0):
    sampler = Sampler(log, recipe, seed)
    return sampler.sample(*sampler.clicks[:300].T, lambda users, items: SCORES[users][:, items])


@pytest.mark.parametrize("name", [*DEFAULT_RECIPES, "hard+pu", "shown+mixed", "in-batch+mixed+fuzzy"])
def test_no_negative_is_the_users_own_click(log, name):
    recipe, batch, clicked = Recipe.named(name), sample(log, name), table(log, log.clicked)
    barred = clicked[batch.users][:, batch.negatives] | (batch.negatives == batch.positives[:, None])
    assert np.isinf(batch.offsets[barred]).all() and (recipe.hard or np.isfinite(batch.offsets[~barred]).all())
    assert len(batch.negatives) == (300 if recipe.noise == "in-batch" else recipe.draws)
    rows, slots = np.isfinite(batch.shown_offsets).nonzero()
    assert (table(log, log.shown) & ~clicked)[batch.users[rows], batch.shown[rows, slots]].all()
    assert len(rows) >= 0.9 * 300 * recipe.real
    fuzzy = batch.labels < 1
    assert fuzzy.mean() == pytest.approx(recipe.fuzzy, abs=4 * np.sqrt(0.16 / 300) * bool(recipe.fuzzy))
    assert clicked[batch.users, batch.positives][~fuzzy].all()
    assert table(log, ~log.shown)[batch.users, batch.positives][fuzzy].all()


@given(st.integers(1, 40), st.sampled_from([3, 200, 20_000]), st.floats(0.01, 1), st.integers(0, 99))
def test_clicks_are_ruled_out_for_light_and_heavy_users(negatives, n_items, density, seed):
    clicked = np.random.default_rng(seed).random((3, n_items)) < np.array([[2], [density], [density / 100]])
    clicked[:, 0] = True
    users, items = np.int32(clicked.nonzero())
    flags = np.ones(len(users), bool)
    sampler = Sampler(
        ClickLog(np.arange(3), np.arange(n_items), users, items, flags, flags), f"negatives={negatives}", seed
    )
    batch = sampler.sample([0, 1, 2], [0, 0, 0])
    assert np.array_equal(np.isinf(batch.offsets), clicked[:, batch.negatives])


def test_in_batch_negatives_are_the_whole_batch_with_their_log_q(log):
    batch, clicks = sample(log, "in-batch"), table(log, log.clicked).sum(0)
    assert np.array_equal(batch.negatives, batch.positives)
    wanted = np.log(300 * clicks[batch.positives] / clicks.sum())
    assert batch.offsets.min(0) == pytest.approx(wanted, abs=1e-5) == batch.positive_offsets


def test_nce_offsets_match_what_is_drawn(log):
    counts = np.bincount(log.items[log.shown], minlength=80)
    tail = counts <= np.quantile(counts, 0.7)
    q = np.where(tail, np.mean(counts[tail] ** 0.75), counts**0.75)
    batch, plain = sample(log, "nce"), sample(log, "piecewise")
    assert batch.offsets.min(0) == pytest.approx(np.log(256 * q / q.sum())[batch.negatives], abs=1e-5)
    assert np.ptp(plain.offsets[np.isfinite(plain.offsets)]) == 0


def test_a_hard_negative_is_the_best_unclicked_candidate_of_its_set(log):
    batch = sample(log, Recipe("mine", negatives=10, hard=2, candidates=16))
    allowed = np.where(table(log, log.clicked), -np.inf, SCORES)[batch.users][:, batch.negatives]
    kept = np.where(np.isfinite(batch.offsets), allowed, -np.inf)[:, 8:].reshape(300, 2, 8)
    assert np.array_equal(kept.max(2), allowed[:, 8:].reshape(300, 2, 8).max(2)) and np.isfinite(kept).sum(2).max() == 1


def test_seeds(log):
    draws = [sample(log, "nce", seed).negatives for seed in (1, np.random.default_rng(1), None, None)]
    assert np.array_equal(*draws[:2]) and not np.array_equal(*draws[2:])
    sampler = Sampler(log, seed=0)
    assert not np.array_equal(*(sampler.sample([0], [1]).negatives for _ in range(2)))


@pytest.mark.parametrize(
    ("recipe", "arguments", "message"),
    [
        ("hard", ([0], [1]), "needs score="),
        ("hard", ([0], [1], lambda users, items: np.zeros(3)), r"shaped \(1, 256\)"),
        ("uniform", ([0, 1], [1]), "one positive for each user"),
        ("uniform", ([0], [80]), "positives must be whole numbers from 0 to 79"),
    ],
)
def test_mistakes_are_named(log, recipe, arguments, message):
    with pytest.raises(ValueError, match=message):
        Sampler(log, recipe).sample(*arguments)
