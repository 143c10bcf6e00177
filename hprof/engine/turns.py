"""Lets one thread at a time drive the parts and plugins, as hprof's own code."""

import _thread
import time
from collections.abc import Iterator
from contextlib import contextmanager

from hprof.engine.own_code import own_code


class Turns:
    """A thread may take turns within its turn. Gevent does not replace this kind of lock."""

    def __init__(self) -> None:
        self._lock = _thread.RLock()

    @contextmanager
    def take(self, patience: float = 30) -> Iterator[bool]:
        """Gives False if another thread kept its turn for `patience` seconds.

        The wait is bounded because a plugin may be stuck, perhaps on a lock that the caller holds.
        """
        with own_code:
            deadline = time.monotonic() + patience
            while True:  # in short waits, since `revoke` may replace the lock
                lock = self._lock
                is_alone = lock.acquire(timeout=min(patience, 0.1))
                if is_alone or time.monotonic() >= deadline:
                    break
            try:
                yield is_alone
            finally:
                if is_alone:
                    lock.release()

    def revoke(self) -> None:
        """End the turn of a thread that is stuck, or that a fork left behind."""
        self._lock = _thread.RLock()
