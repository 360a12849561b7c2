"""Logs as people save them give the clean result, or an error that names the cause."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ee_gym.logs import dialect, parts, read_impressions, read_log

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
    "a currency": CLEAN.replace("0.4", "$0.40").replace("1.25", "$1.25").replace("1200.5", '"$1,200.50"'),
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
    "two-digit years": respelt("2 Jan 24", "15 Jan 24", "3 Feb 24"),
    "two-digit years last": respelt("02/01/24", "15/01/24", "03/02/24"),
    "twelve hours": respelt("1/2/2024", "1/15/2024", "2/3/2024").replace(":00\n", " AM\n"),
    "named zones": CLEAN.replace("10:00:00", "11:00:00 Europe/Paris").replace("11:30:00", "11:30 GMT"),
    "date and time of day": CLEAN.replace("time", "date,time").replace(" ", ","),
    "a stray quote in the title": '"March\n' + CLEAN,
    "a line break in the header": CLEAN.replace("\n", ",x\n").replace("time,x", 'time,"a\nnote"'),
    "no last line end": CLEAN.rstrip(),
    "time zones": CLEAN.replace("2024-01-02 10:00:00", "2024-01-02T12:00:00+02:00"),
}


def check_clean(log):
    rows = zip(log.user_ids[log.users], log.item_ids[log.items], log.clicked, log.bid, strict=True)
    assert list(rows) == [(*row[:3], np.float32(row[3])) for row in EXPECTED]
    assert log.time.tolist() == [1704189600, 1705318200, 1706951700]


@pytest.mark.parametrize("name", SAVED)
def test_every_spelling_gives_the_clean_log(write, name):
    check_clean(read_log(write(SAVED[name])))


def test_gzip_parquet_and_frames(write, tmp_path):
    frame = pd.read_csv(write(CLEAN), dtype={"item": str}, parse_dates=["time"])
    frame.to_parquet(tmp_path / "log[1].parquet")
    zipped = write(gzip.compress(CLEAN.encode()), "it's *.CSV.GZ")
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
        ("user,item\na,b\nItem,User\nd,c\n", "row 2.*repeats the header"),
        ("user,item,shown,clicked\na,b,0,1\n", "not shown"),
        ("user,item,clicked\na,b,0\n", "no clicks"),
        ("user,item,rating\na,b,1\n", "'rating' may hold the outcome"),
        ("user,item,hasClick\na,b,1\n", "'hasClick' may hold the outcome"),
        ("user,item,click,label\na,b,1,0\n", "'click' and 'label' could each be"),
        ("Report\nuser,sku\na,b\n", r"no 'item' column; found \['user', 'sku'\]"),
        ('user,item\na,b,"c\nd,e\n', "line 2.*quote"),
        ('user,item\n"a,b\nc,d\n', "line 2.*quote"),
        ('user,item\n\n"a\n\nb",c\n  \nd,"e"f\n', "line 7.*quote"),
        ('user,item\n\n"a\n\nb",c\n  \nd\n', "line 7: 'd' has 1 cells, not 2"),
        ('user,item\n"a\n,\nb",c\n , \n"d, e",\n', r"row 2 \(line 6\): 'item' is empty"),
        ("user,item\na,b,,c\n", "line 2.*has 4 cells"),
        ("user,item\na,b" + ",c" * 40 + "\n", "line 2.*more than 2 cells"),
        ("user,item\na,b\n\ufeffuser,item\n", "row 2.*repeats the header"),
        ("1,7\n2,8\nuser,item\n3,9\n", "header is on line 3, below what looks like rows"),
        ("1,7\n2,8\n", "no header give their positions"),
        ("user,item\n1.23457E+17,a\n", "row 1.*'1.23457E\\+17'.*spreadsheet"),
        ("user,item\n1.2345678901234568E17,a\n", "floats"),
        ("user;item\n1,23457E+17;a\n", "spreadsheet"),
        ("user,item\n9007199254740994.0,a\n", "floats"),
        ("user,item,bid\na,b,$1\na,c,€1\n", "row 2.*'€1'; expected a number"),
        ("user;item;bid\na;b;1.250\n", "'1.250'.*decimal mark"),
        ("user,item,bid\na,b,1_0\n", "'1_0'; expected a number"),
        ("user,item,bid\na,b,1 2\n", "'1 2'; expected a number"),
        ("user,item,time\na,b,2024-03-30 23:00:00 GMT\na,c,2024-03-31 03:00:00 BST\n", "row 2.*abbreviation"),
        ("user,item,time\na,b,2024-03-30 23:00 GMT\na,c,2024-03-31 03:00 BST\n", "row 2.*abbreviation"),
        ("user,item,date,time\na,b,2024-01-01,2300\na,c,2024-01-02,300\n", "different orders"),
        ("user,item,date,time\na,b,01/02/2024,2300\na,c,02/02/2024,300\n", "different orders"),
        ("user,item,date,time\na,b,2024-01-01,230000000\na,c,2024-01-02,30000000\n", "different orders"),
        ("user,item,date,time\na,b,2024-01-01,2025-06-01 23:00\na,c,2024-01-02,2025-06-01 03:00\n", "different orders"),
        ("user,item,time\na,b,1700000000000\na,c,1700000100\n", "row 2.*another unit"),
        ("user,item,time\na,b,23:00\n", "'23:00'; expected a number, or a date"),
        ("user,item,time,timestamp\na,b,1,2\n", "could each be the time"),
        ("user,item,time\na,b,24/01/15\na,c,24/02/03\n", "year could be first or last"),
        ("user,item,time\na,b,0024-01-15\n", "expected a number, or a date"),
        ("user,item,weight\na,b,-1\n", "from 0 to.*'weight='"),
        ("user,item\n", "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("user,item\nZoë,a\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_a_bad_file_gets_its_cause(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_log(write(text))


def test_damaged_and_foreign_sources(write, tmp_path):
    with pytest.raises(ValueError, match="not a whole gzip"):
        read_log(write(gzip.compress(CLEAN.encode())[:-12], "log.csv.gz"))
    with pytest.raises(ValueError, match="cannot read log.parquet"):
        read_log(write(CLEAN, "log.parquet"))
    with pytest.raises(ValueError, match="a path, a data frame"):
        read_log(7)
    with pytest.raises(FileNotFoundError):
        read_log(tmp_path / "absent.csv")


@pytest.mark.parametrize("name", ["click", "Label", "is_clicked"])
def test_an_outcome_column_is_never_ignored(name):
    assert read_log({"user": ["a", "b"], "item": ["x", "y"], name: [0, 1]}).clicked.tolist() == [False, True]


def test_columns_can_be_mapped_or_ruled_out(write):
    path = write('"who""; DROP TABLE cells",sku,rating,when\na,b,0,01/02/2024\nc,d,1,02/01/2024\n')
    columns = {"user": 'who"; DROP TABLE cells', "item": "SKU", "time": "when"}
    log = read_log(path, columns | {"clicked": "rating"}, time_format="%d/%m/%Y")
    assert log.clicked.tolist() == [False, True] and log.time[0] - log.time[1] == 30 * 86400
    assert read_log(path, "user=sku,item=when,clicked=").clicked.all()
    with pytest.raises(ValueError, match="'usr' is not one of"):
        read_log(path, "usr=sku")
    with pytest.raises(ValueError, match="no 'price' column"):
        read_log(path, columns | {"bid": "price"})


@pytest.mark.parametrize("delimiter", "\t,")
def test_stray_quotes_never_swallow_rows(write, delimiter):
    text = 'user,item,title\na,1,x\nb,2,"Heroes\nc,3,y\nd,4,Single 12"\ne,5,z\n'.replace(",", delimiter)
    with pytest.raises(ValueError, match="line 3.*opens a quote that closes on a later line"):
        read_log(write(text), "clicked=")


def test_a_tsv_need_not_quote_its_cells(write):
    log = read_log(write('user\titem\na\t"Heroes" (live)\nb\t"Low\n'))
    assert log.item_ids[log.items].tolist() == ['"Heroes" (live)', '"Low'] and "Quotes" in log.notes[0]


@pytest.mark.parametrize(
    ("text", "time_format", "hours"),
    [
        ("date,time\n2024-01-01,2300\n2024-01-02,0300", "%Y-%m-%d %H%M", 4),
        ("date,time\n01/02/2024,23:00\n02/02/2024,03:00", "%d/%m/%Y %H:%M", 4),
        ("date,time\n20240131,11:00 PM\n20240201,3:00 AM", None, 4),
        ("date,timestamp\n2024-01-01,1704150000\n2024-01-02,1704164400", None, 4),
        ("time\n2024-03-30 23:00 +0000\n2024-03-31 03:00 +0100", None, 3),
        ("time\n2024-03-30 23:00 PST\n2024-03-31 03:00 PST", "%Y-%m-%d %H:%M PST", 4),
        ("time\n2024-03-30 23:00:00 GMT-5\n2024-03-31 08:00:00 UTC+01:00", None, 3),
        ("time\n2024-01-30 23:00:00 US/Eastern\n2024-01-31 07:00:00", None, 3),
        ("date,timestamp\n01/02/2024,1704150000\n02/02/2024,1704164400", None, 4),
        ("time\n978.300.760\n978.304.360", None, 1),
        ("time\n31 Dec 99\n01 Jan 2000", None, 24),
    ],
)
def test_the_time_between_two_rows(write, text, time_format, hours):
    path = write("user,item," + text.replace("\n", "\na,b,"))
    assert np.diff(read_log(path, time_format=time_format).time) == [hours * 3600]


@pytest.mark.parametrize(
    ("cell", "time_format", "message"),
    [("2024-03-31 BST", "%Y-%m-%d %Z", "abbreviation"), ("31.1.24", "%d.%m.%Y", "expected"), ("1", "%Q", "strptime")],
)
def test_a_time_format_cannot_misread(cell, time_format, message):
    with pytest.raises(ValueError, match=message):
        read_log({"user": ["a"], "item": ["b"], "time": [cell]}, time_format=time_format)


def test_late_rows_do_not_change_a_columns_type(write):
    log = read_log(write("user,item,bid\n" + "1,7,1\n" * 50_000 + "1,007,0.4\n"))
    assert sorted(log.item_ids) == ["007", "7"] and log.bid[-1] == np.float32(0.4)


def test_file_order_survives_a_parallel_read(write):
    items = np.random.default_rng(0).integers(1000, size=400_000)
    path = write("item,click,pad\n" + "".join(f"{item},{item % 2},{'x' * 50}\n" for item in items))
    log = read_impressions(path)
    assert np.array_equal(log.items, items) and np.array_equal(log.clicked, items % 2)


def test_many_quoted_line_ends_survive_a_parallel_read(write, monkeypatch):
    monkeypatch.setattr(dialect, "LONGEST_LINE", 100)  # each thread then starts every 400 bytes, often inside a quote
    items = np.random.default_rng(0).choice(["a", 'x\n"y",z\n"w', '1,2\n,"\n3', "b\nc"], 3000).tolist()
    text = "".join('u,"{}"\n'.format(item.replace('"', '""')) for item in items)
    log = read_log(write(f"user,item\n{text}"))
    assert log.item_ids[log.items].tolist() == items


def test_a_log_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(parts, "MAX_ROWS", 2)
    for source in (write(CLEAN), {"user": [1, 2, 3], "item": [1, 2, 3]}):
        with pytest.raises(ValueError, match="limit of 2"):
            read_log(source)


def test_a_line_past_the_limit_is_refused(write):
    with pytest.raises(ValueError, match="line 2 is over the limit"):
        read_log(write("user,item\n" + "x" * 3_000_000))


def test_impressions_need_no_user(write):
    text = ",item_id,click,propensity_score\n0,10,0,0.5\n1,2,1,1\n2,a10,0,1e-3\n3,a9,0,0.25\n"
    log = read_impressions(write(text))
    assert log.item_ids.tolist() == ["2", "10", "a9", "a10"] and log.items.tolist() == [1, 0, 3, 2]
    assert log.clicked.tolist() == [False, True, False, False] and log.propensity.tolist() == [0.5, 1, 0.001, 0.25]
    with pytest.raises(ValueError, match="row 1.*'0'.*probability"):
        read_impressions(write(text.replace("0.5", "0")))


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
