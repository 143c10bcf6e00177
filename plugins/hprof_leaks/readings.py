"""What the process as a whole has done over time: its work, and its use of the memory limit."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

from hprof_leaks import thresholds as limits
from hprof_leaks.past import Past


class Reading(NamedTuple):
    """`time` is in seconds on a clock that never jumps, and `time_ns` is on the samples' clock."""

    time: float
    time_ns: int
    cpu_seconds: float
    allocated_bytes: int
    used_bytes: int
    limit_bytes: int | None = None
    limit_is_shared: bool = False  # with other processes
    queued_seconds: float = 0  # for which the main thread could have run, but had no processor

    @property
    def room_bytes(self) -> int | None:
        return None if self.limit_bytes is None else max(self.limit_bytes - self.used_bytes, 0)


class Readings:
    """Its questions are about the last so many `seconds`."""

    def __init__(self, count_workers: Callable[[], int]) -> None:
        self._count_workers = count_workers
        self._past: Past[tuple[Reading, float]] = Past()
        self.latest: Reading | None = None

    def add(self, reading: Reading, surviving_bytes: float) -> None:
        self.latest = reading
        self._past.add(reading.time, (reading, surviving_bytes))

    def is_loading(self, seconds: float) -> bool:
        """Whether growing was the main thing that a busy process did.

        Only the middle of the time counts. Any program starts so, and a job may since have begun its work.
        """
        (first, before), (last, after) = self._ago(seconds * 3 / 4), self._ago(seconds / 4)
        cpu_seconds = last.cpu_seconds - first.cpu_seconds
        ready_seconds, passed = (
            cpu_seconds + last.queued_seconds - first.queued_seconds,
            last.time - first.time,
        )
        is_busy = cpu_seconds > limits.LOADING_CORES * passed or ready_seconds > limits.NEVER_ASLEEP * passed
        return is_busy and (
            after - before > limits.LOADING_SHARE * (last.allocated_bytes - first.allocated_bytes)
            or after - before > limits.LOADING_BYTES_PER_CPU_SECOND * cpu_seconds
        )

    def seconds_to_limit(self, bytes_per_second: float, seconds: float) -> float | None:
        """Sibling workers may leak too. So a shared limit fills as it mostly has, as far as they explain."""
        marks = [self._ago(seconds * quarters / 4)[0] for quarters in (4, 3, 2, 1, 0)]
        if (room_bytes := marks[-1].room_bytes) is None:
            return None
        rates = sorted(
            (later.used_bytes - earlier.used_bytes) / (later.time - earlier.time)
            for earlier, later in pairwise(marks)
            if later.time > earlier.time and earlier.limit_bytes == later.limit_bytes
        )
        if marks[-1].limit_is_shared and len(rates) > 2 and rates[1] > bytes_per_second:
            bytes_per_second = min(rates[1], bytes_per_second * max(self._count_workers(), 1))
        return room_bytes / bytes_per_second

    def _ago(self, seconds: float) -> tuple[Reading, float]:
        return self._past.nearest(self.latest.time - seconds if self.latest else 0)
