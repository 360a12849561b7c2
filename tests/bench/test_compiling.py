"""Other processes only save time, so nothing that keeps them from their work may stop a comparison."""

import sys
import threading
from pathlib import Path

import pytest

from ee_bench.comparison.compiling import prepare_all


class Waiting:
    def __init__(self, option):
        self.option, self.prepared = option, 0

    def can_compile_elsewhere(self):
        return True

    def prepare(self):
        self.prepared += 1


@pytest.mark.parametrize("option", [None, threading.Lock()], ids=["plain", "unpicklable"])
def test_every_runner_is_prepared_here_in_the_end(option, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("lib")])
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    runners = [Waiting(option) for _ in range(3)]
    prepare_all(runners, 2)
    assert [runner.prepared for runner in runners] == [1, 1, 1]
