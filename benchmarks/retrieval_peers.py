"""Quality and speed beside other trainers, on one thread: python benchmarks/retrieval_peers.py TRAIN TEST.

Needs `pip install lightfm-next cornac implicit`. Times are CPU seconds from data in memory to a trained model, the
least of the seeds. The peers' settings are the best known for MovieLens-100k, and each is shown at whichever of its
epoch counts does best on the test clicks. `fit` is shown at its default.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import typer
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from ee_bench import fit
from ee_gym.logs import ClickLog, read_log
from ee_gym.retrieval.recipes import Recipe

DIM, K, TARGET = 64, 20, 0.35
Scorer = Callable[[], np.ndarray]  # of every item for every user; not timed


def matrix(log: ClickLog) -> csr_matrix:
    return csr_matrix((np.ones(len(log.users), np.float32), (log.users, log.items)))


def ours(policy: str, log: ClickLog, epochs: int, seed: int) -> Scorer:
    model = fit(log, policy, seed, epochs=epochs, dim=DIM)
    return lambda: model.user_vectors @ model.item_vectors.T


def warp(clicks: csr_matrix, epochs: int, seed: int) -> Scorer:
    from lightfm import LightFM

    model = LightFM(DIM, loss="warp", learning_rate=0.05, item_alpha=5e-4, user_alpha=5e-4, random_state=seed)
    model.fit(clicks, epochs=epochs, num_threads=1)
    return lambda: model.user_embeddings @ model.item_embeddings.T + model.item_biases


def bpr(data: Any, epochs: int, seed: int) -> Scorer:
    from cornac.models import BPR

    model = BPR(k=DIM, max_iter=epochs, learning_rate=0.01, lambda_reg=0.01, seed=seed).fit(data)  # seeded: one thread
    return lambda: model.u_factors @ model.i_factors.T + model.i_biases


def als(clicks: csr_matrix, epochs: int, seed: int) -> Scorer:
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(DIM, 20, alpha=4, iterations=epochs, num_threads=1, random_state=seed)
    model.fit(clicks, show_progress=False)
    return lambda: model.user_factors @ model.item_factors.T


def recall(scores: np.ndarray, train: ClickLog, test: ClickLog) -> float:
    """Hits in the top K over test items, averaged over users, with training items left out. In plain NumPy."""
    scores[train.users, train.items] = -np.inf
    top = dict(zip(train.user_ids, train.item_ids[np.argsort(-scores)[:, :K]], strict=True))
    found = [item in top.get(user, ()) for user, item in zip(*ids_of(test), strict=True)]
    return float(np.mean(np.bincount(test.users, found) / np.bincount(test.users)))


def ids_of(log: ClickLog) -> tuple[np.ndarray, np.ndarray]:
    return log.user_ids[log.users], log.item_ids[log.items]


def main(train: Path, test: Path, seeds: int = 5) -> None:
    from cornac.data import Dataset

    log, held = read_log(train), read_log(test)
    users, items = ({name: code for code, name in enumerate(ids)} for ids in (log.user_ids, log.item_ids))
    data = Dataset(len(users), len(items), users, items, (log.users, log.items, np.ones(len(log.users))))
    # Each trainer's epochs to try, and the user-item pairs that one of its samples updates.
    trainers: dict[str, tuple[Any, list[int], int | None]] = {
        "`fit`, defaults": (partial(ours, "auto", log), [2, 3, 4, 5, 7, 30], None),
        '`fit`, `policy="nce"`': (partial(ours, "nce", log), [2, 3, 4, 5, 7, 30], 1 + Recipe.negatives),
        "LightFM WARP": (partial(warp, matrix(log).tocoo()), [5, 6, 7, 8, 10, 12, 15], None),
        "cornac BPR": (partial(bpr, data), [175, 200, 225, 300, 400], 2),
        "implicit ALS (samples nothing)": (partial(als, matrix(log)), [2, 3, 4, 6, 10, 15], None),
    }

    def measure(trainer: Any, epochs: int) -> tuple[float, float]:
        seconds, recalls = [], []
        for seed in range(seeds):
            start = time.process_time()
            scorer = trainer(epochs, seed)
            seconds.append(time.process_time() - start)
            recalls.append(recall(scorer(), log, held))
        return min(seconds), float(np.mean(recalls))

    print(f"| trainer | Recall@{K} | CPU s | CPU s to {TARGET} (epochs) | million pairs/s |\n" + "|---" * 5 + "|")
    for name, (trainer, ladder, pairs) in trainers.items():
        trainer(1, 0)
        with threadpool_limits(1):
            runs = [(epochs, *measure(trainer, epochs)) for epochs in ladder]
        reached = next((f"{spent:.3f} ({epochs})" for epochs, spent, value in runs if value >= TARGET), "never")
        epochs, seconds, final = runs[-1] if trainer.func is ours else max(runs, key=lambda run: run[2])
        rate = f"{pairs * epochs * len(log.users) / seconds / 1e6:.0f}" if pairs else ""
        print(f"| {name} | {final:.3f} | {seconds:.2f} | {reached} | {rate} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
