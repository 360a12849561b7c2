"""The compiled trainer and rankers against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_expit, log_softmax
from sklearn.metrics import ndcg_score, roc_auc_score

from ee_gym.logs import ClickLog
from ee_gym.retrieval import sgd
from ee_gym.retrieval.lists import NONE, user_items
from ee_gym.retrieval.metrics import HeldOut, Ranks
from ee_gym.retrieval.ranking import top_items
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, Recipe
from ee_gym.retrieval.samples import TrainingRows
from ee_gym.retrieval.towers import towers_of
from ee_gym.retrieval.trainer import Trainer, Training
from ee_gym.retrieval.world import World


def random_model(n_users, n_items, dim, rng):
    parts = [
        rng.normal(0, 0.4, shape).astype(np.float32).astype(float)
        for shape in ((n_users, dim), (n_items, dim), n_items)
    ]
    return parts, parts[0] @ parts[1].T + parts[2]


@pytest.mark.parametrize("softmax", [False, True])
@pytest.mark.parametrize("dim", [5, 40])
def test_gradients_match_finite_differences(softmax, dim):
    rng, rate, decay = np.random.default_rng(0), 0.5, 0.1
    parts, _ = random_model(2, 7, dim, rng)
    items = np.array([[0, 1, 2, 3], [4, 5, NONE, 6]], np.int32)
    labels, weights, offsets = np.float32([1, 0.7]), np.float32([1, 0.5]), rng.normal(size=7).astype(np.float32)

    def loss(decay):
        total = 0
        for user, row in enumerate(items):
            row, label = row[row != NONE], float(labels[user])
            logits = parts[1][row] @ parts[0][user] + parts[2][row] - offsets[row]
            logistic = label * log_expit(logits[0]) + (1 - label) * log_expit(-logits[0]) + log_expit(-logits[1:]).sum()
            penalty = decay / 2 * (np.sum(parts[0][user] ** 2) + sgd.ITEM_DECAY * np.sum(parts[1][row] ** 2))
            total += float(weights[user]) * (penalty - (label * log_softmax(logits)[0] if softmax else logistic))
        return total

    towers, block = towers_of(*parts), sgd.Block(np.int32([0, 1]), items, labels, weights, offsets, softmax)
    assert sgd.mean_loss(towers, block) == pytest.approx(loss(0) / 2, rel=1e-5)
    sgd.descend(towers, block, rate, decay)
    for before, after, share in zip(parts, towers, (1, 1, sgd.BIAS_RATE), strict=True):
        for place in np.ndindex(before.shape):
            start, ends = before[place], []
            for before[place] in (start + 1e-5, start - 1e-5):
                ends.append(loss(decay))
            before[place] = start
            assert (start - after[place]) / rate / share == pytest.approx((ends[0] - ends[1]) / 2e-5, abs=1e-5)
    assert not towers.users[:, dim:].any() and not towers.items[:, dim:].any()


@pytest.fixture(scope="module")
def log():
    return World(60, 80, 12_000, 0.1).generate(0)[0]


def pairs(users, items):
    return set(zip(users.tolist(), items.tolist(), strict=True))


@pytest.mark.parametrize("name", [*DEFAULT_RECIPES, "hard+pu", "shown+mixed"])
def test_every_recipe_fills_its_budget_and_spares_the_users_clicks(log, name):
    recipe, clicks = Recipe.named(name), pairs(log.users[log.clicked], log.items[log.clicked])
    block = Trainer(TrainingRows(log), Training(), np.random.default_rng(0)).sample(recipe, 3000)
    assert block.items.shape == (3000, 6)
    assert not pairs(block.users.repeat(5), block.items[:, 1:].ravel()) & clicks
    fuzzy = block.labels < 1
    assert fuzzy.mean() == pytest.approx(recipe.fuzzy, abs=4 * np.sqrt(0.25 / 3000) * bool(recipe.fuzzy))
    assert pairs(block.users[~fuzzy], block.items[~fuzzy, 0]) <= clicks
    assert pairs(block.users[fuzzy], block.items[fuzzy, 0]) <= pairs(log.users[~log.shown], log.items[~log.shown])
    real = block.items[:, 1 : 1 + recipe.real].ravel()
    shown = pairs(log.users[log.shown], log.items[log.shown])
    assert pairs(block.users.repeat(recipe.real)[real != NONE], real[real != NONE]) <= shown


def test_each_pass_takes_every_click_once(log):
    trainer = Trainer(TrainingRows(log), Training(), np.random.default_rng(0))
    clicks = pairs(log.users[log.clicked], log.items[log.clicked])
    for _ in range(4):
        block = trainer.sample(Recipe("uniform"), len(clicks))
        assert pairs(block.users, block.items[:, 0]) == clicks


def test_nce_offsets_match_what_is_drawn(log):
    rows = TrainingRows(log)
    counts = np.bincount(log.items[log.shown], minlength=80)
    tail = counts <= np.quantile(counts, 0.7)
    q = np.where(tail, np.mean(counts[tail] ** 0.75), counts**0.75)
    assert rows.plan(Recipe.named("nce")).offsets == pytest.approx(np.log(5 * q / q.sum()), abs=1e-5)
    assert np.ptp(rows.plan(Recipe.named("piecewise")).offsets) == 0


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 5), st.sampled_from([1, 3, 33, 1024, 2100]), st.integers(1, 70), st.integers(1, 30))
def test_top_items_agree_with_a_full_sort(n_users, n_items, dim, k):
    rng = np.random.default_rng(k)
    parts, scores = random_model(n_users, n_items, dim, rng)
    hidden = rng.random(scores.shape) < 0.3
    scores[hidden] = -np.inf
    lists, floors = user_items(*hidden.nonzero(), n_users, n_items), np.full(n_users, -np.inf, np.float32)
    top = top_items(towers_of(*parts), np.arange(n_users, dtype=np.int32), lists, k, floors)
    for row, own in zip(top, scores, strict=True):
        assert own[row[row != NONE]] == pytest.approx(np.sort(own[own > -np.inf])[::-1][:k], abs=1e-5)


def held_out_case(n_items):
    rng = np.random.default_rng(1)
    parts, scores = random_model(41, n_items, 8, rng)
    kind = rng.choice(3, scores.shape, p=[0.85, 0.1, 0.05])  # never clicked, in training, held out
    users, items = np.int32((kind == 2).nonzero())
    bids, flags = rng.lognormal(size=n_items).astype(np.float32), np.ones(len(users), bool)
    trained = user_items(*(kind == 1).nonzero(), 41, n_items)
    held = HeldOut(ClickLog(np.arange(41), np.arange(n_items), users, items, flags, flags, bids[items]), trained)
    return towers_of(*parts), scores, kind, bids, trained, held


def test_metrics_agree_with_scikit_learn():
    towers, scores, kind, bids, trained, held = held_out_case(300)
    masked, clicked = np.where(kind == 1, -1e9, scores), kind == 2
    top = np.argsort(-masked)[:, :20]
    hits = np.take_along_axis(clicked, top, 1)
    assert held.metrics(top) == pytest.approx(
        {
            "click_recall": np.mean(hits.sum(1) / clicked.sum(1)),
            "cost_recall": np.mean((hits * bids[top]).sum(1) / (clicked * bids).sum(1)),
            "ndcg": ndcg_score(clicked, masked, k=20),
        }
    )
    ranks = Ranks(held, trained, 1024)
    aucs = [roc_auc_score(own[own != 1] == 2, row[own != 1]) for own, row in zip(kind, scores, strict=True)]
    assert ranks.auc(towers) == pytest.approx(np.mean(aucs))
    above = np.sum((scores[:, None, :] > scores[:, :, None]) & (kind == 0)[:, None, :], axis=2)
    stakes = clicked * bids / clicked.sum(1, keepdims=True)
    assert ranks.smooth_recall(towers, 20) == pytest.approx(np.average(20 / (20 + above), weights=stakes), rel=1e-5)
    assert ranks.smooth_recall(towers, 20) == ranks.smooth_recall(towers, 20)


def test_sampled_rivals_estimate_the_true_ranks():
    towers, _, _, _, trained, held = held_out_case(4000)
    exact, sampled = (Ranks(held, trained, size) for size in (4000, 1000))
    assert len(sampled.rivals) == 1000
    assert sampled(towers).mean() == pytest.approx(exact(towers).mean(), rel=4 / np.sqrt(1000))
