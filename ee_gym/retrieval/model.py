"""A trained retrieval model, and what it can be asked."""

from collections.abc import Iterable, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ee_gym import checks, storage
from ee_gym.logs import read_log
from ee_gym.logs.features import FeatureTable
from ee_gym.logs.header import Columns
from ee_gym.logs.ids import IdIndex, cell_text
from ee_gym.retrieval import model_files, reports
from ee_gym.retrieval.item_tower import ItemFeatures, ItemTower, read_item_features
from ee_gym.retrieval.lists import NONE, UserItems, distinct, key_pairs, pair_keys, user_items
from ee_gym.retrieval.metrics import HeldOut
from ee_gym.retrieval.model_files import Progress
from ee_gym.retrieval.newcomers import Newcomers
from ee_gym.retrieval.ranking import top_items
from ee_gym.retrieval.split import as_test_clicks
from ee_gym.retrieval.towers import Towers, most_popular, scores, to_unit_length, towers_of
from ee_gym.retrieval.training import MAX_K
from ee_gym.threads import Threads

Ids = Iterable[object]
Lists = list[list[Any]]  # of ids or, with `scores=True`, of (id, score) pairs


class Ranking(NamedTuple):
    """Rows of item codes, best first and padded with NONE, and their scores. A list of popular items has NaN."""

    items: np.ndarray
    scores: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A user's score for an item is `user_vectors[u] @ item_vectors[i]`, so any inner-product index can serve it.

    Every method that returns lists takes `k`, `scores=True` for (id, score) pairs, and `allowed` or `blocked` item ids.
    """

    user_ids: np.ndarray  # strings, one for each row of user_vectors
    item_ids: np.ndarray
    towers: Towers
    dim: int
    clicks: UserItems
    schedule: tuple[str, ...]  # the recipe of each step
    notes: tuple[str, ...]
    skips: UserItems | None = None  # what each user was shown and did not click. Format 1 has none of the rest
    choice: dict[str, Any] = field(default_factory=dict)  # the recipe, training and finish, and the race's trials
    validation: dict[str, float] = field(default_factory=dict)  # as `evaluate` gives, from the winner's trial
    progress: Progress | None = None
    item_tower: ItemTower | None = None

    def __repr__(self) -> str:
        return f"Model({len(self.user_ids):,} users, {len(self.item_ids):,} items, dim={self.dim})"

    def __str__(self) -> str:
        lines = [f"Trained on {len(self.clicks.items):,} clicks: {self!r}"]
        if self.choice:
            lines += reports.choice_lines(self.choice, self.schedule)
        if self.validation:
            lines += reports.metric_lines("Validation", self.validation, self.choice["training"]["k"])
        return "\n".join([*lines, *self.notes])

    @property
    def user_vectors(self) -> np.ndarray:
        """float32, shaped (users, dim + 1). The last column is 1."""
        return self._with_ones(self.towers.users)

    @property
    def item_vectors(self) -> np.ndarray:
        """float32, shaped (items, dim + 1). The last column is the item's bias."""
        return np.column_stack([self.towers.items[:, : self.dim], self.towers.bias])

    def _with_ones(self, users: np.ndarray) -> np.ndarray:
        return np.column_stack([users[:, : self.dim], np.ones(len(users), np.float32)])

    # Asking

    def recommend(
        self,
        users: Ids,
        k: int = 20,
        unknown: str = "error",
        *,
        scores: bool = False,
        allowed: Ids | None = None,
        blocked: Ids | None = None,
        exclude_shown: bool = False,
    ) -> Lists:
        """For each user, the ids of the best `k` items that they have not clicked, best first.

        A user who is not in the log is an error or, with `unknown="popular"`, gets the most clicked items.
        `exclude_shown` also leaves out what a user was shown and did not click.
        """
        return self._lists(self.rank(users, k, unknown, allowed, blocked, exclude_shown), scores)

    def rank(
        self, users: Ids, k: int, unknown: str, allowed: Ids | None, blocked: Ids | None, exclude_shown: bool
    ) -> Ranking:
        """`recommend`, as arrays."""
        checks.choice("value of unknown", unknown, ("error", "popular"))
        names = _names("users", users)
        codes = self._users.codes(names)
        known = codes != NONE
        if unknown == "error" and not known.all():
            raise ValueError(f"user {names[known.argmin()]!r} is not in the log; unknown='popular' allows that")
        hidden = self._seen if exclude_shown else self.clicks
        return self._rank(self.towers, codes, hidden, k, allowed, blocked)

    def recommend_for(
        self,
        clicks: Iterable[Ids],
        k: int = 20,
        unknown: str = "error",
        *,
        scores: bool = False,
        allowed: Ids | None = None,
        blocked: Ids | None = None,
    ) -> Lists:
        """`recommend`, for users who are each known only by a list of the items that they clicked.

        Items that the model lacks are passed over. A list with no other is an unknown user.
        """
        checks.choice("value of unknown", unknown, ("error", "popular"))
        lists = self._histories(clicks, unknown == "error")
        towers = self.towers._replace(users=self._newcomers.vectors(lists))
        rows = np.where(lists.sizes, np.arange(len(towers.users)), NONE).astype(np.int32)
        return self._lists(self._rank(towers, rows, lists, k, allowed, blocked), scores)

    def vectors_for(self, clicks: Iterable[Ids]) -> np.ndarray:
        """The vectors that `recommend_for` ranks by, in the form of `user_vectors`."""
        return self._with_ones(self._newcomers.vectors(self._histories(clicks, True)))

    def similar(
        self, items: Ids, k: int = 20, *, scores: bool = False, allowed: Ids | None = None, blocked: Ids | None = None
    ) -> Lists:
        """For each item, the `k` others that are nearest by the cosine of their embeddings."""
        names = _names("items", items)
        codes, everything = self._items.codes(names), np.arange(len(self.item_ids) + 1)
        if NONE in codes:
            raise ValueError(f"item {names[codes.argmin()]!r} is not in the model")
        itself = UserItems(everything, everything[:-1].astype(np.int32), len(self.item_ids))
        return self._lists(self._rank(self._directions, codes, itself, k, allowed, blocked), scores)

    def evaluate(
        self,
        test_log: object,
        k: int = 20,
        *,
        columns: Columns = None,
        time_format: str | None = None,
        encoding: str | None = None,
        threads: int | None = None,
    ) -> dict[str, float]:
        """The "recall", "ndcg" and "coverage" at `k` on test clicks, and as "popular_recall" and so on, most-popular's.

        With bids there is also "cost_recall". A test click that was trained on is left out, as are users with no
        training click: "users" and "left_out" count those scored and the clicks that were not.
        """
        k, given = checks.integer("k", k, 1, MAX_K), read_log(test_log, columns, time_format, encoding=encoding)
        held = HeldOut(as_test_clicks(given, self.user_ids, self.item_ids), self.clicks)
        if not len(held):
            raise ValueError("the test log has no click that is new and by a user with training clicks")
        with Threads(threads) as workers:
            top = top_items(self.towers, held.users, self.clicks, k, None, workers)
        pairs = len(distinct(pair_keys(given.users, given.items)[given.clicked]))
        return held.report(top) | {"left_out": pairs - len(held)}

    def _rank(
        self, towers: Towers, rows: np.ndarray, hidden: UserItems, k: int, allowed: Ids | None, blocked: Ids | None
    ) -> Ranking:
        """The best items for these rows of `towers.users`, or the most clicked where a row is NONE."""
        k, bar = min(checks.integer("k", k), len(self.item_ids)), self._bar(allowed, blocked)
        items, values = checks.zeros((len(rows), k), np.int32), checks.zeros((len(rows), k), np.float32)
        known = rows != NONE
        with Threads() as threads:
            items[known] = top_items(towers._replace(bias=towers.bias + bar), rows[known], hidden, k, None, threads)
        values[known] = scores(towers, rows[known], items[known])
        if not known.all():
            popular = self._by_clicks[bar[self._by_clicks] == 0][:k]
            items[~known], values[~known] = np.pad(popular, (0, k - len(popular)), constant_values=NONE), np.nan
        return Ranking(items, values)

    def _bar(self, allowed: Ids | None, blocked: Ids | None) -> np.ndarray:
        """Minus infinity for each item that may not be listed, and zero for the rest."""
        bar = np.zeros(len(self.item_ids) + 1, np.float32)  # the last stands for every unknown id
        if allowed is not None:
            names = _names("allowed", allowed)
            bar[:] = -np.inf
            bar[self._items.codes(names)] = 0
            if names and bar[:-1].all():
                raise ValueError(f"no allowed item is in the model, whose ids are like {self.item_ids[:3].tolist()}")
        if blocked is not None:
            bar[self._items.codes(_names("blocked", blocked))] = -np.inf
        return bar[:-1]

    def _lists(self, ranking: Ranking, with_scores: bool) -> Lists:
        lists = [self.item_ids[row[row != NONE]].tolist() for row in ranking.items]
        if not with_scores:
            return lists
        return [
            list(zip(ids, values, strict=False)) for ids, values in zip(lists, ranking.scores.tolist(), strict=True)
        ]

    def _histories(self, clicks: Iterable[Ids], need_all: bool) -> UserItems:
        if isinstance(clicks, str) or not isinstance(clicks, Iterable):
            raise ValueError(f"clicks must be a list with a list of item ids for each user, such as [[{clicks!r}]]")
        names = [_names("each user's clicks", own) for own in clicks]
        items = self._items.codes(name for own in names for name in own)
        users = np.arange(len(names)).repeat([len(own) for own in names])
        pairs = key_pairs(distinct(pair_keys(users, items)[items != NONE]))
        lists = user_items(*pairs, len(names), len(self.item_ids))
        if need_all and not lists.sizes.all():
            row = lists.sizes.argmin()
            raise ValueError(f"clicks[{row}] has no item of the model: {names[row][:3]}; unknown='popular' allows that")
        return lists

    @cached_property
    def _users(self) -> IdIndex:
        return IdIndex(self.user_ids.tolist())

    @cached_property
    def _items(self) -> IdIndex:
        return IdIndex(self.item_ids.tolist())

    @cached_property
    def _by_clicks(self) -> np.ndarray:
        return np.argsort(-most_popular(self.clicks).bias, kind="stable")

    @cached_property
    def _seen(self) -> UserItems:
        if self.skips is None:
            raise ValueError("exclude_shown needs the shown rows, which format 1 did not save: fit the model again")
        both = (self.clicks, self.skips)
        users, items = np.concatenate([one.users for one in both]), np.concatenate([one.items for one in both])
        return user_items(users, items, len(self.user_ids), len(self.item_ids))

    @cached_property
    def _directions(self) -> Towers:
        unit = to_unit_length(self.towers.items.copy())
        return Towers(unit, unit, np.zeros(len(unit), np.float32))

    @cached_property
    def _newcomers(self) -> Newcomers:
        return Newcomers(self.towers, self.clicks)

    # New items

    def add_items(self, item_features: object, *, encoding: str | None = None) -> Self:
        """A model that also has these items, with vectors from their features. Clicked items stay as they are."""
        if self.item_tower is None:
            raise ValueError("add_items needs a model that was fitted with item_features=")
        return self._with_items(self.item_tower, read_item_features(item_features, encoding))

    def with_item_tower(self, features: ItemFeatures) -> Self:
        """A model that has learnt from its clicked items how to embed any other."""
        return self._with_items(features.tower(self.item_vectors, self.clicks), features.table)

    def _with_items(self, tower: ItemTower, table: FeatureTable) -> Self:
        assert table.keys is not None and self.skips is not None
        order = np.argsort(table.keys)  # so that the order of the table's rows makes no difference
        item_ids, codes = self._items.extended(table.keys[order])
        vectors = np.pad(self.item_vectors, ((0, len(item_ids) - len(self.item_ids)), (0, 0)))
        unclicked = np.bincount(self.clicks.items, minlength=len(item_ids))[codes] == 0
        vectors[codes[unclicked]] = tower(tower.encoder.transform(table)[order[unclicked]])
        towers = towers_of(self.towers.users[:0], vectors[:, :-1], vectors[:, -1])._replace(users=self.towers.users)
        clicks, skips = (lists._replace(n_items=len(item_ids)) for lists in (self.clicks, self.skips))
        return replace(self, item_ids=item_ids, towers=towers, clicks=clicks, skips=skips, item_tower=tower)

    # Files

    def save(self, folder: storage.PathLike) -> None:
        """Write the model's files. Whenever this is interrupted, the folder opens as the old model or the new."""
        model_files.write(self, folder)

    @classmethod
    def load(cls, folder: storage.PathLike) -> Self:
        """The model that `save` or `ee-gym fit` wrote to `folder`."""
        return cls(**model_files.read(folder))


def _is_no_id(value: object) -> bool:
    return isinstance(value, bool | np.bool_ | Sized) and not isinstance(value, str | bytes)


def _names(what: str, ids: Ids) -> list[str | None]:
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise ValueError(f"{what} must be a list of ids, such as [{ids!r}]")
    values = list(ids)
    if getattr(ids, "ndim", 1) > 1 or any(map(_is_no_id, values[:1])):
        raise ValueError(f"{what} must be a flat list of ids, such as one column of a table: not a table or a mask")
    return [cell_text(one) for one in values]
