"""The table, the figure and the files."""

import csv

import pytest

from ee_bench import Evaluation, Result, evaluate

POLICIES = {"=[b]$mug$": {"mug": 1}, "hat": {"hat": 1}, "lamp": {"lamp": 1}}


@pytest.fixture
def log(simulate):
    return simulate([[0.05, 0.3]] * 2, [[0.5, 0.5]] * 2, 2000)


def test_the_table_ranks_and_says_what_follows(log):
    report = evaluate(log, POLICIES)
    assert [row["policy"] for row in report.summary()][::3] == ["=[b]$mug$", "hat"]
    lines = [line.strip() for line in repr(report).splitlines()]
    assert lines[-3:] == [
        "Better than the logger: =[b]$mug$.",
        "Worse than the logger: hat.",
        "The log cannot tell: lamp.",
    ]
    assert any(line.startswith("lamp") and "%?" in line and "0.0% to 100.0%" in line for line in lines)


def test_a_seed_gives_one_result(log):
    first, again, other = (evaluate(log, POLICIES, features="country", seed=seed).value for seed in (0, 0, 1))
    assert first == again != other


def test_files_hold_all_of_it_and_labels_stay_text(log, tmp_path):
    report = evaluate(log, POLICIES)
    report.save(tmp_path)
    assert repr(Evaluation.load(tmp_path)) == repr(report) and Evaluation.load(tmp_path).interval == report.interval
    with (tmp_path / "values.csv").open(encoding="utf-8") as file:
        best = next(csv.DictReader(file))
    assert (best["policy"], float(best["value"])) == ("'=[b]$mug$", report.value["=[b]$mug$"])
    assert (tmp_path / "values.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="holds an ee-gym evaluation, not an ee-gym result"):
        Result.load(tmp_path / "evaluation.npz")


def test_an_unknown_value_does_not_flatten_the_figure(log):
    values = evaluate(log, POLICIES).plot().axes[0]
    assert values.get_xlim()[1] < 0.4 and "lamp (100% unknown)" in [
        text.get_text() for text in values.get_yticklabels()
    ]
