"""The example and the benchmark run."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_loop_from_a_log_to_a_better_policy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "switch_policy.py"))
    first, *_, last = capsys.readouterr().out.splitlines()
    before, low, high, after = map(float, re.findall(r"([\d.]+)%", first + last))
    assert before < low < after < high


@pytest.fixture
def tables(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return runpy.run_path(str(ROOT / "benchmarks" / "offline.py"))


@pytest.mark.filterwarnings("ignore:divide by zero")  # with no click, the normal interval has no width
def test_coverage(tables):
    header, *rows = tables["coverage"](1, 200)
    assert [len(row) for row in rows] == [len(header)] * 9


def test_digits(tables):
    *_, (_, error, _) = tables["digits"](1)
    assert float(error) < 0.05  # over three times the published mean


def test_replay(tables):
    _, (_, agent, *_, inside) = tables["replay"](1, 1000, ["random"])
    assert agent == "`random`" and int(inside.removesuffix("%")) > 50


def test_scale(tables):
    _, (rows, _, seconds, peak) = tables["scale"]([300], {"even": "--policy 0=1"})
    assert rows == 300 and seconds > 0 and peak > 0
