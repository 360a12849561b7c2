import os
import subprocess
import sys

import numpy as np
import pytest

import ee_bench
import ee_gym
from ee_agents import AGENTS
from ee_bench import Result, compare
from ee_bench.cli import main


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["ee-gym", *line.split()])
        with pytest.raises(SystemExit) as stop:
            main()
        output = "".join(capsys.readouterr())
        assert stop.value.code == status, output
        return output

    return run


def test_the_default_comparison(command, tmp_path):
    lines = command("compare").splitlines()
    ranking = [line.split()[0] for line in lines if "%" in line and "interval" not in line]
    assert (len(ranking), ranking[0], ranking[-1]) == (7, "thompson", "random")
    assert sorted(path.name for path in (tmp_path / "results").iterdir()) == ["curves.png", "result.npz", "summary.csv"]


def test_flags_reach_the_agents_and_the_environment(command):
    command(
        "compare --agent ucb:c=1 --means -1,0.5 --reward gaussian --noise=2 --horizon 1e2 --runs 70 --seed 4 --out o"
    )
    truth = compare("Bandit-v0", ["ucb:c=1"], means=[-1, 0.5], reward="gaussian", noise=2, horizon=100, runs=70, seed=4)
    np.testing.assert_array_equal(Result.load("o").regret["ucb:c=1"], truth.regret["ucb:c=1"])


def test_a_table_from_a_file(command, tmp_path):
    (tmp_path / "users.csv").write_text("city,plan\n" + "Oslo,a\nRome,b\nLima,b\n" * 5)
    output = command("compare --env ContextualBandit-v0 --features users.csv --labels plan --agent hierarchical-linear")
    assert "Encoded 1 column as 3 features" in output
    assert Result.load("results").regret["hierarchical-linear"].max() < 100  # of 2,000, where 667 ignores the city


def test_replay_from_a_file(command, tmp_path):
    (tmp_path / "log.csv").write_text("ad;click\n" + "a;1\nb;0\n" * 40)
    output = command("compare --env ReplayBandit-v0 --log log.csv --columns item=ad --agent ucb --runs 64")
    assert "runs of 80 steps" in output and "the log's 80 rows and 40 clicks" in output
    (tmp_path / "more.csv").write_text("ad;click\na;1\n")
    assert "the log's 81 rows" in command("compare --env ReplayBandit-v0 --log log.csv --log more.csv --agent ucb")


def test_evaluate_from_a_file(command, tmp_path):
    (tmp_path / "log.csv").write_text("ad;click;p\n" + "a;1;0,5\nb;0;0,5\na;0;0,5\nb;0;0,5\n" * 100)
    line = "evaluate log.csv --columns item=ad,propensity=p --policy"
    assert "Better than the logger: a=.8,b=0.2." in command(f"{line} a=.8,b=0.2 --policy random")
    estimates = ee_bench.Evaluation.load("evaluation").estimates
    assert (estimates["a=.8,b=0.2"].ips, estimates["random"].ips) == pytest.approx((0.4, 0.25))
    assert "once for each item" in command(f"{line} a=0.5,a=0.5", status=2)


def test_a_plugin_adds_an_agent(command, tmp_path):
    (tmp_path / "mine.py").write_text("from ee_agents import UCB\nclass Mine(UCB, name='mine'): pass\n")
    try:
        assert "mine" in command("compare --plugin mine.py --agent mine --runs 1 --horizon 5")
    finally:
        AGENTS.pop("mine", None)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--agent thomson", "Did you mean 'thompson'"),
        ("--env bandit", "Did you mean 'Bandit-v0'"),
        ("--rewrd gaussian", "Did you mean 'reward'"),
        ("--means 0.1 0.5", "a list as"),
        ("--agents ucb", "Did you mean --agent?"),
        ("--update_every 5", "Did you mean --update-every?"),
        ("--run 5", "Did you mean --runs?"),
        ("--means a,b", "means must hold numbers"),
        ("--arms many", "'many'"),
        ("--reward", "needs a value"),
        ("--env ReplayBandit-v0 --log missing.csv", "missing.csv"),
        ("--out taken/below", "not a writable folder"),
    ],
)
def test_mistakes_get_one_line(command, flags, message, tmp_path):
    (tmp_path / "taken").touch()
    (line,) = command(f"compare {flags}", status=2).splitlines()
    assert message in line
    assert not (tmp_path / "results").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare --out blocked", "curves.png is a folder"),
        ("fit log.csv --out blocked", "item_ids.json is a folder"),
        ("train ppo --out blocked/ppo.npz", "ppo-curve.csv is a folder"),
        ("compare --out dangling", "not a writable folder"),
        (f"compare --out new/{'x' * 300}", "cannot write to"),
    ],
)
def test_the_place_to_save_is_checked_before_the_work(command, line, message, tmp_path, monkeypatch):
    if line.startswith("train"):
        monkeypatch.delattr(pytest.importorskip("ee_bench.training"), "train")
    monkeypatch.delattr(ee_bench, "compare")
    monkeypatch.delattr(ee_bench, "fit")
    for name in ("curves.png", "item_ids.json", "ppo-curve.csv"):
        (tmp_path / "blocked" / name).mkdir(parents=True)
    (tmp_path / "dangling").symlink_to("nowhere")
    assert message in command(line, status=2)


def test_a_result_is_saved_when_nothing_reads_the_output(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "ee_bench", "compare", "--agent=ucb", "--runs=64", "--horizon=20"]
    done = subprocess.run(line, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert len(Result.load(tmp_path / "results").regret["ucb"]) == 64 and done.stderr == ""


def test_the_list_is_complete(command):
    output = command("list")
    assert all(f"  {name}\n" in output for name in [*ee_gym.ENVIRONMENTS, *AGENTS])
    assert "c=2.0" in output
    assert "turnover=0.001" in output
