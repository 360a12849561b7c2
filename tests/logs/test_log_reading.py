"""Logs as people save them give the clean result, or an error that names the cause."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ee_gym.logs import parts, read_impressions, read_log

CLEAN = """user,item,clicked,bid,time
Zoë,007,1,0.4,2024-01-02 10:00:00
bob,7,0,1.25,2024-01-15 11:30:00
李,=1+1,1,1200.5,2024-02-03 09:15:00
"""
EXPECTED = [("Zoë", "007", True, 0.4), ("bob", "7", False, 1.25), ("李", "=1+1", True, 1200.5)]


def respelt(*dates):
    text = CLEAN
    for old, new in zip(("2024-01-02", "2024-01-15", "2024-02-03"), dates, strict=True):
        text = text.replace(old, new)
    return text


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "header case and spaces": CLEAN.replace("user,item,clicked", " User ID , ITEM,Click"),
    "title": 'Clicks "by" user, March\n\n' + CLEAN,
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "spaces after delimiters": CLEAN.replace(",", ", "),
    "words for flags": CLEAN.replace(",1,0", ",TRUE,0").replace(",0,1", ",no,1").replace(",1,1", ",1.0,1"),
    "day first": respelt("02/01/2024", "15/01/2024", "03/02/2024"),
    "month first": respelt("1/2/24", "1/15/24", "2/3/24"),
    "dotted dates": respelt("02.01.2024", "15.01.2024", "03.02.2024"),
    "month names": respelt("2 Jan 2024", "15 Jan 2024", "3 Feb 2024"),
    "time zones": CLEAN.replace("2024-01-02 10:00:00", "2024-01-02T12:00:00+02:00"),
}


def write(tmp_path, text, name="log.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def check_clean(log):
    rows = zip(log.user_ids[log.users], log.item_ids[log.items], log.clicked, log.bid, strict=True)
    assert list(rows) == [(*row[:3], np.float32(row[3])) for row in EXPECTED]
    assert log.time.tolist() == [1704189600, 1705318200, 1706951700]


@pytest.mark.parametrize("name", SAVED)
def test_every_spelling_gives_the_clean_log(tmp_path, name):
    check_clean(read_log(write(tmp_path, SAVED[name])))


def test_gzip_parquet_and_frames(tmp_path):
    frame = pd.read_csv(write(tmp_path, CLEAN), dtype={"item": str}, parse_dates=["time"])
    frame.to_parquet(tmp_path / "log[1].parquet")
    zipped = write(tmp_path, gzip.compress(CLEAN.encode()), "it's *.CSV.GZ")
    for source in (frame, tmp_path / "log[1].parquet", zipped):
        check_clean(read_log(source))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",0,1.25", ",maybe,1.25"), r"row 2 \(line 3\): 'clicked' is 'maybe'"),
        (SAVED["blank rows"].replace("1.25", "-3"), r"row 2 \(line 9\): 'bid' is '-3'"),
        (CLEAN.replace("1.25", "inf"), "row 2.*'inf'"),
        (CLEAN.replace("0.4", ""), "row 1.*every click needs a bid"),
        (CLEAN.replace("bob", ""), "row 2.*'user' is empty"),
        (CLEAN.replace("2024-01-15", "soon"), "row 2.*'soon 11:30:00'"),
        (respelt("02/01/2024", "05/01/2024", "03/02/2024"), "row 1.*either way round.*time_format"),
        ('user,item,bid\na,b,"1,250"\n', "'1,250'.*decimal mark"),
        (CLEAN + "a,b\n", "line 5"),
        (CLEAN + "a,b,1,1,2024-01-01,extra\n", "line 5"),
        ('user,item\na,"b\nc,d\n', "quote"),
        ("user,item\na,b\nuser,item\nc,d\n", "row 2.*repeats the header"),
        ("user,item,shown,clicked\na,b,0,1\n", "not shown"),
        ("user,item,clicked\na,b,0\n", "no clicks"),
        ("user,item,rating\na,b,1\n", "'rating' may hold the outcome"),
        ("user,item,hasClick\na,b,1\n", "'hasClick' may hold the outcome"),
        ("user,item,click,label\na,b,1,0\n", "'click' and 'label' could each be"),
        ("Report\nuser,sku\na,b\n", r"no 'item' column; found \['user', 'sku'\]"),
        ("user,item\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("user,item\nZoë,a\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_file_gets_its_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_log(write(tmp_path, text))


def test_damaged_and_foreign_sources(tmp_path):
    with pytest.raises(ValueError, match="not a whole gzip"):
        read_log(write(tmp_path, gzip.compress(CLEAN.encode())[:-12], "log.csv.gz"))
    with pytest.raises(ValueError, match="cannot read log.parquet"):
        read_log(write(tmp_path, CLEAN, "log.parquet"))
    with pytest.raises(ValueError, match="a path, a data frame"):
        read_log(7)
    with pytest.raises(FileNotFoundError):
        read_log(tmp_path / "absent.csv")


@pytest.mark.parametrize("name", ["click", "Label", "is_clicked"])
def test_an_outcome_column_is_never_ignored(name):
    assert read_log({"user": ["a", "b"], "item": ["x", "y"], name: [0, 1]}).clicked.tolist() == [False, True]


def test_columns_can_be_mapped_or_ruled_out(tmp_path):
    path = write(tmp_path, '"who""; DROP TABLE cells",sku,rating,when\na,b,0,01/02/2024\nc,d,1,02/01/2024\n')
    columns = {"user": 'who"; DROP TABLE cells', "item": "SKU", "time": "when"}
    log = read_log(path, columns | {"clicked": "rating"}, time_format="%d/%m/%Y")
    assert log.clicked.tolist() == [False, True] and log.time[0] - log.time[1] == 30 * 86400
    assert read_log(path, "user=sku,item=when,clicked=").clicked.all()
    with pytest.raises(ValueError, match="'usr' is not one of"):
        read_log(path, "usr=sku")
    with pytest.raises(ValueError, match="no 'price' column"):
        read_log(path, columns | {"bid": "price"})


def test_late_rows_do_not_change_a_columns_type(tmp_path):
    log = read_log(write(tmp_path, "user,item,bid\n" + "1,7,1\n" * 50_000 + "1,007,0.4\n"))
    assert sorted(log.item_ids) == ["007", "7"] and log.bid[-1] == np.float32(0.4)


def test_file_order_survives_a_parallel_read(tmp_path):
    items = np.random.default_rng(0).integers(1000, size=400_000)
    path = write(tmp_path, "item,click,pad\n" + "".join(f"{item},{item % 2},{'x' * 50}\n" for item in items))
    log = read_impressions(path)
    assert np.array_equal(log.items, items) and np.array_equal(log.clicked, items % 2)


def test_a_log_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MAX_ROWS", 2)
    for source in (write(tmp_path, CLEAN), {"user": [1, 2, 3], "item": [1, 2, 3]}):
        with pytest.raises(ValueError, match="limit of 2"):
            read_log(source)


def test_impressions_need_no_user(tmp_path):
    text = ",item_id,click,propensity_score\n0,10,0,0.5\n1,2,1,1\n2,a10,0,1e-3\n3,a9,0,0.25\n"
    log = read_impressions(write(tmp_path, text))
    assert log.item_ids.tolist() == ["2", "10", "a9", "a10"] and log.items.tolist() == [1, 0, 3, 2]
    assert log.clicked.tolist() == [False, True, False, False] and log.propensity.tolist() == [0.5, 1, 0.001, 0.25]
    with pytest.raises(ValueError, match="row 1.*'0'.*probability"):
        read_impressions(write(tmp_path, text.replace("0.5", "0")))


IDS = st.text("0Oaé字'\",;\t|=#\\\n ", min_size=1, max_size=5).filter(lambda text: text == text.strip())


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(IDS, IDS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_ids_survive_a_round_trip(tmp_path_factory, rows, delimiter):
    rows = [(f"u{user}u", item) for user, item in rows]
    path = tmp_path_factory.mktemp("ids") / "log.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("user", "item"), *rows])
    log = read_log(path)
    assert list(zip(log.user_ids[log.users], log.item_ids[log.items], strict=True)) == rows
