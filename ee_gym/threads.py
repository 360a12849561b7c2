"""Threads for kernels that release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self, TypeVar

from ee_gym import checks

T = TypeVar("T")
R = TypeVar("R")
MAX_THREADS = 4096


def thread_count(threads: int | None) -> int:
    """`threads`, checked. By default, the cores that this process may use."""
    if threads is not None:
        return checks.integer("threads", threads, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Threads:
    """`count` threads, of which the caller's is one. The others end with the `with` block."""

    def __init__(self, count: int | None = None) -> None:
        self.count = thread_count(count)
        self._pool = ThreadPoolExecutor(max(self.count - 1, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def map(self, work: Callable[[T], R], values: Sequence[T]) -> list[R]:
        """`work` on each value. Each thread takes an equal run of them."""
        shares = max(min(self.count, len(values)), 1)

        def run(share: int) -> list[R]:
            return [
                work(value) for value in values[len(values) * share // shares : len(values) * (share + 1) // shares]
            ]

        others = [self._pool.submit(run, share) for share in range(1, shares)]
        return run(0) + [result for other in others for result in other.result()]


ONE_THREAD = Threads(1)
