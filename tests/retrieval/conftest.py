import numpy as np
import pandas as pd
import pytest

from ee_bench import fit
from ee_gym.retrieval.world import World


@pytest.fixture(scope="session")
def impressions():
    """A small log with every column, as a data frame."""
    log, _ = World(100, 150, 24_000, 0.08).generate(0)
    columns = {name: getattr(log, name) for name in ("clicked", "shown", "bid", "cpm", "time")}
    return pd.DataFrame({"user": log.user_ids[log.users], "item": log.item_ids[log.items], **columns})


@pytest.fixture(scope="session")
def grouped_clicks():
    """Clicks alone: each of 200 users clicks 12 of the 20 items whose number ends as theirs does."""
    rng = np.random.default_rng(0)
    rows = [(f"u{user}", f"{user % 10 + 10 * place:03}") for user in range(200) for place in rng.permutation(20)[:12]]
    return pd.DataFrame(rows, columns=["user", "item"])


@pytest.fixture(scope="session")
def model(grouped_clicks):
    return fit(grouped_clicks)
