"""What comes after `fit`: asking, new users, new items and tomorrow's log."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from ee_bench import Model, fit
from ee_bench.cli import app

ITEMS = [f"{item:03}" for item in range(200)]
CATALOGUE = pd.DataFrame({"item": ITEMS, "tags": [f"Thing|kind{item[-1]}" for item in ITEMS], "price": range(200)})


def share_in_group(names, lists):
    """An item suits the users, and resembles the items, whose number ends as its own does."""
    return np.mean([[item[-1] == name[-1] for item in items] for name, items in zip(names, lists, strict=True)])


def test_scores_are_the_exported_dot_products(model):
    ((ids, scores),) = (zip(*pairs, strict=True) for pairs in model.recommend(["u7"], 9, scores=True))
    exact = pd.Series(model.item_vectors @ model.user_vectors[model.user_ids == "u7"][0], model.item_ids)
    assert list(ids) == model.recommend(["u7"], 9)[0] and scores == pytest.approx(exact[list(ids)], abs=1e-5)
    assert np.abs(model.item_vectors.mean(0)).max() < 1e-5


def test_allowed_and_blocked_items_filter_every_kind_of_list(model):
    allowed, blocked = [*ITEMS[:30], "not yet in the model"], ITEMS[5:10]
    for ask in (
        lambda **options: model.recommend(["u7"], **options),
        lambda **options: model.recommend(["stranger"], unknown="popular", **options),
        lambda **options: model.recommend_for([["007", "017"]], **options),
        lambda **options: model.similar(["007"], **options),
    ):
        wanted = [item for item in ask(k=200)[0] if item in allowed and item not in blocked]
        assert ask(k=50, allowed=allowed, blocked=blocked) == [wanted] and ask(allowed=[]) == [[]]
    with pytest.raises(ValueError, match="no allowed item is in the model"):
        model.recommend(["u7"], allowed=[7])
    for table in (CATALOGUE[["item"]], CATALOGUE[["item"]].values.tolist(), CATALOGUE.price > 3):
        with pytest.raises(ValueError, match="flat list of ids"):
            model.recommend(["u7"], blocked=table)


def test_what_was_shown_and_not_clicked_can_be_left_out(impressions, tmp_path):
    fit(impressions, "uniform", epochs=1).save(tmp_path)
    model, shown = Model.load(tmp_path), set(impressions.item[impressions.shown & (impressions.user == "u3")])
    (everything,), (unseen,) = (model.recommend(["u3"], 150, exclude_shown=flag) for flag in (False, True))
    assert unseen == [item for item in everything if item not in shown] != everything


def test_similar_items_are_the_nearest_by_cosine(model):
    unit = model.item_vectors[:, :-1] / np.linalg.norm(model.item_vectors[:, :-1], axis=1, keepdims=True)
    (pairs,) = model.similar(["007"], 5, scores=True)
    assert [score for _, score in pairs] == pytest.approx(np.sort(unit @ unit[7])[-2:-7:-1], abs=1e-5)
    assert share_in_group(ITEMS, model.similar(ITEMS, 10)) > 0.97
    with pytest.raises(ValueError, match="'hat' is not in the model"):
        model.similar(["hat"])


def test_users_known_by_a_few_clicks(model):
    clicks = [[ITEMS[group], ITEMS[group + 50], ITEMS[group], "unknown"] for group in range(10)]
    lists = model.recommend_for(clicks, k=10)
    assert share_in_group(ITEMS[:10], lists) > 0.97 and not {"000", "050"} & set(lists[0])
    assert model.recommend_for(clicks[3:4], k=10) == lists[3:4] and model.recommend_for([]) == []
    by_vector = model.item_ids[np.argsort(-model.item_vectors @ model.vectors_for(clicks)[0])]
    assert [item for item in by_vector if item not in clicks[0]][:10] == lists[0]
    assert model.recommend_for([[], ["x"]], unknown="popular") == model.recommend(["x"], unknown="popular") * 2
    for wrong, message in (([["000"], ["x"]], r"clicks\[1\] has no item"), (["000"], "must be a list of ids")):
        with pytest.raises(ValueError, match=message):
            model.recommend_for(wrong)


def test_items_without_clicks_get_vectors_from_their_features(grouped_clicks, tmp_path):
    fit(grouped_clicks[grouped_clicks.item < "180"], "uniform", item_features=CATALOGUE[:190]).save(tmp_path)
    model, users = Model.load(tmp_path), [f"u{user}" for user in range(200)]
    assert share_in_group(users, model.recommend(users, 1, allowed=ITEMS[180:190])) == 1
    model.add_items(CATALOGUE[170:].assign(tags=CATALOGUE.tags + " never seen")).save(tmp_path)
    larger = Model.load(tmp_path)
    assert share_in_group(users, larger.recommend(users, 1, allowed=ITEMS[190:])) == 1
    assert np.array_equal(larger.item_vectors[:180], model.item_vectors[:180]) and len(model.item_ids) == 190
    later = fit(grouped_clicks[grouped_clicks.item < "185"], start=larger, item_features=CATALOGUE[:190])
    assert share_in_group(users, later.recommend(users, 1, allowed=ITEMS[190:])) == 1
    for table in (None, CATALOGUE[175:]):
        with pytest.raises(ValueError, match="pass item_features= again"):
            fit(grouped_clicks, start=larger, item_features=table)


def test_one_stray_click_does_not_outweigh_an_items_features(grouped_clicks):
    strays = pd.DataFrame({"user": [f"u{item % 7}" for item in range(180, 200)], "item": ITEMS[180:]})
    log = pd.concat([grouped_clicks[grouped_clicks.item < "180"], strays])
    model, users = fit(log, "uniform", item_features=CATALOGUE[::-1]), [f"u{user}" for user in range(10, 200)]
    assert share_in_group(users, model.recommend(users, 2, allowed=ITEMS[180:])) > 0.9


def test_the_latest_rows_alone_give_the_model_that_the_whole_history_does(grouped_clicks):
    log = grouped_clicks.assign(bid=grouped_clicks.index % 5, weight=1 + grouped_clicks.index % 3)
    earlier, latest = fit(log[log.index % 50 > 0], "uniform", epochs=6), log[::50]
    assert np.array_equal(*(fit(rows, start=earlier).item_vectors for rows in (log, latest)))
    with pytest.raises(ValueError, match="only one of this log and the earlier model has bids"):
        fit(latest.drop(columns="bid"), start=earlier)


def test_a_day_without_unshown_rows_carries_on_without_fuzzy_positives(impressions):
    later = fit(impressions[impressions.clicked][:9], start=fit(impressions, "stacked", epochs=1))
    assert later.choice["recipe"]["spies"] and "no fuzzy positives" in later.notes[-1]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CATALOGUE.assign(item=CATALOGUE.item + "x"), "describe no item that has clicks"),
        (pd.concat([CATALOGUE, CATALOGUE[3:4]]), "'003' has 2"),
        (CATALOGUE[["item"]], "no column"),
        (CATALOGUE.rename(columns={"item": "code"}), "the heading 'item'"),
    ],
)
def test_bad_item_features_are_named(grouped_clicks, table, message):
    with pytest.raises(ValueError, match=message):
        fit(grouped_clicks, item_features=table)


@pytest.mark.parametrize("whole_history", [True, False])
def test_tomorrows_model_stays_in_todays_space(grouped_clicks, model, tmp_path, whole_history):
    model.save(tmp_path)
    rows = [("new3", item) for item in ITEMS[3:100:10]] + [(f"u{user}", "x5") for user in range(5, 120, 10)]
    news = pd.DataFrame(rows, columns=["user", "item"])
    later = fit(pd.concat([news, grouped_clicks]) if whole_history else news, start=tmp_path)
    assert later.user_ids.tolist() == [*model.user_ids, "new3"] and later.item_ids.tolist() == [*ITEMS, "x5"]
    assert len(later.clicks.items) == 2400 + len(news) and later.choice["recipe"] == model.choice["recipe"]
    assert share_in_group(["new3", "x5"], later.recommend(["new3"], 8) + later.similar(["x5"], 8)) == 1
    across = model.item_ids[np.argsort(-later.user_vectors @ model.item_vectors.T)[:, :20]]
    assert share_in_group(later.user_ids, across) > 0.97
    with pytest.raises(ValueError, match="has dim=64"):
        fit(news, start=model, dim=8)


@pytest.mark.parametrize("name", ["lists.csv", "lists.PARQUET"])
def test_the_command_writes_lists(tmp_path, name):
    model = fit({"user": ["007", "007", "-5", "zoë"], "item": ["a", "b,c", "=1+1", "a"]}, "uniform")
    model.save(tmp_path / "model")
    (tmp_path / "users.csv").write_text("User\n-5\n007\nstranger\n")
    (tmp_path / "blocked.csv").write_text("item\na\n")
    out = tmp_path / name
    command = ["recommend", str(tmp_path / "model"), "--out", str(out), "--users", str(tmp_path / "users.csv")]
    assert "'stranger' is not in the log" in str(CliRunner().invoke(app, command).exception) and not out.exists()
    CliRunner().invoke(app, [*command, "--unknown", "popular", "--blocked", str(tmp_path / "blocked.csv"), "-k", "1"])
    (tmp_path / "none.csv").write_text("item\n")
    unblocked = ["recommend", str(tmp_path / "model"), "--blocked", str(tmp_path / "none.csv"), "--out"]
    assert "3 users" in CliRunner().invoke(app, [*unblocked, str(tmp_path / f"all-{name}")]).output
    is_csv = name.endswith("csv")
    table = pd.read_csv(out, dtype={"user": str}) if is_csv else pd.read_parquet(out)
    formula = "'=1+1" if is_csv else "=1+1"
    assert table.values[:, :3].tolist() == [["-5", 1, "b,c"], ["007", 1, formula], ["stranger", 1, formula]]
    score = model.recommend(["007"], scores=True)[0][0][1]
    assert table.score[1] == pytest.approx(score, rel=1e-5) and np.isnan(table.score[2])
