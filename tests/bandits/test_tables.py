import gymnasium as gym
import numpy as np
import pandas as pd
import polars as pl
import pytest

from ee_agents import Agent, make
from ee_gym.bandits.contextual import Contextual
from ee_gym.logs import read_features
from ee_gym.logs.encoder import Encoder

TABLE = pd.DataFrame(
    {"city": ["Oslo", "Rome", "Oslo", None], "income": [3e4, None, 9e4, 5e4], "plan": [10, 2, 10, 1]}
)  # fmt: skip
PAID = pd.DataFrame({"call": [5, -15, 0, 2.5], "wait": [0, 0, 0, 0]})
PLAIN = TABLE.drop(columns="plan")


def encoded():
    table = read_features(PLAIN)
    return Encoder.fit(table).transform(table).toarray()


def rows_of(problem):
    """Each row's features and means, by the rules as plain Python."""
    problem = problem.for_lanes(1, "F")
    for row in range(problem.n_rows):
        problem.show_row(0, row), problem.pay_row(0, row)
        yield problem.features[0].copy(), problem.means[:, 0].copy()


def test_every_source_gives_the_same_rows_and_labels(tmp_path):
    TABLE.to_csv(tmp_path / "table.csv", sep=";", index=False)
    for options in (
        {"features": TABLE, "labels": "plan"},
        {"features": str(tmp_path / "table.csv"), "labels": "Plan"},
        {"features": pl.from_pandas(PLAIN), "labels": TABLE.plan},
        {"features": TABLE.assign(id=list("abcd")), "labels": "plan", "columns": "city, income"},
        {"features": PLAIN.to_numpy(), "labels": TABLE.plan, "encode": True},
    ):
        problem = Contextual(**options)
        features, means = zip(*rows_of(problem), strict=True)
        assert problem.classes == [1, 2, 10]
        np.testing.assert_array_equal(features, encoded())
        np.testing.assert_array_equal(means, np.eye(3)[[2, 1, 2, 0]])


def test_every_source_gives_the_same_rewards(tmp_path):
    PAID.to_csv(tmp_path / "paid.csv", index=False)
    both = PLAIN.join(PAID)
    for table, rewards in (
        *((PLAIN, paid) for paid in (PAID, PAID.rename_axis("visit"), PAID.to_numpy(), tmp_path / "paid.csv")),
        *((both, names) for names in ("call,wait", ["call", "wait"])),
    ):
        features, means = zip(*rows_of(Contextual(features=table, rewards=rewards)), strict=True)
        np.testing.assert_array_equal(features, encoded())
        np.testing.assert_array_equal(means, PAID)


def test_rewards_are_paid_as_they_are_unless_they_are_chances():
    env = gym.make("ContextualBandit-v0", features=PLAIN, rewards=PAID)
    obs, _ = env.reset(seed=0)
    for _ in range(30):
        (row,) = np.flatnonzero((encoded() == obs).all(1))
        obs, reward, _, _, info = env.step(0)
        assert obs in env.observation_space and (reward, info["regret"]) == (PAID.call[row], max(-reward, 0))
    assert (env.unwrapped.task.reward_kind, env.unwrapped.task.noise) == ("gaussian", None)
    chances = np.full((4, 2), 0.5)
    assert Contextual(features=PLAIN, rewards=chances).reward_kind == "bernoulli"
    assert Contextual(features=PLAIN, rewards=chances, noise=0).reward_kind == "gaussian"


def test_arrays_and_frames_of_scaled_numbers_are_used_as_they_are():
    numbers = np.random.default_rng(0).random((4, 2), np.float32)
    for given, options in ((99 * numbers, {}), (pd.DataFrame(numbers), {}), (pd.DataFrame(numbers), {"encode": False})):
        features, _ = zip(*rows_of(Contextual(features=given, labels=TABLE.plan, **options)), strict=True)
        np.testing.assert_array_equal(features, given)
    assert Contextual(features=pd.DataFrame(99 * numbers), labels=TABLE.plan).encoder.width == 10


def test_a_copy_of_the_labels_is_a_feature_if_it_is_named():
    problem = Contextual(features=TABLE.assign(before=TABLE.plan), labels="plan", columns="before")
    assert problem.encoder.names == ["before<2", "before>=2", "before>=10", "before"]


@pytest.mark.parametrize(
    ("written", "classes"),
    [(["2.5", "10.5", "-1", "2.5"], [-1, 2.5, 10.5]), (["1.1", "1.10", "1.2", "1.1"], ["1.1", "1.10", "1.2"])],
)
def test_labels_with_fractions_are_in_the_order_of_numbers(written, classes):
    assert Contextual(features=PLAIN.assign(price=written), labels="price").classes == classes


def test_a_saved_agent_has_the_encoder(tmp_path):
    task = Contextual(features=TABLE, labels="plan").describe()
    make("random", task).save(tmp_path / "agent")
    encoder = Encoder.from_json(Agent.load(tmp_path / "agent").task.details["encoder"])
    np.testing.assert_array_equal(encoder.transform(read_features(TABLE)).toarray(), encoded())


def test_a_column_of_many_values_is_cut_with_a_note():
    table = {"shop": [f"s{number % 150}" for number in range(300)], "id": [f"u{number}" for number in range(300)]}
    problem = Contextual(features=table, labels=np.arange(300) % 2)
    assert problem.n_features == 100 and "'shop', 'id', only the 100 commonest" in problem.notes[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "kind"}, "no 'kind' column"),
        ({"labels": "city"}, "row 4.*every row needs"),
        ({"labels": ["a", np.nan, "b", "a"]}, r"labels\[1\] is missing"),
        ({"labels": PAID}, "pass rewards="),
        ({"labels": "plan", "rewards": PAID}, "in place of labels"),
        ({"labels": "plan", "columns": ["city", "Plan"]}, "holds the labels"),
        ({"labels": 2, "columns": ["city", "plan"]}, "'plan' holds the labels"),
        ({"labels": TABLE.plan}, "'plan' holds the labels"),
        ({"features": PLAIN.assign(big=TABLE.plan > 5), "labels": TABLE.plan > 5}, "'big' holds the labels"),
        ({"labels": "plan", "noise": 1}, "noise is for"),
        ({"labels": "plan", "encode": False}, "'city' holds text"),
        ({"rewards": "plan,income"}, "row 2 of 'income' is missing"),
        ({"rewards": PAID[:3]}, "each of the 4 rows of features, not 3"),
        ({"rewards": PAID.assign(user_id=range(4))}, "'user_id' holds ids"),
        ({"features": PLAIN.join(PAID), "rewards": PAID}, "the same column 'call'"),
        ({"features": np.eye(4), "labels": "plan"}, "no names"),
        ({"features": {"a": [1, 1], "b": [0, 1]}, "labels": "b"}, "nothing to learn from 'a'"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(ValueError, match=message):
        Contextual(**{"features": TABLE} | options)


@pytest.mark.parametrize(
    ("labels", "message"),
    [(np.linspace(0, 1, 40), "40 different fractions"), (pd.Series([1, "a"] * 20), "mixes text and numbers")],
)
def test_labels_that_are_not_classes_are_refused(labels, message):
    with pytest.raises(ValueError, match=message):
        gym.make("ContextualBandit-v0", features=np.ones((40, 2)), labels=labels)
