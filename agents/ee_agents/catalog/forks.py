"""Locks that a fork waits for, so that a child never starts from half a change."""

import os
import threading
import weakref

_LOCKS: "weakref.WeakSet[threading.RLock]" = weakref.WeakSet()
_REGISTRY = threading.RLock()
_held: "list[threading.RLock]" = []


def fork_safe_lock() -> "threading.RLock":
    lock = threading.RLock()
    with _REGISTRY:
        _LOCKS.add(lock)
    return lock


def _acquire_all() -> None:
    _REGISTRY.acquire()
    for lock in list(_LOCKS):
        lock.acquire()
        _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _REGISTRY.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
