"""After `fit`: python benchmarks/retrieval_serving.py SPLIT... [--only search].

Measures approximate search (needs faiss-cpu), users held out of training, and a warm start. For a split that also has
items.csv, it measures items held out of training, beside LightFM (needs lightfm-next).
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import typer
from scipy.sparse import csr_matrix, diags, hstack, identity

from ee_bench import Model, fit
from ee_gym.logs import read_features
from ee_gym.logs.encoder import Encoder
from reporting import print_table
from retrieval_splits import K, Split, by_vectors, hold_out, recall, timed

Rows = Iterator[tuple[str, str]]


def keeping(flags: np.ndarray) -> csr_matrix:
    """Multiplying by this keeps the marked rows, or columns."""
    return diags(flags.astype(np.float32)).tocsr()


def search(split: Split, model: Model, folder: Path) -> Rows:
    import faiss

    users, items = model.user_vectors[:: -(-len(model.user_ids) // 5000)].copy(), model.item_vectors
    exact = faiss.knn(users, items, K, faiss.METRIC_INNER_PRODUCT)[1]
    for kind, setting in (("HNSW32", "efSearch=64"), ("PQ13np,RFlat", "k_factor_rf=10")):
        index = faiss.index_factory(items.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
        index.train(items)
        index.add(items)
        faiss.ParameterSpace().set_index_parameters(index, setting)  # type: ignore[arg-type]
        found = (index.search(users, K)[1][:, :, None] == exact[:, None, :]).sum() / exact.size
        yield f"{kind} {setting}: share of the exact top {K}", f"{found:.1%}"


def new_users(split: Split, model: Model, folder: Path) -> Rows:
    """A tenth of the users are held out, and further tenths in turn until 500 users have been."""
    tenth = (10 * np.random.default_rng(0).random(len(split.user_ids))).astype(int)
    scored = (split.train.getnnz(axis=1) > 0) & (split.test.getnnz(axis=1) > 0)
    totals, users, seconds = np.zeros(2), 0, 0.0
    for turn in range(10):
        held = scored & (tenth == turn)
        without = fit(split.log(keeping(~held) @ split.train), threads=1)
        clicks, wanted = ([split.item_ids[row.indices] for row in part[held]] for part in (split.train, split.test))
        lists, spent = timed(partial(without.recommend_for, clicks, K, "popular"))
        for place, given in enumerate((lists, model.recommend(split.user_ids[held], K))):
            totals[place] += sum(np.isin(own, got).mean() for got, own in zip(given, wanted, strict=True))
        users, seconds = users + len(clicks), seconds + spent
        if users >= 500:
            break
    yield "`recommend_for`: share of trained users' recall", f"{totals[0] / totals[1]:.1%}"
    yield "`recommend_for`: users a CPU second", f"{users / seconds:,.0f}"


def warm_start(split: Split, model: Model, folder: Path) -> Rows:
    """Yesterday's log lacks a random 1% of the clicks."""
    log, measure = split.log(split.train), partial(recall, train=split.train, test=split.test)
    yesterday, fresh_seconds = timed(partial(fit, split.log(hold_out(split.train, 0.01)[0]), threads=1))
    today, seconds = timed(partial(fit, log, start=yesterday, threads=1))
    users, items = split.vectors(today)
    own = measure(by_vectors(users, items))
    yield "warm start: share of a fresh fit's time", f"{seconds / fresh_seconds:.1%}"
    yield "warm start: share of a fresh fit's recall", f"{own / measure(by_vectors(*split.vectors(model))):.1%}"
    against_old = measure(by_vectors(users, split.vectors(yesterday)[1]))
    yield "warm start: share of its recall against yesterday's items", f"{against_old / own:.1%}"


def new_items(split: Split, model: Model, folder: Path) -> Rows:
    """A fifth of the items are held out, and ranked among themselves for all their clicks. Means of 3 seeds."""
    if not (folder / "items.csv").exists():
        return
    from lightfm import LightFM

    table = read_features(folder / "items.csv", "item")
    assert table.keys is not None
    places = {key: row for row, key in enumerate(table.keys)}
    encoded = csr_matrix(Encoder.fit(table, words=True).transform(table)[[places[item] for item in split.item_ids]])
    results: dict[str, list[float]] = {}
    for seed in range(3):
        cold = np.random.default_rng(seed).random(len(split.item_ids)) < 0.2
        train, wanted = split.train @ keeping(~cold), (split.train + split.test)[:, cold]
        among_cold = partial(recall, train=wanted * 0 > 0, test=wanted)
        among_all = partial(recall, train=train, test=split.test @ keeping(~cold))
        users, items = split.vectors(fit(split.log(train), seed=seed, item_features=folder / "items.csv"))
        found = {
            "new items: `fit`": among_cold(by_vectors(users, items[cold])),
            "clicked items: `fit` with features": among_all(by_vectors(users, items)),
            "clicked items: `fit` without": among_all(by_vectors(*split.vectors(fit(split.log(train), seed=seed)))),
        }
        with_ids = hstack([encoded, identity(len(cold))]).tocsr()
        for name, features in (("features", encoded), ("features and ids", with_ids)):
            for epochs in (5, 15, 50):
                peer = LightFM(64, loss="warp", item_alpha=5e-4, user_alpha=5e-4, random_state=seed)
                peer.fit(train[:, ~cold].tocoo(), item_features=features[~cold], epochs=epochs)
                bias, vectors = peer.get_item_representations(features[cold])
                users = np.column_stack([peer.user_embeddings, np.ones(len(split.user_ids))])
                value = among_cold(by_vectors(users, np.column_stack([vectors, bias])))
                found[f"new items: LightFM, {name}, {epochs} epochs"] = value
        for name, value in found.items():
            results.setdefault(name, []).append(value)
    yield from ((name, f"{np.mean(values):.4f}") for name, values in results.items())


PARTS = {"search": search, "new-users": new_users, "warm-start": warm_start, "new-items": new_items}


def main(splits: list[Path], only: list[str] | None = None) -> None:
    for folder in splits:
        split = Split.read(folder)
        model = fit(split.log(split.train))
        print_table(
            [("measure", folder.name), *(row for name in only or PARTS for row in PARTS[name](split, model, folder))]
        )


if __name__ == "__main__":
    typer.run(main)
