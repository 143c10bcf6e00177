"""Keeps one snapshot, from near the most memory that the process has used."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Iterator

import hprof
from hprof_dump.process import anonymous_bytes

LOOK_SECONDS = 0.01

_GROWTH = 1.05
_LEAST_GROWTH_BYTES = 2 << 20
# Where the program must wait for each dump, fewer are taken.
_GROWTH_WHILE_WAITING = 1.2
# Memory that has stopped growing is at its peak, however little that is above the last snapshot.
_STILL_SECONDS = 0.25
_QUICK_SWITCH_SECONDS = 0.0001


class _PeakIsOverError(Exception):
    """The memory was freed between the look and the fork."""


class Peak:
    """Each new high is a fork, which cancels the last one's dump if that is still being written."""

    def __init__(self, profiler: hprof.Profiler) -> None:
        self._profiler = profiler
        self._path: str | None = None
        self._growth = _GROWTH
        self._dumped_bytes = self._most_bytes = 0
        self._grew_at = time.monotonic()

    def look(self) -> None:
        used, now = self._used_bytes(), time.monotonic()
        if used > self._most_bytes:
            self._most_bytes, self._grew_at = used, now
        growth = 1.01 if now - self._grew_at > _STILL_SECONDS else self._growth
        if used > max(self._dumped_bytes * growth, self._dumped_bytes + _LEAST_GROWTH_BYTES):
            self._take(used)

    def _used_bytes(self) -> int:
        """Resident memory is the lesser guide: it stays high after the objects in it are gone."""
        sampler = self._profiler.sampler
        return sampler.live_bytes if sampler.running else anonymous_bytes()

    def _take(self, used: int) -> None:
        to_beat, self._dumped_bytes = self._dumped_bytes, used

        def check_before_fork(done: int, total: int) -> None:
            if done == 0:
                now_used = self._used_bytes()
                self._dumped_bytes = max(now_used, to_beat)
                if now_used <= to_beat:
                    raise _PeakIsOverError

        with contextlib.suppress(_PeakIsOverError), _quick_switches():
            event = self._profiler.snapshot(
                self._path, "peak", sync=False, full_gc=False, progress=check_before_fork
            )
            self._path = event.path
            self._growth = _GROWTH if event.status == "running" else _GROWTH_WHILE_WAITING


@contextlib.contextmanager
def _quick_switches() -> Iterator[None]:
    """Each system call before the fork gives the GIL to a busy program, usually for 5 ms."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(min(usual, _QUICK_SWITCH_SECONDS))
    ours = sys.getswitchinterval()
    try:
        yield
    finally:
        if sys.getswitchinterval() == ours:
            sys.setswitchinterval(usual + 1e-7)  # it is cut to whole microseconds
