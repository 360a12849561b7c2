"""An agent's lock."""

import sys
import threading

import numpy as np

# With the GIL, one compiled call that keeps it cannot be interrupted, so it need only see that nobody holds the lock.
HAS_GIL: bool = getattr(sys, "_is_gil_enabled", lambda: True)()


class Lock:
    """Re-entrant. Compiled code can read `depth`, which is zero while nobody holds it."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.RLock(), bytearray(1)
        self.depth = np.frombuffer(self._depth, np.uint8)

    def __enter__(self) -> None:
        self._lock.acquire()
        self._depth[0] += 1

    def __exit__(self, *_: object) -> None:
        self._depth[0] -= 1
        self._lock.release()
