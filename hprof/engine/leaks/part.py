"""`profiler.leaks`. Every profiled process imports this file, so the rest is imported when it is needed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from hprof.dumpfile.write import encode_record
from hprof.engine.context import Context, Part
from hprof.engine.delivery.events import EventRelay
from hprof.engine.own_code import own_code
from hprof.engine.process import identity
from hprof.engine.process.siblings import count_workers, workers_record
from hprof.engine.snapshot.snapshots import Snapshots
from hprof.errors import Error
from hprof.native import _core

if TYPE_CHECKING:
    from hprof.dumpfile.model import Frame, Sample
    from hprof.engine.leaks.own_frames import OwnFrames
    from hprof.engine.snapshot.held import HeldSnapshot
    from hprof.hooks.events import LeakEvent

# It is given the samples that are new or resized, the ids of those that are gone, and all bytes allocated.
OnChange = Callable[["list[Sample]", "set[int]", int], object]

# A snapshot that is written soon sees few pages copied, and the core gives it up if memory does get short.
_ROOM_FOR_SNAPSHOT = 0.25


class _Watch:
    def __init__(self, on_change: OnChange) -> None:
        self.on_change = on_change
        self.sizes: dict[int, int] = {}  # of the survivors that it has been told of, by id


class Leaks(Part):
    """The means to look for leaks and to tell of one. What counts as a leak is for a plugin to decide."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._watch: _Watch | None = None
        self._cancel_call: Callable[[], object] | None = None
        self._own_frames: OwnFrames | None = None

    @property
    def program(self) -> str:
        """The program's name, as a report has it."""
        return identity.program()

    def count_workers(self) -> int:
        """How many like workers this process is one of. 0 if it is none, or that is not known."""
        with own_code:
            return count_workers()

    def watch(self, seconds: float, least_bytes: int, on_change: OnChange) -> None:
        """Every so many seconds, tell on the pump what has changed among this process's own live samples.

        There is no call while nothing changes, or while they stand for less than `least_bytes`. This replaces
        an earlier watch. If that had an equal callback, it is not told of the same samples again.
        """
        if not (seconds > 0 and least_bytes >= 0):
            raise Error(f"watch() needs a time above 0 and a size, not {seconds!r} and {least_bytes!r}")
        with self._context.lock.hold():
            self._context.require_running()
            if self._watch is None or self._watch.on_change != on_change:
                self._watch = _Watch(on_change)
            _core.watch_survivors(seconds, least_bytes)

    def unwatch(self) -> None:
        with self._context.lock.hold():
            self._watch = None
            _core.watch_survivors(0, 0)

    def own_frames(self, stack: Sequence[Frame]) -> tuple[Frame, ...]:
        """The user's own frames, innermost first. If there are none, those that come nearest to that."""
        with own_code:
            if self._own_frames is None:
                from hprof.engine.leaks.own_frames import OwnFrames

                self._own_frames = OwnFrames(identity.process_facts())
            return self._own_frames.of(stack)

    def snapshot(self, event: LeakEvent, leaked_bytes: int, since_ns: int) -> HeldSnapshot:
        """A held snapshot whose dump says which leak it was taken for. Raises DumpError without the room."""
        with own_code:
            record: dict[str, object] = {
                "since_ns": since_ns,
                "bytes": leaked_bytes,
                "bytes_per_second": event.bytes_per_second,
                "seconds_to_limit": event.seconds_to_limit,
            }
            for frame in self.own_frames(event.stack)[:1]:
                record |= {"function": frame.function, "file": frame.file, "line": frame.line}
            records = encode_record("leak", record) + workers_record()
            return self._context.part(Snapshots).hold(None, "leak", records, _ROOM_FOR_SNAPSHOT)

    def announce(self, event: LeakEvent) -> None:
        """Call every plugin's `hprof_leak`."""
        with self._context.lock.hold():
            self._context.plugins.call("hprof_leak", event=event)

    def _drain(self) -> None:
        """The call is left to a timer, which runs on the pump and is given up if it hangs."""
        if _core.survivors_have_changed() and self._cancel_call is None and self._context.running:
            self._cancel_call = self._context.every(0.001, self._tell_of_changes)

    def _tell_of_changes(self) -> None:
        if self._cancel_call is not None:
            self._cancel_call()
        self._cancel_call = None
        if (watch := self._watch) is None:
            return
        _core.check_hooks()
        packed, allocated_bytes = _core.read_survivors()
        sizes, changed = self._context.part(EventRelay).tables.changes(packed, watch.sizes)
        watch.on_change(changed, watch.sizes.keys() - sizes.keys(), allocated_bytes)
        watch.sizes = sizes  # after a MemoryError it is told again, or freed blocks would seem to survive

    def _settings_changed(self) -> None:
        self._own_frames = None

    def _after_fork(self) -> None:
        if self._watch is not None:
            self._watch = _Watch(self._watch.on_change)

    def _close(self) -> None:
        self.unwatch()
