"""Turns a process's answers to status requests into what grows, and how fast."""

from collections import Counter, deque
from collections.abc import Mapping
from typing import Any, NamedTuple

from hprof.analysis.allocations.user_code import UserCode
from hprof.dumpfile.contents import Contents
from hprof.dumpfile.model import Frame
from hprof.report.source import Sources

WINDOW_SECONDS = 30
_MOST_READINGS = 600


class Line(NamedTuple):
    """`location` is as in the report. `growth` is in bytes a second, over the window."""

    location: dict[str, Any] | None
    live_bytes: int
    growth: float


class _Reading(NamedTuple):
    time_ns: int
    rss_bytes: int
    used_bytes: int
    lines: Counter[Frame | None]
    floor: int  # the most that a site which the answer left out can hold


class Trend:
    def __init__(self) -> None:
        self.status: Mapping[str, Any] = {}
        self._readings: deque[_Reading] = deque(maxlen=_MOST_READINGS)

    def add(self, status: Mapping[str, Any]) -> None:
        process, sites = status["process"], status["sites"]
        if not self.status:
            self._user_code = UserCode(Contents("", True, {"process": dict(process)}, {}))
            self._sources = Sources(process["program"], process["time_ns"])
        self.status = status
        lines: Counter[Frame | None] = Counter()
        for site in sites:
            lines[self._user_code.location([Frame(**frame) for frame in site["stack"]])] += site["live_bytes"]
        floor = sites[-1]["live_bytes"] if lines.total() < status["live_bytes"] else 0
        self._readings.append(
            _Reading(process["time_ns"], process["rss_bytes"], process["used_bytes"], lines, floor)
        )

    @property
    def history(self) -> list[int]:
        return [reading.rss_bytes for reading in self._readings]

    @property
    def growth(self) -> float:
        """Of the resident memory, in bytes a second."""
        first, last, seconds = self._window()
        return (last.rss_bytes - first.rss_bytes) / seconds

    @property
    def seconds_left(self) -> float | None:
        """Until the limit, at the present pace; None if that is more than a day."""
        first, last, seconds = self._window()
        limit, pace = self.status["process"]["limit_bytes"], (last.used_bytes - first.used_bytes) / seconds
        left = max(limit - last.used_bytes, 0) / pace if limit and pace > 0 else None
        return left if left is not None and left < 86_400 else None

    def lines(self) -> list[Line]:
        first, last, seconds = self._window()
        return [
            Line(
                self._location(frame), live, (live - first.lines.get(frame, min(first.floor, live))) / seconds
            )
            for frame, live in last.lines.items()
            if live
        ]

    def collections(self) -> list[Mapping[str, int]]:
        """Those of the window."""
        start = self._readings[-1].time_ns - WINDOW_SECONDS * 10**9
        return [row for row in self.status["collections"] if row["time_ns"] >= start]

    def _window(self) -> tuple[_Reading, _Reading, float]:
        last = self._readings[-1]
        recent = (
            reading for reading in self._readings if last.time_ns - reading.time_ns <= WINDOW_SECONDS * 1e9
        )
        if (first := next(recent)) is last and len(self._readings) > 1:
            first = self._readings[-2]
        return first, last, max((last.time_ns - first.time_ns) / 1e9, 1e-3)

    def _location(self, frame: Frame | None) -> dict[str, Any] | None:
        return frame._asdict() | {"source": self._sources.line(frame.file, frame.line)} if frame else None
