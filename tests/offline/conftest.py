import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def simulate():
    """Logs of users from two equally common countries. The tables are shaped (countries, items)."""

    def log(rates, logger, rows, seed=0):
        rng, rates, logger = np.random.default_rng(seed), np.array(rates), np.array(logger)
        country = rng.integers(2, size=rows)
        item = (logger.cumsum(1)[country, :-1] < rng.random((rows, 1))).sum(1)
        columns = {
            "item": np.array(["hat", "mug", "pen"])[item],
            "reward": (rng.random(rows) < rates[country, item]) * 1.0,
            "propensity": logger[country, item],
            "country": np.array(["no", "se"])[country],
        }
        return pd.DataFrame(columns)

    return log
