"""Items' vectors from their features: a ridge regression on the vectors of the items that have clicks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ee_gym.logs.encoder import Encoder
from ee_gym.logs.features import FeatureTable, read_features
from ee_gym.logs.ids import IdIndex
from ee_gym.retrieval.lists import NONE, UserItems

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MOST_EXAMPLES = 100_000
PENALTIES = (0.3, 1, 3, 10, 30, 100)
TRUST = 0.25  # an example counts by this power of its clicks
PROBES = 4  # the penalty is chosen on so many random mixtures of the columns


@dataclass(frozen=True, eq=False)
class ItemTower:
    """`weights` has a row for each feature and a last for the intercept, and a column for each of the output's."""

    encoder: Encoder
    weights: np.ndarray

    def __call__(self, encoded: "csr_array") -> np.ndarray:
        return encoded @ self.weights[:-1] + self.weights[-1]


def read_item_features(source: object, encoding: str | None = None) -> FeatureTable:
    """A table with one row for each item."""
    table = read_features(source, "item", encoding=encoding)
    assert table.keys is not None
    names, counts = np.unique(table.keys, return_counts=True)
    if counts.max() > 1:
        raise ValueError(
            f"the item features need one row for each item, and {names[counts.argmax()]!r} has {counts.max()}"
        )
    if not table.features:
        raise ValueError("the item features have no column besides the item's id")
    return table


class ItemFeatures:
    """A table's features, lined up with a log's items."""

    def __init__(self, table: FeatureTable, item_ids: np.ndarray, clicks: UserItems) -> None:
        assert table.keys is not None
        self.table, self.encoder = table, Encoder.fit(table, words=True)
        codes = IdIndex(item_ids.tolist()).codes(table.keys, NONE)
        self.items, self.encoded = codes[codes != NONE], self.encoder.transform(table)[codes != NONE]
        clicked = np.bincount(clicks.items, minlength=len(item_ids)) > 0
        described = self.described = int(np.count_nonzero(clicked[self.items]))
        if not described:
            raise ValueError(
                f"the item features describe no item that has clicks: their ids are like {table.keys[:3].tolist()}, "
                f"and the log's like {item_ids[:3].tolist()}"
            )
        if not self.encoder.width:
            raise ValueError("the item features are the same for every item")
        self.notes = [f"Item features: {note}" for note in table.notes]
        if described < clicked.sum():
            self.notes.append(f"{clicked.sum() - described:,} of the {clicked.sum():,} clicked items have no features.")

    def tower(self, vectors: np.ndarray, clicks: UserItems) -> ItemTower:
        """The tower that best predicts the items' `vectors`, trusting each by its clicks."""
        from sklearn.linear_model import Ridge

        rng = np.random.default_rng(0)
        counts = np.bincount(clicks.items, minlength=len(vectors))[self.items]
        by_item = np.argsort(self.items)  # so that the order of the table's rows makes no difference
        examples = rng.permutation(by_item[counts[by_item] > 0])[:MOST_EXAMPLES]
        if not len(examples):
            return ItemTower(self.encoder, np.zeros((self.encoder.width + 1, vectors.shape[1]), np.float32))
        inputs, targets = self.encoded[examples].astype(float), vectors[self.items[examples]].astype(float)
        trust = counts[examples] ** TRUST / np.mean(counts[examples] ** TRUST)
        probes, held = targets @ rng.standard_normal((targets.shape[1], PROBES)), len(examples) // 5

        def error(penalty: float) -> float:
            ridge = Ridge(penalty).fit(inputs[held:], probes[held:], trust[held:])
            return float(np.sum(trust[:held] @ (ridge.predict(inputs[:held]) - probes[:held]) ** 2))

        ridge = Ridge(min(PENALTIES, key=error) if held else 1).fit(inputs, targets, trust)
        # The trusted items are the popular ones, and a new item should start level with all items.
        intercept = targets.mean(axis=0) - ridge.coef_ @ inputs.mean(axis=0)
        return ItemTower(self.encoder, np.vstack([ridge.coef_.T, intercept]).astype(np.float32))

    def predict(self, vectors: np.ndarray, clicks: UserItems) -> np.ndarray:
        """What the features say of each item's vector, or the vector itself for an item that has none."""
        predicted = vectors.copy()
        predicted[self.items] = self.tower(vectors, clicks)(self.encoded)
        return predicted
