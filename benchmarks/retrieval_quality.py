"""Recall and time beside ALS and item neighbours: python benchmarks/retrieval_quality.py SPLIT... [--seeds 3].

Needs `pip install implicit`. Times are CPU seconds on one thread, from clicks in memory to a trained model. Like `fit`,
each peer chooses its settings on a tenth of the training clicks. `--fixed` adds every recipe, to compare the default
with the best in hindsight.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import typer
from scipy.sparse import csr_matrix, diags
from threadpoolctl import threadpool_limits

from ee_bench import fit
from ee_gym.retrieval.recipes import DEFAULT_RECIPES, Recipe
from reporting import print_table
from retrieval_splits import Scorer, Split, by_vectors, hold_out, recall, timed

TUNING_USERS = 3000
Trainer = Callable[[csr_matrix], Scorer]


def als(penalty: float, alpha: float, clicks: csr_matrix) -> Scorer:
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(64, penalty, alpha=alpha, iterations=15, num_threads=1, random_state=0)
    model.fit(clicks, show_progress=False)
    return by_vectors(model.user_factors, model.item_factors)


def neighbours(power: float, count: int, clicks: csr_matrix) -> Scorer:
    """Co-occurrence, over each shared user's clicks and a power of the neighbour's, cut to `count` neighbours."""
    from implicit.nearest_neighbours import all_pairs_knn

    per_user, per_item = (np.maximum(clicks.getnnz(axis=axis), 1.0) for axis in (1, 0))
    scaled = (diags(per_user**-0.25) @ clicks @ diags(per_item**-power)).tocsr()
    similar = diags(per_item ** (power - 0.5)) @ all_pairs_knn(scaled, count, 1, False).tocsr()
    return lambda rows: (clicks[rows] @ similar).toarray()


PEERS: dict[str, list[Trainer]] = {
    "implicit ALS": [partial(als, penalty, alpha) for penalty in (20, 100) for alpha in (4, 16, 64)],
    "item neighbours": [partial(neighbours, power, count) for power in (0.1, 0.3, 0.5) for count in (100, 1000)],
}


def tuned(trainers: list[Trainer], clicks: csr_matrix) -> Trainer:
    kept, held = hold_out(clicks, 0.1)
    sampled = np.random.default_rng(0).permutation(held.shape[0]) < TUNING_USERS
    return max(trainers, key=lambda trainer: recall(trainer(kept), kept, diags(sampled * 1.0).tocsr() @ held))


def rows(folder: Path, seeds: int, fixed: bool, peers: bool) -> Iterator[list[object]]:
    split = Split.read(folder)
    log, train, test = split.log(split.train), split.train, split.test
    recipes = [name for name in DEFAULT_RECIPES if not (Recipe.named(name).real or Recipe.named(name).fuzzy)]
    for policy in ("auto", *(recipes if fixed else recipes[:1])):
        runs = [timed(partial(fit, log, policy, seed, threads=1)) for seed in range(seeds)]
        recalls = [recall(by_vectors(*split.vectors(model)), train, test) for model, _ in runs]
        each = ", ".join(f"{value:.4f}" for value in recalls)
        yield [folder.name, f"fit, {policy}", f"{np.mean(recalls):.4f}", each, max(spent for _, spent in runs), ""]
    for name, trainers in PEERS.items() if peers else ():
        best, tuning = timed(partial(tuned, trainers, train))
        scorer, spent = timed(partial(best, train))
        yield [folder.name, name, f"{recall(scorer, train, test):.4f}", "", spent, tuning]


def main(splits: list[Path], seeds: int = 3, fixed: bool = False, peers: bool = True) -> None:
    fit({"user": np.arange(400) % 21, "item": np.arange(400) % 50})  # so that no time includes compiling
    with threadpool_limits(1):
        for folder in splits:
            header = ["log", "trainer", "Recall@20", "each seed", "CPU s", "CPU s to tune"]
            print_table([header, *rows(folder, seeds, fixed, peers)])


if __name__ == "__main__":
    typer.run(main)
