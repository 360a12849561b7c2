"""`Catalog`, as a service would use it."""

import copy
import multiprocessing
import os
import pickle
import runpy
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ee_agents import Agent, Catalog, Task, make
from ee_gym.kernels.distinct import distinct
from ee_gym.logs import read_impressions

ITEMS = ["hat", "mug", "lamp", "rug"]


def chances(shop, *context, **options):
    return dict(zip(shop.items, shop.probabilities(*context, **options)[0].tolist(), strict=True))


def taught(slots=1, seed=0, policy="thompson"):
    shop = Catalog(ITEMS, policy, slots, seed)
    shop.learn(ITEMS * 5, [1, 0, 0, 1] * 2 + [0, 1, 0, 0] + [0] * 8)
    return shop


def test_one_click_gives_the_known_chances():
    shop = Catalog(["hat", 7], "thompson")
    assert shop.learn(["7"], [1]) == 1
    assert chances(shop) == pytest.approx({"hat": 1 / 3, 7: 2 / 3}, rel=1e-5)
    choice = shop.choose()
    assert choice.propensities == [chances(shop)[choice.items[0]]]


@pytest.mark.parametrize("policy", ["hierarchical-thompson", "epsilon-greedy:epsilon=0.5"])
def test_propensities_are_the_frequencies_of_choose(policy):
    shop, allowed, draws = taught(2, policy=policy), ["hat", "lamp", "vase"], 10_000
    shop.add("vase")
    choices = [shop.choose(allowed=allowed) for _ in range(draws)]
    seen = Counter(row for choice in choices for row in zip(range(2), choice.items, choice.propensities, strict=True))
    assert {item for _, item, _ in seen} == set(allowed) and len(seen) == 6
    for (_, _, chance), times in seen.items():
        assert abs(times / draws - chance) < 4.5 * np.sqrt(chance * (1 - chance) / draws)


@given(st.lists(st.tuples(st.sampled_from(["add", "remove", "click", "miss"]), st.integers(0, 7)), max_size=40))
def test_each_item_has_its_own_rewards_and_no_others(events):
    """Against counts in a dict, and an agent that was given only those."""
    shop, counts, known = Catalog([], "thompson"), {}, set()
    for event, item in events:
        if event == "add":
            shop.add([item])
            counts.setdefault(item, [])
            known.add(item)
        elif item in known and event == "remove":
            shop.remove([item])
            counts.pop(item, None)
        elif item in known:
            assert shop.learn([item], [event == "click"]) == (item in counts)
            counts.get(item, []).append(event == "click")
    assert sorted(shop.items) == sorted(counts)
    if len(counts) > 1:
        agent = make("thompson", len(counts))
        for arm, item in enumerate(shop.items):
            for reward in counts[item]:
                agent.update(None, arm, reward)
        np.testing.assert_allclose(shop.probabilities()[0], agent.probabilities(None), atol=1e-6)


def test_a_new_item_starts_from_what_items_are_like():
    rng = np.random.default_rng(0)
    shop, shown = Catalog(range(12), seed=0), rng.integers(12, size=60_000)
    shop.learn(shown, rng.random(60_000) < rng.beta(4, 196, 12)[shown])
    before = chances(shop)
    shop.add(["new"])
    assert chances(shop, allowed=range(12)) == pytest.approx(before | {"new": 0}, abs=1e-6)
    assert 0.005 < chances(shop)["new"] < 0.3  # a flat prior would give it 96%


def test_items_beyond_an_agents_arms_start_as_added_ones():
    agent = make("hierarchical-thompson", 4)
    for step in range(400):
        agent.update(None, step % 4, step % 25 == 0)
    added = Catalog(range(4), agent)
    added.add([4, 5])
    assert chances(Catalog(range(6), agent)) == chances(added)


def test_a_page_is_shorter_with_too_few_items():
    shop = taught(3)
    shop.remove("mug")
    assert sorted(shop.choose(allowed={"hat", "mug", "rug"}).items) == ["hat", "rug"]
    assert shop.choose(allowed=["rug"]).propensities == [1]


def test_attention_is_learnt_although_better_items_stand_higher():
    rng, attention = np.random.default_rng(0), np.array([1, 0.9, 0.2])
    rates, shop = np.array([0.2, 0.1, 0.05, 0.02]), Catalog(range(4), "thompson", slots=3)
    for _ in range(2):
        shown = np.argsort(np.arange(4) + rng.normal(size=(50_000, 4)))[:, :3]
        shop.learn(shown.ravel(), (rng.random(shown.shape) < rates[shown] * attention).ravel(), [0, 1, 2] * 50_000)
        np.testing.assert_allclose(shop.attention, attention, rtol=0.12)  # the last slot has about 600 clicks
        shop.remove(range(4))
        shop.add(range(4))


def test_a_miss_low_on_the_page_counts_for_less():
    low, high = (Catalog(ITEMS, "thompson", slots=2, attention=[1, 0.25]) for _ in range(2))
    low.learn(["hat"] * 8, [0] * 8, positions=1)
    high.learn(["hat"] * 2, [0] * 2, positions=[0, 0])
    np.testing.assert_array_equal(low.probabilities(), high.probabilities())


def users(rows, seed=0):
    """Those in Oslo like hats, and of the others, the old like mugs."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"city": rng.choice(["Oslo", "Rome"], rows), "age": rng.integers(18, 80, rows)})
    log["item"] = rng.choice(ITEMS, rows)
    liked = np.where(log.city == "Oslo", "hat", np.where(log.age > 50, "mug", "lamp"))
    return log.assign(reward=1.0 * (rng.random(rows) < np.where(log.item == liked, 0.5, 0.05)))


@pytest.mark.parametrize("start", ["no sample", "sample", "log"])
def test_contexts_by_name(start, tmp_path):
    log = users(8000)
    table = log[["city", "age"]]
    if start == "log":
        shop = Catalog.from_log(log, features=["city", "age"])
    else:
        shop = Catalog(ITEMS, "hierarchical-linear", features=table if start == "sample" else None)
        shop.learn(log.item[:-3], log.reward[:-3], context=table[:-3])
        shop.learn(log.item[-3:], log.reward[-3:], context=table[-3:].to_dict("records"))
    shop.add("vase")
    shop.save(tmp_path / "shop")
    shop = Catalog.load(tmp_path / "shop")
    asked = [{"city": "Oslo", "age": 40}, {"age": 75, "city": "Rome"}, {"city": "Rome", "age": 20}]
    assert [shop.choose(one, ITEMS).items for one in asked] == [["hat"], ["mug"], ["lamp"]]
    stranger = {"city": "Lima", "age": 49}
    choice, many = shop.choose(stranger), shop.probabilities([*asked, stranger])
    assert choice.propensities[0] == pytest.approx(many[3, 0, shop.items.index(choice.items[0])], rel=1e-3)
    with pytest.raises(ValueError, match="age"):
        shop.choose({"city": "Oslo"})


def test_rows_of_tables_are_read_and_logged_by_name():
    log, user = users(2000), {"age": 75, "city": "Rome"}
    shop = Catalog(ITEMS, "hierarchical-linear")
    shop.learn(log.item, log.reward, context=list(log[["city", "age"]].itertuples(index=False)))
    expected, frame = chances(shop, user), pd.DataFrame([user])
    assert expected["mug"] > 0.9
    for context in (frame.iloc[0], next(frame.itertuples(index=False)), frame, ["Rome", 75]):
        choice = shop.choose(context)
        assert choice.context == user
        assert choice.propensities[0] == pytest.approx(expected[choice.items[0]])


@pytest.mark.parametrize("policy", ["hierarchical-thompson", "hierarchical-linear"])
def test_the_order_of_a_batch_does_not_matter(policy):
    """Many items with rare clicks, whose spread both policies must still find."""
    rng = np.random.default_rng(0)
    rates, shown, features = rng.beta(2, 98, 400), rng.integers(400, size=60_000), rng.normal(size=(60_000, 2))
    slots = rng.integers(2, size=60_000)
    clicks, found = rng.random(60_000) < rates[shown] / (1 + slots), []
    for rows in (np.arange(60_000), np.argsort(clicks), np.argsort(shown)):
        shop = Catalog(range(400), policy, slots=2, attention=[1, 0.5])
        shop.learn(shown[rows], clicks[rows], slots[rows], features[rows])
        found.append(shop.probabilities([0, 0])[0])
    assert found[0] @ rates > 1.7 * rates.mean()
    assert np.abs(found[1:] - found[0]).sum(1).max() < (0.1 if shop.contextual else 1e-6)  # whose misses count varies


def test_a_catalog_goes_on_from_an_agent():
    rng, agent = np.random.default_rng(0), make("hierarchical-linear", Task(4, n_features=2))
    shown, features = rng.integers(4, size=400), rng.normal(size=(400, 2))
    for row in zip(features, shown, features[:, 0] * shown / 9 + rng.normal(size=400), strict=True):
        agent.update(*row)
    np.testing.assert_array_equal(Catalog(range(4), agent).probabilities(features)[:, 0], agent.probabilities(features))


def test_its_log_can_be_read_and_started_from():
    shop, fresh, rows = taught(2), Catalog(ITEMS, "thompson", 2, attention=[1, 0.5]), []
    for step in range(50):
        choice = shop.choose({"city": "Oslo"})
        rows += choice.rows([step % 3 == 0, 0])
        fresh.learn(choice.items, [step % 3 == 0, 0], [0, 1])
    log = pd.DataFrame(rows)
    read = read_impressions(log, features=["city"])
    assert read.propensity.tolist() == log.propensity.tolist() and read.position.tolist() == [0, 1] * 50
    again = Catalog.from_log(log.assign(position=log.position + 1), "thompson", 2, attention=[1, 0.5])
    assert chances(again) == pytest.approx(chances(fresh), abs=1e-6)


def test_the_advice_on_a_large_reward_can_be_followed():
    with pytest.raises(ValueError, match="reward='gaussian'"):
        Catalog(ITEMS).learn("hat", 12.5)
    assert Catalog(ITEMS, reward="gaussian").learn("hat", 12.5) == 1


def test_a_logs_weights_and_real_rewards():
    counted = Catalog.from_log({"item": ["a", "b", "a"], "clicked": [1, 0, 0], "weight": [2, 3, 1]}, "thompson")
    plain = Catalog.from_log({"item": list("aabbba"), "clicked": [1, 1, 0, 0, 0, 0]}, "thompson")
    assert chances(counted) == chances(plain)
    shop = Catalog.from_log({"item": list("ab") * 20, "reward": [30, 5, 32, 7] * 10, "position": [1, 1, 2, 2] * 10})
    assert shop.choose().items == ["a"]


@pytest.mark.parametrize("seed", [0, None])
def test_restarts_and_copies(seed, tmp_path):
    shop = taught(2, seed)
    shop.learn(["hat", "mug"], [1, 0], [1, 0])
    shop.remove(["mug"])
    shop.save(tmp_path / "shop")
    others = [Catalog.load(tmp_path / "shop"), copy.copy(shop), pickle.loads(pickle.dumps(shop))]
    for one in (shop, *others):
        one.add(["vase", "bowl"])
        assert one.learn(["mug", "hat"], [1, 0], [0, 1]) == 1
    pages = [shop.choose() for _ in range(30)]
    for other in others:
        assert (other.items, other.attention) == (shop.items, shop.attention)
        np.testing.assert_array_equal(other.probabilities(), shop.probabilities())
        assert ([other.choose() for _ in range(30)] == pages) == (seed is not None)


def test_threads_lose_no_reward():
    shop = Catalog(ITEMS, "thompson")

    def work(thread):
        for step in range(100):
            shop.add([f"{thread}.{step}"])
            assert 0 < shop.choose().propensities[0] <= 1
            shop.learn(["hat", "mug"], [step % 2, thread % 2])
            shop.remove([f"{thread}.{step}"])

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    alone = Catalog(ITEMS, "thompson")
    alone.learn(["hat", "mug"] * 400, [0, 0, 1, 1] * 200)
    assert chances(shop) == pytest.approx(chances(alone), abs=1e-6)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forks_of_a_busy_catalog_work_and_draw_apart():
    shop, context, done = taught(seed=None), multiprocessing.get_context("fork"), threading.Event()
    queue, _ = context.SimpleQueue(), shop.choose()

    def keep_busy():
        while not done.is_set():
            shop.learn(ITEMS * 500, [0] * 2000)

    with ThreadPoolExecutor(1) as thread:
        thread.submit(keep_busy)
        children = [context.Process(target=lambda: queue.put([shop.choose() for _ in range(60)])) for _ in range(3)]
        for child in children:
            child.start()
        done.set()
    for child in children:
        child.join(60)
        assert child.exitcode == 0
    assert len({tuple(choice.items[0] for choice in queue.get()) for _ in children}) == 3


class Leader(Agent):
    """Plain Python: the most rewarded."""

    def __init__(self, env, seed=None):
        super().__init__(env, seed)
        self.total, self.order, self.seen = self.per_arm(), np.arange(self.n_arms), 0

    def act(self, obs, mask=None):
        return int(self.probabilities(obs, mask).argmax())

    def update(self, obs, action, reward, where=None):
        self.total[action] += reward
        self.seen += 1

    def reset(self, where=None, arms=None):
        self.total[arms] = 0

    def probabilities(self, obs, mask=None):
        return 1.0 * (self.order == np.where(mask, self.total[:, 0], -1).argmax())


def test_an_agent_that_is_not_compiled(tmp_path):
    shop = Catalog(ITEMS, Leader)
    shop.learn(["mug", "rug", "rug"], [1, 1, 1])
    shop.add("vase")
    shop.save(tmp_path / "shop")
    shop = Catalog.load(tmp_path / "shop", policy=Leader)
    assert [shop.choose(allowed=some).items for some in (None, ["hat", "mug"], "vase")] == [["rug"], ["mug"], ["vase"]]
    assert shop._player.agent.seen == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda shop: shop.learn(["hat", "hta"], [1, 0]), "never had an item 'hta'"),
        (lambda shop: shop.learn(["hat", "mug"], [1]), "each of the 2 items"),
        (lambda shop: shop.learn(["hat", "mug"], [1, 5]), "from 0 to 1, not 5"),
        (lambda shop: shop.learn(["hat", "mug"], [1, np.nan]), "not nan"),
        (lambda shop: shop.learn(["hat", "mug"], [1, 0], [1, 2]), "counted from 0"),
        (lambda shop: shop.learn([["hat", "mug"]], [1]), "flat list"),
        (lambda shop: shop.add(["vase", None]), "text or a whole number"),
        (lambda shop: shop.add([7, "7"]), "twice"),
        (lambda shop: shop.remove(["hat", "vase"]), "never had"),
        (lambda shop: shop.choose(allowed=[]), "no item"),
        (lambda shop: Catalog(range(3)).choose(allowed=np.array([False, False, True])), "not a True or False"),
        (lambda shop: shop.choose({"Weight": 70}).rows([0, 0]), "'Weight', which means something else"),
        (lambda shop: Catalog().choose(), "no items"),
        (lambda shop: Catalog(ITEMS, "linucb").choose(), "needs a context"),
        (lambda shop: Catalog(ITEMS, "linucb").choose({}), "it has none"),
        (lambda shop: Catalog(ITEMS, "linucb").choose({"taste": [0.1, 0.2]}), "'taste' must be one number"),
        (lambda shop: Catalog(ITEMS, "linucb").probabilities({"age": 3, "tags": ["a"]}), "'tags' must be one number"),
        (lambda shop: Catalog(ITEMS, "linucb", features=2).choose([1, 2, 3]), "2 numbers"),
        (lambda shop: Catalog(ITEMS, "linucb", features=2).choose([1, np.nan]), "nan"),
        (lambda shop: Catalog(ITEMS, "thompson:alpha=[1,2,3,4]").add("vase"), "cannot take more than its 4 items"),
        (lambda shop: Catalog.from_log({"item": [1], "clicked": [1], "position": [3]}, attention=[1]), "3 positions"),
        (lambda shop: Catalog(ITEMS, Leader, slots=2), "compiled Policy"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(call, message):
    shop = taught(2)
    with pytest.raises(ValueError, match=message):
        call(shop)
    assert shop.items == ITEMS and chances(shop) == chances(taught(2))


@given(st.integers(0, 3000), st.sampled_from(["i1", "i8", "f8", "U5"]))
def test_distinct_values(size, dtype):
    values = np.random.default_rng(size).integers(size + 1, size=size).astype(dtype)
    firsts, codes = distinct(values)
    np.testing.assert_array_equal(values[firsts][codes], values)
    assert len(firsts) == len(np.unique(values))


def test_the_benchmark_runs(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["serving.py", "--rows=500", "--many=40", "--slates"])
    runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "serving.py"), run_name="__main__")
    assert capsys.readouterr().out.count("`learn`, 500 rows") == 4
