"""A save that is stopped at any step leaves a folder that opens as the old contents or the new."""

import errno
import itertools
import os
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

from ee_bench import Model, Result
from ee_bench.report import files
from ee_gym import storage
from ee_gym.retrieval import model_files

RELEASED = Path(__file__).parent / "1"
DISK_CALLS = {"open", "mkdir", "rmdir", "unlink", "replace", "chmod", "fsync", "flock", "write", "tofile", "close"}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::pytest.PytestUnraisableExceptionWarning")


class SavedModel:
    names = model_files.FILES

    def __init__(self):
        old = Model.load(RELEASED / "model")
        towers = old.towers._replace(users=old.towers.users + 1, items=old.towers.items + 1)
        self.new = replace(old, user_ids=old.user_ids + "!", item_ids=old.item_ids + "!", towers=towers, notes=("new",))

    def lay_out_old(self, folder):
        shutil.copytree(RELEASED / "model", folder, dirs_exist_ok=True)

    def save(self, folder):
        self.new.save(folder)

    def read(self, folder):
        model = Model.load(folder)
        return repr((model.user_ids, model.item_ids, model.user_vectors, model.item_vectors, model.notes))


class SavedResult:
    names = files.FILES

    def __init__(self):
        old = Result.load(RELEASED / "result.npz")
        self.new = replace(old, seeds=old.seeds + 1)

    def lay_out_old(self, folder):
        shutil.copy(RELEASED / "result.npz", folder)
        for name in self.names[1:]:
            (folder / name).write_text("old")

    def save(self, folder):
        files.write(self.new, Figure((0.1, 0.1)), folder)

    def read(self, folder):
        return Result.load(folder).seeds.tolist()


class SavedArchive:
    """An agent or a checkpoint."""

    names = ("agent.npz",)

    def lay_out_old(self, folder):
        shutil.copy(RELEASED / "ucb.npz", folder / "agent.npz")

    def save(self, folder):
        storage.save(folder / "agent.npz", "agent", 1, {"new": True}, {"counts": np.arange(3)})

    def read(self, folder):
        return repr(storage.load(folder / "agent.npz", "agent", 1))


def stopped(save, folder, step, stop):
    """Save, and call `stop` just before the `step`-th call that touches the disk. Whether there was such a step."""
    calls, reached = itertools.count(), []

    def watch(frame, event, function):
        is_call = event == "c_call" and not isinstance(function.__self__, str)  # str has a `replace` too
        if is_call and function.__name__ in DISK_CALLS and next(calls) == step:
            reached.append(step)
            stop()

    sys.setprofile(watch)
    try:
        save(folder)
    except (KeyboardInterrupt, OSError, ValueError):
        if not reached:
            raise
    finally:
        sys.setprofile(None)
    return bool(reached)


def killed(save, folder, step):
    if (child := os.fork()) == 0:
        try:
            stopped(save, folder, step, lambda: os.kill(os.getpid(), signal.SIGKILL))
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


def fill_disk():
    raise OSError(errno.ENOSPC, "no space left")


STOPS = {
    "kill": killed,
    "ctrl-c": lambda *arguments: stopped(*arguments, lambda: signal.raise_signal(signal.SIGINT)),
    "error": lambda *arguments: stopped(*arguments, fill_disk),
}
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="kills a forked process")


@pytest.fixture(autouse=True)
def quick_flushes(monkeypatch):
    """A flush guards against a power cut, which these tests cannot cause, and thousands of them are slow."""
    monkeypatch.setattr(os, "fsync", lambda handle: None)


def old_folder(saved, folder):
    folder.mkdir()
    saved.lay_out_old(folder)
    (folder / "notes.txt").write_text("mine")
    return folder


def in_place(saved, folder):
    return {name: (folder / name).read_bytes() for name in saved.names}


@pytest.mark.parametrize("stop", [pytest.param("kill", marks=needs_fork), "ctrl-c", "error"])
@pytest.mark.parametrize("kind", [SavedModel, SavedResult, SavedArchive])
def test_a_save_stopped_at_any_step(kind, stop, tmp_path):
    saved = kind()
    reference = old_folder(saved, tmp_path / "reference")
    old, old_files = saved.read(reference), in_place(saved, reference)
    saved.save(reference)
    new, found = saved.read(reference), []
    for step in itertools.count():
        folder = old_folder(saved, tmp_path / str(step))
        if not STOPS[stop](saved.save, folder, step):
            break
        found.append(saved.read(folder))
        if stop != "kill":
            unchanged = {content == old_files[name] for name, content in in_place(saved, folder).items()}
            assert unchanged == {found[-1] == old}
        saved.save(folder)
        assert saved.read(folder) == new
        assert {path.name for path in folder.iterdir()} == {*saved.names, "notes.txt"}
        assert (folder / "notes.txt").read_text() == "mine"
    assert old != new and set(map(str, found)) == {str(old), str(new)}


def write_three(folder, text):
    with storage.replacing_together(folder, ["a", "b", "c"]) as scratch:
        for name in "abc":
            (scratch / name).write_text(text)


def read_three(folder):
    return {path.read_text() for path in storage.latest(folder, ["a", "b", "c"])}


@needs_fork
def test_a_kill_while_cleaning_up_after_a_kill(tmp_path):
    torn = tmp_path / "torn"
    for step in itertools.count():
        write_three(torn, "first")
        assert killed(lambda folder: write_three(folder, "second"), torn, step)
        if (torn / "a").read_text() != (torn / "b").read_text():
            break
    for step in itertools.count():
        folder = shutil.copytree(torn, tmp_path / str(step))
        if not killed(lambda folder: write_three(folder, "third"), folder, step):
            break
        assert read_three(folder) in ({"second"}, {"third"})


def test_saves_at_the_same_time_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: write_three(tmp_path, str(number)), range(100)))
    assert len(read_three(tmp_path)) == 1 and sorted(path.name for path in tmp_path.iterdir()) == ["a", "b", "c"]


def test_a_folder_in_a_files_place_stops_the_save_before_it_changes_anything(tmp_path):
    write_three(tmp_path, "old")
    (tmp_path / "c").unlink()
    (tmp_path / "c").mkdir()
    with pytest.raises(IsADirectoryError, match="c is a folder"):
        write_three(tmp_path, "new")
    assert (tmp_path / "a").read_text() == "old"


def test_permissions_outlast_a_save(tmp_path):
    write_three(tmp_path, "old")
    (tmp_path / "b").chmod(0o600)
    write_three(tmp_path, "new")
    assert (tmp_path / "b").stat().st_mode & 0o777 == 0o600


def test_checking_a_place_leaves_nothing_there(tmp_path):
    storage.check_writable(tmp_path / "not" / "yet", ["a", "b"])
    assert not list(tmp_path.iterdir())
