"""Lets one thread at a time drive the parts and plugins, as hprof's own code."""

from __future__ import annotations

import _thread
import time
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from hprof.engine.own_code import own_code
from hprof.errors import Error

# Longer than any plugin may keep the lock before it counts as hung.
PATIENCE_SECONDS = 60.0
# After this long a waiter begins to look into what the holder does.
GRACE_SECONDS = 2.0


class BusyError(Error):
    """Another thread kept the lock for too long, and nothing was done."""


class EngineLock:
    """A re-entrant lock that can be taken from a holder that hangs in a plugin.

    No code goes on without it: a waiter gets it or an exception, and a holder that has lost it waits for it
    again when its plugin returns. Gevent does not replace this kind of lock.

    `check_holder` is called again and again for a waiter, with the holding thread and the waiter's
    `is_urgent`. It may call `revoke`.
    """

    def __init__(self, check_holder: Callable[[int, bool], None]) -> None:
        self._check_holder = check_holder
        self._lock = _thread.RLock()
        self._held: dict[int, list[_thread.RLock]] = {}  # by thread, with an entry for each open `hold`

    @contextmanager
    def hold(self, patience: float | None = None, is_urgent: bool = False) -> Iterator[None]:
        """Raises BusyError if another thread keeps the lock for `patience` seconds."""
        with own_code:
            held = self._held.setdefault(thread := get_ident(), [])
            depth = len(held)
            try:
                held.append(self._acquire(PATIENCE_SECONDS if patience is None else patience, is_urgent))
                self._held[thread] = held  # a signal's handler may have come and gone meanwhile
                yield
            finally:
                if len(held) > depth:
                    held.pop().release()
                if not held:
                    self._held.pop(thread, None)

    def regain(self) -> None:
        """Call this whenever a plugin's code has returned."""
        held = self._held.get(get_ident(), [])
        for depth, lock in enumerate(held):
            if lock is not self._lock:
                held[depth] = self._acquire(PATIENCE_SECONDS, False)

    def revoke(self, thread: int) -> None:
        """Take the lock from this thread, if that has it."""
        if self._holder() == thread:
            self._lock = _thread.RLock()

    def after_fork(self, forked_in_own_code: bool) -> None:
        """Other holders are gone. If a plugin has forked, it may never return.

        Any other caller holds nothing, though a new thread may have the id of one that did.
        """
        thread = get_ident()
        self._lock = _thread.RLock()
        self._held = {thread: self._held.get(thread, [])} if forked_in_own_code else {}

    def _holder(self) -> int | None:
        return next((thread for thread, held in self._held.copy().items() if self._lock in held), None)

    def _acquire(self, patience: float, is_urgent: bool) -> _thread.RLock:
        began = time.monotonic()
        while True:  # in short waits, since `revoke` may replace the lock
            lock = self._lock
            if lock.acquire(timeout=min(patience, 0.1)):
                if lock is self._lock:
                    return lock
                lock.release()
            elif (waited := time.monotonic() - began) >= patience:
                raise BusyError(f"another thread has kept hprof busy for {patience:g} seconds")
            elif waited >= GRACE_SECONDS and (holder := self._holder()) is not None:
                self._check_holder(holder, is_urgent)
