"""Replace a file, or several together, so that an interruption at any moment leaves the old contents or the new.

A save of NAME works in the hidden folder `.NAME.saving` beside it. New files are written to its subfolder `partial`,
and renaming that to `whole` is the moment at which they replace the old ones. They are then moved into place. If the
process dies among those moves, readers find the rest with `latest`, and the next save moves them.
"""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

PathLike = str | os.PathLike[str]
PARTIAL, WHOLE = "partial", "whole"


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch path that replaces `path` once the block has succeeded."""
    path = Path(path)
    with _staging(path.parent, [path.name]) as partial:
        yield partial / path.name
        _seal(partial / path.name, path)
        (partial / path.name).replace(path)


@contextlib.contextmanager
def replacing_together(folder: PathLike, names: Sequence[str]) -> Iterator[Path]:
    """A scratch folder whose files `names` replace those in `folder`, all or none. Read them back with `latest`."""
    with _staging(Path(folder), names) as partial:
        yield partial
        for name in names:
            _seal(partial / name, Path(folder, name))
        _flush_folder(partial)
        with _ctrl_c_deferred():
            try:
                partial.replace(partial.with_name(WHOLE))
                _finish(partial.parent)
            except BaseException:  # the files in place should agree with each other, if they still can
                _finish(partial.parent)
                raise


def latest(folder: PathLike, names: Sequence[str]) -> list[Path]:
    """Where the files are that `replacing_together(folder, names)` last wrote. Nothing is changed."""
    whole = _workspace(Path(folder), names) / WHOLE
    return [whole / name if (whole / name).exists() else Path(folder, name) for name in names]


def check_writable(folder: PathLike, names: Sequence[str]) -> None:
    """Raise now what saving `names` in `folder` would raise after the work is done. Nothing is left behind."""
    target = Path(folder).absolute()
    existing = next(path for path in (target, *target.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise ValueError(f"cannot write to {folder}: {existing} is not a writable folder")
    try:
        _refuse_folders(target, names)
        with tempfile.TemporaryDirectory(prefix=".", dir=existing) as trial:
            missing = [part for part in target.relative_to(existing).parts if part != ".."]
            for name in names:
                with replacing(Path(trial, *missing, name)) as scratch:
                    scratch.write_bytes(b"trial")
    except OSError as error:
        raise ValueError(f"cannot write to {folder}: {error.strerror or error}") from None


def _workspace(folder: Path, names: Sequence[str]) -> Path:
    return folder / f".{names[0]}.saving"


def _refuse_folders(folder: Path, names: Sequence[str]) -> None:
    for name in names:
        if (folder / name).is_dir():
            raise IsADirectoryError(f"{folder / name} is a folder, where a file is to be saved")


@contextlib.contextmanager
def _staging(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """The empty folder PARTIAL, once whatever a killed save left has been moved into place or removed."""
    _refuse_folders(folder, names)
    workspace = _workspace(folder, names)
    with _locked(workspace):
        try:
            _finish(workspace)
            shutil.rmtree(workspace / PARTIAL, ignore_errors=True)
            (workspace / PARTIAL).mkdir()
            yield workspace / PARTIAL
            _flush_folder(folder)
        finally:
            shutil.rmtree(workspace / PARTIAL, ignore_errors=True)
            with contextlib.suppress(OSError):  # it stays while it holds files that could not be moved into place
                workspace.rmdir()


@contextlib.contextmanager
def _locked(workspace: Path) -> Iterator[None]:
    """Create `workspace`, and wait for any other save that is using it. A process that dies lets go of its lock."""
    workspace.parent.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":  # a folder cannot be locked there
        workspace.mkdir(exist_ok=True)
        yield
        return
    import fcntl

    while True:  # the save that held the lock removes the folder, and then it must be made again
        with contextlib.suppress(FileExistsError):
            workspace.mkdir()
        with contextlib.ExitStack() as stack:
            try:
                handle = os.open(workspace, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
                stack.callback(os.close, handle)
                with contextlib.suppress(OSError):  # some network file systems have no locks
                    fcntl.flock(handle, fcntl.LOCK_EX)
                    stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)  # a forked child would keep it past the close
                if not os.path.samestat(os.fstat(handle), workspace.stat()):
                    continue
            except FileNotFoundError:
                continue
            yield
            return


def _finish(workspace: Path) -> None:
    """Move into place the files of a save that is complete."""
    whole, folder = workspace / WHOLE, workspace.parent
    if whole.exists():
        _flush_folder(workspace)
        for path in sorted(filter(Path.is_file, whole.iterdir())):
            path.replace(folder / path.name)
        shutil.rmtree(whole)


def _seal(scratch: Path, path: Path) -> None:
    """Flush a new file to the disk, and give it the permissions of the one that it replaces."""
    with scratch.open("rb+") as file:
        os.fsync(file.fileno())
    with contextlib.suppress(FileNotFoundError):
        shutil.copymode(path, scratch)


def _flush_folder(folder: Path) -> None:
    """Make a folder's entries outlast a power cut, on the systems that can."""
    with contextlib.suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Hold Ctrl-C back until the block has ended. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGINT) is None:
        yield
        return
    pressed: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)
