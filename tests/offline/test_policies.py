"""Each way of giving a policy."""

from functools import partial

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from ee_agents import Catalog, EpsilonGreedy, make
from ee_bench import Vectorised, evaluate
from ee_bench.offline import scoring

RATES, LOGGER = [[0.3, 0.1], [0.05, 0.4]], [[0.7, 0.3], [0.4, 0.6]]


@pytest.fixture
def log(simulate):
    return simulate(RATES, LOGGER, 3000)


def ips(log, chances):
    """Given each row's chances of hat and mug."""
    chances = np.broadcast_to(chances, (len(log), 2))
    return pytest.approx(np.mean(np.where(log.item == "hat", *chances.T) / log.propensity * log.reward))


def test_all_spellings_of_one_policy_agree(log):
    policies = {
        "item": lambda user: "hat" if user["country"] == "no" else "mug",
        "chances": lambda user: {"hat": 1} if user["country"] == "no" else {"hat": 0, "mug": 1},
        "items": Vectorised(lambda users: np.where(users["country"] == "no", "hat", "mug")),
        "table": Vectorised(lambda users: users["country"][:, None] == ["se", "no"], ["mug", "hat"]),
    }
    first, *others = (evaluate(log, policies).estimates[label] for label in policies)
    assert others == [first] * 3 and first.ips == ips(log, log.country.to_numpy()[:, None] == ["no", "se"])


def test_ids_match_by_their_text(log):
    log["item"] = log.item.map({"hat": 10, "mug": 2})
    policies = {"numbers": {10: 0.7, 2.0: 0.3}, "series": pd.Series({"2": 0.3, "10": 0.7})}
    report = evaluate(log, policies)
    assert report.estimates["numbers"] == report.estimates["series"] and not report.estimates["series"].unknown


def test_a_catalog_is_valued_as_it_stands(log, tmp_path):
    shop = Catalog(["mug", "hat"], "epsilon-greedy:epsilon=0.2")
    shop.learn(["mug", "hat"], [1, 0])
    shop.save(tmp_path / "shop.npz")
    report = evaluate(log, {"live": shop, "saved": str(tmp_path / "shop.npz")})
    assert report.estimates["live"] == report.estimates["saved"] and report.estimates["live"].ips == ips(
        log, [0.1, 0.9]
    )
    np.testing.assert_allclose(shop.probabilities(), [[0.9, 0.1]])


def test_an_agents_arms_are_the_items_in_order_or_by_number(log, tmp_path):
    agent = make("epsilon-greedy:epsilon=0.3", 3)
    for arm, reward in enumerate([0, 1, 0]):
        agent.update(None, arm, reward)
    agent.save(tmp_path / "agent")
    with pytest.raises(ValueError, match="3 arms, and the log has 2 items"):
        evaluate(log, agent)
    own = evaluate(log.assign(item=(log.item == "mug") * 1), {"old": tmp_path / "agent"}).estimates["old"]
    assert own.ips == ips(log, [0.1, 0.8]) and own.unknown == pytest.approx(0.1)


def test_contextual_policies_find_their_columns(log, simulate):
    other = simulate(RATES, LOGGER, 300, seed=1)
    shop = Catalog.from_log(other, features="country")
    env = gym.make("ReplayBandit-v0", log=other, features="country")
    agent, flags = make("hierarchical-linear", env), np.eye(2)[(other.country == "se") * 1]
    for flag, item, reward in zip(flags, other.item, other.reward, strict=True):
        agent.update(flag, int(item == "mug"), reward)
    report, swedes = evaluate(log, {"shop": shop, "agent": agent, "named": "hierarchical-linear"}), log.country == "se"
    assert report.estimates["shop"].ips == ips(log, shop.probabilities({"country": log.country.to_numpy()})[:, 0])
    assert report.estimates["agent"].ips == ips(log, agent.probabilities(np.eye(2))[swedes * 1])
    assert report.interval["named"][0] < 0.35 < report.interval["named"][1] and report.difference["named"] > 0.05


def test_a_named_agent_is_not_scored_on_the_rows_that_it_learnt_from():
    rng = np.random.default_rng(0)
    log = {"item": rng.integers(100, size=2000), "clicked": rng.random(2000) < 0.3, "propensity": np.full(2000, 0.01)}
    luckiest = pd.DataFrame(log).groupby("item").clicked.mean().max()
    report = evaluate(log, {"name": "epsilon-greedy:epsilon=0", "partial": partial(EpsilonGreedy, epsilon=0)})
    assert report.estimates["name"] == report.estimates["partial"]
    assert report.interval["name"][0] < 0.3 < report.interval["name"][1] and report.value["name"] < luckiest - 0.1


def test_a_catalogs_own_pages_are_read_and_valued():
    rng, rates = np.random.default_rng(0), {"hat": 0.4, "mug": 0.2, "pen": 0.1}
    shop, rows = Catalog(list(rates), "epsilon-greedy:epsilon=0.9", slots=2, seed=0), []
    for _ in range(2000):
        choice = shop.choose()
        rows += choice.rows(rng.random(2) < np.array([rates[item] for item in choice.items]) * [1, 0.5])
    low, high = evaluate(rows, "epsilon-greedy:epsilon=0").interval["epsilon-greedy:epsilon=0"]
    assert low < (0.4 + 0.2 * 0.5) / 2 < high < low + 0.1
    with pytest.raises(ValueError, match="fills 2 slots, and the log has no position"):
        evaluate(rows, shop, columns="position=")


def test_with_more_positions_than_items_an_agent_fills_them_alike(log):
    assert evaluate(log.assign(position=np.arange(3000) % 3), "random").estimates["random"].ips == ips(log, [0.5, 0.5])


def test_a_function_sees_a_block_of_rows_at_a_time(log, monkeypatch):
    sizes, done = [], []

    def hats(users):
        sizes.append(len(users["country"]))
        return ["hat"] * sizes[-1]

    whole = evaluate(log, Vectorised(hats)).estimates["hats"]
    monkeypatch.setattr(scoring, "_BLOCK_ENTRIES", 200)
    sizes.clear()
    assert evaluate(log, Vectorised(hats), progress=lambda *rows: done.append(rows)).estimates["hats"] == whole
    assert sizes == [100] * 30 and done == [(100, 3000)] * 30


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"hat": 0.7, "mug": 0.7}, "add up to 1, not 1.4"),
        ({"hat": 1.5, "mug": -0.5}, "0 or more, not -0.5"),
        ({"hat": np.nan}, "0 or more, not nan"),
        ({"hat": "most"}, "must be numbers"),
        ({"hat": 0.5, " hat": 0.5}, "an item twice"),
        ({}, "add up to 1, not 0"),
        (0.7, "One mapping needs a label too"),
        ("thomson", "Did you mean 'thompson'"),
        ("absent.npz", "no saved agent or catalog"),
        ("linucb", "with features="),
        (lambda user: None, "not NoneType"),
        (lambda user: [0.5, 0.5], "give Vectorised"),
        (lambda user: user["city"], "given the features 'country'"),
        (Vectorised(lambda users: np.ones((3, 2)), ["hat", "mug"]), r"shape \(300, 2\), not \(3, 2\)"),
        (make("ucb", 2, seed=[0, 1]), "a batch of 2"),
    ],
)
def test_mistakes_name_the_policy(log, policy, message):
    with pytest.raises(ValueError, match=f"the policy 'mine': .*{message}"):
        evaluate(log, {"mine": policy})


def test_labels_are_distinct(log):
    for policies in (["random", "random"], {"logged": "random"}):
        with pytest.raises(ValueError, match="two rows would be labelled"):
            evaluate(log, policies)


def test_a_function_can_index_with_a_whole_number():
    log = {"item": ["hat", "mug"] * 50, "clicked": [1, 0] * 50, "propensity": [0.5] * 100, "size": [0, 0, 1, 1] * 25}
    report = evaluate(log, {"mine": lambda user: ["hat", "mug"][user["size"]]})
    assert report.value["mine"] == pytest.approx(0.5)
