"""The compiled rankers and the metrics against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score, roc_auc_score

from ee_gym.logs import ClickLog
from ee_gym.retrieval.lists import NONE, user_items
from ee_gym.retrieval.metrics import HeldOut, Ranks
from ee_gym.retrieval.ranking import top_items
from ee_gym.retrieval.towers import towers_of
from ee_gym.threads import Threads


def random_model(n_users, n_items, dim, rng):
    parts = [
        rng.normal(0, 0.4, shape).astype(np.float32).astype(float)
        for shape in ((n_users, dim), (n_items, dim), n_items)
    ]
    return parts, parts[0] @ parts[1].T + parts[2]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.sampled_from([1, 5, 9, 600]), st.sampled_from([1, 3, 33, 1024, 2100]), st.integers(1, 70), st.integers(1, 30))
def test_top_items_agree_with_a_full_sort(n_users, n_items, dim, k):
    rng = np.random.default_rng(k)
    parts, scores = random_model(n_users, n_items, dim, rng)
    hidden = rng.random(scores.shape) < 0.3
    scores[hidden] = -np.inf
    lists, users = user_items(*hidden.nonzero(), n_users, n_items), np.arange(n_users, dtype=np.int32)
    with Threads(2) as threads:
        top = top_items(towers_of(*parts), users, lists, k, None, threads)
    for row, own in zip(top, scores, strict=True):
        assert own[row[row != NONE]] == pytest.approx(np.sort(own[own > -np.inf])[::-1][:k], abs=1e-5)


def held_out_case(n_items, impressions=None):
    rng = np.random.default_rng(1)
    parts, scores = random_model(41, n_items, 8, rng)
    kind = rng.choice(3, scores.shape, p=[0.85, 0.1, 0.05])  # never clicked, in training, held out
    users, items = np.int32((kind == 2).nonzero())
    bids, flags = rng.lognormal(size=n_items).astype(np.float32), np.ones(len(users), bool)
    trained = user_items(*(kind == 1).nonzero(), 41, n_items)
    log = ClickLog(np.arange(41), np.arange(n_items), users, items, flags, flags, bids[items])
    held = HeldOut(log, trained, impressions=impressions)
    return towers_of(*parts), scores, kind, bids, trained, held


def test_metrics_agree_with_scikit_learn():
    towers, scores, kind, bids, trained, held = held_out_case(300)
    masked, clicked = np.where(kind == 1, -1e9, scores), kind == 2
    top = np.argsort(-masked)[:, :20]
    hits = np.take_along_axis(clicked, top, 1)
    assert held.metrics(top) == pytest.approx(
        {
            "recall": np.mean(hits.sum(1) / clicked.sum(1)),
            "cost_recall": np.mean((hits * bids[top]).sum(1) / (clicked * bids).sum(1)),
            "ndcg": ndcg_score(clicked, masked, k=20),
            "coverage": len(np.unique(top)) / 300,
        }
    )
    ranks = Ranks(held, 1024)
    aucs = [roc_auc_score(own[own != 1] == 2, row[own != 1]) for own, row in zip(kind, scores, strict=True)]
    assert ranks.auc(towers) == pytest.approx(np.mean(aucs))
    above = np.sum((scores[:, None, :] > scores[:, :, None]) & (kind == 0)[:, None, :], axis=2)
    stakes = clicked * bids / clicked.sum(1, keepdims=True)
    assert ranks.smooth_recall(towers, 20) == pytest.approx(np.average(20 / (20 + above), weights=stakes), rel=1e-5)
    assert ranks.smooth_recall(towers, 20) == ranks.smooth_recall(towers, 20)


def test_a_click_counts_inversely_to_its_items_impressions():
    shown = np.random.default_rng(2).integers(1, 1000, 300)
    _, scores, kind, bids, _, held = held_out_case(300, shown)
    top, found = np.argsort(-np.where(kind == 1, -1e9, scores))[:, :20], np.zeros(scores.shape)
    np.put_along_axis(found, top, 1, 1)
    value = (kind == 2) * bids
    weights = value / value.sum(1, keepdims=True) / (shown + shown.mean() / 2)
    assert held.quality(top) == pytest.approx(np.average(found, weights=weights))


def test_sampled_rivals_estimate_the_true_ranks():
    towers, _, _, _, trained, held = held_out_case(4000)
    exact, sampled = (Ranks(held, size) for size in (4000, 1000))
    assert len(sampled.rivals) == 1000
    assert sampled(towers).mean() == pytest.approx(exact(towers).mean(), rel=4 / np.sqrt(1000))
