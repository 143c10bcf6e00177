"""What the process as a whole has done over time: its work, and its use of the memory limit."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from hprof_leaks import thresholds as limits


class Reading(NamedTuple):
    """`time` is in seconds on a clock that never jumps, and `time_ns` is on the samples' clock."""

    time: float
    time_ns: int
    cpu_seconds: float
    allocated_bytes: int
    used_bytes: int
    limit_bytes: int | None = None
    limit_is_shared: bool = False  # with other processes

    @property
    def room_bytes(self) -> int | None:
        return None if self.limit_bytes is None else max(self.limit_bytes - self.used_bytes, 0)


class Readings:
    """The older ones are thinned out."""

    def __init__(self) -> None:
        self._kept: list[Reading] = []

    @property
    def latest(self) -> Reading | None:
        return self._kept[-1] if self._kept else None

    def add(self, reading: Reading) -> None:
        self._kept.append(reading)
        if len(self._kept) > limits.MOST_READINGS:
            kept, now = self._kept, reading.time
            gaps = (
                ((kept[index + 1].time - kept[index - 1].time) / (now - kept[index - 1].time), index)
                for index in range(1, len(kept) // 2)
            )
            del kept[min(gaps)[1]]

    def is_loading(self, bytes_per_second: float, seconds: float) -> bool:
        """Whether growth at this rate was the main thing that a busy process did in the last `seconds`.

        The end of that time is left out, since the work on what was loaded may have begun.
        """
        first, last = self._nearest(seconds), self._nearest(seconds / 4)
        kept, cpu_seconds = bytes_per_second * (last.time - first.time), last.cpu_seconds - first.cpu_seconds
        return cpu_seconds > limits.LOADING_CORES * (last.time - first.time) and (
            kept > limits.LOADING_SHARE * (last.allocated_bytes - first.allocated_bytes)
            or kept > limits.LOADING_BYTES_PER_CPU_SECOND * cpu_seconds
        )

    def seconds_to_limit(self, bytes_per_second: float, seconds: float) -> float | None:
        """Sibling workers leak too. So a shared limit fills as it has in most of the last `seconds`."""
        last = self._kept[-1]
        if last.room_bytes is None:
            return None
        if last.limit_is_shared:
            marks = [self._nearest(seconds * quarters / 4) for quarters in (4, 3, 2, 1, 0)]
            rates = sorted(
                (later.used_bytes - earlier.used_bytes) / (later.time - earlier.time)
                for earlier, later in pairwise(marks)
                if later.time > earlier.time and earlier.limit_bytes == later.limit_bytes
            )
            if len(rates) > 2:
                bytes_per_second = max(bytes_per_second, rates[1])
        return last.room_bytes / bytes_per_second

    def _nearest(self, seconds_ago: float) -> Reading:
        then = self._kept[-1].time - seconds_ago
        return min(self._kept, key=lambda reading: abs(reading.time - then))
