"""Hand blocks of runs to this thread, a pool of threads or an executor, and gather their tallies in order."""

import contextlib
import functools
import pickle
import tempfile
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ee_bench.comparison.runners.runner import Report, Runner
from ee_bench.report.record import Tally


class _Stopped(Exception):
    pass


def play_here(runners: list[Runner], seeds: Any, threads: int, report: Report) -> list[Tally]:
    stopping = threading.Event()

    def report_or_stop(pulls: int) -> None:
        if stopping.is_set():
            raise _Stopped
        report(pulls)

    for runner in runners:
        runner.prepare()
    jobs = [(runner, block) for runner in runners for block in runner.blocks()]
    with ThreadPoolExecutor(threads) as pool:
        try:
            results: deque[Callable[[], Tally]] = deque(
                pool.submit(runner.play, seeds[block], report_or_stop).result
                if runner.threaded and threads > 1 and len(jobs) > 1
                else functools.partial(runner.play, seeds[block], report)
                for runner, block in jobs
            )
            return _gather(runners, results, lambda pulls: None)
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


def play_elsewhere(runners: list[Runner], seeds: Any, executor: Any, report: Report) -> list[Tally]:
    """A block is a pure function of its seeds, so an executor may play it again after losing a worker."""
    with _shared(runners, executor) as (submit, parcel):
        futures = deque(
            submit(_play_block, parcel, index, seeds[block])
            for index, runner in enumerate(runners)
            for block in runner.blocks()
        )
        try:
            return _gather(runners, deque(future.result for future in futures), report)
        finally:
            for future in futures:
                future.cancel()


def _gather(runners: list[Runner], results: deque[Callable[[], Tally]], report: Report) -> list[Tally]:
    tallies = [Tally.empty(runner.runs, len(runner.venue.steps), len(runner.venue.action_names)) for runner in runners]
    for runner, tally in zip(runners, tallies, strict=True):
        for block in runner.blocks():
            tally.add(block.start, results.popleft()())
            report((block.stop - block.start) * runner.venue.horizon)
    return tallies


@contextlib.contextmanager
def _shared(runners: list[Runner], executor: Any) -> Iterator[tuple[Any, Any]]:
    """How to submit a block, and a stand-in for `runners` that brings any log in them to each worker only once."""
    import cloudpickle

    client = getattr(executor, "_client", executor)  # a Dask client, or the executor that one offers
    if hasattr(client, "scatter"):
        # A task rather than scattered data, which would be lost with its workers.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            parcel = client.submit(pickle.loads, cloudpickle.dumps(runners), pure=False)
        yield functools.partial(client.submit, pure=False), parcel
    elif isinstance(executor, ProcessPoolExecutor):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "runners")
            path.write_bytes(cloudpickle.dumps(runners))
            yield executor.submit, path
    else:
        yield executor.submit, runners


@functools.lru_cache(maxsize=1)
def _open_parcel(path: Path) -> list[Runner]:
    return pickle.loads(path.read_bytes())


_ALONE = threading.Lock()


def _play_block(parcel: Any, index: int, seeds: Any) -> Tally:
    runner = (_open_parcel(parcel) if isinstance(parcel, Path) else parcel)[index]
    with contextlib.nullcontext() if runner.threaded else _ALONE:
        return runner.play(seeds, lambda pulls: None)
