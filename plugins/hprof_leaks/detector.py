"""Decides when there is a leak to tell of. It reads no clock and does no I/O, so a replay can drive it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

import hprof
from hprof_leaks import thresholds as limits
from hprof_leaks.growth import Counted, Growth, stretches, with_strays
from hprof_leaks.readings import Reading, Readings
from hprof_leaks.survivors import Group, OwnFrames, Strand, Survivors
from hprof_leaks.told import Told


class Leak(NamedTuple):
    """`line` is the user's line with the most of it, and `is_repeat` says that it has doubled."""

    event: hprof.LeakEvent
    line: hprof.Frame
    bytes: int
    seconds: float
    is_repeat: bool


class Detector:
    def __init__(self, own_frames: OwnFrames, count_workers: Callable[[], int]) -> None:
        self._survivors = Survivors(own_frames)
        self._readings = Readings(count_workers)
        self._due: dict[Group, None] = {}  # the groups to test next
        self._lines: list[list[Counted]] | None = None  # worked out at most once in a `find`
        self._told = Told()

    def note(self, reading: Reading, changed: Iterable[hprof.Sample], gone: Iterable[int]) -> None:
        """Take in the samples that are new or resized since the last reading, and the ids of those freed."""
        last = self._readings.latest
        for sample_id in gone:
            self._survivors.remove(sample_id, last.time if last else None)
        for sample in sorted(changed, key=lambda sample: sample.time_ns):
            born = reading.time - max(reading.time_ns - sample.time_ns, 0) / 1e9
            # It was not there at the last reading, whatever the samples' clock has done since.
            for group in self._survivors.add(sample, max(born, last.time) if last else born):
                self._due[group] = None
        for group in self._due:
            group.note_total(reading.time)
        self._readings.add(reading, self._survivors.bytes)

    def find(self, window: float) -> Leak | None:
        """The largest leak that is new or has doubled. Another that is due now comes at the next call."""
        if (reading := self._readings.latest) is None:
            return None
        due, self._due = self._due, {}
        found = {group: news for group in due if (news := self._news_of(group, reading.time, window))}
        self._lines = None
        if not found:
            return None
        return self._tell(max(found.values(), key=lambda growth: growth.bytes), reading.time, window)

    def _news_of(self, group: Group, now: float, window: float) -> Growth | None:
        if group.bytes < limits.CORE.sure_bytes or now < group.rests_until:
            return None
        lasting = list(group.lasting(now, window))
        if len(lasting) < limits.FEW_SURVIVORS:
            group.rests_until = now + limits.REST_WINDOWS * window
        for core in stretches(lasting, now, window):
            if (
                group.rise_since(now - core.seconds) < limits.NET_SHARE * core.bytes
                or group.rise_since(now - core.seconds / 2) < limits.LATER_NET_SHARE * core.bytes
            ):
                continue
            self._due[group] = None  # time, or a stray, may be all that it lacks
            if self._lines is None:
                self._lines = [list(line.lasting(now, window, 1)) for line in self._survivors.lines()]
            bar = limits.LEAK_BESIDE_A_CACHE if core.shares_lines_with_a_cache(window) else limits.LEAK
            for growth in (with_strays(core, self._lines, now, window), core):
                if not growth.meets(bar):
                    continue
                if not self._told.is_news(growth, now):
                    group.rests_until = now + limits.REST_SHARE * growth.seconds
                    return None
                if growth.seconds >= self._windows_needed(growth, core, window) * window:
                    return growth
        return None

    def _windows_needed(self, growth: Growth, core: Growth, window: float) -> float:
        labelled = sum(each.bytes for _, each, strand in growth.survivors if strand.labels)
        if labelled < growth.bytes / 2 and self._readings.is_loading(growth.seconds):  # a request is no load
            return limits.LOADING_WINDOWS
        left = self._readings.seconds_to_limit(growth.bytes_per_second, growth.seconds)
        if left is not None and left < limits.MOST_WINDOWS * window:
            return limits.LEAST_WINDOWS
        if core.follows_greater_growth() or growth.is_scattered():
            return limits.MOST_WINDOWS
        haste = (growth.bytes - growth.error) / growth.seconds * window / limits.FAST_BYTES_PER_WINDOW
        return min(limits.LEAST_WINDOWS * haste, limits.MOST_WINDOWS)

    def _tell(self, growth: Growth, now: float, window: float) -> Leak:
        strands: Counter[Strand] = Counter()
        lines: Counter[hprof.Frame] = Counter()
        labels: Counter[tuple[str, str]] = Counter()
        for _, survivor, strand in growth.survivors:
            strands[strand] += (amount := round(survivor.bytes))
            lines[strand.frames[0]] += amount
            labels.update(dict.fromkeys(strand.labels, amount))
        [(line, _)] = lines.most_common(1)
        chief = next(strand for strand, _ in strands.most_common() if strand.frames[0] == line)
        beside = (strand for group in chief.groups for _, _, strand in group.lasting(now, window))
        is_repeat = self._told.add(growth, beside, now)
        event = hprof.LeakEvent(
            growth.bytes_per_second,
            self._readings.seconds_to_limit(growth.bytes_per_second, growth.seconds),
            chief.stack,
            dict(pair for pair, amount in labels.items() if amount >= limits.LABEL_SHARE * growth.bytes),
            None,
        )
        return Leak(event, line, round(growth.bytes), growth.seconds, is_repeat)
