"""PU learning with spies: keep only the unclicked rows that look less like clicks than known clicks do."""

import numpy as np
from numpy.typing import ArrayLike

from ee_gym import checks
from ee_gym.retrieval.lists import codes, distinct, key_pairs, pair_keys
from ee_gym.retrieval.methods.noise import Seed
from ee_gym.retrieval.towers import scores, towers_of

MIN_CLICKS = 20
SVM_ROWS = 5_000  # of each class, at most
RANK = 8
PRIOR_IMPRESSIONS = 20


def reliable_negatives(
    features: ArrayLike, clicked: ArrayLike, spy_share: float = 0.15, seed: Seed = None
) -> np.ndarray:
    """Which rows are unclicked and score below the spies' mean.

    The spies are a random share of the clicks, hidden among the unclicked rows. A linear SVM learns to tell the other
    clicks from that mixture.
    """
    from sklearn.svm import LinearSVC

    features, rng = np.asarray(features), np.random.default_rng(seed)
    clicked = checks.flags("clicked", clicked, features.shape[:1])
    clicks = rng.permutation(np.flatnonzero(clicked))
    if len(clicks) < 2 or clicked.all():
        raise ValueError(f"spies need two clicks and an unclicked row; got {len(clicks)} clicks in {len(clicked)} rows")
    spies, known = np.split(clicks, [max(1, int(checks.positive("spy_share", spy_share, 0.9) * len(clicks)))])
    mixture = np.append(np.flatnonzero(~clicked), spies)
    known, mixture = known[:SVM_ROWS], rng.choice(mixture, min(len(mixture), SVM_ROWS), replace=False)
    sample = features[np.append(known, mixture)]
    centre, spread = sample.mean(axis=0), sample.std(axis=0) + 1e-6
    svm = LinearSVC(dual=False, class_weight="balanced", random_state=0)
    svm.fit((sample - centre) / spread, np.arange(len(sample)) < len(known))
    margins = np.einsum("rf,f", features, (svm.coef_[0] / spread).astype(np.float32))
    return ~clicked & (margins < margins[spies].mean())


def pair_features(
    users: ArrayLike, items: ArrayLike, clicked: ArrayLike, n_users: int, n_items: int, seed: Seed = None
) -> np.ndarray:
    """For each shown row: the click rate and impressions of its user and of its item, and their affinity.

    Pairs are dealt into two folds, and a row's features come from the other fold, so none holds the row's own label.
    """
    users, items = codes("users", users, n_users), codes("items", items, n_items)
    clicked, rng = checks.flags("clicked", clicked, users.shape), np.random.default_rng(seed)
    fold = (rng.random(n_users, np.float32)[users] + rng.random(n_items, np.float32)[items]) % 1 < 0.5
    features = np.zeros((len(users), 5), np.float32)
    for own in (fold, ~fold):
        rows, others = np.flatnonzero(own), np.flatnonzero(~own)
        clicks = others[clicked[others]]
        mean_rate = (len(clicks) + 1) / (len(others) + 2)
        for column, ids, size in ((0, users, n_users), (2, items, n_items)):
            shown = np.bincount(ids[others], minlength=size) + PRIOR_IMPRESSIONS
            rate = (np.bincount(ids[clicks], minlength=size) + PRIOR_IMPRESSIONS * mean_rate) / shown
            features[rows, column], features[rows, column + 1] = np.log(rate)[ids[rows]], np.log(shown)[ids[rows]]
        left, right = _factors(*key_pairs(distinct(pair_keys(users[clicks], items[clicks]))), n_users, n_items, rng)
        features[rows, 4] = scores(towers_of(left, right, np.zeros(n_items)), users[rows], items[rows, None])[:, 0]
    return features


def _factors(
    users: np.ndarray, items: np.ndarray, n_users: int, n_items: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Unit vectors for users and items, from a truncated SVD of the clicks. Their dot product is the affinity."""
    from scipy.sparse import csr_array
    from sklearn.utils.extmath import randomized_svd

    weights = (np.bincount(users)[users] * np.bincount(items)[items]).astype(np.float32) ** -0.25
    matrix = csr_array((weights, (users, items)), shape=(n_users, n_items))
    rank, seed = min(RANK, n_users, n_items), rng.integers(2**32)
    left, _, right = randomized_svd(matrix, rank, n_oversamples=4, n_iter=4, random_state=seed)
    return [side / (np.linalg.norm(side, axis=1, keepdims=True) + 1e-6) for side in (left, right.T)]
