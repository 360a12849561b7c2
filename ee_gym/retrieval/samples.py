"""What the samplers may know: the training rows, and tables made from them alone."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from ee_gym.logs import ClickLog
from ee_gym.retrieval.lists import UserItems, contains, distinct, key_pairs, pair_keys, user_items
from ee_gym.retrieval.methods import noise, spies
from ee_gym.retrieval.methods.fuzzy import fuzzy_positives
from ee_gym.retrieval.methods.nce import nce_offsets
from ee_gym.retrieval.methods.piecewise import piecewise
from ee_gym.retrieval.methods.subsampling import subsample
from ee_gym.retrieval.recipes import Recipe

KNEE, BALANCE = 50, 0.7
LIGHTEST, HEAVIEST = 0.05, 20  # the least and the most that a click's bid counts for, as multiples of the mean


class Worth(NamedTuple):
    """For each distinct clicked pair, in order: its rows, each by its weight, and their mean bid."""

    repeats: np.ndarray
    bids: np.ndarray  # empty for a log with none

    def strengths(self) -> np.ndarray:
        """What each pair counts for. Even with no bid it counts for something, or its user would learn nothing."""
        strengths = np.log1p(self.repeats / np.median(self.repeats), dtype=float)
        if not self.bids.any():
            return strengths
        bids = capped(self.bids.astype(float))
        return strengths * np.maximum(bids, LIGHTEST * bids[bids > 0].mean())


def _clicked_pairs(log: ClickLog, keys: np.ndarray) -> tuple[np.ndarray, Worth]:
    """The distinct clicked pairs' keys, in order, and their worth."""
    clicks = np.flatnonzero(log.clicked)
    clicks = clicks[np.argsort(keys[clicks])]
    firsts = np.flatnonzero(np.diff(keys[clicks], prepend=-1))
    rows = np.ones(len(clicks)) if log.weight is None else log.weight[clicks].astype(float)
    repeats = np.add.reduceat(rows, firsts)
    bids = np.zeros(0) if log.bid is None else np.add.reduceat(rows * log.bid[clicks], firsts) / repeats
    return keys[clicks[firsts]], Worth(repeats, bids.astype(np.float32))


def capped(bids: np.ndarray) -> np.ndarray:
    """Bids with the highest cut down, so that a few clicks or a mistyped price cannot drown out the rest."""
    paid = bids[bids > 0]
    return np.minimum(bids, HEAVIEST * np.minimum(paid, np.quantile(paid, 0.99, method="lower")).mean())


def impressions(log: ClickLog) -> np.ndarray | None:
    """How often each item was shown, or None for a log of clicks alone."""
    if not (log.shown & ~log.clicked).any():
        return None
    return np.bincount(log.items[log.shown], None if log.weight is None else log.weight[log.shown], len(log.item_ids))


class Plan(NamedTuple):
    """The tables that one recipe draws from."""

    noise: noise.Distribution | None  # None for in-batch negatives
    shown: UserItems | None
    offsets: np.ndarray


class TrainingRows:
    """Training rows in an order of their own, so that the log's order makes no difference. Read-only once built."""

    def __init__(self, log: ClickLog) -> None:
        self.n_users, self.n_items = len(log.user_ids), len(log.item_ids)
        keys = pair_keys(log.users, log.items)
        self._click_rows, self._skip_rows = np.sort(keys[log.clicked]), np.sort(keys[log.shown & ~log.clicked])
        pairs, self.worth = _clicked_pairs(log, keys)
        strengths = self.worth.strengths()
        users, items = key_pairs(pairs)
        self.clicks = user_items(users, items, self.n_users, self.n_items)
        self.clicks_per_user = len(pairs) / np.count_nonzero(self.clicks.sizes)
        self.appeal = np.bincount(items, strengths / strengths.mean(), self.n_items)  # each item's weighted clicks
        strengths *= (KNEE + self.clicks.sizes[users]) ** -BALANCE  # quality is a mean over users, however active
        order = np.random.default_rng(0).permutation(len(pairs))
        self.positives = np.stack([users[order], items[order]], axis=1)
        self.weights = (strengths[order] / strengths.mean()).astype(np.float32)
        self.impressions = impressions(log)
        self.counts = np.bincount(items, minlength=self.n_items) if self.impressions is None else self.impressions  # f
        self._never_clicked = ~contains(self.clicks, *key_pairs(self._skip_rows))
        self.fuzzy, self.fuzzy_labels = self._fuzzy(log, keys)
        self._plans: dict[Recipe, Plan] = {}

    def skips(self) -> UserItems:
        """The distinct items that each user was shown and never clicked."""
        return user_items(*key_pairs(distinct(self._skip_rows[self._never_clicked])), self.n_users, self.n_items)

    def _fuzzy(self, log: ClickLog, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if log.cpm is None or log.bid is None:
            return self.positives[:0], np.zeros(0, np.float32)
        unshown = np.flatnonzero(~log.shown)
        rows, labels = fuzzy_positives(log.cpm[unshown], log.bid[unshown])
        order = np.lexsort((labels, keys[unshown[rows]]))
        return np.stack(key_pairs(keys[unshown[rows[order]]]), axis=1), labels[order]

    def obstacle(self, recipe: Recipe) -> str | None:
        """Why these rows cannot support a recipe, if they cannot."""
        if recipe.real and not self._never_clicked.any():
            return "the log has no shown but unclicked rows (a `clicked` column with zeros)"
        if recipe.fuzzy and not len(self.fuzzy):
            return "the log has no unshown rows with a high CPM (columns `shown`, `cpm` and `bid`)"
        if recipe.spies and len(self._click_rows) < spies.MIN_CLICKS:
            return f"the spies' SVM needs {spies.MIN_CLICKS} training clicks"
        return None

    def plan(self, recipe: Recipe) -> Plan:
        if recipe not in self._plans:
            self._plans[recipe] = self._new_plan(recipe)
        return self._plans[recipe]

    def _new_plan(self, recipe: Recipe) -> Plan:
        source = {
            "uniform": lambda: noise.uniform(self.n_items),
            "popularity": lambda: noise.popularity(self.counts),
            "piecewise": lambda: piecewise(self.counts),
            "in-batch": lambda: None,
        }[recipe.noise]()
        shown = self._shown(recipe) if recipe.real else None
        q = np.full(self.n_items, 1 / self.n_items)
        if recipe.nce:
            q = self._shares(self.clicks) if source is None else source.probabilities()
            if shown is not None and len(shown.items):
                q += (self._shares(shown) - q) * recipe.real / recipe.negatives
        return Plan(source, shown, nce_offsets(q, recipe.negatives))

    def _shares(self, lists: UserItems) -> np.ndarray:
        return np.bincount(lists.items, minlength=self.n_items) / len(lists.items)

    def _shown(self, recipe: Recipe) -> UserItems:
        users, items = key_pairs(self._skip_rows)
        keep = self._never_clicked
        if recipe.subsample:
            keep = keep & subsample(items, self.counts, seed=0)
        if recipe.spies:
            keep = keep & self._reliable
        return user_items(users[keep], items[keep], self.n_users, self.n_items)

    @cached_property
    def _reliable(self) -> np.ndarray:
        rows = np.append(self._skip_rows, self._click_rows)
        clicked = np.arange(len(rows)) >= len(self._skip_rows)
        features = spies.pair_features(*key_pairs(rows), clicked, self.n_users, self.n_items, seed=0)
        return spies.reliable_negatives(features, clicked, seed=0)[: len(self._skip_rows)]
