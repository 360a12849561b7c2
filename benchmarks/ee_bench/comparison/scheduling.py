"""Hand blocks of runs to this thread, a pool of threads or an executor, and gather their tallies in order."""

import functools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from ee_bench.comparison.compiling import prepare_all
from ee_bench.comparison.executors import ExecutorLike, submitting
from ee_bench.comparison.runners.runner import Report, Runner, Seeds
from ee_bench.report.record import Tally


class _Stopped(Exception):
    pass


def play_here(runners: list[Runner], seeds: Seeds, threads: int, report: Report) -> list[Tally]:
    stopping = threading.Event()

    def report_or_stop(pulls: int) -> None:
        if stopping.is_set():
            raise _Stopped
        report(pulls)

    prepare_all(runners, threads)
    jobs = [(runner, block) for runner in runners for block in runner.blocks()]
    with ThreadPoolExecutor(threads) as pool:
        try:
            results: deque[Callable[[], Tally]] = deque()
            for runner, block in jobs:
                if runner.threaded and threads > 1 and len(jobs) > 1:
                    results.append(pool.submit(runner.play, seeds[block], report_or_stop).result)
                else:
                    results.append(functools.partial(runner.play, seeds[block], report))
            return _gather(runners, results, lambda pulls: None)
        finally:
            stopping.set()
            pool.shutdown(cancel_futures=True)


def play_elsewhere(runners: list[Runner], seeds: Seeds, executor: ExecutorLike, report: Report) -> list[Tally]:
    """A block is a pure function of its seeds, so an executor may play it again after losing a worker."""
    with submitting(runners, executor) as submit:
        futures = deque(
            submit(index, seeds[block]) for index, runner in enumerate(runners) for block in runner.blocks()
        )
        try:
            return _gather(runners, deque(future.result for future in futures), report)
        finally:
            for future in futures:
                future.cancel()


def _gather(runners: list[Runner], results: deque[Callable[[], Tally]], report: Report) -> list[Tally]:
    tallies = [runner.experiment.tally(runner.runs) for runner in runners]
    for runner, tally in zip(runners, tallies, strict=True):
        for block in runner.blocks():
            tally.add(block.start, results.popleft()())
            report((block.stop - block.start) * runner.experiment.horizon)
    return tallies
