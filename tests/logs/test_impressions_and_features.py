import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from ee_bench import compare
from ee_gym.logs import read_features, read_impressions, read_log

LOG = """item,shown,reward,position,weight,propensity,age,city,note
a,1,2.5,1,1,0.5,31,Oslo,x
b,0,,,1,,40,Rome,x
c,1,-1,3,2,0.25,,,x
d,1,0,2,0,0.25,22,Oslo,x
"""


def test_every_role_of_an_impression(write):
    log = read_impressions(write(LOG), features="age,City")
    assert log.item_ids.tolist() == ["a", "c"] and log.items.tolist() == [0, 1] and log.clicked is None
    assert [column.tolist() for column in (log.reward, log.position, log.weight, log.propensity)] == [
        [2.5, -1],
        [1, 3],
        [1, 2],
        [0.5, 0.25],
    ]
    np.testing.assert_array_equal(log.features["age"], [31, np.nan])
    assert log.features["city"].tolist() == ["Oslo", None] and log.ignored == ("note",)
    assert sum("Left out 1 of 4 rows" in note for note in log.notes) == 2
    assert list(read_impressions(write(LOG), features="*").features) == ["age", "city", "note"]


def test_clicks_and_rewards_stand_in_for_each_other():
    assert read_impressions({"item": [1, 2], "click": ["no", "yes"]}).reward.tolist() == [0, 1]
    assert read_impressions({"item": [1, 2], "reward": [0, 1]}).clicked.tolist() == [False, True]
    both = read_impressions({"item": [1, 2], "paid": [0, 9]}, "clicked=paid>0,reward=paid")
    assert both.clicked.tolist() == [False, True] and both.reward.tolist() == [0, 9]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LOG.replace("2.5", ""), {}, "row 1.*needs a reward"),
        (LOG.replace("2.5", "inf"), {}, "row 1.*'inf'"),
        (LOG.replace("b,0,", "b,0,7"), {}, "row 2.*not shown"),
        (LOG.replace("2.5,1", "2.5,1.5"), {}, "row 1.*whole number.*'position='"),
        (LOG.replace("1,0.5", ",0.5"), {}, "row 1.*every row a weight"),
        (LOG.replace("31", "inf"), {"features": "age"}, "row 1.*finite"),
        (LOG.replace("reward", "paid"), {}, "no 'clicked' or 'reward' column"),
        (LOG, {"features": ["town"]}, "no 'town' column"),
        (LOG, {"features": ["reward"]}, "holds the outcome"),
    ],
)
def test_bad_impressions(write, text, options, message):
    with pytest.raises(ValueError, match=message):
        read_impressions(write(text), **options)


def test_a_click_of_no_weight_is_no_click():
    log = read_log({"user": ["a", "b"], "item": ["x", "y"], "weight": [0, 3]})
    assert log.user_ids[log.users].tolist() == ["b"] and log.weight.tolist() == [3]


def test_a_features_kind_follows_from_all_its_values(write):
    table = pd.DataFrame(
        {
            "Movie ID": [1.0, 2.0, 3.0],
            "year": [1995, None, 2001],
            "size": ["1", "?", "2.5"],
            "postcode": ["0150", "7010", "150"],
            "hash": [2**62, 2**62 + 1, 5],
            "new": [True, False, True],
            "genre": ["1", "NA", "Drama"],
        }
    )
    for source in (table, write(table.to_csv()), write("Films\n\n" + table.to_csv(sep=";", index=False), "b.csv")):
        read = read_features(source, "item")
        assert read.keys.tolist() == ["1", "2", "3"] and list(read.features) == list(table)[1:]
        for name, expected in {"year": [1995, np.nan, 2001], "size": [1, np.nan, 2.5], "new": [1, 0, 1]}.items():
            np.testing.assert_array_equal(read.features[name], np.array(expected, float), strict=True)
        for name in ("postcode", "hash", "genre"):
            assert read.features[name].tolist() == table[name].astype(str).tolist()


def test_one_typo_among_numbers_is_reported():
    read = read_features({"age": [*range(20), "3O"]})
    assert read.keys is None and read.notes == ("'age' is read as text, since row 21 is '3O'.",)
    with pytest.raises(ValueError, match="row 3: 'price' is '#DIV/0!'.*measurements"):
        read_features({"price": [1.5, 2, "#DIV/0!"]})
    assert read_features({"app": ["1.1", "1.10", "1.2.3"]}).features["app"].tolist() == ["1.1", "1.10", "1.2.3"]


def test_the_header_of_a_table_with_no_known_name(write):
    read = read_features(write("Rewards, by arm\n\nleft;middle;right\n0,5;1,5;2,5\n1,5;2,5;3,5\n"))
    assert {name: values.tolist() for name, values in read.features.items()} == {
        "left": [0.5, 1.5],
        "middle": [1.5, 2.5],
        "right": [2.5, 3.5],
    }
    with pytest.raises(ValueError, match="needs a header"):
        read_features(write("5,1\n2,3\n"))
    assert read_features(write("5,p\n2,e\n"), key=1).keys.tolist() == ["p", "e"]


def click_rate(log, **options):
    return compare("ReplayBandit-v0", ["random"], log=log, runs=64, **options).click_rate["random"]


def test_replay_leaves_out_rows_that_were_not_shown():
    log = pd.DataFrame({"item": "a", "shown": [1] * 200 + [0] * 200, "clicked": [1] * 10 + [0] * 390})
    np.testing.assert_array_equal(click_rate(log), click_rate(log[:200].drop(columns="shown")))


def test_replay_counts_a_weight_as_repeated_rows():
    counted = pd.DataFrame({"item": list("aabb"), "clicked": [1, 0, 1, 0], "weight": [10, 90, 30, 70]})
    repeated = counted.loc[counted.index.repeat(counted.weight), ["item", "clicked"]]
    np.testing.assert_array_equal(click_rate(counted, horizon=20), click_rate(repeated, horizon=20))
    assert click_rate(counted[:2].assign(weight=[250.5, 751.5])).mean() == pytest.approx(0.25, abs=0.01)
    with pytest.raises(ValueError, match="counted by its weight, must be a whole number from 1 to"):
        gym.make("ReplayBandit-v0", log=counted.assign(weight=1e12))


def test_replay_reads_only_what_it_uses(write):
    path = write("item,reward,position\nZoë,1,top\n".encode("cp1252"))
    problem = gym.make("ReplayBandit-v0", log=path, encoding="cp1252").unwrapped.problem
    assert problem.item_ids == ["Zoë"] and problem.notes[0] == "Ignored column: 'position'."


def test_a_list_of_dicts_is_a_table():
    rows = [{"item": "hat", "reward": 1.0, "age": 31}, {"reward": 0.0, "item": 7}]
    read = read_impressions(rows, features="age")
    assert read.item_ids[read.items].tolist() == ["hat", "7"] and read.reward.tolist() == [1, 0]
    np.testing.assert_array_equal(read.features["age"], [31, np.nan])
