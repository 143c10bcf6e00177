"""Keeps one snapshot, from near the most memory that the process has used."""

import time

import hprof
from hprof_dump.process import anonymous_bytes

LOOK_SECONDS = 0.01

_GROWTH = 1.05
_LEAST_GROWTH_BYTES = 2 << 20
# Where the program must wait for each dump, fewer are taken.
_GROWTH_WHILE_WAITING = 1.2
# Memory that has stopped growing is at its peak, however little that is above the last snapshot.
_STILL_SECONDS = 0.25


class Peak:
    """Each new high is a fork, which cancels the last one's dump if that is still being written."""

    def __init__(self, profiler: hprof.Profiler) -> None:
        self._profiler = profiler
        self._path: str | None = None
        self._growth = _GROWTH
        self._dumped_bytes = self._most_bytes = anonymous_bytes()
        self._grew_at = time.monotonic()

    def look(self) -> None:
        used, now = anonymous_bytes(), time.monotonic()
        if used > self._most_bytes:
            self._most_bytes, self._grew_at = used, now
        growth = 1.01 if now - self._grew_at > _STILL_SECONDS else self._growth
        if used > max(self._dumped_bytes * growth, self._dumped_bytes + _LEAST_GROWTH_BYTES):
            self._dumped_bytes = used
            event = self._profiler.snapshot(self._path, "peak", sync=False, full_gc=False)
            self._path = event.path
            self._growth = _GROWTH if event.status == "running" else _GROWTH_WHILE_WAITING
