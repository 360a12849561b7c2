"""From a messy exported click log to the best recipe, and to embeddings for a nearest-neighbour index."""

from datetime import datetime, timedelta
from pathlib import Path

from ee_bench import Model, compare, fit
from ee_gym.retrieval.world import World

# A stand-in for your export: a title, its own column names, semicolons, decimal commas and day-first dates.
log, _ = World(n_users=300, n_items=500, n_impressions=60_000, click_rate=0.08).generate(seed=0)
assert log.bid is not None
lines = ["Campaign export, March", "", "Visitor;SKU;Click;Bid;Date"]
for row in log.shown.nonzero()[0].tolist():
    bid, date = f"{log.bid[row]:.2f}".replace(".", ","), datetime(2025, 3, 1) + timedelta(seconds=25 * row)
    lines.append(
        f"zoë-{log.users[row]};{log.items[row]:04};{'yes' if log.clicked[row] else 'no'};{bid};{date:%d/%m/%Y %H:%M}"
    )
Path("export.csv").write_text("\n".join(lines), encoding="utf-8-sig")

columns = "user=Visitor,item=SKU"  # Click, Bid and Date are recognised as they are
print(compare("NegativeSampling-v0", log="export.csv", columns=columns, runs=3, horizon=30))

fit("export.csv", columns=columns).save("model")  # item_vectors.npy and item_ids.json go into your index
print("Recommended for one visitor:", Model.load("model").recommend(["zoë-7"], k=5)[0])
