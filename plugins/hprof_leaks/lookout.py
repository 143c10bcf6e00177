"""Joins the detector to one process: feeds it each window's changes, and raises the alarm."""

from __future__ import annotations

import time

import hprof
from hprof_leaks import thresholds as limits
from hprof_leaks.alarm import Alarm
from hprof_leaks.caches import FillingCaches
from hprof_leaks.detector import Detector
from hprof_leaks.readings import Reading


class Lookout:
    def __init__(self, profiler: hprof.Profiler) -> None:
        self._profiler = profiler
        self._detector = Detector(profiler.leaks.own_frames, profiler.leaks.count_workers)
        self._caches = FillingCaches()
        self._alarm: Alarm | None = None
        self._rests_until = 0.0

    def look(self, changed: list[hprof.Sample], gone: set[int], allocated_bytes: int) -> None:
        try:
            _, used, limit, kind = self._profiler.guard.usage()
        except (OSError, ValueError):  # there is no /proc, or no descriptor to spare
            used, limit, kind = 0, None, None
        clocks = time.monotonic(), time.time_ns(), time.process_time()
        reading = Reading(
            *clocks, allocated_bytes, used, limit, kind in ("cgroup", "machine"), _queued_seconds()
        )
        unexplained = [sample for sample in changed if not self._caches.takes(sample, reading.room_bytes)]
        self._detector.note(reading, unexplained, gone)
        if reading.time < self._rests_until or (self._alarm and not self._alarm.is_over):
            return
        began = time.thread_time()
        leak = self._detector.find(self._profiler.config["leaks.window"])
        excess = time.thread_time() - began - limits.FREE_SEARCH_SECONDS
        self._rests_until = reading.time + excess * limits.REST_PER_SECOND
        if leak:
            self._alarm = Alarm(self._profiler, leak, (limit, kind))

    def leave_to_parent(self) -> None:
        if self._alarm is not None:
            self._alarm.drop()

    def stop(self) -> None:
        if self._alarm is not None:
            self._alarm.finish()


def _queued_seconds() -> float:
    try:
        with open("/proc/self/schedstat", "rb", buffering=0) as file:
            return int(file.read(128).split()[1]) / 1e9
    except (OSError, ValueError, IndexError):
        return 0
