"""Serve a saved model from faiss. Needs `pip install faiss-cpu`."""

import json
from pathlib import Path

import faiss
import numpy as np

from ee_bench import fit
from ee_gym.retrieval.world import World

clicks, _ = World(n_users=2000, n_items=10_000, n_impressions=600_000, click_rate=0.1).generate(seed=0)  # or your log
fit(clicks, "uniform", epochs=8).save("model")

users, items = np.load("model/user_vectors.npy"), np.load("model/item_vectors.npy")
item_ids = json.loads(Path("model/item_ids.json").read_text())
_, exact = faiss.knn(users, items, 20, faiss.METRIC_INNER_PRODUCT)

# Product quantisation needs a number of parts that divides the 65 columns. Its scores are rough, so rescore its best.
for kind, setting in (("HNSW32", "efSearch=64"), ("PQ13np,RFlat", "k_factor_rf=10")):
    index = faiss.index_factory(items.shape[1], kind, faiss.METRIC_INNER_PRODUCT)
    index.train(items)
    index.add(items)
    faiss.ParameterSpace().set_index_parameters(index, setting)  # type: ignore[arg-type]
    _, found = index.search(users, 20)  # these include a user's own clicks, which `recommend` leaves out
    share = (found[:, :, None] == exact[:, None, :]).sum() / exact.size
    print(f"{kind} finds {share:.1%} of the exact top 20. The first user's best is {item_ids[found[0, 0]]}.")
