import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def python(tmp_path):
    """Run code in a new interpreter, in an empty folder, and return what it prints."""

    def run(code, **env):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(code))
        done = subprocess.run(
            [sys.executable, script], cwd=tmp_path, env=os.environ | env, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture(autouse=True)
def one_process_compiles(monkeypatch):
    """The other cores run other tests."""
    monkeypatch.setattr("ee_bench.comparison.compiling.MOST_PROCESSES", 1)
