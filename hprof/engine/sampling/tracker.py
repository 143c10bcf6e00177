"""Exact tracking: every block from Python's allocators gets an id, which it keeps until it is freed."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from hprof.config.option import Option
from hprof.engine.context import Context, Part
from hprof.engine.delivery.events import EventRelay
from hprof.engine.delivery.sample_tables import rows
from hprof.engine.own_code import own_code
from hprof.errors import Error
from hprof.hooks.events import SliceEvent
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.dumpfile.model import Sample

_INTERVAL = Option("interval", "duration", None, words=("manual",))


class Tracker(Part):
    """`profiler.tracker`. While it runs, the sampler's sites and samples are exact for what it has seen."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._tables = context.part(EventRelay).tables
        self._running = False
        self._cancel_timer: Callable[[], None] = lambda: None

    @property
    def running(self) -> bool:
        return self._running

    @property
    def id_count(self) -> int:
        """The number of tracked blocks that are alive."""
        return _core.count_tracked()

    def start(self, interval: float | str | None = "50ms", *, trace_allocations: bool = True) -> None:
        """Start tracking, or change how it is done. Ids are kept in that case.

        A time slice ends at each `interval`, in seconds or as text. With "manual", 0 or None,
        only `update()` ends one.
        """
        with self._context.lock.hold():
            self._context.require_running()
            seconds = 0 if interval is None else _INTERVAL.parse(interval)
            if not _core.start_tracking(bool(trace_allocations)):
                raise Error(
                    "tracking can't start: other tools have hooked Python's allocators too many times"
                )
            self._running = True
            self._cancel_timer()
            if isinstance(seconds, float) and seconds > 0:
                self._cancel_timer = self._context.every(seconds, self._end_slice)

    def update(self) -> list[SliceEvent]:
        """End the time slice. Gives, here and to `hprof_slices`, each slice whose survivors have changed."""
        with self._context.lock.hold():
            self._require_tracking()
            return self._end_slice()

    def stop(self) -> None:
        """End the last slice and retire all ids. If sampling is on, a sample of the blocks stays."""
        with self._context.lock.hold():
            if self._running:
                self._close()
                self._end_slice()
                _core.stop_tracking()

    def id_of(self, value: object) -> int | None:
        """The id of an object's own block. None if it is older than tracking."""
        self._require_tracking()
        with own_code:
            return _core.tracked_id(value) or None

    def between(self, start_ns: int, end_ns: int) -> list[Sample]:
        """The blocks that were allocated from `start_ns` up to `end_ns` and are still alive, oldest first."""
        with own_code:
            self._require_tracking()
            if not (hasattr(start_ns, "__index__") and hasattr(end_ns, "__index__")):
                raise Error(
                    f"between() takes times as time.time_ns() gives them, not {start_ns!r}, {end_ns!r}"
                )
            if end_ns < start_ns:
                raise Error(f"between() takes the earlier time first, and {start_ns} is after {end_ns}")
            found = self._tables.samples(int(start_ns), int(end_ns), only_tracked=True)
            return sorted(found, key=lambda sample: sample.id)

    def _end_slice(self) -> list[SliceEvent]:
        changed = [SliceEvent._make(row) for row in rows(_core.update_slices(), len(SliceEvent._fields))]
        if changed:
            self._context.plugins.call("hprof_slices", slices=tuple(changed))
        return changed

    def _require_tracking(self) -> None:
        if not self._running:
            raise Error("tracking is off: set tracking.enabled = true, or call profiler.tracker.start()")

    def _close(self) -> None:
        self._running = False
        self._cancel_timer()
