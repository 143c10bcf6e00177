"""Turns a process's answers to status requests into what grows, and how fast. `hprof top` renders this."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hprof.analysis.allocations.blocks import Blocks
from hprof.analysis.allocations.lines import line_key
from hprof.analysis.allocations.noise import is_beyond_chance
from hprof.analysis.allocations.profile import Profile
from hprof.analysis.allocations.symbols.readable import readable_names
from hprof.analysis.allocations.user_code import UserCode
from hprof.analysis.queries import thresholds
from hprof.analysis.queries.outlook import Outlook, Pace, outlook_of, seconds_to_limits
from hprof.analysis.suspects.thresholds import LEAST_BYTES
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame
from hprof.dumpfile.table import Table

WINDOW_SECONDS = 30
_MOST_READINGS = 120


class Line(NamedTuple):
    """`growth` is in bytes a second, over so many `seconds`. It is 0 if sampling alone may explain it.

    It `is_telling` if it has lasted, or is large. `inherited_bytes` of the live ones came with a fork.
    """

    location: Frame | None
    live_bytes: int
    growth: float
    seconds: float
    is_telling: bool
    inherited_bytes: int


class Pauses(NamedTuple):
    """The garbage collections of the window, which were spread over so many `seconds`."""

    collections: int
    seconds: float
    total_ns: int
    longest_ns: int
    freed_objects: int


@dataclass
class _Sums:
    live_bytes: int = 0
    variance: int = 0
    allocated_bytes: int = 0


class _Reading(NamedTuple):
    time_ns: int
    rss_bytes: int
    lines: dict[Frame | None, _Sums]
    floor: int  # the most that a site which the answer left out can hold


class Trend:
    """Of one process."""

    def __init__(self) -> None:
        self.status: Mapping[str, Any] = {}
        self.outlook = Outlook()
        self._readings: deque[_Reading] = deque(maxlen=_MOST_READINGS)
        self._inherited: Counter[Frame | None] = Counter()
        self._timeline: Table | None = None

    def add(self, status: Mapping[str, Any], history: Contents | None = None) -> None:
        """`history` is the process's samples, or its recorder file. Without it, only answers are compared."""
        process = status["process"]
        if history is None:
            sites = list(_sites(status))
            facts = Contents("", True, {"process": dict(process)}, {})
            self.user_code = UserCode(facts, [site[:2] for site in sites])
        else:
            self.user_code, self.outlook = UserCode(history), outlook_of(history)
            self._timeline, self._inherited = history.table("timeline"), _inherited(history, self.user_code)
            sites = [
                (site.stack, site.live_bytes, site.live_error, site.allocated_bytes)
                for site in Profile(history).live_sites()
            ]
        self.status = status
        lines: dict[Frame | None, _Sums] = defaultdict(_Sums)
        live = 0
        for stack, live, error, allocated in sites:
            line = lines[line_key(self.user_code.location(stack))]
            line.live_bytes += live
            line.variance += error**2
            line.allocated_bytes += allocated
        is_cut = history is None and sum(line.live_bytes for line in lines.values()) < status["live_bytes"]
        self._readings.append(_Reading(process["time_ns"], process["rss_bytes"], dict(lines), live * is_cut))

    def resident_bytes(self, points: int) -> list[int]:
        """At even steps through as much of the process's life as is known."""
        times = [reading.time_ns for reading in self._readings]
        sizes = [reading.rss_bytes for reading in self._readings]
        if self._timeline is not None and self._timeline.rows:
            times, sizes = self._timeline["time_ns"], self._timeline["rss_bytes"]
        return [int(size) for size in np.interp(np.linspace(times[0], times[-1], points), times, sizes)]

    @property
    def growth(self) -> float:
        """Of the resident memory, in bytes a second, over the window."""
        first, last, seconds = self._window()
        return (last.rss_bytes - first.rss_bytes) / seconds

    @property
    def pace(self) -> Pace:
        """That of lasting growth, or of a recent rise that is too large to be a request under way."""
        first, last, seconds = self._window()
        rise = last.rss_bytes - first.rss_bytes
        return _telling(self.outlook.pace, rise, seconds)

    @property
    def seconds_left(self) -> float | None:
        """Until the limit, if no other process takes from it."""
        return seconds_to_limits([(self.status["process"], self.pace.bytes_per_second)])[0]

    def lines(self, by_growth: bool = True) -> list[Line]:
        """The fastest growing first, or else the largest."""
        first, last, seconds = self._window()
        lines = []
        for frame, now in last.lines.items():
            change = _change(first.lines.get(frame), now, first.floor)
            lasting = self.outlook.lines.get(frame)
            pace = _telling(lasting, change, seconds) if lasting else Pace(change / seconds, seconds)
            if now.live_bytes:
                is_telling = bool(lasting) or change >= LEAST_BYTES
                lines.append(Line(frame, now.live_bytes, *pace, is_telling, self._inherited[frame]))
        names = readable_names(frame.function for frame, *_ in lines if frame and frame.native)
        for i, line in enumerate(lines):
            if (frame := line.location) and frame.native:
                lines[i] = line._replace(location=frame._replace(function=names[frame.function]))
        return in_order(lines, by_growth)

    def pauses(self) -> Pauses | None:
        start = self._readings[-1].time_ns - WINDOW_SECONDS * 10**9
        if not (rows := [row for row in self.status["collections"] if row["time_ns"] >= start]):
            return None
        lengths = [row["duration_ns"] for row in rows]
        span = max(rows[-1]["time_ns"] - rows[0]["time_ns"], 0) + lengths[0]
        return Pauses(
            len(rows), span / 1e9, sum(lengths), max(lengths), sum(row["collected"] for row in rows)
        )

    def _window(self) -> tuple[_Reading, _Reading, float]:
        last = self._readings[-1]
        recent = (
            reading for reading in self._readings if last.time_ns - reading.time_ns <= WINDOW_SECONDS * 1e9
        )
        if (first := next(recent)) is last and len(self._readings) > 1:
            first = self._readings[-2]
        return first, last, max((last.time_ns - first.time_ns) / 1e9, 1e-3)


def in_order(lines: Iterable[Line], by_growth: bool) -> list[Line]:
    """One sample in a short window is a higher rate than a slow leak has, so rates alone can't decide."""
    return sorted(
        lines, key=lambda line: (by_growth and (not line.is_telling, -line.growth), -line.live_bytes)
    )


def _telling(lasting: Pace, recent_bytes: int, seconds: float) -> Pace:
    least = max(LEAST_BYTES, lasting.bytes_per_second * seconds * thresholds.SURGE_FACTOR)
    return Pace(recent_bytes / seconds, seconds) if recent_bytes >= least else lasting


def _inherited(history: Contents, user_code: UserCode) -> Counter[Frame | None]:
    blocks = Blocks(history, None, user_code)
    lines: Counter[Frame | None] = Counter()
    for site in blocks.sites(np.flatnonzero(blocks.time_ns < history.record("process").get("start_ns", 0))):
        lines[line_key(user_code.location(site.stack))] += site.live_bytes
    return lines


def _sites(status: Mapping[str, Any]) -> Iterator[tuple[Sequence[Frame], int, int, int]]:
    """Largest first: each stack with its live bytes, their error, and its allocated bytes."""
    for site in status["sites"]:
        stack = [Frame(**frame) for frame in site["stack"]]
        yield stack, site["live_bytes"], site["live_error"], site["allocated_bytes"]
    if smaller := status.get("smaller_sites"):  # a process with an older hprof has none
        frames = [Frame(*frame) for frame in smaller["frames"]]
        for numbers, live, error, allocated in smaller["sites"]:
            yield [frames[number] for number in numbers], live, error, allocated


def _change(then: _Sums | None, now: _Sums, floor: int) -> int:
    """A line that only allocated, or only freed, surely changed. One that did both may have by chance."""
    if then is None:
        unlisted = min(floor, now.live_bytes)
        then = _Sums(unlisted, 0, unlisted)
    change, allocated = now.live_bytes - then.live_bytes, now.allocated_bytes - then.allocated_bytes
    if allocated in (change, 0):
        return change
    # The samples that lived through the window add no noise.
    replaced = min(abs(2 * allocated - change) / (now.live_bytes + then.live_bytes), 1)
    return change if is_beyond_chance(change, ((then.variance + now.variance) * replaced) ** 0.5) else 0
