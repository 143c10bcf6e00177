"""A value over time, in memory that grows only with the logarithm of the time."""

from __future__ import annotations

from typing import Generic, TypeVar

from hprof_leaks import thresholds as limits

Value = TypeVar("Value")


class Past(Generic[Value]):
    def __init__(self) -> None:
        self._points: list[tuple[float, Value]] = []
        self._room = limits.POINTS_BETWEEN_THINNINGS

    def add(self, now: float, value: Value) -> None:
        self._points.append((now, value))
        if len(self._points) > self._room:
            kept = self._points[:1]
            for point in self._points[1:]:
                if point[0] - kept[-1][0] >= limits.GAP_SHARE_OF_AGE * (now - point[0]):
                    kept.append(point)
            self._points, self._room = kept, len(kept) + limits.POINTS_BETWEEN_THINNINGS

    def at(self, time: float) -> Value | None:
        """The last that was added by then."""
        return next((value for added, value in reversed(self._points) if added <= time), None)

    def nearest(self, time: float) -> Value:
        return min(self._points, key=lambda point: abs(point[0] - time))[1]
