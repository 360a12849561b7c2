"""What the retrieval benchmarks share: a split in memory, and recall in plain NumPy.

A split is a folder with train.csv and test.csv, each with the columns user and item.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
from scipy.sparse import csr_matrix

from ee_bench import Model
from ee_gym.logs import read_log

K = 20
T = TypeVar("T")
Scorer = Callable[[np.ndarray], np.ndarray]  # from users to their scores for every item


@dataclass
class Split:
    """Users by items, under ids that cover both files."""

    user_ids: np.ndarray
    item_ids: np.ndarray
    train: csr_matrix
    test: csr_matrix

    @classmethod
    def read(cls, folder: Path) -> Self:
        logs = [read_log(folder / name) for name in ("train.csv", "test.csv")]
        user_ids = np.union1d(*(log.user_ids for log in logs))
        item_ids = np.union1d(*(log.item_ids for log in logs))
        matrices = []
        for log in logs:
            pairs = (
                np.searchsorted(user_ids, log.user_ids)[log.users],
                np.searchsorted(item_ids, log.item_ids)[log.items],
            )
            matrices.append(
                csr_matrix((np.ones(len(log.users), np.float32), pairs), (len(user_ids), len(item_ids))).sign()
            )
        return cls(user_ids, item_ids, *matrices)

    def log(self, clicks: csr_matrix) -> dict[str, np.ndarray]:
        users, items = clicks.nonzero()
        return {"user": self.user_ids[users], "item": self.item_ids[items]}

    def vectors(self, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """The model's users and items under the split's ids. An item that it lacks scores lowest."""
        users, items = (np.zeros((len(ids), model.dim + 1), np.float32) for ids in (self.user_ids, self.item_ids))
        users[:, -1], items[:, -1] = 1, -1e9
        users[np.searchsorted(self.user_ids, model.user_ids)] = model.user_vectors
        listed = np.isin(model.item_ids, self.item_ids)
        items[np.searchsorted(self.item_ids, model.item_ids[listed])] = model.item_vectors[listed]
        return users, items


def by_vectors(users: np.ndarray, items: np.ndarray) -> Scorer:
    return lambda rows: users[rows] @ items.T


def recall(scorer: Scorer, train: csr_matrix, test: csr_matrix) -> float:
    """Hits in the top K over test items, averaged over the users who have any, with training items left out."""
    users, shares = np.flatnonzero(test.getnnz(axis=1)), []
    for rows in np.array_split(users, -(-len(users) // 256)):
        scores = np.array(scorer(rows), np.float32)
        scores[train[rows].nonzero()] = -np.inf
        top, wanted = np.argpartition(scores, -K)[:, -K:], test[rows]
        shares.append(wanted[np.arange(len(rows))[:, None], top].toarray().sum(axis=1) / wanted.getnnz(axis=1))
    return float(np.concatenate(shares).mean())


def hold_out(clicks: csr_matrix, share: float) -> tuple[csr_matrix, csr_matrix]:
    """The clicks to keep, and a random share."""
    held = clicks.copy()
    held.data = (np.random.default_rng(0).random(held.nnz) < share).astype(np.float32)
    held.eliminate_zeros()
    return clicks - held, held


def timed(work: Callable[[], T]) -> tuple[T, float]:
    """A result, and the CPU seconds that it took."""
    start = time.process_time()
    return work(), time.process_time() - start
