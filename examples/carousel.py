"""Serve a three-slot carousel from four threads. Items come and go, clicks arrive late, and the service restarts."""

import csv
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from queue import SimpleQueue

import numpy as np

from ee_agents import Catalog, Choice

rng, numbers = np.random.default_rng(0), count()
appeal: dict[str | int, float] = {}  # each item's true click rate, which the catalog never sees
ATTENTION = np.array([1, 0.5, 0.2])
pending: SimpleQueue[tuple[Choice, np.ndarray]] = SimpleQueue()


def new_item() -> str:
    item = f"item-{next(numbers)}"
    appeal[item] = rng.beta(1, 19)
    return item


def serve(shop: Catalog, user: int) -> None:
    choice = shop.choose({"device": "phone" if user % 3 else "desktop"})
    chances = ATTENTION * [appeal[item] for item in choice.items]
    pending.put((choice, np.random.default_rng(user).random(3) < chances))


def run(shop: Catalog, hours: range, log: "csv.DictWriter[str]") -> None:
    with ThreadPoolExecutor(4) as threads:
        for hour in hours:
            late = [pending.get() for _ in range(pending.qsize())]  # the last hour's pages
            requests = [threads.submit(serve, shop, 500 * hour + user) for user in range(500)]
            shop.remove([shop.items[rng.integers(20)]])
            shop.add([new_item()])
            for choice, clicks in late:
                shop.learn(choice.items, clicks, positions=range(3))
                log.writerows(choice.rows(clicks))
            for request in requests:
                request.result()


with open("carousel.csv", "w", newline="") as file:  # noqa: PTH123
    log = csv.DictWriter(file, ["item", "position", "propensity", "reward", "device"])
    log.writeheader()
    shop = Catalog([new_item() for _ in range(20)], slots=3)
    run(shop, range(15), log)
    shop.save("carousel.npz")
    shop = Catalog.load("carousel.npz")  # the restart: the clicks that are still pending reach the new catalog
    run(shop, range(15, 30), log)

rates = np.array([appeal[item] for item in shop.items])
earned, at_random = ATTENTION @ shop.probabilities() @ rates, ATTENTION.sum() * rates.mean()
print(f"A page now earns {earned / at_random:.1f} times the clicks of a random one.")
print("Attention, as learnt:", np.round(shop.attention, 2))
