"""Judge a model on held-out clicks."""

import numpy as np

from ee_gym.logs import ClickLog
from ee_gym.retrieval.lists import UserItems, contains, key_pairs, pair_keys, user_items
from ee_gym.retrieval.ranking import top_items, weight_above
from ee_gym.retrieval.samples import capped
from ee_gym.retrieval.towers import Towers, most_popular

CLICKS_PER_USER = 10  # a sample of users also stops at so many clicks for each that it may have
SELDOM_SHOWN = 0.5  # this share of the mean is added to each item's impressions, which bounds its weight


class HeldOut:
    """The distinct held-out clicks of users who have training clicks, without those that occur in training too.

    `max_users` takes a fixed sample. `lists` has a row for each of `users`. An item one past the last is unknown to
    the model, and so always missed. Given each item's `impressions`, a click counts for less the more its item was
    shown: in inverse proportion, as if all items had been shown alike.
    """

    def __init__(
        self,
        log: ClickLog,
        trained: UserItems,
        max_users: int | None = None,
        impressions: np.ndarray | None = None,
        seed: int = 0,
    ) -> None:
        fresh = ~contains(trained, log.users, log.items) & (trained.sizes[log.users] > 0)
        keys = pair_keys(log.users, log.items)[fresh]
        bids = np.ones(len(keys)) if log.bid is None else log.bid[fresh].astype(float)
        order = np.lexsort((-bids, keys))
        order = order[np.diff(keys[order], prepend=-1) != 0]  # a pair clicked twice counts once, at its higher bid
        users, items = key_pairs(keys[order])
        self.users, counts = np.unique(users, return_counts=True)
        if max_users is not None:
            shuffled = np.random.default_rng(seed).permutation(len(counts))[:max_users]
            earlier = np.cumsum(counts[shuffled]) - counts[shuffled]
            self.users = np.sort(self.users[shuffled[earlier < CLICKS_PER_USER * max_users]])
        sampled = np.isin(users, self.users)
        self.rows = np.searchsorted(self.users, users[sampled]).astype(np.int32)
        items = np.minimum(items[sampled], trained.n_items)
        self.lists = user_items(self.rows, items, len(self.users), trained.n_items + 1)
        self.trained, self.has_bids = trained, log.bid is not None
        self.bids, self.counts = bids[order][sampled], self.lists.sizes
        self.corrections = np.ones(len(self))
        if impressions is not None:
            floor = SELDOM_SHOWN * impressions[impressions > 0].mean()
            self.corrections = 1 / (np.append(impressions, floor)[self.lists.items] + floor)
        # What training should pursue: every user alike, and each click by its bid.
        worth = capped(self.bids) if self.bids.any() else 1
        self.stakes = _shares(worth * self.corrections / self.counts[self.rows])

    def __len__(self) -> int:
        return len(self.rows)

    def hits(self, top: np.ndarray) -> np.ndarray:
        """For each click and each place in its user's top items, whether the click is there."""
        return top[self.rows] == self.lists.items[:, None]

    def _recall(self, top: np.ndarray, weights: np.ndarray, corrections: np.ndarray | float = 1) -> float:
        totals = np.bincount(self.rows, weights)[self.rows]
        return float(_shares(corrections * weights / np.where(totals > 0, totals, 1))[self.hits(top).any(axis=1)].sum())

    def quality(self, top: np.ndarray) -> float:
        """Recall of the users' top items, weighted by any bids and corrected for any impressions."""
        return min(self._recall(top, self.bids, self.corrections), 1.0)

    def metrics(self, top: np.ndarray) -> dict[str, float]:
        """Recall and NDCG, each averaged over users, and the share of the catalogue that is in anyone's top items."""
        discounts = 1 / np.log2(2 + np.arange(top.shape[1]))
        ideal = np.cumsum(discounts)[np.minimum(self.counts, len(discounts)) - 1]
        clicks, places = self.hits(top).nonzero()
        gains = np.bincount(self.rows[clicks], discounts[places], len(self.users))
        return {
            "recall": self._recall(top, np.ones(len(self))),
            **({"cost_recall": self._recall(top, self.bids)} if self.has_bids else {}),
            "ndcg": float(np.mean(gains / ideal)),
            "coverage": np.count_nonzero(np.bincount(top[top >= 0])) / self.trained.n_items,
        }

    def popular_items(self, k: int) -> np.ndarray:
        """For each user, the most clicked items that they have not clicked."""
        return top_items(most_popular(self.trained), self.users, self.trained, k)

    def report(self, top: np.ndarray) -> dict[str, float]:
        """`metrics`, the same for the most popular items, and how many users they are over."""
        popular = self.metrics(self.popular_items(top.shape[1]))
        named = {f"popular_{name}": value for name, value in popular.items()}
        return self.metrics(top) | named | {"users": len(self.users)}


def _shares(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1)


class Ranks:
    """How many items that its user never clicked outscore each held-out click.

    Past `size` items, that is estimated from a fixed sample of rivals: popular items, which are the likeliest to rank
    high, are likelier to be in it, and each is weighted by the inverse of its chance.
    """

    def __init__(self, held: HeldOut, size: int) -> None:
        self.held, trained, n_items = held, held.trained, held.trained.n_items
        appeal = np.bincount(trained.items, minlength=n_items) + len(trained.items) / n_items / 4
        priority = appeal / (1 - np.random.default_rng(0).random(n_items))  # priority sampling (Duffield et al. 2007)
        bar = np.sort(priority)[-size - 1] if n_items > size else 0
        self.rivals = np.flatnonzero(priority > bar)
        self.weights = np.maximum(1, bar / appeal[self.rivals]).astype(np.float32)
        clicked = trained.of(held.users).matrix()[:, self.rivals] + held.lists.matrix()[:, self.rivals]
        rows, places = clicked.nonzero()
        self.hidden = user_items(rows, places, len(held.users), len(self.rivals))
        self.unclicked = np.maximum(self.weights.sum(dtype=float) - clicked @ self.weights.astype(float), 1)[held.rows]
        self.known = held.lists.items < n_items
        self.targets = held.lists._replace(items=np.where(self.known, held.lists.items, np.int32(0)))

    def __call__(self, towers: Towers) -> np.ndarray:
        above = weight_above(towers, self.held.users, self.targets, self.rivals, self.weights, self.hidden)
        return np.where(self.known, above, self.unclicked)

    def smooth_recall(self, towers: Towers, k: int) -> float:
        """The mean of k / (k + rank), with each click counted by its stake."""
        return float(np.sum(self.held.stakes * k / (k + self(towers))))

    def auc(self, towers: Towers) -> float:
        """The chance that a user's held-out click outscores an item that they never clicked, averaged over users."""
        held = self.held
        return float(1 - np.mean(np.bincount(held.rows, np.minimum(self(towers) / self.unclicked, 1)) / held.counts))
