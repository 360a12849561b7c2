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

BALANCE, HEAVIEST = 0.35, 2.0


def _user_weights(clicks: np.ndarray) -> np.ndarray:
    """Quality is a mean over users, so a sample counts for less the more clicks its user has: clicks^-BALANCE."""
    weights = np.maximum(clicks, 1) ** -BALANCE
    return np.minimum(weights / np.average(weights, weights=clicks), HEAVIEST).astype(np.float32)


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
        pairs = distinct(self._click_rows)
        self.clicks = user_items(*key_pairs(pairs), self.n_users, self.n_items)
        self.positives = np.stack(key_pairs(np.random.default_rng(0).permutation(pairs)), axis=1)
        self.user_weights = _user_weights(np.diff(self.clicks.starts))
        self.counts = np.bincount(log.items[log.shown], minlength=self.n_items)  # f: impressions, or else clicks
        self.has_impressions = len(self._skip_rows) > 0
        self._never_clicked = ~contains(self.clicks, *key_pairs(self._skip_rows))
        self.fuzzy, self.fuzzy_labels = self._fuzzy(log, keys)
        self._plans: dict[Recipe, Plan] = {}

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
        q = np.full(self.n_items, 1 / self.n_items)  # the same offset for all keeps every recipe's scores on one scale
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
            keep = keep & subsample(items, self.counts)
        if recipe.spies:
            keep = keep & self._reliable
        return user_items(users[keep], items[keep], self.n_users, self.n_items)

    @cached_property
    def _reliable(self) -> np.ndarray:
        rows = np.append(self._skip_rows, self._click_rows)
        clicked = np.arange(len(rows)) >= len(self._skip_rows)
        features = spies.pair_features(*key_pairs(rows), clicked, self.n_users, self.n_items)
        return spies.reliable_negatives(features, clicked)[: len(self._skip_rows)]
