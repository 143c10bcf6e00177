"""Lets one thread at a time drive the parts and plugins, as hprof's own code."""

import _thread
from collections.abc import Iterator
from contextlib import contextmanager

from hprof.engine.own_code import own_code


class Turns:
    """The lock is the interpreter's own, which gevent does not replace. A thread may take turns within its turn."""

    def __init__(self) -> None:
        self._lock = _thread.RLock()

    @contextmanager
    def take(self, patience: float = 30) -> Iterator[bool]:
        """Gives False if another thread kept its turn for `patience` seconds.

        The wait is bounded because a plugin may be stuck, perhaps on a lock that the caller holds.
        """
        with own_code:
            is_alone = self._lock.acquire(timeout=patience)
            try:
                yield is_alone
            finally:
                if is_alone:
                    self._lock.release()
