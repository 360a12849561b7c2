"""Compile several agents' loops side by side. numba compiles on one core, so other processes fill the disk cache."""

import contextlib
import os
import pickle
import subprocess
import sys
import tempfile

import cloudpickle

from ee_bench.comparison.runners.runner import Runner

MOST_PROCESSES = 4  # each takes about 300 MB
MOST_BYTES = 10**7  # of a problem's tables, which go to each process


def prepare_all(runners: list[Runner], cores: int) -> None:
    """Whatever another process fails to compile is compiled here, where an error reaches the caller."""
    waiting = [runner for runner in runners if runner.can_compile_elsewhere()] if cores > 1 < len(runners) else []
    processes = min(cores, len(waiting), MOST_PROCESSES)
    shares = [waiting[first::processes] for first in range(1, processes)]
    elsewhere = [runner for share in shares for runner in share]
    with contextlib.ExitStack() as stack:
        children = [child for share in shares if (child := _start(share, stack))]
        for runner in runners:
            if runner not in elsewhere:
                runner.prepare()
        for child in children:
            child.wait()
    for runner in elsewhere:
        runner.prepare()


def _start(runners: list[Runner], stack: contextlib.ExitStack) -> subprocess.Popen[bytes] | None:
    try:
        parcel, quiet = cloudpickle.dumps([runner.for_compiling() for runner in runners]), subprocess.DEVNULL
    except Exception:  # a keyword that cannot be pickled can raise anything
        return None
    if len(parcel) > MOST_BYTES or not sys.executable or getattr(sys, "frozen", False):
        return None
    try:
        file = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        file.write(parcel)
        file.seek(0)
        path = os.pathsep.join(folder for folder in sys.path if isinstance(folder, str))  # imports skip any other
        command, env = [sys.executable, "-P", "-m", __name__], os.environ | {"PYTHONPATH": path}
        child = stack.enter_context(subprocess.Popen(command, stdin=file, stdout=quiet, stderr=quiet, env=env))
    except OSError:
        return None
    stack.callback(child.kill)
    return child


if __name__ == "__main__":
    for given in pickle.load(sys.stdin.buffer):
        given.prepare()
    os._exit(0)  # the cache is written, and freeing numba's objects takes long
