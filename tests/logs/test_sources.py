"""Every kind of source gives the same log."""

import bz2
import csv
import gzip
import json
import lzma
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from ee_gym.logs import read_log


def rows(log):
    return list(zip(log.user_ids[log.users], log.item_ids[log.items], log.clicked.tolist(), strict=True))


def pairs(source, *options, **named):
    return [row[:2] for row in rows(read_log(source, *options, **named))]


AWKWARD = ["007", "7", "1e5", "1.10", "NA", "null", "true", "=1+1", '"', '"a"', 'a""b', "a,b", "a\tb", "a;b", "a\n\nb"]
AWKWARD += [
    "it's",
    "'); DROP TABLE cells; --",
    "\\",
    "{}",
    "#1",
    "Zoë",
    "李",
    "a\n  \nb",
    "18446744073709551617",
    "user",
]
TEXT_IDS = st.sampled_from(AWKWARD) | st.text("0Oaé'\",;|\\ ", min_size=1, max_size=4).filter(lambda x: x == x.strip())
NUMBER_IDS = st.integers(-5, 5) | st.integers(2**53, 2**63 - 1)
BIDS = st.integers(0, 10**6).map(lambda cents: cents / 100)


@st.composite
def logs(draw):
    size = draw(st.integers(1, 6))

    def column(values):
        return draw(st.lists(values, min_size=size, max_size=size))

    clicked = [True, *column(st.booleans())[1:]]
    return {
        "user": column(draw(st.sampled_from([TEXT_IDS, NUMBER_IDS]))),
        "note": column(TEXT_IDS),
        "item": column(TEXT_IDS),
        "clicked": clicked,
        "bid": [
            bid if click else other
            for click, bid, other in zip(clicked, column(BIDS), column(st.none() | BIDS), strict=True)
        ],
        "time": column(
            st.datetimes(datetime(2000, 1, 1), datetime(2030, 1, 1)).map(lambda x: x.replace(microsecond=0))
        ),
    }


def every_source(columns, folder):
    records = list(zip(*columns.values(), strict=True))
    for name, delimiter in (("log.csv", ","), ("log.tsv", "\t")):
        with (folder / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter).writerows([list(columns), *records])
        yield name, folder / name
    lines = (json.dumps(dict(zip(columns, record, strict=True)), default=str) + "\n" for record in records)
    (folder / "log.jsonl").write_text("".join(lines))
    yield "JSON Lines", folder / "log.jsonl"
    pyarrow.parquet.write_table(pa.table(columns), folder / "log.parquet")
    yield "Parquet", folder / "log.parquet"
    frame = pd.DataFrame(columns)
    yield "pandas", frame
    yield "nullable", frame.convert_dtypes()
    yield "categorical", frame.astype("category")
    yield "object", frame.astype(object)
    yield "Polars", pl.DataFrame(columns)
    yield "Arrow", pa.table(columns)
    yield "dict", columns


@settings(max_examples=12)
@given(logs())
def test_one_log_reads_the_same_from_every_source(tmp_path_factory, columns):
    expected = list(zip(map(str, columns["user"]), columns["item"], columns["clicked"], strict=True))
    for name, source in every_source(columns, tmp_path_factory.mktemp("log")):
        log = read_log(source)
        assert rows(log) == expected and log.ignored == ("note",), name
        np.testing.assert_array_equal(log.bid, np.array(columns["bid"], np.float32), name)
        assert log.time.tolist() == [moment.replace(tzinfo=UTC).timestamp() for moment in columns["time"]], name


def test_every_awkward_id_from_every_source(tmp_path):
    for name, source in every_source({"user": AWKWARD, "item": AWKWARD[::-1]}, tmp_path):
        assert pairs(source) == list(zip(AWKWARD, AWKWARD[::-1], strict=True)), name


@pytest.mark.parametrize(
    "users",
    [
        pd.Series([3, None, 10]).dropna(),
        np.float32([3, 10]),
        [3.0, "10"],
        ["3.0", "10.0"],
        [Decimal("3.00"), Decimal(10)],
        [b"3", b" 10"],
        pd.Series([3.0, 10.0], dtype="category"),
        pd.Series(pd.Categorical(["3", "10"], ["unused", "10", "3"])),
        pd.Series([3, 10], dtype="int64[pyarrow]"),
        pl.Series(["3", "10"], dtype=pl.Categorical),
        pa.array(["3", "10"]).dictionary_encode(),
        np.array([10, 3], ">i4")[::-1],
    ],
)
def test_one_rule_makes_ids(users):
    log = read_log({"user": users, "item": ["a", "b"]})
    assert log.user_ids.tolist() == ["3", "10"] and log.users.tolist() == [0, 1]


def test_float_ids_saved_as_text_are_whole_but_versions_are_not(write):
    assert pairs(write("user,item\n3.0,1.0\n3,1.10\n")) == [("3", "1.0"), ("3", "1.10")]


@pytest.mark.parametrize(
    ("users", "message"),
    [
        (np.array([1, 2.0**53]), "row 2.*floats"),
        (np.float32([1, 2**24]), "row 2.*floats"),
        ([1, 1.23457e17], "row 2.*floats"),
        (pd.Series([1, None], dtype="Int64"), "row 2.*needs an id"),
        (pd.Series(["a", None]), "row 2.*needs an id"),
        (pl.Series(["a", None]), "row 2.*needs an id"),
        (pa.chunked_array([["a"], [None]], pa.string()), "row 2.*needs an id"),
        (["a", pd.NA], "row 2.*needs an id"),
        (np.ma.array([1, 2], mask=[0, 1]), "row 2.*needs an id"),
        ([[1, 2], [3]], "lists or records"),
        (pl.Series([[1, 2], [3]]), "lists or records"),
        (np.zeros((2, 2)), "lists or records"),
        ([1], "equally long"),
        ("ab", "a list or an array"),
    ],
)
def test_what_cannot_be_an_id(users, message):
    with pytest.raises(ValueError, match=message):
        read_log({"user": users, "item": ["a", "b"]})


def test_no_sample_of_an_object_column_decides_its_type():
    def frame(**odd):
        columns = {name: [1] * 5001 for name in ("user", "item", "clicked", "bid")}
        for name, value in odd.items():
            columns[name][2501] = value
        return pd.DataFrame(columns, dtype=object)

    log = read_log(frame(bid=0.4, item="007"))
    assert log.bid[2501] == np.float32(0.4) and log.item_ids[log.items[2501]] == "007"
    with pytest.raises(ValueError, match="row 2502: 'clicked' is '-1'"):
        read_log(frame(clicked=-1))


@pytest.mark.parametrize("clicked", [{}, {"clicked": 1}])
def test_unused_columns_of_any_type_are_ignored(clicked):
    frame = pd.DataFrame({"user": np.arange(40) % 7, "item": np.arange(40) % 5, **clicked})
    frame["band"], frame["tags"] = pd.cut(np.arange(40), 3), [["a", n] for n in range(40)]
    frame["month"] = pd.period_range("2020-01", periods=40, freq="M")
    frame["history"] = [pd.Series([1, 2])] * 40
    assert read_log(frame).ignored == ("band", "tags", "month", "history")
    assert read_log(pa.table({"user": [1, 2], "item": [1, 2], "at": pa.array([1, 2], pa.time64("ns"))})).ignored


def test_other_forms_of_frame():
    columns, expected = {"user": ["a", "b"], "item": [1, 2]}, [("a", "1"), ("b", "2")]
    table = pa.table(columns)
    for source in (
        pd.DataFrame(columns).set_index("user"),
        pd.DataFrame(columns)[::-1][::-1],
        pl.LazyFrame(columns),
        table.to_batches()[0],
        table.to_reader(),
        pyarrow.dataset.dataset(table),
    ):
        assert pairs(source) == expected
    assert pairs(pd.DataFrame([[1, "a"], [2, "b"]]), {"user": 1, "item": 0}) == expected


def test_typed_times():
    moments = pd.to_datetime(["2024-03-30 23:00", "2024-03-31 03:00"])
    local = {"user": [1, 2], "item": [1, 2], "time": moments.tz_localize("Europe/London")}
    for source in (pd.DataFrame(local), pl.from_pandas(pd.DataFrame(local)), pa.table(pd.DataFrame(local))):
        assert read_log(source).time.tolist() == [1711839600, 1711850400]
    apart = pd.DataFrame(local | {"date": moments.normalize(), "time": [time(23), time(3)]})
    assert read_log(apart).time.tolist() == [1711839600, 1711854000]


def test_polars_needs_no_pyarrow(python):
    code = """
        import sys
        class Absent:
            def find_spec(name, *rest):
                if name in ("pyarrow", "pandas"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Absent)
        import polars as pl
        from ee_gym.logs import read_log
        log = read_log(pl.DataFrame({"user": ["a", "b"], "item": [2**62 + 1, 7], "clicked": ["yes", "no"]}))
        print(*log.item_ids[log.items], *log.clicked)
    """
    assert python(code) == f"{2**62 + 1} 7 True False"


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.lil_array])
def test_a_sparse_matrix(kind):
    matrix = kind(sparse.coo_array(([2, 0, 5], ([0, 1, 11], [3, 1, 0]))))
    assert pairs(matrix) == [("0", "3"), ("11", "0")] and read_log(matrix).weight.tolist() == [2, 5]
    assert read_log(matrix, "clicked=weight>=4").clicked.tolist() == [False, True]
    with pytest.raises(ValueError, match="'weight' is '-2'"):
        read_log(kind(-sparse.coo_array(matrix)))


def test_several_files_of_any_kind_and_column_order(write, tmp_path):
    paths = [
        write("user,item\na,1\n", "logs/day2.csv"),
        write(gzip.compress(b"Item ID;User\n2.0;b\n"), "logs/day10.csv.gz"),
        write(bz2.compress(b'{"item": 3, "user": "c"}\n'), "logs/day11.jsonl.bz2"),
        write(lzma.compress(b"user,item\n"), "logs/day12.csv.xz"),
        write("", "logs/day13.csv"),
        tmp_path / "logs/day14.parquet",
    ]
    pd.DataFrame({"user": ["d"], "item": [4]}).to_parquet(paths[-1])
    for name in ("_SUCCESS", ".day2.csv.crc", "README.md"):
        write("not a log", f"logs/{name}")
    for source in (paths, tmp_path / "logs", str(tmp_path / "**" / "day*")):
        assert pairs(source) == [("a", "1"), ("b", "2"), ("c", "3"), ("d", "4")]
    assert "README.md" in read_log(tmp_path / "logs").notes[0]


def test_files_that_do_not_belong_together(write, tmp_path):
    first = write("user,item,clicked\na,b,1\n", "a.csv")
    for other, message in (
        (write("user,item\na,b\n", "b.csv"), "b.csv has no 'clicked' column"),
        (write("user,item,clicked\n\na,b,2\n", "c.csv"), r"c.csv, row 1 \(line 3\)"),
        (first, "given twice"),
    ):
        with pytest.raises(ValueError, match=message):
            read_log([first, other])
    with pytest.raises(FileNotFoundError, match="nothing"):
        read_log(tmp_path / "nothing*.csv")


def test_partition_columns_are_read(tmp_path, write):
    frame = pd.DataFrame({"user": range(10), "item": "a/b's", "clicked": [1, 1] + [0] * 8})
    frame["date"] = [f"2024-01-{day + 1:02}" for day in range(10)]
    frame.to_parquet(tmp_path / "log.parquet", partition_cols=["clicked", "date", "item"])
    log = read_log(tmp_path / "log.parquet")
    assert sorted(rows(log)) == [(str(user), "a/b's", user < 2) for user in range(10)]
    assert log.time[np.argsort(log.users)].tolist() == [1704067200 + 86400 * day for day in range(10)]
    for event in ("view", "click"):
        write("user,item\na,b\n", f"events/kind={event}/part-0")
    with pytest.raises(ValueError, match="'kind' may hold the outcome"):
        read_log(tmp_path / "events")


def test_json_lines_take_their_keys_from_every_line(write):
    lines = ['{"user": 1, "item": 12345678901234567890123, "a/b~\'": 0}'] * 30_000 + [
        '{"user": "007", "item": 2, "buy": true}'
    ]
    log = read_log(write("\n".join(lines), "log.jsonl"), "clicked=buy:*")
    assert rows(log)[-2:] == [("1", "12345678901234567890123", False), ("007", "2", True)]
    assert read_log(write(lines[0], "log.jsonl"), {"user": "a/b~'", "clicked": None}).user_ids.tolist() == ["0"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"user": 1, "item": 2}\n\n{"user": 1, "ite', "line 3: JSON Lines"),
        ('[{"user": 1, "item": 2}]', "line 1: JSON Lines"),
        ('\n{"user": 1, "item": 2}\n \n{"user": 1}', r"row 2 \(line 4\): 'item' is empty"),
        ('{"user": 1, "item": 2}\n{"user": {"id": 1}, "item": 2}', "'user' holds lists or records"),
    ],
)
def test_bad_json_lines(write, text, message):
    with pytest.raises(ValueError, match=message):
        read_log(write(text, "log.jsonl"))


@pytest.mark.parametrize("delimiter", ["::", "\t", ","])
def test_a_file_without_a_header(write, delimiter):
    path = write("0,1,5,978300760\n0,661,3,978302109\n1,0,4,978301968\n".replace(",", delimiter), "ratings.dat")
    log = read_log(path, "user=0,item=1,clicked=2>=4,time=3")
    assert rows(log) == [("0", "1", True), ("0", "661", False), ("1", "0", True)] and log.time[0] == 978300760
    with pytest.raises(ValueError, match="'2' may hold the outcome"):
        read_log(path, {"user": 0, "item": 1})


@pytest.mark.parametrize("header", ["userId,movieId,n", "who,what,n", "0,1,2"])
def test_a_header_is_never_read_as_a_row(write, header):
    path = write(f"{header}\n5,6,1\n7,8,1\n")
    with pytest.raises(ValueError, match="line 1 looks like one"):
        read_log(path, "user=0,item=1")
    assert pairs(path, dict(zip(("user", "item"), header.split(","), strict=False))) == [("5", "6"), ("7", "8")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-8-sig"])
def test_another_encoding(write, encoding):
    assert pairs(write('"user",item\r\nZoë,€\r\n'.encode(encoding)), encoding=encoding) == [("Zoë", "€")]


def test_an_unknown_encoding(write):
    with pytest.raises(ValueError, match="unknown encoding 'latin99'"):
        read_log(write("user,item\na,b\n"), encoding="latin99")


@pytest.mark.parametrize("text", ["1\t2\t0.1,0.2,0.3,0.4\n", "1,2,a|b|c|d\n", "1;2;0,5;0,5;0,5\n", "1::2::a,b,c,d\n"])
def test_a_column_of_lists_does_not_choose_the_delimiter(write, text):
    assert pairs(write(text * 2), "user=0,item=1,clicked=") == [("1", "2")] * 2


def test_a_header_above_text_ids_is_not_read_as_a_row(write):
    with pytest.raises(ValueError, match="line 1 looks like one"):
        read_log(write("visitor,sku\nu1,i1\nu2,i2\n"), "user=0,item=1")


@pytest.mark.parametrize("user", ["Zoë's".encode(), date(2024, 1, 31), UUID(int=10), 3.0], ids=repr)
def test_a_typed_id_is_the_same_from_every_source(tmp_path, write, user):
    expected = {bytes: "Zoë's", float: "3"}.get(type(user), str(user))
    if isinstance(user, UUID) and not hasattr(pa, "uuid"):
        pytest.skip("this pyarrow has no UUID type")
    table = pa.table({"user": pa.array([user.bytes], pa.uuid()) if isinstance(user, UUID) else [user], "item": [1]})
    pyarrow.parquet.write_table(table, tmp_path / "log.parquet")
    for source in (table, table.to_pandas(), [tmp_path / "log.parquet", write("user,item\nguest,1\n")]):
        assert pairs(source)[0] == (expected, "1")


def test_a_whole_json_number_is_an_integer_among_any_ids(write):
    lines = (json.dumps({"user": user, "item": 1}) for user in (3, 3.0, "3.0", "guest"))
    assert [user for user, _ in pairs(write("\n".join(lines), "log.jsonl"))] == ["3", "3", "3.0", "guest"]


def test_a_mark_of_no_value_among_ids_is_reported(write):
    assert read_log(write("user,item\nNULL,a\n7,b\n")).notes == (
        "'user' has 'NULL', which is read as an id like any other.",
    )


def test_a_sparse_matrix_is_read_as_scipy_reads_it():
    repeated = sparse.coo_array(([1, 1, 1], ([0, 0, 1], [0, 0, 1])))
    assert rows(read_log(repeated, "clicked=weight>=2")) == [("0", "0", True), ("1", "1", False)] and repeated.nnz == 3
    with pytest.raises(ValueError, match=r"not shape \(2,\)"):
        read_log(sparse.coo_array(np.ones(2)))


def test_a_folder_above_the_log_takes_no_role_from_it(write):
    log = read_log(write("user_id,item,time,click\na,x,1,0\nb,y,2,1\n", "user=anna/ts=20240131/exports/log.csv"))
    assert rows(log) == [("a", "x", False), ("b", "y", True)] and log.time.tolist() == [1, 2]


def test_a_glob_skips_unfinished_parts(write, tmp_path):
    for folder in ("_logs", "_logs/_temporary/0"):
        write("user,item\na,b\n", f"{folder}/part-0.csv")
    assert pairs(tmp_path / "_logs/**/*.csv") == [("a", "b")]
