"""Lets one thread at a time drive the parts and plugins, as hprof's own code."""

import _thread
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hprof.engine.own_code import own_code


class EngineLock:
    """A re-entrant lock that can be taken from its holder. Gevent does not replace this kind of lock."""

    def __init__(self) -> None:
        self._lock = _thread.RLock()

    @contextmanager
    def hold(self, patience: float = 30) -> Iterator[bool]:
        """Gives False if another thread kept the lock for `patience` seconds.

        The wait is bounded because a plugin may hang, perhaps on a lock that the caller holds.
        """
        with own_code:
            deadline = time.monotonic() + patience
            while True:  # in short waits, since `revoke` may replace the lock
                lock = self._lock
                is_held = lock.acquire(timeout=min(patience, 0.1))
                if is_held or time.monotonic() >= deadline:
                    break
            try:
                yield is_held
            finally:
                if is_held:
                    lock.release()

    def revoke(self) -> None:
        """Take the lock from a thread that hangs, or that a fork left behind."""
        self._lock = _thread.RLock()
