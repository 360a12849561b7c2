"""Judge a model on held-out clicks. Every sample here is fixed and bounded, whatever the log's size."""

import numpy as np
from numpy.typing import ArrayLike

from ee_gym.logs import ClickLog
from ee_gym.retrieval.lists import UserItems, contains, key_pairs, pair_keys, user_items
from ee_gym.retrieval.ranking import weight_above
from ee_gym.retrieval.towers import Towers

MAX_USERS = 2048
MAX_CLICKS = 20_000


class HeldOut:
    """The distinct held-out clicks of a sample of users, without those that also occur in training.

    `lists` has a row for each of `users`. An item one past the last is unknown to the model, and so always missed.
    """

    def __init__(self, log: ClickLog, trained: UserItems, max_users: int = MAX_USERS) -> None:
        fresh = ~contains(trained, log.users, np.where(log.items < trained.n_items, log.items, np.int32(-1)))
        keys = pair_keys(log.users, log.items)[fresh]
        bids = np.ones(len(keys)) if log.bid is None else log.bid[fresh].astype(float)
        order = np.lexsort((-bids, keys))
        order = order[np.diff(keys[order], prepend=-1) != 0]  # a pair clicked twice counts once, at its higher bid
        users, items = key_pairs(keys[order])
        everyone, counts = np.unique(users, return_counts=True)
        shuffled = np.random.default_rng(0).permutation(len(everyone))[:max_users]
        self.users = np.sort(everyone[shuffled[np.cumsum(counts[shuffled]) - counts[shuffled] < MAX_CLICKS]])
        sampled = np.isin(users, self.users)
        self.rows = np.searchsorted(self.users, users[sampled]).astype(np.int32)
        self.lists = user_items(self.rows, items[sampled], len(self.users), trained.n_items + 1)
        self.bids = bids[order][sampled]
        self.counts = np.diff(self.lists.starts)

    def __len__(self) -> int:
        return len(self.rows)

    def _hits(self, top: np.ndarray) -> np.ndarray:
        """For each click and each place in its user's top items, whether the click is there."""
        return top[self.rows] == self.lists.items[:, None]

    def _recall(self, found: ArrayLike, weights: np.ndarray) -> float:
        totals = np.bincount(self.rows, weights)
        shares = np.bincount(self.rows, weights * found)[totals > 0] / totals[totals > 0]
        return float(shares.mean()) if len(shares) else 0.0

    def quality(self, top: np.ndarray) -> float:
        """Recall of the users' top items, weighted by bid where there are bids."""
        return self._recall(self._hits(top).any(axis=1), self.bids)

    def metrics(self, top: np.ndarray) -> dict[str, float]:
        """Click recall, cost recall and NDCG, each averaged over users."""
        hits, discounts = self._hits(top), 1 / np.log2(2 + np.arange(top.shape[1]))
        ideal = np.cumsum(discounts)[np.minimum(self.counts, len(discounts)) - 1]
        return {
            "click_recall": self._recall(hits.any(axis=1), np.ones(len(self))),
            "cost_recall": self.quality(top),
            "ndcg": float(np.mean(np.bincount(self.rows, (hits * discounts).sum(axis=1)) / ideal)),
        }


class Ranks:
    """How many items that its user never clicked outscore each held-out click.

    Past `size` items, that is estimated from a fixed sample of rivals: popular items, which are the likeliest to rank
    high, are likelier to be in it, and each is weighted by the inverse of its chance.
    """

    def __init__(self, held: HeldOut, trained: UserItems, size: int) -> None:
        from scipy.sparse import csr_array

        self.held, n_items = held, trained.n_items
        appeal = np.bincount(trained.items, minlength=n_items) + len(trained.items) / n_items / 4
        priority = appeal / (1 - np.random.default_rng(0).random(n_items))  # priority sampling (Duffield et al. 2007)
        bar = np.sort(priority)[-size - 1] if n_items > size else 0
        self.rivals = np.flatnonzero(priority > bar)
        self.weights = np.maximum(1, bar / appeal[self.rivals]).astype(np.float32)

        def among_rivals(lists: UserItems, rows: np.ndarray) -> csr_array:
            shape = (len(lists.starts) - 1, lists.n_items)
            return csr_array((np.ones(len(lists.items), bool), lists.items, lists.starts), shape)[rows][:, self.rivals]

        clicked = among_rivals(trained, held.users) + among_rivals(held.lists, np.arange(len(held.users)))
        rows, places = clicked.nonzero()
        self.hidden = user_items(rows, places, len(held.users), len(self.rivals))
        self.unclicked = np.maximum(self.weights.sum(dtype=float) - clicked @ self.weights.astype(float), 1)[held.rows]
        self.known = held.lists.items < n_items
        self.targets = held.lists._replace(items=np.where(self.known, held.lists.items, np.int32(0)))
        stakes = held.bids if held.bids.any() else np.ones(len(held))
        self.stakes = stakes / held.counts[held.rows] / np.sum(stakes / held.counts[held.rows])

    def __call__(self, towers: Towers) -> np.ndarray:
        above = weight_above(towers, self.held.users, self.targets, self.rivals, self.weights, self.hidden)
        return np.where(self.known, above, self.unclicked)

    def smooth_recall(self, towers: Towers, k: int) -> float:
        """The mean of k / (k + rank), with each user counted equally and each click by its bid."""
        return float(np.sum(self.stakes * k / (k + self(towers))))

    def auc(self, towers: Towers) -> float:
        """The chance that a user's held-out click outscores an item that they never clicked, averaged over users."""
        held = self.held
        return float(1 - np.mean(np.bincount(held.rows, np.minimum(self(towers) / self.unclicked, 1)) / held.counts))
