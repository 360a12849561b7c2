"""Which rows are clicks: by a rule, or not at all while another column may say."""

import ast
import re

import numpy as np
import pandas as pd
import pytest

from ee_gym.logs import outcome, read_log

ROWS = 3000
rng = np.random.default_rng(0)
USER, ITEM = rng.integers(400, size=ROWS), rng.zipf(1.3, ROWS) % 300
CLICK = rng.random(ROWS) < 0.05
EPOCH = 1_700_000_000 + rng.integers(10**7, size=ROWS)
WHEN = pd.Series(pd.to_datetime(EPOCH, unit="s"))
WORDS = np.array(["a", "good", "poor", "fit", "and", "the", "very", "cheap", "thing"])
SENTENCES = pd.Series([" ".join(rng.choice(WORDS, rng.integers(2, 12))) for _ in range(ROWS)])

OUTCOMES = {
    "interaction_type": np.where(CLICK, "click", "view"),
    "Art": np.where(CLICK, "In den Warenkorb", "Seite gesehen"),
    "event_type_id": rng.choice([1, 2, 7], ROWS, p=[0.9, 0.07, 0.03]),
    "stars": rng.integers(1, 11, ROWS) / 2,
    "x": CLICK,
    "one_click": np.arange(ROWS) == 1234,
    "clicked_at": WHEN.where(CLICK),
    "mostly_clicked_at": WHEN.where(rng.random(ROWS) < 0.8),
    "clicked_or_never": WHEN.astype(str).where(rng.random(ROWS) < 0.7, "1970-01-01 00:00:00"),
    "click_ts": EPOCH * CLICK,
    "transactionid": pd.Series(np.arange(ROWS)).where(CLICK),
    "landing_url": pd.Series([f"https://shop.example/landing/page?from={n}" for n in range(ROWS)]).where(CLICK),
    "dwell": rng.exponential(40, ROWS).round() * CLICK,
    "watched": [f"0:{n % 60:02}:{n % 59:02}" for n in EPOCH * CLICK],
    "watch_ratio": rng.random(ROWS),
    "play_count": rng.geometric(0.05, ROWS),
    "verb": np.where(CLICK, "http://activitystrea.ms/schema/1.0/like", "http://activitystrea.ms/schema/1.0/read"),
    "verdict": [f"{n % 5 + 1}.0 out of 5 stars" for n in EPOCH],
    "payload": np.where(CLICK, '{"type": "click", "source": "home"}', '{"type": "view", "source": "home"}'),
    "actions": [["view", "click"] if click else ["view"] for click in CLICK],
    "bought": [[n] if click else [] for n, click in enumerate(CLICK)],
    "goal": np.where(CLICK, "signup", "(none)"),
    "order_id": (1000 + np.arange(ROWS)) * CLICK,
    "spent": [f"{n % 9999 / 100:.2f} USD" for n in EPOCH * CLICK],
    "listened": [f"{n % 600} sec" for n in EPOCH],
    "total": [f"${n % 90_000:,}.50" for n in EPOCH],
}
DESCRIPTIONS = {
    "country": np.array(["fr", "de", "us"])[USER % 3],
    "moved": np.array(["fr", "de", "us"])[(USER + (np.arange(ROWS) % 200 == 0)) % 3],
    "is_member": USER % 5 == 0,
    "age": pd.Series(20 + USER % 50).where(USER % 3 == 0),
    "price": ITEM * 1.5,
    "genre": np.array(["Drama", "Comedy|Drama"])[ITEM % 2],
    "Unnamed: 0": np.arange(ROWS),
    "line": rng.permutation(10 * ROWS)[:ROWS],
    "session": USER * 3 + rng.integers(3, size=ROWS),
    "campaignId": rng.integers(200, size=ROWS),
    "request": [rng.bytes(8).hex() for _ in range(ROWS)],
    "ip": [f"10.0.{n % 200}.{n % 13}" for n in rng.integers(1000, size=ROWS)],
    "review": SENTENCES,
    "comment": SENTENCES.where(CLICK),
    "created": WHEN,
    "day": WHEN.dt.strftime("%d/%m/%Y"),
    "unixReviewTime": EPOCH,
    "source": "web",
    "nothing": None,
    "position": rng.integers(3, size=ROWS),
}


def log_with(**columns):
    return pd.DataFrame({"user": USER, "item": ITEM, **columns})


@pytest.mark.parametrize("name", OUTCOMES)
def test_a_column_that_may_hold_the_outcome_stops_the_reading(name):
    log = log_with(country=DESCRIPTIONS["country"], **{name: OUTCOMES[name]})
    with pytest.raises(ValueError, match=f"column '{name}' may hold the outcome") as refusal:
        read_log(log)
    advised = ast.literal_eval(
        re.search(r"columns=('clicked=.+?'|{'clicked': .+?['\"]})(?=[ ,;])", str(refusal.value))[1]
    )
    assert 0 < read_log(log, advised).clicked.sum() < ROWS


@pytest.mark.parametrize("kind", ["frame", "csv"])
def test_columns_that_describe_a_row_are_ignored_and_reported(kind, write):
    log = log_with(**DESCRIPTIONS)
    log = read_log(log if kind == "frame" else write(log.to_csv(index=False)))
    assert log.clicked.all() and set(log.ignored) == DESCRIPTIONS.keys() - {"Unnamed: 0"}
    assert log.notes[0].startswith("Ignored columns: 'country', 'moved'") and log.notes[0].endswith("and 11 more.")


@pytest.mark.parametrize("kind", ["frame", "csv", "quoted", "parquet"])
def test_no_sample_of_a_large_log_hides_an_outcome(kind, tmp_path, monkeypatch):
    def read(log):
        if kind == "parquet":
            log.to_parquet(tmp_path / "log.parquet")
        elif kind != "frame":
            log.assign(note="two\nlines" if kind == "quoted" else "").to_csv(tmp_path / "log.csv", index=False)
        return read_log(log if kind == "frame" else tmp_path)

    monkeypatch.setattr(outcome, "SAMPLE", 600)
    harmless = {"country": DESCRIPTIONS["country"], "source": "web"}
    assert read(log_with(**harmless)).clicked.all()
    for values in (OUTCOMES["one_click"], WHEN.where(np.arange(ROWS) < 2000)):
        with pytest.raises(ValueError, match="'seen' may hold the outcome"):
            read(log_with(**harmless, seen=values))


def test_an_outcome_is_found_in_a_large_log_that_is_sorted_by_it(write, monkeypatch):
    monkeypatch.setattr(outcome, "SAMPLE", 1000)
    rows = (f"{user},{item},{event}\n" for event in ("click", "view") for user in range(3000) for item in range(10))
    with pytest.raises(ValueError, match="'event' may hold the outcome"):
        read_log(write("user,item,event\n" + "".join(rows)))


@pytest.mark.parametrize(
    "text",
    [
        "user_id,item_id,interaction_type\nu1,a,view\nu1,b,click\nu2,a,view\n",
        "user_id,item_id,interaction_type\nu1,a,view\nu2,b,click\n",
        "userId,movieId,stars,timestamp\n1,1,4.0,964982703\n1,3,2.0,964981247\n2,6,5.0,964982224\n",
        "reviewerID,asin,overall\nA1,B1,5\nA2,B2,1\nA3,B3,5\nA4,B4,5\nA5,B5,5\n",
        "user,item,event\na,x,item.view\nb,y,item.click\nc,z,item.buy\n",
        "user,item,type,type\na,x,view,web\nb,y,click,web\nc,z,view,web\n",
        "user,item,clicked_at\na,x,\nb,y,2024-01-01 10:00\nc,z,\n",
    ],
)
def test_a_few_rows_do_not_show_that_a_column_describes_the_user(write, text):
    with pytest.raises(ValueError, match="may hold the outcome"):
        read_log(write(text))


def test_the_user_can_say_what_a_column_is():
    log = log_with(plays=OUTCOMES["play_count"], bid=OUTCOMES["watch_ratio"])
    assert read_log(log, "clicked=").clicked.all()
    assert read_log(log, "weight=plays,bid=").weight.tolist() == log.plays.tolist()


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("rating>=4", [0, 1, 1, 0]),
        ("Rating > 4", [0, 0, 1, 0]),
        ("rating<4", [1, 0, 0, 0]),
        ("rating<=4", [1, 1, 0, 0]),
        ("rating:4|3.5", [1, 1, 0, 0]),
        ("rating=5", [0, 0, 1, 0]),
        ("rating:*", [1, 1, 1, 0]),
        ("score>=0.7", [1, 0, 1, 0]),
        ("event:click|buy", [0, 1, 1, 0]),
        ("event:click|refund", [0, 1, 0, 0]),
        ("event!=view|buy", [0, 1, 0, 1]),
        ("event:'); DROP TABLE cells; --", [0, 0, 0, 1]),
        ("a>b:float", [1, 0, 0, 0]),
        ("a>b:float<1", [0, 1, 1, 1]),
    ],
)
def test_rules(rule, expected):
    log = {"user": list("abcd"), "item": list("wxyz"), "rating": [3.5, 4, 5, None], "a>b:float": [1, 0, 0, 0]}
    log |= {"event": ["view", " Click", "buy", "'); DROP TABLE cells; --"], "score": np.float32([0.7, 0.6, 1, 0])}
    assert read_log(log, f"clicked={rule}").clicked.tolist() == list(map(bool, expected))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("event:clik|view", "never 'clik'. Did you mean 'click'"),
        ("event:buy", "never 'buy'. Its values are 'click', 'view'"),
        ("event>=4", "row 1: 'event' is 'view'; expected a number"),
        ("user>=1 OR true", "needs a number"),
        ("evnt:click", "no 'evnt:click' column"),
        ("event", "give a rule"),
        ("user=>2", "never '>2'"),
        ("user=<2", "never '<2'"),
        ("user<>1", "needs a number after it, not '>1'"),
        ("event! = view", "no 'event! = view' column"),
        ("!user", "no '!user' column"),
    ],
)
def test_a_mistaken_rule(rule, message):
    with pytest.raises(ValueError, match=message):
        read_log({"user": [1, 2], "item": [1, 2], "event": ["view", "click"]}, {"user": "user", "clicked": rule})


@pytest.mark.parametrize(
    ("columns", "message"),
    [("clicked", "ROLE=NAME"), ("clicked=paid:0,1", "values with \\|"), ("clicked=paid>0,clicked=paid<9", "twice")],
)
def test_a_mistaken_mapping(columns, message):
    with pytest.raises(ValueError, match=message):
        read_log({"user": [1, 2], "item": [1, 2], "paid": [0, 1]}, columns)


def test_a_mapped_reward_stands_in_for_clicks():
    assert read_log({"user": [1, 2], "item": [1, 2], "paid": [0, 1]}, "reward=paid").clicked.tolist() == [False, True]


@pytest.mark.parametrize("usual", ["view", "", "it's {0} {}"])
@pytest.mark.parametrize("files", [1, 2])
def test_one_late_click_is_found_among_many_constant_columns(write, tmp_path, usual, files):
    def write_log(last):
        header = ",".join(["user", "item", *(f"fixed{n}" for n in range(3)), "event"]) + "\n"
        rows = [f"{n % 7},{n % 11},web,,1,{usual if n < 299 else last}\n" for n in range(300)]
        for number in range(files):
            write(header + "".join(rows[number::files]), f"{number}.csv")
        return tmp_path

    assert read_log(write_log(usual)).ignored == ("fixed0", "fixed1", "fixed2", "event")
    with pytest.raises(ValueError, match="column 'event' may hold the outcome"):
        read_log(write_log("click"))
