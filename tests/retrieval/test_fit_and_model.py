import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from ee_bench import Model, fit
from ee_bench.cli import app
from ee_gym import storage
from ee_gym.retrieval.dataset import load_dataset
from ee_gym.retrieval.model_files import EXPORTS, MANIFEST
from ee_gym.retrieval.recipes import DEFAULT_RECIPES

ROOT = Path(__file__).parents[2]
USERS = [f"u{user}" for user in range(200)]


@pytest.mark.parametrize("policy", ["auto", "thompson", "ucb:c=1", "nce", "piecewise+nce+softmax"])
def test_fit_finds_each_users_other_items(grouped_clicks, policy):
    lists = fit(grouped_clicks, policy).recommend(USERS, k=8)
    clicked = set(grouped_clicks.itertuples(index=False, name=None))
    assert not {(user, item) for user, items in zip(USERS, lists, strict=True) for item in items} & clicked
    assert np.mean([[item[-1] == user[-1] for item in items] for user, items in zip(USERS, lists, strict=True)]) > 0.97


def test_the_latest_clicks_are_trained_on_too(grouped_clicks):
    newcomers = grouped_clicks.user.isin(USERS[-10:])
    lists = fit(grouped_clicks.assign(time=range(len(newcomers)))).recommend(USERS[-10:], k=8)
    assert np.mean([[int(item[-1]) == group for item in items] for group, items in enumerate(lists)]) > 0.97


def test_a_seed_fixes_the_model_and_progress_adds_up(grouped_clicks, model):
    calls = []
    again = fit(grouped_clicks[::-1], progress=lambda done, total: calls.append((done, total)))
    assert np.array_equal(again.item_vectors, model.item_vectors)
    assert {total for _, total in calls} == {sum(done for done, _ in calls)}
    assert not np.array_equal(fit(grouped_clicks, seed=1).item_vectors, model.item_vectors)


def test_one_seed_gives_one_model_at_any_thread_count():
    rng = np.random.default_rng(0)  # enough clicks for rounds of several batches
    log = {
        "user": rng.integers(3000, size=130_000),
        "item": rng.zipf(1.2, 130_000) % 1500 + rng.integers(50, size=130_000),
    }
    one, *others = (fit(log, "mixed", epochs=1, dim=8, context=2, threads=threads) for threads in (1, 2, 3))
    for other in others:
        assert np.array_equal(one.user_vectors, other.user_vectors) and np.array_equal(
            one.item_vectors, other.item_vectors
        )


def test_the_race_drops_a_bad_first_recipe_and_says_what_it_chose(grouped_clicks, tmp_path):
    fit(
        grouped_clicks, recipes=["negatives=1+temperature=10", "nce", "hard+negatives=1+temperature=10"], k=5, epochs=10
    ).save(tmp_path)
    model = Model.load(tmp_path)
    stages = [trial["stage"] for trial in model.choice["trials"]]
    assert set(model.schedule) == {"nce"} and stages.count("final") > 1
    text, scores = str(model), model.validation
    assert "Recipe: nce" in text and all(
        f"{scores[name]:.4f}" in text for name in ("recall", "popular_ndcg", "coverage")
    )


def test_the_race_leaves_what_the_user_set(grouped_clicks):
    model = fit(grouped_clicks, recipes="uniform+temperature=0.5,nce+temperature=0.5", context=1, epochs=5)
    assert {(trial["temperature"], trial["context"]) for trial in model.choice["trials"]} == {(0.5, 1)}


def test_validation_clicks_are_not_trained_on_or_mixed_into_the_vectors():
    """Nothing in a random log can be learnt, so any leak would lift recall above chance."""
    rng = np.random.default_rng(0)
    scores = fit({"user": rng.integers(600, size=6000), "item": rng.integers(500, size=6000)}, epochs=10).validation
    chance = 20 / 491
    assert abs(scores["recall"] - chance) < 4 * np.sqrt(chance / (3 * scores["users"]))


def test_evaluate_agrees_with_the_lists(grouped_clicks):
    train, test = grouped_clicks[grouped_clicks.index % 4 > 0], grouped_clicks[::4]
    extra = pd.DataFrame([("u0", "new"), ("u0", "newer"), ("stranger", "000"), train.values[0]], columns=test.columns)
    model, wanted = fit(train, "uniform", epochs=2), pd.concat([test, extra[:2]]).groupby("user").item.agg(set)
    lists, by_clicks = model.recommend(wanted.index, 7), model.recommend(["nobody"], 200, "popular")[0]
    popular = [[item for item in by_clicks if item not in own][:7] for own in train.groupby("user").item.agg(set)]
    scores = model.evaluate(pd.concat([test, extra]), k=7)
    for name, given in (("recall", lists), ("popular_recall", popular)):
        shares = [len(own & set(items)) / len(own) for own, items in zip(wanted, given, strict=True)]
        assert scores[name] == pytest.approx(np.mean(shares))
    assert (scores["users"], scores["left_out"], scores["coverage"]) == (200, 2, len(np.unique(lists)) / 200)
    with pytest.raises(ValueError, match="no click that is new"):
        model.evaluate(train)


@pytest.mark.parametrize("column", ["weight", "bid"])
def test_heavier_clicks_pull_their_items_up(grouped_clicks, column):
    heavy = grouped_clicks.item.astype(int) < 100
    shares = [
        np.mean(np.array(fit(log, "uniform").recommend(USERS, k=3), int) < 100)
        for log in (grouped_clicks, grouped_clicks.assign(**{column: np.where(heavy, 10, 1)}))
    ]
    assert abs(shares[0] - 0.5) < 0.15 and shares[1] > 0.75


def test_users_whose_clicks_have_no_bid_are_still_learnt(grouped_clicks):
    lists = fit(grouped_clicks.assign(bid=(grouped_clicks.index >= 600) * 1.0), "uniform").recommend(USERS[:50], k=8)
    assert np.mean([[item[-1] == str(user % 10) for item in items] for user, items in enumerate(lists)]) > 0.97


def test_a_log_whose_users_never_return_is_validated_at_random(grouped_clicks):
    model = fit(grouped_clicks.assign(time=grouped_clicks.index), "uniform", epochs=2)
    assert model.validation["users"] > 100 and "taken at random" in model.notes[-1]


def test_a_weight_is_that_many_rows(grouped_clicks):
    weights = 1 + grouped_clicks.index % 3
    logs = grouped_clicks.assign(weight=weights), grouped_clicks.loc[grouped_clicks.index.repeat(weights)]
    assert np.array_equal(*(fit(log, "popularity", epochs=2).item_vectors for log in logs))


def test_exported_files_rank_as_recommend_does(grouped_clicks, model, tmp_path):
    model.save(tmp_path)
    users, items = (np.load(tmp_path / f"{side}_vectors.npy") for side in ("user", "item"))
    user_ids, item_ids = (json.loads((tmp_path / f"{side}_ids.json").read_text()) for side in ("user", "item"))
    assert users.shape == (200, 65) and users.dtype == items.dtype == np.float32
    own = set(grouped_clicks.item[grouped_clicks.user == "u7"])
    ranked = [item_ids[row] for row in np.argsort(-items @ users[user_ids.index("u7")]) if item_ids[row] not in own]
    assert model.recommend(["u7"], 5) == [ranked[:5]]
    assert Model.load(tmp_path).recommend(USERS) == model.recommend(USERS)


@pytest.mark.parametrize("name", [*EXPORTS, MANIFEST])
def test_a_truncated_file_is_named(model, tmp_path, name):
    model.save(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-30])
    with pytest.raises(ValueError, match=name):
        Model.load(tmp_path)


def test_a_failed_save_keeps_the_earlier_model(grouped_clicks, model, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    model.save(tmp_path)
    monkeypatch.setattr(storage, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        fit(grouped_clicks, "uniform").save(tmp_path)
    assert np.array_equal(Model.load(tmp_path).item_vectors, model.item_vectors)
    assert {path.name for path in tmp_path.iterdir()} == {*EXPORTS, MANIFEST}


def test_unknown_users(grouped_clicks, model):
    with pytest.raises(ValueError, match="'stranger' is not in the log"):
        model.recommend(["u1", "stranger"])
    best = grouped_clicks.groupby("item").size().idxmax()
    assert model.recommend(["stranger", "u1"], 1, unknown="popular") == [[best], *model.recommend(["u1"], 1)]
    with pytest.raises(ValueError, match="a list of ids"):
        model.recommend("u1")


@pytest.mark.parametrize("policy", ["auto", "hard", "in-batch", "nce"])
def test_three_items_and_a_user_who_clicked_them_all(policy):
    model = fit({"user": ["all", "all", "all", "one"], "item": ["007", "7", "=1+1", "7"]}, policy)
    everything, rest = model.recommend(["all", "one"], k=10)
    assert everything == [] and sorted(rest) == ["007", "=1+1"] and np.isfinite(model.item_vectors).all()


def test_ids_match_whether_they_are_floats_integers_or_text():
    log = pd.DataFrame({"user": [3, 3, 4, 4, 4, None], "item": [1, 2, 1, 2, 5, None]}).dropna()
    model = fit(log, "uniform")
    assert model.recommend([3, 3.0, "3", "3.0", np.float32(3)]) == [["5"]] * 5
    assert len(load_dataset(log, test_log={"user": [3], "item": ["5"]}).test) == 1
    released = replace(model, user_ids=np.array(["3.0", "4.0"], object))  # as format 1 could hold them
    assert released.recommend([3, 3.0, "3.0"]) == [["5"]] * 3
    with pytest.raises(ValueError, match="rounded this id"):
        model.recommend([1.23457e17], unknown="popular")


def test_a_test_log_must_share_users_and_items(grouped_clicks):
    for side, test in (("item", {"user": ["u1"], "item": [7]}), ("user", {"user": [1], "item": ["007"]})):
        with pytest.raises(ValueError, match=f"share no {side} with the training log"):
            load_dataset(grouped_clicks, test_log=test)
    (note,) = load_dataset(grouped_clicks, test_log={"user": ["u1", "u1", "x"], "item": ["007", "7", "007"]}).notes
    assert "Of 3 test clicks, 1 are by unknown users" in note and "1 are on unknown items" in note


def test_the_command_reads_several_files_by_a_rule_and_says_what_it_ignored(tmp_path):
    for name, rows in {"a.csv": "Zoë,x,5,web\nZoë,y,1,web\n", "b.csv": "bob,y,4,app\n"}.items():
        (tmp_path / name).write_text(f"user,item,stars,device\n{rows}", "cp1252")
    options = ["--out", str(tmp_path / "out"), "--columns", "clicked=stars>=4", "--encoding", "cp1252"]
    result = CliRunner().invoke(app, ["fit", str(tmp_path / "a.csv"), str(tmp_path / "b.csv"), *options])
    assert result.output.count("Ignored column: 'device'.") == 1 and "Trained on 2 clicks" in result.output
    assert Model.load(tmp_path / "out").recommend(["Zoë"]) == [["y"]]


def test_a_single_click_still_gives_a_model():
    assert "too few clicks" in fit({"user": ["a"], "item": ["b"]}).notes[-1]


def test_every_recipe_fits_a_full_log(impressions):
    for recipe in DEFAULT_RECIPES:
        model = fit(impressions, recipe, epochs=3)
        assert set(model.schedule) == {recipe} and np.isfinite(model.user_vectors).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "atuo"}, "Did you mean 'auto'"),
        ({"policy": "shown"}, "no shown but unclicked rows"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"learning_rate": 1e3}, "learning_rate"),
        ({"threads": 0}, "threads"),
        ({"debias": True}, "needs impressions"),
    ],
)
def test_bad_options_are_named(grouped_clicks, options, message):
    with pytest.raises(ValueError, match=message):
        fit(grouped_clicks, **options)


def test_the_command_saves_a_model_and_says_what_it_left_out(grouped_clicks, model, tmp_path):
    pd.DataFrame(grouped_clicks.values, columns=["who", "sku"]).to_csv(tmp_path / "log.csv", index=False)
    arguments = ["fit", str(tmp_path / "log.csv"), "--out", str(tmp_path / "out"), "--columns", "user=who,item=sku"]
    (tmp_path / "test.csv").write_text(f"who,sku\nu1,{model.recommend(['u1'], 1)[0][0]}\n")
    result = CliRunner().invoke(app, [*arguments, "--test-log", str(tmp_path / "test.csv"), "--threads", "1"])
    assert result.exit_code == 0 and "Left out fuzzy" in result.output and str(model) in result.output
    assert result.output.splitlines()[-2].split()[:3] == ["model", "1.0000", "1.0000"]
    assert np.array_equal(Model.load(tmp_path / "out").user_vectors, model.user_vectors)
