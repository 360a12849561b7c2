"""Round the loop: serve with one policy, log, value another on that log, and switch to it."""

import csv
from pathlib import Path

import numpy as np

from ee_agents import Catalog
from ee_bench import evaluate

RATES = {  # which the shop does not know
    "phone": {"hat": 0.12, "mug": 0.03, "lamp": 0.02},
    "laptop": {"hat": 0.02, "mug": 0.06, "lamp": 0.14},
}
generator = np.random.default_rng(0)


def serve(shop: Catalog, visits: int, path: Path) -> float:
    """Write each impression to a log. Returns the click rate."""
    rows = []
    for device in generator.choice(list(RATES), visits).tolist():
        choice = shop.choose({"device": device})
        clicks = [generator.random() < RATES[device][str(item)] for item in choice.items]
        shop.learn(choice.items, clicks, context={"device": device})
        rows += choice.rows(clicks)
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return float(np.mean([row["reward"] == 1 for row in rows]))


# Serve and log. This policy treats all users alike, and keeps trying every item.
shop = Catalog(["hat", "mug", "lamp"], policy="epsilon-greedy:epsilon=0.3", seed=0)
print(f"The first policy earned {serve(shop, 10_000, Path('monday.csv')):.1%}")

# Evaluate a policy that looks at the user.
report = evaluate("monday.csv", {"personal": "hierarchical-linear", "even": "random"}, features=["device"])
print(report)

# Switch if the whole interval of its difference from the logger is above zero.
if report.difference_interval["personal"][0] > 0:
    shop = Catalog.from_log("monday.csv", "hierarchical-linear", features=["device"], seed=1)
    low, high = report.interval["personal"]
    print(f"Switched, expecting {low:.1%} to {high:.1%}. It earned {serve(shop, 5000, Path('tuesday.csv')):.1%}")
