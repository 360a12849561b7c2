import pytest

ARMS = {"n_arms": 4, "horizon": 30}


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    """The path of a briefly trained policy, by algorithm and network, for four arms and 30 pulls."""
    from ee_bench.training import train

    folder = tmp_path_factory.mktemp("checkpoints")

    def path_of(algorithm="ppo", network="shared"):
        path = folder / f"{algorithm}-{network}.npz"
        if not path.exists():
            train(algorithm, steps=20_000 if network == "shared" else 2000, network=network, n_envs=32, **ARMS).save(
                path
            )
        return path

    return path_of


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Options that make each environment quick."""
    log = tmp_path_factory.mktemp("logs") / "impressions.csv"
    log.write_text("item,clicked\n" + "".join(f"{row % 3},{int(row % 7 < row % 3)}\n" for row in range(120)))
    return {
        "Bandit-v0": {"horizon": 12},
        "DriftingBandit-v0": {"horizon": 12},
        "ColdStartBandit-v0": {"horizon": 12, "turnover": 0.3, "n_arms": 3},
        "ContextualBandit-v0": {"horizon": 12, "n_features": 3},
        "ReplayBandit-v0": {"horizon": 12, "log": log},
        "NegativeSampling-v0": {
            "horizon": 12, "n_users": 60, "n_items": 40, "n_impressions": 8000, "dim": 8, "epochs": 2, "k": 5,
            "recipes": ["uniform", "popularity", "hard"],
        },
    }  # fmt: skip
