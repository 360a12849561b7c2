"""The retrieval examples and benchmarks run."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def output(script, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.syspath_prepend(ROOT / "benchmarks")
        monkeypatch.setattr(sys, "argv", [script, *arguments])
        try:
            runpy.run_path(str(ROOT / script), run_name="__main__")
        except SystemExit as stop:
            assert not stop.code
        return capsys.readouterr().out

    return output


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("examples/click_log.py", "Recommended for"),
        ("benchmarks/negative_sampling.py --worlds=2 --horizon=4 --figure=ablation.png", "+ NCE"),
        ("benchmarks/retrieval_scale.py --rows=16000 --ids=3000", "one step at 16,000 rows"),
        ("benchmarks/retrieval_quality.py . --seeds=1 --no-peers", "| fit, auto | 1.0000 |"),
        ("benchmarks/retrieval_serving.py . --only=warm-start", "yesterday's items | 100.0% |"),
    ],
)
def test_scripts_run(command, expected, run, grouped_clicks, tmp_path):
    grouped_clicks[grouped_clicks.index % 6 > 0].to_csv(tmp_path / "train.csv", index=False)
    grouped_clicks[::6].to_csv(tmp_path / "test.csv", index=False)
    assert expected in run(*command.split())


def test_faiss_finds_the_exact_lists_in_the_saved_files(python):
    pytest.importorskip("faiss")
    output = python((ROOT / "examples" / "faiss_index.py").read_text())
    shares = re.findall(r"finds ([\d.]+)%", output)
    assert len(shares) == 2 and min(map(float, shares)) >= 95


def test_a_pytorch_model_learns_from_the_sampler(run):
    pytest.importorskip("torch")
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", run("examples/pytorch_towers.py")))
    assert last < first - 0.5
